"""Importing tables that the tools themselves wrote, and public datasets."""

import json

import pytest

import oloproof
from oloproof.importers import table
from oloproof.io import source
from tests.support import assert_near, get_shared_path, read_stored_text, write_policy

COMMANDS = {
    "ragas": "--from ragas --verdict resolved --slice category",
    "ragas-experiment": "--from table --slice category",
    "mlflow": "--from mlflow --slice tags.category",
    "pydantic-evals": "--from pydantic-evals --slice metadata.category",
    "azure-ai-evaluation": "--from azure --slice inputs.category",
    "phoenix-evals": "--from phoenix --verdict resolved --slice category",
    "langsmith": "--from langsmith --slice inputs.category",
    "spreadsheet": "--from table --slice Category",
}
CRITERIA = ("helpfulness", "resolved", "tone", "latency_ms", "output_tokens")


def get_criterion_name(field):
    return next((name for name in CRITERIA if name in field.lower()), "time" if field == "Time (s)" else "latency")


@pytest.mark.parametrize(("directory", "flags"), COMMANDS.items())
def test_imports_expected_values_from_each_tool(cli, directory, flags):
    path = get_shared_path(f"tables/{directory}")
    expected = json.loads((path / "expected.json").read_text())
    for suffix in {name.partition(".")[2] for name in expected["files"]}:
        names = [f"before.{suffix}", f"after.{suffix}"]
        result = cli(f"scores import {flags} --json", *(path / name for name in names))
        assert result.code == 0, result.err
        for name, run in zip(names, result.json["runs"], strict=True):
            metrics = {metric["criterion"]: metric for metric in run["metrics"]}
            assert set(metrics) == set(map(get_criterion_name, expected["files"][name]))
            for field, expected_metric in expected["files"][name].items():
                metric = metrics[get_criterion_name(field)]
                assert (metric["kind"], metric["observed"]) == (expected_metric["kind"], expected_metric["observed"])
                assert metric["estimate"] == pytest.approx(
                    expected_metric["mean"] / (1000 if expected_metric.get("unit") == "ms" else 1)
                )
                assert expected_metric["kind"] == "amount" or metric["scale"] == expected_metric["scale"]
                assert metric["observed"] + metric["missing"] == (23 if run["cases"] == 23 else 24)
        (helpful,) = (d for d in result.json["comparisons"][0]["differences"] if d["criterion"] == "helpfulness")
        assert (helpful["paired"], helpful["missing"], len(helpful["slices"])) == (22, 2, 4)
        assert "CANARY" not in result.out + result.err + read_stored_text()


@pytest.mark.parametrize(
    "flag", ["--id", "--input", "--trial", "--group", "--slice", "--amount", "--verdict", "--error"]
)
@pytest.mark.parametrize("field", ["question", "helpfulness_reason"])
def test_leaks_no_content_with_any_flag(cli, flag, field):
    result = cli(f"scores import --from table {flag} {field}", get_shared_path("tables/ragas-experiment/after.csv"))
    assert result.code in (0, 2)
    assert "CANARY" not in result.out + result.err + (read_stored_text() if result.code == 0 else "")


def test_gives_input_one_digest_in_every_format():
    files = get_shared_path("tables/mlflow/before.csv"), get_shared_path("tables/mlflow/before.parquet")
    comparison = oloproof.compare(*files, from_tool="mlflow", inputs=["request"]).to_dict()["comparisons"][0]
    assert {(difference["paired"], difference["estimate"]) for difference in comparison["differences"]} == {(24, 0)}


@pytest.mark.parametrize(
    ("files", "options", "exact"),
    [
        ("mmlu-pro/mixtral-8x7b-v0.1 mmlu-pro/mathstral-7b", {"group": "source"}, ("correct", 0.0212, -0.2277, 0.2600)),
        (
            "wmt-news/gpt4-5shot wmt-news/nllb_greedy",
            {"trial": "rater", "group": "document", "scales": {"penalty": (0, 50)}},
            ("penalty", 4.186, -0.948, 8.562),
        ),
        ("bc-bench/copilot-opus-4-5 bc-bench/copilot-opus-4-6", {}, ("resolved", 0.0673, 0.0042, 0.1295)),
        ("bc-bench/copilot-opus-4-5 bc-bench/copilot-opus-4-6", {}, ("seconds", 0.906, 0.042, 1.766)),
    ],
)
def test_reads_public_data_unchanged(files, options, exact):
    sides = [get_shared_path(f"public-data/{name}.csv") for name in files.split()]
    cap = ", cap: 3600" if exact[0] == "seconds" else ""
    policy = write_policy(f"metric: {exact[0]}, kind: superiority{cap}")
    interval = oloproof.compare(*sides, policy=policy, from_tool="table", **options).decisions[0].interval
    assert interval.estimate == pytest.approx(exact[1], rel=0.005)
    assert_near(interval, *exact[2:])


@pytest.mark.parametrize(("directory", "flags"), COMMANDS.items())
def test_detects_tool(directory, flags):
    for path in get_shared_path(f"tables/{directory}").glob("after.*"):
        with source.open_source(path) as table_source:
            assert table.suggest_flags(table_source, "utf-8") == flags.split()[:2]


@pytest.mark.parametrize(("directory", "flags"), COMMANDS.items())
def test_reads_expected_values_with_proposed_project_file(cli, directory, flags):
    path = get_shared_path(f"tables/{directory}")
    expected_files = json.loads((path / "expected.json").read_text())["files"]
    result = cli("setup", *flags.split()[:2], path / next(iter(expected_files)))
    assert result.code == 0, result.err
    for name, expected_metrics in sorted(expected_files.items(), reverse=True):
        result = cli("record --json" if name.startswith("before") else "check --json", path / name)
        assert result.code in (0, 1, 3), result.err
        assert "undeclared_column" not in result.out
        metrics = {metric["criterion"]: metric for metric in result.json["runs"][-1]["metrics"]}
        assert set(metrics) == set(map(get_criterion_name, expected_metrics))
        for field, expected_metric in expected_metrics.items():
            metric = metrics[get_criterion_name(field)]
            expected_mean = expected_metric["mean"] / (1000 if expected_metric.get("unit") == "ms" else 1)
            assert (metric["observed"], metric["estimate"]) == (
                expected_metric["observed"],
                pytest.approx(expected_mean),
            )
