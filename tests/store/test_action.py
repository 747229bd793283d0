"""The composite action, step by step, against a local bare repository and a stand-in for `gh`."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

import oloproof
from tests.support import ROOT, write_file, write_score_file

ACTION_DIRECTORY = ROOT / ".github/actions/gate"
ACTION = yaml.safe_load((ACTION_DIRECTORY / "action.yml").read_text())
WORKFLOWS = re.findall(r"```yaml\n(# \.github.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
GH = """#!/bin/bash
set -e
[ ! -e "$HUB/fork" ]
case "$*" in
  "api --paginate repos/team/bot/issues/7/comments --jq"*)
    for file in "$HUB"/comments/*; do jq -Rs "{id: ${file##*/}, body: .}" "$file"; done | jq -s . | jq "$5" ;;
  "api --silent --method POST repos/team/bot/issues/7/comments --field"*)
    cp "${7#body=@}" "$HUB/comments/$(($(ls "$HUB/comments" | wc -l) + 1))" ;;
  "api --silent --method PATCH repos/team/bot/issues/comments/"*) cp "${7#body=@}" "$HUB/comments/${5##*/}" ;;
  *) exit 1 ;;
esac
"""
GOOD, BAD = [1] * 40, [1] * 20 + [0] * 20


@pytest.fixture
def hub(cli):
    if not shutil.which("jq"):
        pytest.skip("jq is not installed")
    Path("hub/comments").mkdir(parents=True)
    write_file("hub/comments/1", "> <!-- oloproof gate: oloproof -->\nA reply.")
    Path(write_file("hub/gh", GH)).chmod(0o755)
    subprocess.run(["git", "init", "--quiet", "--bare", "hub/team/bot"], check=True)
    cli("setup", write_score_file("a.csv", GOOD))
    return Path("hub").resolve()


def run_job(hub, number, event, verdicts, environment=None, **inputs):
    """Run the steps that follow the installation, and return whether the job passes."""
    directory = Path(f"job {number}").resolve()
    directory.mkdir()
    shutil.copy("oloproof.yaml", directory)
    if verdicts:
        write_score_file(directory / "my results.csv", verdicts)
    inputs = {name: item.get("default") for name, item in ACTION["inputs"].items()} | {"results": "my *.csv"} | inputs
    values = {f"inputs.{name}": value for name, value in inputs.items()} | {
        "github.event.repository.default_branch": "main",
        "github.event.pull_request.number": "7" * event.startswith("pull_request"),
    }
    defaults = {
        "PATH": f"{hub}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HUB": str(hub),
        "RUNNER_TEMP": str(directory),
        "GITHUB_ACTION_PATH": str(ACTION_DIRECTORY),
        "GITHUB_SERVER_URL": f"file://{hub}",
        "GITHUB_REPOSITORY": "team/bot",
        "GITHUB_EVENT_NAME": event,
        "GITHUB_REF": "refs/pull/7/merge" if event == "pull_request" else "refs/heads/main",
        "GITHUB_SHA": f"sha{number}",
        "GITHUB_RUN_ID": str(number),
        "GITHUB_RUN_ATTEMPT": "1",
        "GITHUB_STEP_SUMMARY": "step.md",
    }
    environment = os.environ | defaults | (environment or {})
    exit_codes = []
    for step in ACTION["runs"]["steps"][2:4]:
        variables = {name: values[text.strip("${} ")] for name, text in step["env"].items()}
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        exit_codes.append(subprocess.run(command, cwd=directory, env=environment | variables).returncode)
    return not any(exit_codes)


def read_comment(hub):
    assert sorted(path.name for path in (hub / "comments").iterdir()) == ["1", "2"]
    return (hub / "comments/2").read_text()


def list_recorded_commits(hub):
    shutil.rmtree("clone", ignore_errors=True)
    subprocess.run(["git", "clone", "--quiet", "--branch", "oloproof-store", hub / "team/bot", "clone"], check=True)
    return oloproof.query("SELECT tags['commit'] FROM imports ORDER BY ALL", store="clone").to_series().to_list()


def test_from_the_first_run_to_a_blocked_pull_request(hub):
    assert not run_job(hub, 1, "pull_request", GOOD)
    assert "no baseline" in read_comment(hub)
    assert run_job(hub, 2, "push", GOOD)
    assert not run_job(hub, 3, "pull_request_target", BAD)
    assert "-50.0" in read_comment(hub)
    assert Path("job 3/oloproof-output/report.html").exists()
    assert not run_job(hub, 4, "pull_request", None)
    assert "did not run" in read_comment(hub)
    write_file(hub / "fork", "")
    assert run_job(hub, 5, "pull_request", GOOD)
    assert "go ahead" in Path("job 5/step.md").read_text()
    assert list_recorded_commits(hub) == ["sha2"]


def test_two_pushes_that_race_are_both_recorded(hub):
    # The hook holds each first push until the other has arrived, so that one must lose.
    hook = """#!/bin/bash
