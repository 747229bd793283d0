"""What a table's columns and cells mean: roles, scales, units, failures, declarations and judges."""

import json
from dataclasses import replace

import polars as pl
import pytest

from oloproof.errors import InputError
from oloproof.importers.table import read_table
from oloproof.importers.table.formats import convert_python_frame
from oloproof.ingest.options import ImportOptions
from oloproof.model.criterion import CriterionKind, Declaration


def read_export(columns, tool="table", declarations=(), is_proposal=False, **keywords):
    """Return the export of a table with `columns`, which gets an `id` and a criterion `ok` if `tool` is "table"."""
    if tool == "table":
        row_count = len(next(iter(columns.values())))
        columns = {"id": [f"c{index}" for index in range(row_count)], "ok": [True] * row_count} | columns
    options = ImportOptions.from_keywords(from_tool=tool, **keywords)
    options = replace(options, declarations=tuple(declarations), is_proposal=is_proposal)
    (mapping,) = read_table(convert_python_frame(pl.DataFrame(columns, strict=False), "t"), options, "t")
    return mapping.export_with_options(options)


def list_criteria(export):
    return set(export.frame["criterion"]) - {"ok"}


def select_rows(export, criterion):
    return export.frame.filter(pl.col("criterion") == criterion)


def get_values(export, criterion):
    rows = select_rows(export, criterion)
    columns = [pl.col(name).cast(pl.Float64) for name in ("score", "passed", "amount") if name in rows]
    return rows.select(pl.coalesce(columns)).to_series().to_list()


def get_property(export, criterion, name):
    rows = select_rows(export, criterion)
    return rows[name].drop_nulls().first() if name in rows else None


def list_names(text):
    return [name.strip() for name in text.split(",")]


MISLEADING_NAMES = list_names(
    """correct_answer, expected, label, cached, y_true, gt, resolved_first_time, on_time,
    valid_id, correct_version, right_date, up_to_date, meets_threshold, under_500_ms, low_latency, low_cost,
    accuracy_ms, throughput, tokens, response_format, has_reasoning, solution, category, status, weight_ok, failed"""
)


@pytest.mark.parametrize("cells", [[True, False], ["Y", "N"], ["pass", "fail"], [1, 0], [1, 1], [0.9, 0.25]])
def test_reads_possible_score_under_any_name(cells):
    export = read_export(dict.fromkeys(MISLEADING_NAMES, cells * 2))
    assert list_criteria(export) == set(MISLEADING_NAMES)
    assert "amount" not in export.frame
    assert "max" not in export.directions.values()


def test_leaves_out_identifiers_timestamps_and_constant_settings():
    settings = {
        "temperature": 0.7,
        "top_p": 1,
        "seed": 0,
        "prompt_version": 1,
        "Threshold (0-1)": 0.5,
        "m_threshold": 1,
    }
    columns = {name: [value] * 3 for name, value in settings.items()}
    columns |= {"index": [0, 1, 2], "ticket_id": [7, 9, 11], "when": [1_700_000_000] * 3, "answer": [42, 0, 7]}
    columns |= {"response": ["Yes, it is", "No, it is not", "Yes"], "notes": [None] * 3, "m": [0.5] * 3}
    assert list_criteria(read_export(columns)) == {"m"}


def test_ignores_by_field_pattern_or_criterion():
    columns = {"Known Fail?": [True], "debug_a": [7], "Tone (1-5)": [3], "latency": [2], "m": [1]}
    export = read_export(columns, ignore=["Known Fail?", "debug_*", "tone", "latency", "absent"])
    assert list_criteria(export) == {"m"}
    assert "Ignored: 'Known Fail?', 'debug_*', 'latency', 'tone'." in export.notes


@pytest.mark.parametrize("cells", [["1.200", "350"], ["1,200", "350"]])
def test_rejects_ambiguous_token_count(cells):
    with pytest.raises(InputError) as error:
        read_export({"tokens": cells})
    assert error.value.code == "ambiguous_number"


