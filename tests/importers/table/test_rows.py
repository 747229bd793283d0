"""Finding a table's rows, cases and runs, and the hints that name them."""

import json
import shlex
from dataclasses import replace

import polars as pl
import pytest
import xlsxwriter

import oloproof
from oloproof.importers import table
from oloproof.ingest.options import AmbiguousInputError, ImportOptions
from oloproof.io.source import open_source
from tests.support import read_stored_text, write_file

CASES = range(12)


def to_csv(rows):
    return pl.DataFrame(rows).write_csv()


def build_samples(pass_count, **fields):
    return [{"id": f"c{n}", **fields, "ok": n < pass_count} for n in CASES]


def build_systems(field, names=("old", "new")):
    return [*build_samples(9, **{field: names[0]}), *build_samples(3, **{field: names[1]})]


def summarize_runs(result):
    assert result.code == 0, result.err
    return {run["name"]: (run["cases"], run["metrics"][0]["estimate"]) for run in result.json["runs"]}


def read_mappings(content, is_proposal=False, **keywords):
    options = ImportOptions.from_keywords(**{"from_tool": "table"} | keywords)
    with open_source("t" if content is None else write_file("t", content)) as source:
        return table.read_table(source, replace(options, is_proposal=is_proposal), "t")


def key_by_id(rows):
    return {row["id"]: {"ok": row["ok"]} for row in rows}


TWO_RUNS = {"old": (12, 0.75), "new": (12, 0.25)}
ONE_RUN = {"t": (12, 0.75)}
NESTED_RUNS = [
    {"id": "r1", "model": "old", "accuracy": 0.75, "samples": build_samples(9)},
    {"id": "r2", "model": "new", "accuracy": 0.25, "samples": build_samples(3)},
]
QUESTIONS = [{"question": f"CANARY why {n}?", "ok": n < 9} for n in CASES]
SOLE_READINGS = {
    "model": (to_csv(build_systems("model")), "--run model", TWO_RUNS),
    "model and setting": (
        to_csv([row | {"prompt_version": v} for v in ("v1", "v2") for row in build_systems("model")]),
        "--run model --run prompt_version",
        {f"{name}/{version}": figures for name, figures in TWO_RUNS.items() for version in ("v1", "v2")},
    ),
    "model and trial": (
        to_csv([row | {"trial": trial} for trial in (1, 2) for row in build_systems("model")]),
        "--run model",
        TWO_RUNS,
    ),
    "question": (to_csv(QUESTIONS), "--input question", ONE_RUN),
    "question numbers": (to_csv([{"question": 200 + n, "ok": n < 9} for n in CASES]), "--id question", ONE_RUN),
    "question and model": (
        to_csv([{"question": f"CANARY {row.pop('id')}?"} | row for row in build_systems("model")]),
        "--input question --run model",
        TWO_RUNS,
    ),
    "nested": (json.dumps({"suite": "x", "runs": NESTED_RUNS}), "--rows 'runs[].samples' --run model", TWO_RUNS),
    "nested in array": (json.dumps(NESTED_RUNS, indent=1), "--rows '[].samples' --run model", TWO_RUNS),
    "nested in lines": ("\n".join(map(json.dumps, NESTED_RUNS)), "--rows '[].samples' --run model", TWO_RUNS),
    "nested in results": (json.dumps({"results": NESTED_RUNS}), "--rows 'results[].samples' --run model", TWO_RUNS),
    "rater": (to_csv(build_systems("rater")), "--trial rater", {"t": (12, 0.5)}),
    "seed": (to_csv(build_systems("seed", (1, 2))), "--trial seed", {"t": (12, 0.5)}),
    "deep list": (json.dumps({"eval": {"tests": build_samples(9)}}), "--rows eval.tests", ONE_RUN),
    "keyed": (json.dumps({"name": "x", "results": key_by_id(build_samples(9))}), "--rows results", ONE_RUN),
}
AMBIGUOUS_READINGS = {
    "unknown system column": (to_csv(build_systems("cfg")), "--run cfg", TWO_RUNS),
    "run number": (to_csv(build_systems("run", (1, 2))), "--trial run", {"t": (12, 0.5)}),
    "dataset": (to_csv(build_systems("dataset")), "--id id --id dataset", {"t": (24, 0.5)}),
    "turn": (to_csv(build_systems("turn", (1, 2))), "--id id --id turn", {"t": (24, 0.5)}),
    "number sign": (to_csv([{"#": n + 1, "ok": n < 9} for n in CASES]), "--id '#'", ONE_RUN),
    "positions": (
        to_csv([{"id": n, "Anliegen": f"CANARY zu {n} bitte", "ok": n < 9} for n in CASES]),
        "--input Anliegen",
        ONE_RUN,
    ),
    "keyed by system": (
        json.dumps({"old": build_samples(9), "new": build_samples(3)}),
        "--rows '*' --run key",
        TWO_RUNS,
    ),
}
READINGS = SOLE_READINGS | AMBIGUOUS_READINGS


