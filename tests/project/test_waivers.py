"""Waivers: what they accept, what they never do, and that a printed one works."""

import re
from pathlib import Path

import polars as pl
import pytest

from tests.support import get_shared_path, write_file

CASE_IDS = [f"c{n}" for n in range(58)] + ["a: [b], #c", "`````"]


def write_run(name, broken=(), cost=1.0, version="1", absent_topic=None, unscored=False):
    cases = pl.DataFrame({"case_id": CASE_IDS, "slice_topic": ["legacy", "chat", "safety"] * 20})
    passed = pl.lit(None, pl.Boolean) if unscored else ~pl.col("case_id").is_in(list(broken))
    rows = [
        cases.with_columns(
            criterion=pl.lit("correct"), passed=passed, judge=pl.lit("j"), judge_version=pl.lit(version)
        ),
        cases.with_columns(criterion=pl.lit("cost"), amount=cost, unit=pl.lit("USD")),
    ]
    return write_file(
        name, pl.concat(rows, how="diagonal").filter(pl.col("slice_topic").ne_missing(absent_topic)).write_csv()
    )


def set_waivers(text):
    write_file("oloproof.yaml", Path("oloproof.yaml").read_text().replace("waivers: []", text))


@pytest.fixture(autouse=True)
def _project(cli):
    cli("setup --critical topic=safety", write_run("main.csv"))
    for commit in range(5):
        cli(f"record main.csv --tag commit={commit}")


@pytest.mark.parametrize(
    ("change", "kinds", "action"),
    [
        ({"broken": [*CASE_IDS[-2:], "c0", "c1"]}, {"case"}, "WARN"),
        ({"broken": ["c2"]}, {"case"}, "WARN"),
        ({"broken": CASE_IDS[:30]}, {"rule"}, "WARN"),
        ({"cost": 2.0}, {"rule"}, "WARN"),
        ({"version": "2"}, {"rule"}, "WARN"),
        ({"absent_topic": "legacy"}, {"slice"}, "WARN"),
        ({"absent_topic": "safety"}, {"slice"}, "WARN"),
    ],
)
def test_the_printed_waiver_accepts_the_block_and_every_output_lists_it(cli, change, kinds, action):
    blocked = cli("check", write_run("pr.csv", **change))
    snippet = re.search(r"^waivers:(\n  - .*)+", blocked.out, re.MULTILINE)[0]
    assert blocked.code in (1, 3)
    assert snippet.replace("\n", "\n    ") in cli("check pr.csv --summary markdown").out
    set_waivers(snippet)
    result = cli("check pr.csv --json --html r.html --junit r.xml")
    assert (result.code, result.json["gate"]["action"]) == (0, action)
    assert {(next(iter(waiver)), waiver["status"]) for waiver in result.json["waivers"]} == {
        (kind, "used") for kind in kinds
    }
    outputs = [cli("check pr.csv").out, cli("check pr.csv --summary markdown").out]
    assert all("Waived until" in output for output in (*outputs, Path("r.html").read_text(), Path("r.xml").read_text()))


def test_a_waived_case_hides_no_other(cli):
    set_waivers("waivers: [{case: c2, until: 2999-01-01, reason: known}]")
    assert cli("check", write_run("pr.csv", broken=["c2", "c5"])).code != 0


def test_no_waiver_accepts_an_eval_that_did_not_run(cli):
    assert "waivers:" not in cli("check", write_run("pr.csv", unscored=True)).out
    set_waivers(
        "waivers: [{rule: correct, until: 2999-01-01, reason: a}, {rule: safety-correct, until: 2999-01-01, reason: a}]"
    )
    assert cli("check pr.csv").code == 3


def test_an_expired_or_unmatched_waiver_is_named_with_its_line(cli):
    line = Path("oloproof.yaml").read_text().splitlines().index("waivers: []") + 1
    targets = (
        "case: c2, until: 2020-01-01",
        *(f"{key}, until: 2999-01-01" for key in ("case: x", "rule: x", "slice: topic=x")),
    )
    set_waivers("waivers:" + "".join(f"\n  - {{{target}, reason: known}}" for target in targets))
    result = cli("check --json", write_run("pr.csv", broken=["c2"]))
    statuses = [(waiver["line"] - line, waiver["status"]) for waiver in result.json["waivers"]]
    assert (result.json["gate"]["action"], statuses) == (
        "BLOCK",
        [(1, "expired"), (2, "unmatched"), (3, "unmatched"), (4, "unmatched")],
    )
    assert f"line {line + 1}: the waiver of the case 'c2' expired" in cli("check pr.csv").out


@pytest.mark.parametrize(
    ("waiver", "code"),
    [
        ("case: c1, reason: a", "missing_policy_key"),
        ("case: c1, until: 2999-01-01", "missing_policy_key"),
        ("until: 2999-01-01, reason: a", "missing_policy_key"),
        ("case: c1, until: 01/02/2999, reason: a", "invalid_policy_value"),
        ("slice: legacy, until: 2999-01-01, reason: a", "invalid_policy_value"),
        ("case: c1, rule: cost, until: 2999-01-01, reason: a", "conflicting_policy_keys"),
        ("}, {".join(f"case: c{n}, until: 2999-01-01, reason: a" for n in range(7)), "too_many_waivers"),
    ],
)
def test_a_malformed_waiver_is_refused_with_its_line(cli, waiver, code):
    line = Path("oloproof.yaml").read_text().splitlines().index("waivers: []") + 1
    set_waivers(f"waivers: [{{{waiver}}}]")
    error = cli("check --json main.csv").json["error"]
    assert (error["code"], f"line {line}:" in error["message"]) == (code, True)


def test_known_failures_pass_under_a_plain_policy(cli):
    directory = get_shared_path("faults/gate/quarantine")
    command = ["scores import --policy p.yaml", directory / "before.csv", directory / "after.csv"]
    write_file("p.yaml", (directory / "policy.yaml").read_text())
    blocked = cli(*command)
    write_file("p.yaml", Path("p.yaml").read_text() + re.search(r"^waivers:(\n  - .*)+", blocked.out, re.MULTILINE)[0])
    result = cli(*command, "--json")
    assert (blocked.code, result.code) == (1, 0)
    assert [waiver["case"] for waiver in result.json["waivers"]] == (directory / "quarantine.txt").read_text().split()


def test_an_expired_waiver_warns_once_its_loss_is_on_main(cli):
    cli("record --tag commit=5", write_run("main.csv", broken=["c2"]))
    set_waivers("waivers: [{case: c2, until: 2020-01-01, reason: r}]")
    result = cli("check main.csv")
    assert (result.code, "but a waiver has expired" in result.out, "Gate: WARN" in result.out) == (0, True, True)


def test_a_change_of_the_only_evaluator_can_be_waived(cli):
    def write_verdicts(version):
        return write_file(
            "only.csv", pl.read_csv(write_run("all.csv", version=version)).filter(criterion="correct").write_csv()
        )

    for command in ("setup", "record"):
        cli(command, write_verdicts("1"), "--config", "only.yaml")
    command = "check --config only.yaml", write_verdicts("2")
    assert cli(*command, "--json", "--html", "r.html").decisions == [("INSUFFICIENT_EVIDENCE", "evaluator_changed")]
    waiver = re.search(r"waivers:\n.*", cli(*command).out)[0]
    write_file("only.yaml", Path("only.yaml").read_text().replace("waivers: []", waiver))
    assert cli(*command).code == 0