@pytest.mark.parametrize(
    ("header", "cells", "values", "unit", "direction"),
    [
        ("cost_eur", [0.01, 0.9], [0.01, 0.9], "EUR", "max"),
        ("cost", [0, 0], [0, 0], None, "max"),
        ("cost", ["$0.012", "$1,200", "3"], [0.012, 1200, 3], "USD", "max"),
        ("cost", ["0,5 €", "€2"], [0.5, 2], "EUR", "max"),
        ("revenue", ["$5", "$7"], [5, 7], "USD", None),
        ("latency", [1.0, 1.2], [1, 1.2], "time", "max"),
        ("latency_p95", [0.1, 0.9], [0.1, 0.9], "time", "max"),
        ("latency", ["1.2s", "350 ms", "2 min", "0"], [1.2, 0.35, 120, 0], "s", "max"),
        ("latency_ms", ["1.2s", "350"], [1200, 350], "ms", "max"),
        ("time_saved", ["5 min", "1h"], [300, 3600], "s", None),
        ("total_tokens", ["1,200", "1,200,000"], [1200, 1_200_000], "tokens", "max"),
        ("total_tokens", ["1 200", "15\u202f000", "3'400"], [1200, 15_000, 3400], "tokens", "max"),
        ("latency_ms", ["1.200,5", "12.000", "350"], [1200.5, 12_000, 350], "ms", "max"),
        ("tokens/s", [100, 5], [100, 5], "tokens/s", None),
        ("throughput", [100, 5], [100, 5], None, None),
        ("remaining_tokens", [100, 5], [100, 5], "tokens", None),
    ],
)
def test_reads_amount_with_unit_and_direction(header, cells, values, unit, direction):
    export = read_export({header: cells})
    (name,) = list_criteria(export)
    assert select_rows(export, name)["amount"].to_list() == pytest.approx(values)
    assert (get_property(export, name, "unit") or None, export.directions.get(name)) == (unit, direction)


@pytest.mark.parametrize(
    ("cells", "scale", "values"),
    [
        (["90%", "40", "7 %"], (0, 100), [90, 40, 7]),
        (["90%", "0.4"], None, [0.9, 0.4]),
        (["4/5", "3 out of 4"], None, [0.8, 0.75]),
        (["4/5", "2"], (1, 5), [4, 2]),
        (["Y", "n", "\u2705", "Incorrect"], None, [1, 0, 1, 0]),
        (["Pass", "Fail - wrong amount", "No, it made it up", "Yes (mostly)"], None, [1, 0, 0, 1]),
        (
            ["Pass", "Failed to parse the reply", "FAILED: rate limit", "not run", "Fail"],
            None,
            [1, None, None, None, 0],
        ),
        (["0.5", "0.7", "Failed: no reply"], None, [0.5, 0.7, None]),
    ],
)
def test_reads_value_that_cell_shows(cells, scale, values):
    export = read_export({"m": cells}, metrics=["m"], scales={"m": scale} if scale else None)
    assert get_values(export, "m") == values


@pytest.mark.parametrize(
    ("header", "cells", "code"),
    [
        ("Tone (1-5)", ["4", "90%"], "score_out_of_range"),
        ("Tone (1-5)", ["4", "3/10"], "score_out_of_range"),
        ("cost", ["$1", "€1"], "inconsistent_criterion"),
        ("latency", ["1s", "7", "5ms"], "inconsistent_criterion"),
        ("m", ["Pass", "wrong refund amount", "Pass"], "invalid_number"),
    ],
)
def test_rejects_cell_with_no_clear_value(header, cells, code):
    with pytest.raises(InputError, match="row 2") as error:
        read_export({header: cells})
    assert error.value.code == code


