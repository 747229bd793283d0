"""The recipes as scripts, with the real SDKs and a loopback server."""

import os
import sys
from pathlib import Path

import pytest

from oloproof import recipe
from tests.recipes import server
from tests.support import FIXTURES, ROOT, get_shared_path, read_rows, run_process, write_file, write_score_file

SCORE_CRITERIA = ("quality", "stars", "polite")
ARGUMENTS_BY_TOOL = {
    "braintrust": ["project", "{}", "out.csv", "--judge", "j"],
    "langsmith": ["{}", "out.csv"],
    "langfuse": ["{}", "2026-12-01", "out.csv"],
}


def run_recipe(script, *arguments, **settings):
    return run_process(ROOT / "recipes" / script, *arguments, command=[sys.executable], env=os.environ | settings)


def download_experiment(tool, name="exp", key=server.KEY, later_statuses=(), has_scale=True, flags=()):
    arguments = [argument.format(name) for argument in ARGUMENTS_BY_TOOL[tool]]
    if has_scale and tool != "braintrust":
        arguments += ["--scale", "0", "1"]
    with server.serve_api(tool, name, later_statuses) as url:
        result = run_recipe(
            f"{tool}_experiment.py",
            *arguments,
            *flags,
            **dict.fromkeys(
                ("BRAINTRUST_APP_URL", "BRAINTRUST_API_URL", "LANGSMITH_ENDPOINT", "LANGFUSE_BASE_URL"), url
            ),
            **dict.fromkeys(("BRAINTRUST_API_KEY", "LANGSMITH_API_KEY", "LANGFUSE_SECRET_KEY"), key),
            **dict.fromkeys(("LANGSMITH_TRACING", "LANGFUSE_TRACING_ENABLED"), "false"),
            LANGFUSE_PUBLIC_KEY="public",
            OTEL_SDK_DISABLED="true",
            NO_PROXY="127.0.0.1",
        )
    assert "SECRET" not in (result.out + result.err).replace("LANGFUSE_SECRET_KEY", "")
    return result


@pytest.mark.parametrize("tool", ARGUMENTS_BY_TOOL)
def test_several_pages_and_a_rate_limit(cli, tool):
    result = download_experiment(tool, later_statuses=[429])
    assert result.code == 0, result.err
    rows = [row for row in read_rows("out.csv") if row["criterion"] == "quality"]
    first = {(server.make_uuid(case), "1"): str(case % 5 / 4) for case in range(server.CASE_COUNT)}
    missing = {(server.make_uuid(case), "1"): "" for case in (server.ERRORED, server.UNSCORED)}
    second = {(server.make_uuid(case), "2"): "0.5" for case in range(server.CASE_COUNT)}
    assert {(row["case_id"], row["trial"]): row["score"] for row in rows} == first | missing | second
    assert "1 case ran more often" in result.err
    assert "SECRET" not in Path("out.csv").read_text()
    metrics = cli("scores import out.csv --json").metrics
    if tool == "braintrust":
        assert metrics["quality"]["judge"] == "j"
    else:
        assert sorted(metrics) == ["cost", "latency", "polite", "quality", "quality_human", "stars", "tokens"]
        assert metrics["stars"]["scale"] == [1, 5]
        assert [metrics["polite"][key] for key in ("kind", "estimate", "missing_trials")] == ["pass_fail", 1, 1]


@pytest.mark.parametrize("tool", ARGUMENTS_BY_TOOL)
@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ({"name": "unknown"}, "not found"),
        ({"name": "empty"}, "has no"),
        ({"key": "wrong"}, "bad credentials"),
        ({"later_statuses": [400] * 9}, "nothing was written"),
    ],
    ids=["unknown", "empty", "credentials", "midway"],
)
def test_a_failure_leaves_the_old_file(tool, failure, cause):
    write_file("out.csv", "old")
    result = download_experiment(tool, **failure)
    assert (result.code, cause in result.err) == (2, True), result.err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out.csv": "old"}


@pytest.mark.parametrize("tool", ["langsmith", "langfuse"])
def test_a_number_needs_its_scale(tool):
    result = download_experiment(tool, has_scale=False)
    assert (result.code, "--scale LOW HIGH" in result.err, Path("out.csv").exists()) == (2, True, False)


def test_the_deepeval_recipe_and_reader_agree(cli):
    export = FIXTURES / "exports/deepeval.json"
    assert run_recipe("deepeval_results.py", export, "out.csv").code == 0
    imported = cli("scores import --from deepeval --json", export).metrics
    # A score file has no direction.
    assert cli("scores import out.csv --json").metrics == {
        key: metric | {"direction": None} for key, metric in imported.items()
    }


