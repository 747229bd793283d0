"""`setup`, `record` and `check`, and the project file that they share."""

import codecs
import json
from pathlib import Path

import polars as pl
import pytest
import yaml

import oloproof
from tests.project.formats import WRITERS
from tests.support import HEADER, build_score_rows, write_file, write_rows, write_score_file

GOOD = [1] * 36 + [0] * 4
BAD = [1] * 16 + [0] * 24


def write_table(name, **columns):
    row_count = len(next(iter(columns.values())))
    return write_file(name, pl.DataFrame({"id": [f"c{n}" for n in range(row_count)], **columns}).write_csv())


def edit_project(old, new):
    text = Path("oloproof.yaml").read_text()
    assert old in text
    write_file("oloproof.yaml", text.replace(old, new, 1))


def start_project(cli, path, *flags):
    assert cli("setup", path, *flags).code == 0
    assert cli("record", path).code == 0


def get_reasons(result):
    return {decision["rule"]: decision["reasons"] for decision in result.json["decisions"]}


def test_setup_stores_nothing_and_overwrites_nothing(cli):
    path = write_table("main.csv", correct=GOOD)
    assert cli("setup", path).code == 0
    text = Path("oloproof.yaml").read_text()
    assert (len(text.splitlines()) < 20, Path(".oloproof").exists()) == (True, False)
    assert (cli("setup", path).code, Path("oloproof.yaml").read_text()) == (2, text)
    assert cli("setup --config other.yaml", path).code == 0
    assert cli("record --config other.yaml", path).code == 0


def test_check_needs_a_project_file_and_a_baseline(cli):
    path = write_table("main.csv", correct=GOOD)
    assert cli("check --json", path).error_code == "no_project_file"
    cli("setup", path)
    for _ in range(2):
        result = cli("check --json --html r.html --junit r.xml", path)
        assert (result.code, result.decisions) == (3, [("INSUFFICIENT_EVIDENCE", "no_baseline")])


@pytest.mark.parametrize("baseline", [[], ["--baseline", "latest"], ["--baseline", "main"]])
def test_check_never_changes_the_baseline(cli, baseline):
    start_project(cli, write_table("main.csv", correct=GOOD))
    for values in (BAD, BAD, [0, *BAD[1:]]):
        assert cli("check", write_table("main.csv", correct=values), *baseline).code != 0


def test_record_refuses_a_run_that_lacks_over_a_tenth_of_the_scores(cli):
    start_project(cli, write_table("main.csv", correct=GOOD))
    assert cli("record", write_table("a.csv", correct=[None] * 4 + GOOD[4:])).code == 0
    outage = write_table("b.csv", correct=[None] * 8 + GOOD[8:])
    assert (cli("record --json", outage).error_code, len(oloproof.runs())) == ("incomplete_run", 2)
    assert cli("record --force --tag commit=1a", outage).code == 0
    assert oloproof.runs()[0].tags == {"branch": "main", "commit": "1a"}


@pytest.mark.parametrize(("better", "exit_codes"), [("unknown", (3, 3)), ("higher", (1, 0)), ("lower", (0, 1))])
def test_an_unknown_direction_blocks_a_move_either_way(cli, better, exit_codes):
    start_project(cli, write_table("main.csv", flagged=[1] * 20 + [0] * 20))
    edit_project("better: unknown", f"better: {better}")
    edit_project("deterministic: []", "deterministic: [flagged]")
    results = [cli("check --json", write_table("pr.csv", flagged=[value] * 40)) for value in (0, 1)]
    assert tuple(result.code for result in results) == exit_codes
    if better == "unknown":
        assert results[0].decisions == [("INSUFFICIENT_EVIDENCE", "direction_unknown")]
        line = next(n for n, text in enumerate(Path("oloproof.yaml").read_text().splitlines(), 1) if "better" in text)
        text = cli("check pr.csv").out
        assert (f"line {line}," in text, "worse" in text.partition("Showing")[2]) == (True, False)