@pytest.mark.parametrize(
    ("name", "cells", "is_crash"),
    [
        ("status", ["ok", "timeout"], True),
        ("status", ["completed", "failed"], True),
        ("status_code", [200, 503], True),
        ("timed_out", [False, True], True),
        ("error", [None, "connection reset"], True),
        ("error", [None, "the judge gave no reply"], False),
        ("status", ["success", "skipped"], False),
        ("judge_failed", [False, True], False),
        ("judge_status", ["ok", "error"], False),
        ("skipped", [0, 1], False),
        ("graded", ["Y", "N"], False),
        ("m_error", [None, "no reply"], False),
    ],
)
def test_reads_filler_beside_failure_as_missing(name, cells, is_crash):
    columns = {"m": [0.5, 0.25], name: cells}
    export = read_export(columns)
    assert (list_criteria(export), get_values(export, "m")) == ({"m"}, [0.5, None])
    assert get_values(read_export(columns, ignore=[name]), "m") == [0.5, 0.25]
    assert get_values(read_export(columns, errors="fail"), "m") == [0.5, 0 if is_crash else None]


@pytest.mark.parametrize("filler", [-1, 0, "none given", 999])
def test_infers_nothing_from_filler(filler):
    scores = ["4", str(filler), str(filler), "2", "5"]
    statuses = ["ok", "timeout", "skipped", "ok", "ok"]
    export = read_export({"status": statuses, "m": scores, "latency": [1, 30, 0, 2, 3]}, is_proposal=True)
    assert (get_values(export, "m"), float(get_property(export, "m", "score_min"))) == ([4, None, None, 2, 5], 1)
    assert get_values(export, "latency") == [1, 30, None, 2, 3]


def test_reads_status_of_verdicts_as_criterion():
    export = read_export({"m": [1, 0, 0], "status": ["passed", "failed", "error"], "timeout": [30] * 3})
    assert (get_values(export, "status"), get_values(export, "m")) == ([1, 0, None], [1, 0, None])


def test_proposes_smallest_usual_scale():
    columns = {"a": [2, 5], "b": [0, 7], "c": [40, 99], "d": [3, 900], "num_steps": [2, 3], "e": [0.5, 1]}
    export = read_export(columns, is_proposal=True)
    scales = {
        name: tuple(float(get_property(export, name, end)) for end in ("score_min", "score_max")) for name in "abce"
    }
    assert scales == {"a": (1, 5), "b": (0, 10), "c": (0, 100), "e": (0, 1)}
    assert {name for name, traits in export.traits.items() if "assumed_scale" in traits} == {"a", "b", "c"}
    assert [get_property(export, name, "amount") for name in ("d", "num_steps")] == [3, 2]
    assert not {"d", "num_steps"} & set(export.directions)


DECLARATIONS = (
    Declaration("weight", CriterionKind.SCORE, (1, 5)),
    Declaration("solved", CriterionKind.PASS_FAIL),
    Declaration("wait", CriterionKind.AMOUNT, unit="ms"),
)


def test_reads_only_declared_criteria():
    columns = {"weight": [1, 1], "solved": [1, 0], "wait": ["1s", "20"], "new": [3, 4], "cost": [2, 3]}
    export = read_export(columns, declarations=DECLARATIONS, ignore=["ok"])
    assert (list_criteria(export), export.undeclared) == ({"weight", "solved", "wait"}, ("new",))
    assert (float(get_property(export, "weight", "score_max")), get_values(export, "wait")) == (5, [1000, 20])
    assert select_rows(export, "solved")["passed"].to_list() == [True, False]


@pytest.mark.parametrize(
    ("column", "code"),
    [
        ({"weight": [6]}, "score_out_of_range"),
        ({"weight": ["great"]}, "invalid_number"),
        ({"solved": [0.5]}, "invalid_verdict"),
        ({"wait": ["$3"]}, "inconsistent_criterion"),
        ({"wait": [True]}, "invalid_number"),
    ],
)
def test_rejects_value_that_does_not_fit_declaration(column, code):
    with pytest.raises(InputError, match="row 1") as error:
        read_export(column, declarations=DECLARATIONS)
    assert error.value.code == code


