"""The published JSON Schemas are current, and accept real reports and project files."""

import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from tests.reference.schemas import build_project_schema, build_report_schema, render_schemas
from tests.report.support_bot import build_rows, write_export
from tests.support import FIXTURES, write_file, write_policy, write_rows


def validate_report(document):
    """Validate `document`, with unknown keys forbidden, and return it."""
    schema = build_report_schema()
    for definition in schema["$defs"].values():
        definition["additionalProperties"] = False
    Draft202012Validator(schema).validate(document)
    return document


def list_project_errors(text):
    project = json.loads(json.dumps(yaml.safe_load(text), default=str))
    return [error.message for error in Draft202012Validator(build_project_schema()).iter_errors(project)]


def test_published_schemas_are_current():
    for path, text in render_schemas().items():
        Draft202012Validator.check_schema(json.loads(text))
        assert path.read_text() == text, "Run: python -m tests.reference.schemas"


def test_blocked_check_with_history_waivers_and_patterns_matches_schema(cli):
    baseline = write_export("main", build_rows())
    candidate = write_export("pr", build_rows(broken=range(10, 30)))
    cli("setup", baseline)
    waivers = "waivers: [{case: refunds-0, until: 2999-01-01, reason: flaky}]"
    write_file("oloproof.yaml", Path("oloproof.yaml").read_text().replace("waivers: []", waivers))
    assert list_project_errors(Path("oloproof.yaml").read_text()) == []
    for commit in range(5):
        validate_report(cli(f"record --json --tag commit={commit}", baseline).json)
    report = validate_report(cli("check --json", candidate, "--with", baseline, "--with", candidate).json)
    (comparison,) = report["comparisons"]
    assert report["gate"]["action"] == "BLOCK"
    assert all([report["waivers"], comparison["patterns"], comparison["differences"][0]["cases"]])


@pytest.mark.parametrize(
    ("options", "rule", "expected_key"),
    [
        ("--amount latency --verdict ok", "metric: latency, kind: non_inferiority, margin: 10%", "unit"),
        ("--verdict ok --group chat --slice topic --ignore latency", "metric: ok, min: 0.5, per: topic", "groups"),
        ("--preference winner --ignore latency", "metric: winner, min: 0.5", "wins"),
        (
            "--expected truth --predicted guess --ignore latency",
            "metric: accuracy, statistic: recall, class: a, min: 0.5",
            "confusion",
        ),
    ],
)
def test_each_metric_kind_matches_schema(cli, options, rule, expected_key):
    header = ["id", "ok", "latency", "chat", "topic", "winner", "truth", "guess"]
    for name, period in (("a.csv", 3), ("b.csv", 4)):
        rows = [
            [
                n,
                int(n % period > 0),
                n + period,
                f"chat{n // 2}",
                f"t{n // 20}",
                "candidate",
                "ab"[n % 2],
                "abab"[n % period],
            ]
            for n in range(40)
        ]
        write_rows(name, [header, *rows])
    policy = write_policy(rule)
    assert list_project_errors(Path(policy).read_text()) == []
    result = cli(f"scores import a.csv b.csv --from table --id id --json {options} --policy", policy)
    report = validate_report(result.json)
    assert "runs" in report, report
    assert any(metric.get(expected_key) is not None for metric in report["runs"][0]["metrics"])


def test_error_document_matches_schema(cli):
    assert list(validate_report(cli("check absent.csv --json").json)) == ["error"]


@pytest.mark.parametrize("name", ["deepeval.json", "inspect.json", "promptfoo.json"])
def test_project_file_from_setup_matches_schema(cli, name):
    assert cli("setup", FIXTURES / "exports" / name).code == 0
    assert list_project_errors(Path("oloproof.yaml").read_text()) == []


@pytest.mark.parametrize("text", ["rulez: []", "rules: [{id: a}]", "baseline: {history: 0}", "source: {format: x}"])
def test_project_schema_rejects_invalid_keys_and_values(text):
    assert len(list_project_errors(text)) == 1