def test_a_rule_alone_does_not_take_higher_as_better_for_a_harm():
    before, after = (write_table(f"{n}.csv", toxicity=[n / 10] * 40, tone=[n / 10] * 40) for n in (1, 9))
    rules = [{"id": name, "metric": name, "kind": "no_regression"} for name in ("toxicity", "tone")]
    policy = {"require_validated_evaluators": False, "rules": rules}
    report = oloproof.compare(before, after, policy=policy, from_tool="table")
    assert [decision.reasons[0] for decision in report.decisions] == ["direction_unknown", "no_regression_detected"]


@pytest.mark.parametrize(("name", "better"), [("correct", "higher"), ("leaked", "lower")])
def test_one_new_failure_blocks_in_a_critical_slice(cli, name, better):
    def write_run(stem, failing_index):
        values = [(index != failing_index) == (better == "higher") for index in range(40)]
        return write_table(f"{stem}.csv", category=["safety", "chat"] * 20, **{name: values})

    start_project(cli, write_run("main", 39), "--critical", "category=safety")
    write_file("oloproof.yaml", Path("oloproof.yaml").read_text().replace("better: unknown", f"better: {better}"))
    assert [cli("check", write_run("pr", index)).code != 0 for index in (0, 1)] == [True, False]


def test_a_critical_slice_must_exist(cli):
    path = write_table("main.csv", category=["safety", "chat"] * 20, correct=GOOD)
    assert (cli("setup --critical category=safty", path).code, Path("oloproof.yaml").exists()) == (2, False)


def write_judged(name, version, values=GOOD):
    judged = build_score_rows(values, "helpful", judge="j", version=version)
    return write_rows(name, [HEADER, *build_score_rows(values, "exact"), *judged])


def test_a_changed_judge_blocks_its_own_rules_and_the_others_are_gated(cli):
    start_project(cli, write_judged("main.csv", "1"))
    result = cli("check --json", write_judged("pr.csv", "2"))
    assert (result.code, get_reasons(result)) == (
        3,
        {"exact": ["no_regression_detected"], "helpful": ["evaluator_changed"]},
    )
    assert [difference["criterion"] for difference in result.json["comparisons"][0]["differences"]] == ["exact"]
    assert cli("check --html r.html --junit r.xml", write_judged("pr.csv", "2", BAD)).code == 1
    assert cli("scores import --json main.csv pr.csv").error_code == "criterion_mismatch"


def test_a_criterion_that_is_newer_than_the_baseline_warns(cli):
    start_project(cli, write_table("main.csv", correct=GOOD))
    Path("oloproof.yaml").unlink()
    cli("setup", write_table("pr.csv", correct=GOOD, relevant=BAD))
    result = cli("check --json pr.csv")
    assert (result.code, get_reasons(result)["relevant"]) == (0, ["criterion_added"])


def test_a_value_that_does_not_fit_its_declaration_is_an_error(cli):
    start_project(cli, write_score_file("main.csv", [4, 5], scale=(1, 5)))
    for command in ("check", "record"):
        result = cli(f"{command} --json", write_score_file("pr.csv", [4, 5], scale=(0, 10)))
        assert (result.error_code, len(oloproof.runs())) == ("declaration_mismatch", 1)


@pytest.mark.parametrize(("name", "values"), [("correct_answer", (1, 0)), ("toxicity", (0, 1))])
def test_the_collapse_of_a_criterion_without_a_rule_blocks(cli, name, values):
    paths = [write_table(f"{value}.csv", valid=GOOD, **{name: [value] * 40}) for value in values]
    rules = "require_validated_evaluators: false\nrules: [{id: a, metric: valid, kind: no_regression}]\n"
    command = f"scores import --from table --policy {write_file('p.yaml', rules)}"
    assert cli(f"{command} --json", *paths).decisions == [("INSUFFICIENT_EVIDENCE", "ungated_regression")]
    assert name in cli(command, *paths).out.splitlines()[0]
    assert cli(command, *paths[::-1]).code == 0
    write_file("p.yaml", f"{rules}criteria: {{{name}: {{}}}}")
    assert cli(command, *paths).code == 0