def read_azure(metric, **outputs):
    columns = {f"outputs.{metric}.{metric}_{key}": cells for key, cells in outputs.items()}
    return read_export({"inputs.id": ["a", "b", "c"]} | columns, "azure", is_proposal=True)


def test_versions_verdict_by_threshold():
    def get_version(threshold):
        export = read_azure("f1", score=[0.5] * 3, result=["pass"] * 3, threshold=[threshold] * 3)
        assert get_property(export, "f1_score", "judge_version") is None
        return get_property(export, "f1", "judge_version")

    assert get_version("0.2") == get_version("0.20") != get_version("0.4")


def test_reads_azure_failure_as_missing_and_severity_as_lower_is_better():
    export = read_azure(
        "violence",
        score=[0.0, 0.0, float("nan")],
        result=["pass", "pass", "unknown"],
        passed=[True, True, False],
        properties=[None] * 3,
    )
    assert export.directions == {"violence_score": "max", "violence": "min", "violence_passed": "min"}
    assert [get_values(export, name)[2] for name in list_criteria(export)] == [None] * 3
    assert float(get_property(export, "violence_score", "score_max")) == 7
    assert [name for name, traits in export.traits.items() if "total" in traits] == ["violence_passed"]


def test_infers_direction_from_threshold():
    export = read_azure("risk", score=[0.1, 0.5, 0.9], result=["pass", "pass", "fail"], threshold=[0.5] * 3)
    assert export.directions["risk_score"] == "max"


def read_pydantic(evaluator, arguments, **keywords):
    result = {"value": True, "source": {"name": evaluator, "arguments": arguments}}
    case = {"assertions": {"good": result}, "metadata": {"category": "law"}, "evaluator_failures": [{"name": "Dead"}]}
    columns = {"name": ["a", "b"]} | {key: [json.dumps(value)] * 2 for key, value in case.items()}
    return read_export(columns, "pydantic-evals", **keywords)


def test_versions_pydantic_judge_by_rubric_and_sampling():
    def get_version(arguments):
        return get_property(read_pydantic("LLMJudge", arguments), "good", "judge_version")

    version = get_version(["Cites a source"])
    assert version == get_version({"rubric": "Cites a source", "model_settings": {"timeout": 5}})
    assert version != get_version(["Anything goes"])
    assert version != get_version({"rubric": "Cites a source", "model_settings": {"temperature": 1}})


def test_reads_pydantic_metadata_code_and_failed_evaluator():
    export = read_pydantic("EqualsExpected", None, slices=["category"])
    assert (get_property(export, "good", "slice_category"), export.traits["good"]) == ("law", {"computed"})
    assert get_values(export, "dead") == [None, None]


@pytest.mark.parametrize("column", ["assessments", "trace"])
def test_averages_mlflow_feedback_and_leaves_out_expectations(column):
    source = {"source_type": "LLM_JUDGE", "source_id": "big-model"}
    assessments = [
        {"assessment_name": "relevant", "feedback": {"value": value}, "source": source, "valid": is_valid}
        for value, is_valid in (("no", True), ("yes", False), ("no", True), ("no", True), ("yes", True))
    ]
    assessments.append({"assessment_name": "should_refuse", "expectation": {"value": False}})
    cell = assessments if column == "assessments" else {"info": {"assessments": assessments}}
    columns = {"request": ["q"], "relevant/value": ["yes"], "should_refuse/value": [False], column: [json.dumps(cell)]}
    export = read_export(columns, "mlflow")
    assert (list_criteria(export), get_values(export, "relevant")) == ({"relevant"}, [0.25])
    assert get_property(export, "relevant", "judge") == "big-model"