@pytest.mark.parametrize("name", READINGS)
def test_pasted_hint_gives_expected_figures(cli, name):
    content, flags, expected = READINGS[name]
    rejected = cli("scores import --from table", write_file("t", content))
    command = rejected.err.splitlines()[-1].strip()
    assert (rejected.code, command) == (2, f"oloproof scores import t --from table {flags}")
    assert summarize_runs(cli("", *shlex.split(command)[1:], "--json")) == expected
    assert "CANARY" not in rejected.err + read_stored_text()
    with open_source("t") as source:
        assert table.suggest_flags(source, "utf-8") == ["--from", "table", *shlex.split(flags)]


@pytest.mark.parametrize("name", SOLE_READINGS)
def test_proposal_pins_sole_reading(name):
    content, _, expected = SOLE_READINGS[name]
    proposed = read_mappings(content, is_proposal=True)
    pinned = read_mappings(content, **proposed[0].pinned)
    assert len(proposed) == len(expected)
    for first, second in zip(proposed, pinned, strict=True):
        assert first.export({}, None).frame.equals(second.export({}, None).frame)


@pytest.mark.parametrize("name", AMBIGUOUS_READINGS)
def test_proposal_rejects_ambiguous_reading(name):
    with pytest.raises(AmbiguousInputError):
        read_mappings(AMBIGUOUS_READINGS[name][0], is_proposal=True)


def test_ranks_runs_of_one_table(cli):
    cli("scores import --from table --run model", write_file("t", to_csv(build_systems("model"))))
    assert cli("rank old new --criterion ok").code == 0


def test_does_not_pool_systems_as_unnumbered_trials(cli):
    rows = [{"user_input": f"Why {row.pop('id')}?"} | row for row in build_systems("model")]
    assert cli("scores import --from ragas", write_file("t", to_csv(rows))).err.split()[-2:] == ["--run", "model"]


def test_names_run_by_digest_of_prompt(cli):
    content = to_csv(build_systems("prompt", ("CANARY be brief", "v2")))
    first, second = summarize_runs(cli("scores import --from table --run prompt --json", write_file("t", content)))
    assert (first[:4], second) == ("run-", "v2")
    assert "CANARY" not in read_stored_text()