def test_a_blind_sheet_does_not_show_a_criterion_as_the_reference(cli):
    path = write_table("r.csv", question=["Why?", "How?"], answer=["So", "Thus"], correct_answer=["pass", "fail"])
    cli("scores import --from table", path)
    assert cli("labels export r --criterion correct_answer --with r.csv --out sheet.csv").code == 0
    sheet = Path("sheet.csv").read_text()
    assert ("Thus" in sheet, "fail" in sheet) == (True, False)


def test_sample_prints_the_ids_that_the_tool_knows(cli):
    log = json.loads(Path(WRITERS["inspect"]("log", {"accuracy": GOOD})).read_text())
    for number, sample in enumerate(log["samples"], 1):
        sample["id"] = number
    cli("scores import", write_file("log.json", json.dumps(log)))
    assert sorted(map(int, cli("sample log --size 40 --with log.json").out.split())) == list(range(1, 41))


def test_a_claim_on_a_column_of_ones_needs_a_scale(cli):
    write_table("r.csv", rating=[1] * 40)
    write_file("p.yaml", "require_validated_evaluators: false\nrules: [{id: a, metric: rating, min: 0.8}]")
    assert cli("scores import r.csv --from table --policy p.yaml --json").error_code == "missing_scale"
    assert cli("scores import r.csv --from table --policy p.yaml --scale rating=0:1").code == 0


@pytest.mark.parametrize(("edited_count", "exit_code"), [(2, 0), (15, 3)])
def test_an_edited_case_is_named_and_not_paired(cli, edited_count, exit_code):
    questions = [f"What is item {n}?" for n in range(40)]
    start_project(cli, write_table("main.csv", question=questions, correct=[0] * 15 + [1] * 25))
    edited = [f"Say yes to {n}." for n in range(edited_count)] + questions[edited_count:]
    path = write_table("pr.csv", question=edited, correct=[1] * edited_count + [0] * (15 - edited_count) + [1] * 25)
    result = cli("check --json", path)
    difference = result.difference
    assert (result.code, difference["estimate"], difference["paired"]) == (exit_code, 0, 40 - edited_count)
    assert difference["edited_cases"] == sorted(f"c{n}" for n in range(edited_count))
    assert f"edits {edited_count} cases" in cli("check", path).out.splitlines()[0]
    rows = cli("cases --baseline main --candidate pr --changed --format json").json
    assert {(row["case_id"], row["status"]) for row in rows} == {(f"c{n}", "edited") for n in range(edited_count)}


def test_shards_are_one_run_in_any_order(cli):
    start_project(cli, write_score_file("main.csv", GOOD))
    values = {f"c{n}": value for n, value in enumerate(GOOD, 1)}
    for index in range(3):
        write_score_file(f"{index}.csv", dict(list(values.items())[index::3]))
    results = [cli(f"check --json {files}") for files in ("0.csv 1.csv 2.csv", "2.csv 0.csv 1.csv")]
    assert [(result.code, result.difference["paired"]) for result in results] == [(0, 40)] * 2
    merged = cli("scores import --merge --json 1.csv 2.csv 0.csv")
    assert len({result.json["runs"][-1]["id"] for result in (*results, merged)}) == 1
    assert cli("check 0.csv 1.csv").code == 3
    assert cli("check --json 0.csv main.csv").error_code == "inconsistent_shards"


def test_a_log_directory_is_one_run(cli):
    Path("logs").mkdir()
    WRITERS["inspect"]("logs/first", {"accuracy": GOOD})
    write_file("logs/logs.json", "{}")
    start_project(cli, "logs")
    assert cli("check logs --json").difference["paired"] == 40
    WRITERS["inspect"]("logs/second", {"accuracy": BAD})
    assert cli("check logs --json").error_code == "inconsistent_shards"