def test_langsmith_pairwise_feedback_replaces_no_score():
    result = download_experiment("langsmith", "pairwise")
    assert "'Stars (pairwise)' is left out" in result.err
    assert {row["score"] for row in read_rows("out.csv") if row["criterion"] == "stars"} - {""} == {"4.0"}


def test_langsmith_reads_an_old_experiment_and_takes_verdicts_from_the_flag(cli):
    assert download_experiment("langsmith", "old").code == 0
    assert len({row["case_id"] for row in read_rows("out.csv")}) == server.CASE_COUNT
    for flags, kind in (([], "score"), (["--verdict", "Correct"], "pass_fail")):
        assert download_experiment("langsmith", "unconfigured", flags=flags).code == 0
        assert cli("scores import out.csv --json").metrics["correct"]["kind"] == kind


@pytest.mark.parametrize(("key", "cause"), [("Quality", "other than 0 and 1"), ("Absent", "no scores under")])
def test_a_wrong_verdict_key_is_refused(key, cause):
    result = download_experiment("langsmith", flags=["--verdict", key])
    assert (result.code, cause in result.err, Path("out.csv").exists()) == (2, True, False)


@pytest.mark.parametrize("tool", ARGUMENTS_BY_TOOL)
def test_groups_slices_and_amounts(tool):
    flags = ["--group", "source", "--slice", "topic", "--amount", "steps"]
    # The second time, it replaces its own file.
    assert [download_experiment(tool, flags=flags).code for _ in range(2)] == [0, 0]
    rows = read_rows("out.csv")
    assert {(row["case_id"], row["slice_topic"]) for row in rows} == {
        (server.make_uuid(case), server.build_metadata(case)["topic"]) for case in range(server.CASE_COUNT)
    }
    assert (len({row["group"] for row in rows}), "SECRET" in Path("out.csv").read_text()) == (13, False)
    # A run that failed keeps what it used, and the judge's calls do not count.
    tool_amounts = {("latency", "1.5", "s"), ("cost", "0.25", "USD"), ("tokens", "30.0", "tokens")}
    amounts = {
        (row["criterion"], row["amount"], row["unit"])
        for row in rows
        if not row["criterion"].startswith(SCORE_CRITERIA)
    }
    assert amounts == {("steps", "3.0", "")} | (set() if tool == "braintrust" else tool_amounts)


@pytest.mark.parametrize(("name", "groups"), [("exp", 1), ("threads", 26)])
def test_a_thread_is_a_group_only_if_examples_share_it(name, groups):
    assert download_experiment("langsmith", name, flags=["--slice", "tier"]).code == 0
    assert len({(row.get("group"), row["slice_tier"]) for row in read_rows("out.csv")}) == groups


@pytest.mark.parametrize("tool", ARGUMENTS_BY_TOOL)
def test_a_name_that_is_content_is_not_written(tool):
    result = download_experiment(tool, "wordy")
    assert (result.code, "reads like content" in result.err) == (0, True), result.err
    assert ("'metric-" in result.err) == (tool != "braintrust")
    assert "secret" not in (result.err + Path("out.csv").read_text()).lower()


def test_an_id_that_is_content_is_not_written():
    collector = recipe.Collector("x", ["Where is the SECRET?", "YQ=="])
    collector.add(0, "m", 1)
    assert sorted(case[:4] for case in collector.export({}, None).frame["case_id"])[0] == "YQ=="
    assert "SECRET" not in collector.export({}, None).frame.write_csv()


def test_only_an_empty_file_or_a_recipes_own_is_replaced(example, cli, capsys):
    def write_scores(out):
        return recipe.write(out, lambda: recipe.from_file("deepeval", "in.json", []))

    write_file("in.json", (FIXTURES / "exports/deepeval.json").read_bytes())
    assert [write_scores(write_file("out.csv", "")), write_scores("out.csv")] == [0, 0]
    edited = write_file("edited.csv", Path("out.csv").read_text() + "added,by_hand,1,,0,1,,\n")
    user_file = write_score_file("own.csv", [1, 0.5], scale=(0, 1))
    sheet = write_file("sheet.csv", "case_id,criterion,passed\nc1,m,true\n")
    for name in ("in.json", "before.csv", edited, user_file, sheet, write_file("judges.yaml", "judges: []\n")):
        before = Path(name).read_bytes()
        assert (write_scores(name), Path(name).read_bytes()) == (2, before)
        assert "left as it is" in capsys.readouterr().err


def test_a_metric_that_reversed_direction_is_refused_through_the_recipe(cli):
    for version in ("4.1", "4.3"):
        export = get_shared_path(f"cases/reversed-toxicity/clean-{version}.json")
        assert recipe.write(f"{version}.csv", lambda export=export: recipe.from_file("deepeval", export, [])) == 0
    result = cli("scores import 4.1.csv 4.3.csv")
    assert (result.code, "settings of 'toxicity' changed" in result.err) == (2, True)