@pytest.mark.parametrize(
    ("content", "flags", "code", "cause"),
    [
        ("id,ok\na,true\nb,true\na,false\n", "", "ambiguous_input", "line 4: repeats an earlier row's case, that of"),
        ("id,model,ok\na,x,true\na,,false\n", "--run model", "missing_run", "line 3: has nothing under 'model'"),
        ("model,id,ok\nx,a,true\n,b,true\ny,a,true\n,b,false\n", "", "missing_run", "line 3: has nothing"),
        ("id,model,ok\na,old,true\nb,Old,false\n", "--run model", "misspelled_run", "line 3: 'model' differs"),
        ("id,chat,ok\na,x,true\nb,,true\nc,y,true\nd,,true\n", "--group chat", "missing_group", "line 3:"),
        ("id,ok\na,true\n", "--rows a", "conflicting_options", "is not JSON"),
        (json.dumps({"runs": NESTED_RUNS}), "--rows runs[].x", "unknown_field", "under 'runs[].samples'"),
        ('{"id": {"0": "a", "1": "b"}, "ok": {"0": true, "1": false}}', "", "wrong_format", 'orient="records"'),
        ('[INFO] CANARY, go\n{"id": "a", "m": 1}\n{"id": "b", "m": 0}\n', "", "invalid_json", "line 1: is not JSON"),
        ('Running\n[\n  {\n    "id": "a", "m": 1\n  }\n]\n', "", "invalid_json", "JSON starts on line 2"),
        ('city,[gpt] {{city}}\nRome,"[PASS] (1.00)\n\nCANARY"\n', "", "wrong_format", "is promptfoo's CSV"),
    ],
)
def test_names_cause_without_command(cli, content, flags, code, cause):
    result = cli(f"scores import {write_file('t', content)} --from table --json {flags}")
    assert (result.error_code, cause in result.err) == (code, True), result.err
    assert "CANARY" not in result.err
    assert "oloproof scores import" not in result.err


def test_names_promptfoo_csv_without_from(cli):
    result = cli("scores import", write_file("t", 'city,[gpt] {{city}}\nRome,"[FAIL] (0.00)\n\nNo"\n'))
    assert "is promptfoo's CSV" in result.err


@pytest.mark.parametrize(
    ("lines", "case_count"),
    [
        ("a,true,0.2 b,true,0.4 Average,,0.3 Min,,0.2 Max,,0.4", 2),
        ("a,,0.2 Subtotal,,0.2 b,,0.4 Total,,0.6", 2),
        ("a,,0.2 billing~Total,,0.2 b,,0.4 Average~score,,0.3", 2),
        ("a,,0.2 b,,0.4 count,,2 mean,,0.3 std,,0.1 min,,0.2 50%,,0.3 max,,0.4", 2),
        ("Overall,,0.3 a,,0.2 ,Subtotal,0.2 b,,0.4", 2),
        ("mean,,0.2 a,,0.2 Max,,0.4", 3),
        ("a,true,1 Total,false,0 b,true,1 min,false,0 sum,false,0", 5),
    ],
)
def test_drops_only_totals_rows(lines, case_count):
    content = "id,ok,m\n" + lines.replace(" ", "\n").replace("~", " ")
    assert oloproof.import_scores(write_file("t", content), from_tool="table").runs[0].cases == case_count


@pytest.mark.parametrize(
    "question", ["CANARY患者{}的诊断是什么\uff1f", "CANARY{}ผู้ป่วยเป็นโรคอะไร", "CANARY{}とは何ですか", "CANARY why {} so"]
)
def test_digests_question_used_as_id_or_key(cli, question):
    rows = [{"id": question.format(n), "ok": n < 9} for n in CASES]
    scalars = {row["id"]: row["ok"] for row in rows}
    for content in (to_csv(rows), json.dumps(key_by_id(rows)), json.dumps(scalars)):
        result = cli("scores import --from table --json", write_file("t", content))
        assert summarize_runs(result) == ONE_RUN
        assert "CANARY" not in result.out + result.err + read_stored_text()


def test_keeps_short_id_in_any_script():
    (mapping,) = read_mappings("id,ok\n退款-01,true\n退款政策测试用例集-02,false\n")
    assert mapping.export({}, None).frame["case_id"].to_list() == ["退款-01", "退款政策测试用例集-02"]


def test_separates_one_question_with_two_references(cli):
    rows = [row | {"truth": f"Page {n}"} for n, row in enumerate(QUESTIONS)]
    rows[-1]["question"] = rows[0]["question"]
    files = write_file("t", to_csv(rows)), write_file("u", to_csv(rows[::-1]))
    difference = cli("scores import --from table --input question --json", *files).difference
    assert (difference["paired"], difference["estimate"]) == (12, 0)