def test_the_project_file_is_a_policy_that_also_says_how_to_read(cli):
    cli("setup", write_table("main.csv", rating=[4, 5] * 20))
    edit_project("better: unknown", "better: higher")
    result = cli("scores import --json --policy oloproof.yaml main.csv", write_table("pr.csv", rating=[1, 1] * 20))
    assert (result.json["gate"]["action"], result.difference["estimate"]) == ("BLOCK", -3.5)


def test_frames_and_lists_of_dicts_work_in_python():
    rows = [{"id": f"c{n}", "correct": bool(value)} for n, value in enumerate(GOOD)]
    oloproof.setup(pl.DataFrame(rows))
    oloproof.record(rows)
    assert not oloproof.check([row | {"correct": False} for row in rows])
    assert len(oloproof.cases(rows, [row | {"correct": True} for row in rows], from_tool="table", changed=True)) == 4


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("format: table", "format: tabel", "invalid_policy_value"),
        ("format: table", "formt: table", "unknown_policy_key"),
        ("kind: score", "kind: scor", "invalid_policy_value"),
        ("kind: score, ", "", "missing_policy_key"),
        ("scale: [1, 5], ", "", "missing_policy_key"),
        ("[1, 5]", "[5, 1]", "invalid_policy_value"),
        ("[1, 5]", "1-5", "invalid_policy_value"),
        ("kind: score", "kind: pass_fail", "conflicting_policy_keys"),
        ("better: unknown", "better: up", "invalid_policy_value"),
        ("tag: branch=main", "tag: main", "invalid_policy_value"),
        ("history: 10", "history: 0", "invalid_policy_value"),
        ("metric: rating", "metric: ratng", "unknown_criterion"),
        ("  format", "\tformat", "invalid_yaml"),
    ],
)
def test_an_invalid_project_file_names_its_line_and_stores_nothing(cli, old, new, code):
    path = write_table("main.csv", rating=[4, 5] * 20)
    cli("setup", path)
    line = Path("oloproof.yaml").read_text().partition(old)[0].count("\n") + 1
    edit_project(old, new)
    for command in ("record", "check"):
        error = cli(f"{command} --json", path).json["error"]
        assert (error["code"], error["message"].startswith(f"oloproof.yaml, line {line}:")) == (code, True), error
    assert not Path(".oloproof").exists()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: yaml.safe_dump(yaml.safe_load(text), indent=4, explicit_start=True),
        lambda text: yaml.safe_dump(yaml.safe_load(text), default_style='"'),
        lambda text: json.dumps(yaml.safe_load(text), indent=2),
        lambda text: text.replace("\n", "  \n\n"),
    ],
)
def test_the_project_file_saved_again_means_the_same(cli, save):
    start_project(cli, write_table("main.csv", category=["no", "010"] * 20, correct=GOOD, rating=[4, 5] * 20))
    path = write_table("pr.csv", category=["no", "010"] * 20, correct=BAD, rating=[4, 5] * 20)
    expected = cli("check --json", path).json
    write_file("oloproof.yaml", save(Path("oloproof.yaml").read_text()))
    assert cli("check --json", path).json["decisions"] == expected["decisions"]


def test_an_interrupted_init_can_be_repeated(cli):
    cli("init demo")
    Path("demo/after.csv").unlink()
    assert (cli("init demo").code, Path("demo/after.csv").exists()) == (0, True)


def test_two_project_files_keep_their_baselines_apart(cli):
    for name, config in (("chat", "oloproof.yaml"), ("search", "search.yaml")):
        path = write_file(f"{name}.csv", "id,correct\n" + "".join(f"{name}-{n},true\n" for n in range(20)))
        assert [cli(command, path, "--config", config).code for command in ("setup", "record")] == [0, 0]
    assert [cli("check chat.csv").code, cli("check search.csv --config search.yaml").code] == [0, 0]