touch "$HUB/push-$$"
for _ in $(seq 600); do [ "$(ls "$HUB" | grep -c ^push-)" -ge 2 ] && break; sleep 0.1; done
"""
    Path(write_file(hub / "team/bot/hooks/pre-receive", hook)).chmod(0o755)
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda number: run_job(hub, number, "push", [number % 2, *GOOD]), (1, 2)))
    assert (len(list(hub.glob("push-*"))), list_recorded_commits(hub)) == (3, ["sha1", "sha2"])


def test_a_rerun_is_recorded_only_for_the_newest_commit(hub):
    git = ["git", "-C", hub / "team/bot", "-c", "user.name=test", "-c", "user.email=test@invalid"]
    tree = subprocess.check_output([*git, "mktree"], input="", text=True).strip()
    commit = subprocess.check_output([*git, "commit-tree", "-m", "Start", tree], text=True).strip()
    subprocess.run([*git, "update-ref", "refs/heads/main", commit], check=True)
    assert run_job(hub, 1, "push", GOOD, {"GITHUB_RUN_ATTEMPT": "2", "GITHUB_SHA": commit})
    assert run_job(hub, 2, "push", BAD, {"GITHUB_RUN_ATTEMPT": "2"})
    assert ("not recorded" in Path("job 2/step.md").read_text(), list_recorded_commits(hub)) == (True, [commit])


def test_each_gate_has_its_own_branch(hub):
    assert run_job(hub, 1, "push", GOOD)
    assert run_job(hub, 2, "push", BAD, name="other")
    assert list_recorded_commits(hub) == ["sha1"]


def test_an_unreachable_store_is_not_taken_for_an_empty_one(hub):
    shutil.rmtree(hub / "team")
    assert not run_job(hub, 1, "push", GOOD)
    assert not run_job(hub, 2, "pull_request", GOOD)
    assert "did not run" in read_comment(hub)


def test_a_store_at_a_url_gets_each_nightly_run(hub):
    assert all(run_job(hub, number, "schedule", GOOD, store=str(hub / "store")) for number in (1, 2))
    assert oloproof.query("SELECT count(*) FROM imports", store=hub / "store").item() == 2


@pytest.mark.skipif(not (shutil.which("actionlint") and shutil.which("shellcheck")), reason="the linters are absent")
def test_the_linters_accept_the_action_and_its_short_workflows():
    shutil.copytree(ROOT / ".github", ".github")
    subprocess.run(["git", "init", "--quiet"], check=True)
    Path(".github/workflows").mkdir()
    for index, workflow in enumerate(WORKFLOWS):
        assert workflow.count("\n") < 25
        write_file(f".github/workflows/{index}.yml", re.sub(r"OWNER/oloproof(/\S+)@COMMIT", r".\1", workflow))
    assert (len(WORKFLOWS), subprocess.run(["actionlint"]).returncode) == (2, 0)
    assert subprocess.run(["shellcheck", *ACTION_DIRECTORY.glob("*.sh")]).returncode == 0
