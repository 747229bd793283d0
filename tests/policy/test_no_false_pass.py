"""Ways in which a bad change could once exit 0, and a property of the whole gate."""

import errno
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oloproof
from tests.support import (
    COMMAND,
    HEADER,
    build_score_rows,
    fill_sheet,
    write_file,
    write_policy,
    write_rows,
    write_score_file,
    write_trial_file,
)

OPEN = "INSUFFICIENT_EVIDENCE"


def run_gate(cli, before, after, *rules, **keys):
    return cli(
        "scores import --json --policy",
        write_policy(*rules, **keys),
        write_score_file("a.csv", before),
        write_score_file("b.csv", after),
    )


@pytest.mark.parametrize("rule", ["min: 0.9", "max_failures: 5"])
def test_a_candidate_that_holds_only_its_passes_lacks_the_rest(cli, rule):
    result = run_gate(cli, [1] * 100 + [0] * 100, [1] * 100, rule)
    assert (result.decisions[0][0], result.code) == (OPEN, 3)


def test_so_too_under_a_criterion_that_is_new(cli):
    write_rows("b.csv", [HEADER, *build_score_rows([1] * 100), *build_score_rows([1] * 100, "new")])
    result = cli(
        "scores import --json --policy",
        write_policy("metric: new, min: 0.9"),
        write_score_file("a.csv", [1] * 200),
        "b.csv",
    )
    assert (result.json["decisions"][0]["lower"] < 0.5, result.code) == (True, 3)


@pytest.mark.parametrize(
    ("guard", "keys", "decision", "code"),
    [
        (", min_support: 500", {}, (OPEN, "insufficient_support"), 3),
        ("", {"require_validated_evaluators": "true"}, (OPEN, "evaluator_not_validated"), 3),
        (", requires_manual_review: true", {}, ("MANUAL_REVIEW", "policy_requires_review"), 4),
    ],
)
def test_a_withheld_failure_blocks_wherever_a_failure_would(cli, guard, keys, decision, code):
    result = run_gate(cli, [1] * 50, [0] * 50, f"kind: superiority{guard}", block_on="[FAIL]", **keys)
    assert (result.decisions, result.code) == ([(*decision, "difference_below_zero")], code)
    unlisted = run_gate(cli, [1] * 50, [0] * 50, f"kind: superiority{guard}", block_on="[]", **keys)
    assert unlisted.json["gate"] == {"action": "WARN", "exit_code": 0}


@pytest.mark.parametrize("keys", [{"warn_on": f"[{OPEN}, MANUAL_REVIEW]"}, {"block_on": "[FAIL]"}])
@pytest.mark.parametrize("guard", ["", ", requires_manual_review: true"])
def test_an_eval_that_did_not_run_is_not_noise(cli, keys, guard):
    rule = f"kind: superiority, max_missing_fraction: 0.5{guard}"
    assert run_gate(cli, [1, 0] * 20, [0, 1] * 20, rule, **keys).code == 0
    for after, reason in (([None] * 40, "no_observed_cases"), ([1] + [None] * 39, "missingness_exceeds_policy")):
        result = run_gate(cli, [1, 0] * 20, after, rule, **keys)
        assert (result.json["gate"]["action"], reason in result.decisions[0]) == ("BLOCK", True)
    named = run_gate(cli, [1, 0] * 20, [None] * 40, "kind: superiority", warn_on=f"[no_observed_cases, {OPEN}]")
    assert named.json["gate"]["action"] == "WARN"


def test_a_reason_that_only_warns_hides_none_that_blocks(cli):
    keys = {"require_validated_evaluators": "true", "warn_on": "[evaluator_not_validated]"}
    assert run_gate(cli, [0] * 50, [1] * 50, "kind: superiority", **keys).json["gate"]["action"] == "WARN"
    result = run_gate(cli, [1, 0] * 25, [0, 1] * 25, "kind: superiority", **keys)
    assert (result.decisions, result.code) == ([(OPEN, "evaluator_not_validated", "interval_overlaps_zero")], 3)


