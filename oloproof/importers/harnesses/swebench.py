"""The importer of the SWE-bench harness's run report, which lists the instances that had each outcome."""

from typing import Any

import polars as pl

from oloproof.importers.content.records import CaseContent, ContentByAttempt, ContentRequest
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.harnesses import mapping as harness_mapping
from oloproof.importers.json_document import is_json_matching
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metric_column import MetricColumn
from oloproof.ingest.record_batches import build_frame

col = pl.col
_OUTCOMES = {
    "infra_failure_ids": "The evaluation environment failed.",
    "error_ids": "The evaluation ended without a report.",
    "incomplete_ids": "There was no prediction.",
    "empty_patch_ids": "The patch was empty.",
    "unresolved_ids": "The patch did not resolve the issue.",
    "resolved_ids": "",
    "submitted_ids": "The prediction was not evaluated.",
}
"""The report's lists and what each means. An instance takes the outcome of the first list that has it."""
_SCORED_OUTCOMES = ["empty_patch_ids", "unresolved_ids", "resolved_ids"]
_FIELDS: dict[str, Any] = dict.fromkeys(_OUTCOMES, list[str]) | {"total_instances": int}


def _read_instances(files: ExportFiles) -> pl.DataFrame:
    """Return the `name` and `outcome` of each instance, in order of name."""
    document = files.open_document()
    report = document.read_fields(_FIELDS)
    if "resolved_ids" not in report:
        document.raise_format_error("it has no resolved_ids")
    lists = (
        build_frame(document.name, {"name": pl.String}, zip(report.get(key, ()))).with_columns(outcome=pl.lit(key))
        for key in _OUTCOMES
    )
    instances = pl.concat(lists).unique("name", keep="first").sort("name")
    evaluated = instances.filter(col("outcome") != "submitted_ids")
    if evaluated.height == report.get("total_instances"):
        instances = evaluated  # The other predictions are for instances that the run did not select.
    harness_mapping.require_planned_count(
        document.name, instances.height, report.get("total_instances", 0), "instances"
    )
    harness_mapping.require_cases(document.name, instances.height)
    return instances.with_row_index("attempt")


def detect(head: bytes) -> bool:
    return is_json_matching(head, rb'"((un)?resolved_ids"\s*:\s*\[|empty_patch_instances"\s*:)')


def scan(files: ExportFiles) -> list[ColumnMapping]:
    harness_mapping.reject_field_options(files, ["repo"])
    instances = _read_instances(files).with_columns(
        repo=col("name").str.extract(r"^(.+__.+)-\d+$").str.replace("__", "/", literal=True),
        is_crash=col("outcome").is_in(["error_ids", "incomplete_ids"]),
    )
    mapping = ColumnMapping(
        files.sources[0].name,
        instances.lazy(),
        pl.LazyFrame(),
        [MetricColumn("resolved", col("outcome") == "resolved_ids", is_verdict=True)],
        error=~col("outcome").is_in(_SCORED_OUTCOMES),
        is_crash=col("is_crash"),
        notes=harness_mapping.describe_crashes(files, instances),
        traits={"resolved": frozenset({"computed"})},
    )
    return [harness_mapping.add_built_in_slice(mapping, "repo")]


def scan_content(files: ExportFiles, request: ContentRequest) -> ContentByAttempt:
    """Return why each instance was not resolved. The report has neither the issue nor the patch."""
    instances = request.mapping.attempts.filter(col("attempt").is_in(request.attempts)).collect()
    contents = {}
    for attempt, name, outcome in instances.select("attempt", "name", "outcome").iter_rows():
        cause = _OUTCOMES[outcome]
        error, reasons = (None, {"resolved": cause}) if outcome in _SCORED_OUTCOMES else (cause, {})
        contents[attempt] = [CaseContent({"instance_id": name}, name, None, None, (), error, reasons)]
    return contents