def read_digests(content, **keywords):
    (mapping,) = read_mappings(content, **keywords)
    return mapping.attempts.select("attempt", input=mapping.input_digest, reference=mapping.reference_digest).collect()


def test_gives_same_digests_in_every_format():
    rows = [
        {"id": "a", "question": "Why\nso?", "expected": 7, "ok": True},
        {"id": "b", "question": {"b": 1, "a": "é"}, "expected": 2.5, "ok": False},
        {"id": "c", "question": None, "expected": None, "ok": False},
    ]
    digests = read_digests(json.dumps(rows)).drop("attempt")
    resaved = (
        "ID;Question;Expected;ok\r\na;\" Why\r\nso? \";7.0;TRUE\r\nb;{'a': 'é', 'b': 1.0};2,50;FALSE\r\nc;;;FALSE\r\n"
    )
    assert read_digests(resaved).drop("attempt").equals(digests)
    assert digests.row(2) == (None, None)
    rows[0] |= {"question": "Why not?", "expected": 8}
    assert (read_digests(json.dumps(rows)).drop("attempt") != digests).rows()[:2] == [(True, True), (False, False)]


@pytest.mark.parametrize(
    ("field", "template", "keywords", "expected"),
    [
        ("input", "Why {}?", {}, (12, 0)),
        ("ground_truth", "Page {}", {}, (0, 12)),
        ("target", "Page {}", {}, (0, 12)),
        ("question", "Why {}?", {"ignore": ["question"]}, (0, 0)),
        ("expected", "Page {}", {"ignore": ["expected"]}, (0, 0)),
        ("input", "You are a careful assistant. Answer this briefly: why {}?", {}, (0, 0)),
        ("input", '{{"context": "Page {}"}}', {}, (0, 0)),
        ("correct_answer", "true", {"metrics": ["ok"]}, (0, 0)),
        *((field, "Text {} here", {}, (0, 0)) for field in ("prompt", "context", "answer", "outputs.query")),
    ],
)
def test_digests_only_question_and_reference(field, template, keywords, expected):
    rows = [row | {field: template.format(row["id"])} for row in build_samples(9)]
    assert read_digests(to_csv(rows), **keywords).select("input", "reference").count().row(0) == expected


def test_suggests_only_categories_as_slices():
    rows = [
        row
        | {"error_type": "ab"[n % 2], "predicted_category": "ab"[n % 2], "mood": "ab"[n % 2], "source": f"doc{n}"}
        | {"topic": ("law", "tax code")[n % 2], "split": "test", "metadata": {"lang": ("en", "de")[n // 6]}}
        for n, row in enumerate(build_samples(9))
    ]
    (mapping,) = read_mappings(json.dumps(rows), is_proposal=True)
    assert mapping.suggested_slices == ("topic", "metadata.lang")
    assert set(read_mappings(None, slices=mapping.suggested_slices)[0].slices) == {"topic", "lang"}
    assert read_mappings(None)[0].suggested_slices == ()


def test_pins_sheet_among_several():
    with xlsxwriter.Workbook("t") as workbook:
        workbook.add_worksheet("Notes")
        pl.DataFrame(build_samples(9)).write_excel(workbook, "Results")
    assert read_mappings(None)[0].pinned == {"sheet": "Results", "ids": ["id"]}


def test_reads_list_of_dicts():
    rows = [{"id": 1, "scores": {"m": 1}}, {"id": "b", "scores": {"m": 0.5}, "ok": True}]
    assert oloproof.compare(rows, rows[::-1], from_tool="table").runs[1].means == {"m": 0.75, "ok": 1}
    scores = [
        {"case_id": 7, "criterion": "ok", "passed": True},
        {"case_id": "b", "criterion": "ok", "passed": 0},
        {"case_id": "b", "criterion": "m", "score": 0.5, "score_min": 0, "score_max": 1},
    ]
    assert oloproof.import_scores(scores).runs[0].means == {"ok": 0.5, "m": 0.5}
    for keywords in ({}, {"from_tool": "table"}):
        with pytest.raises(oloproof.InputError):
            oloproof.import_scores([], **keywords)