def test_the_baseline_cannot_win_its_own_batch(cli):
    command = "scores import --require any --policy " + write_policy("kind: non_inferiority, margin: 0.2")
    files = write_score_file("a.csv", [1] * 50), write_score_file("b.csv", [0] * 50)
    result = cli(command, "a.csv", "./a.csv", "b.csv")
    assert (result.code, "given twice" in result.err) == (2, True)
    assert cli(command, *files, shutil.copy("a.csv", "same.csv")).code == 0
    stored = "compare --require any --policy p.yaml --baseline a --candidate b --candidate"
    assert (cli(stored, "a").code, cli(stored, "same").code) == (2, 0)


def test_a_run_is_never_found_by_accident(cli):
    run = cli("scores import --json", write_score_file("a.csv", [1])).json["runs"][0]["id"]
    assert [cli("gate --policy", write_policy("min: 0"), start).code for start in (run[4:7], run[:7])] == [2, 0]
    for names in (
        ["--name", "latest", "a.csv"],
        ["--name", "latest~1", "a.csv"],
        [write_score_file("latest.csv", [0])],
    ):
        result = cli("scores import", *names)
        assert (result.code, "cannot be called" in result.err) == (2, True)


def test_python_takes_text_for_a_path_and_a_dict_for_a_policy_and_is_false_when_blocked():
    rules = {"require_validated_evaluators": False, "rules": [{"id": "up", "metric": "m", "kind": "superiority"}]}
    low, high = write_score_file("low.csv", [0] * 50), write_score_file("high.csv", [1] * 50)
    assert oloproof.compare(low, high, policy=rules)
    assert not oloproof.compare(high, low, policy=rules)
    assert not Path(".oloproof").exists()
    oloproof.import_scores(low)
    assert oloproof.compare("low", high, policy=rules)
    assert oloproof.cases(low, Path(high)).height == 50
    with pytest.raises(oloproof.PolicyError, match="unknown key 'rule'"):
        oloproof.gate(low, policy={"rule": []})


def test_flips_are_counted_under_one_judge(cli):
    cli("scores import", write_score_file("a.csv", [1, 1], judge="j"), write_score_file("b.csv", [1, 0], judge="j"))
    cli("scores import", write_score_file("c.csv", [0, 1], judge="k"))
    assert oloproof.query("@flips").select("case_id", "flips").rows() == [("c2", 1)]


def test_a_value_a_rounding_error_past_the_scale_is_its_end(cli):
    result = cli("scores import --json", write_score_file("a.csv", [5.000003, 0.9999999], scale=(1, 5)))
    assert (result.metrics["m"]["estimate"], oloproof.query("SELECT max(value) FROM scores").item()) == (3, 5)
    assert "off the scale" in cli("scores import", write_score_file("b.csv", [5.00001], scale=(1, 5))).err


def test_no_output_replaces_peoples_work(cli):
    cli("scores import", write_score_file("a.csv", [1, 0] * 30))
    cli("labels export a --criterion m --out sheet.csv")
    cli("labels import", fill_sheet("sheet.csv", lambda row: int(row["case_id"][1:]) % 2))
    cli("evaluators validate m --by x")
    gate = "gate a --policy " + write_policy("min: 0")
    for name in ("sheet.csv", "oloproof-judges.yaml", "a.csv", "p.yaml", write_file("notes.json", '{"a": 1}')):
        before = Path(name).read_bytes()
        codes = [cli(gate, "--html", name).code, cli("query @history --format csv --out", name).code]
        assert (codes, Path(name).read_bytes()) == ([2, 2], before)
    assert [cli(gate, "--html", "r.html").code for _ in range(2)] == [0, 0]
    for out in ("o.csv", "o.json", "o.parquet"):
        assert [cli("query --out", out, sql).code for sql in ("@history", "@history", "FROM runs")] == [0, 0, 0]
        Path(out).rename(f"copy-{out}")
        assert cli("query --out", f"copy-{out}", "FROM runs ORDER BY 1 LIMIT 1").code == 0


@pytest.mark.parametrize(("directory", "view"), [("scores", "scores"), ("scores", "trials"), ("trials", "trials")])
def test_a_store_that_lost_its_score_files_says_so(cli, directory, view):
    cli("scores import", write_trial_file("a.csv", [[1, 0]]))
    shutil.rmtree(Path(".oloproof", directory))
    result = cli("query", f"SELECT count(*) FROM {view}")
    assert (result.code, "damaged" in result.err, result.out) == (5, True, "")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) AS pii_logging FROM scores WHERE criterion <> 'enable_logging(' -- query()",
        "PIVOT scores ON criterion USING count(*) GROUP BY run_id;",
        "WITH s AS (FROM scores) SELECT m FROM (PIVOT s ON criterion USING count(*) GROUP BY run_id)",
    ],
)
def test_any_select_is_a_query(cli, sql):
    cli("scores import", write_score_file("a.csv", [1, 0]))
    assert oloproof.query(sql).row(0)[-1] == 2


def test_a_read_only_store_can_be_read(cli, monkeypatch):
    def raise_read_only(_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    cli("scores import", write_score_file("a.csv", [0] * 50), write_score_file("b.csv", [1] * 50))
    monkeypatch.setattr(os, "fsync", raise_read_only)
    result = cli("compare --baseline b --candidate a --policy", write_policy("kind: superiority"))
    assert (result.code, "read-only" in result.err) == (1, True)
    assert [
        cli(reading_command).code for reading_command in ("runs", "query @history", "cases --baseline a --candidate b")
    ] == [0, 0, 0]


def test_ctrl_c_stops_a_running_query():
    endless = "SELECT sum(a.range * b.range) FROM range(1000000000) a, range(1000000000) b"
    with subprocess.Popen([*COMMAND, "query", endless], stderr=subprocess.PIPE) as child:
        try:
            time.sleep(3)
            child.send_signal(signal.SIGINT)
            assert child.wait(20) == 130
        finally:
            child.kill()


RULES = ["kind: superiority", "kind: non_inferiority, margin: 0.2", "kind: equivalence, margin: 0.4", "min: 0.6"]
RULES += [
    "max: 0.4",
    "max_failures: 8",
    "min: 0.4, trials: pass^2",
    "kind: non_inferiority, margin: 0.3, trials: pass@2",
]
RULES += ["kind: no_regression", "kind: no_regression, margin: 0.1", "max_new_failures: 5"]
GUARDS = ["", ", min_support: 30", ", max_missing_fraction: 0.1", ", requires_manual_review: true"]


def build_run(values, dropped=()):
    rows = [(f"c{n}", str(t), "m", v) for n, case in enumerate(values) if n not in dropped for t, v in enumerate(case)]
    return pl.DataFrame(rows, {"case_id": str, "trial": str, "criterion": str, "passed": bool}, orient="row")


@settings(max_examples=80)
@given(
    st.randoms(use_true_random=False, note_method_calls=False),
    st.lists(st.sampled_from(RULES), min_size=1, max_size=2),
    st.sampled_from(GUARDS),
    st.booleans(),
)
def test_no_gap_or_guard_turns_a_blocked_gate_into_a_pass(rng, rules, guard, withdrawn):
    cases, trials = rng.randint(5, 60), rng.randint(1, 3)
    before, after = (
        [[rng.random() < ease for _ in range(trials)] for _ in range(cases)] for ease in (rng.random(), rng.random())
    )
    trusted = {"require_validated_evaluators": "true", "deterministic": "[m]"}
    whole = oloproof.compare(build_run(before), build_run(after), policy=write_policy(*rules, **trusted))

    # What someone would hide: mostly the failures.
    share = rng.random()
    dropped = {n for n, case in enumerate(after) if n and rng.random() < (0.05 if all(case) else share)}
    blanked = [[None if rng.random() < (0.02 if value else share / 2) else value for value in case] for case in after]
    guarded = write_policy(
        *(rule + guard for rule in rules), **trusted | ({"deterministic": "[]"} if withdrawn else {})
    )
    for candidate in (build_run(after), build_run(after, dropped), build_run(blanked), build_run(blanked, dropped)):
        assert whole or not oloproof.compare(build_run(before), candidate, policy=guarded)
