"""The importer of JUnit XML: one report, or a directory of them. Each test is a case."""

import re

import polars as pl

from oloproof import limits
from oloproof.importers.content.records import CaseContent, ContentByAttempt, ContentRequest
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.harnesses import mapping as harness_mapping
from oloproof.importers.harnesses.junit_parser import CaseElement, Outcome, ReportParser, raise_suite_error
from oloproof.ingest.case_ids import compute_digest
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metric_column import MetricColumn
from oloproof.ingest.options import ImportKeywords
from oloproof.ingest.queries import map_distinct
from oloproof.ingest.record_batches import FlatRecord, RecordBatchBuilder
from oloproof.io.export_directory import is_junit_report
from oloproof.io.source import Source
from oloproof.model.criterion import Trait
from oloproof.safe_text import format_count

col = pl.col
_CASE_SCHEMA = {"suite": pl.String, "class_name": pl.String, "name": pl.String, "time": pl.String, "outcome": pl.UInt8}
_PROPERTY_SCHEMA = {"metric": pl.String, "text": pl.String}
_PROSE_PARAMETERS = r"(?s)\[.*[\s?\\].*\]$|\[.*[^\x00-\x7f].*\]$|\[\d+\] .*\w \w|\(.*\x22.*\s.*\x22"
"""pytest writes non-ASCII characters as backslash escapes, JUnit 5 text after an index, and NUnit a quoted string."""
_QUESTION_MARKER = "[?\uff1f\n]"
_VITEST_SEPARATOR = " > "


def _require_whole_suites(source: Source, cases: list[CaseElement]) -> None:
    """Raise InputError if one of `cases` is not a test, but the record of a failed or interrupted suite."""
    for index, case in enumerate(cases):
        if not case.name and case.outcome is not Outcome.SKIPPED:
            raise_suite_error(source, case.line)
        if case.outcome < Outcome.ERRORED:
            continue
        # Surefire and Vitest name the record for the class or file. Vitest puts that of a `describe` after its tests.
        previous = cases[index - 1]
        is_group = previous.class_name == case.class_name and previous.name.startswith(case.name + _VITEST_SEPARATOR)
        if is_group or case.name == case.class_name == case.suite or case.name == "initializationError":
            raise_suite_error(source, case.line)


def _redact_name(name: str) -> str:
    """Return the test's `name` with its parameters, or else all of it, replaced by a digest."""
    function_name = re.split(r'\[|\((?=.*")', name)[0]
    if (
        function_name != name
        and len(function_name) <= limits.LABEL_BYTES
        and not re.search(_QUESTION_MARKER, function_name)
    ):
        return f"{function_name}[{compute_digest(name)[:12]}]"
    return f"test-{compute_digest(name)[:12]}"


def _redact_column(cases: pl.DataFrame, column: str) -> pl.Expr:
    """Return `column` with each name that may quote a question redacted."""
    names = cases[column]
    has_content = names.str.contains(f"{_PROSE_PARAMETERS}|{_QUESTION_MARKER}")
    names = names.filter(has_content | (names.str.len_bytes() > limits.NAME_BYTES)).unique()
    return map_distinct(column, names, _redact_name).alias(column) if names.len() else col(column)


def _identify_cases(cases: pl.DataFrame) -> pl.DataFrame:
    """Return `cases` with their `case_id`, and with the class as `suite` where the suite's own name says nothing."""
    suite, class_name, name = col("suite"), col("class_name"), col("name")
    cases = cases.with_columns(
        suite=pl.when(suite.is_in(["", "pytest"])).then(class_name).otherwise(suite).replace("", None),
        class_name=pl.when((class_name == "") | (class_name == name)).then(suite).otherwise(class_name),
    )
    cases = cases.with_columns(_redact_column(cases, "class_name"), _redact_column(cases, "name"))
    return cases.with_columns(
        case_id=pl.concat_str(class_name.replace("", None), name, separator="::", ignore_nulls=True)
    )


def _select_worst_entries(cases: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return the last entry with the worst outcome of each `case_id`, and notes.

    pytest writes each failed attempt before a rerun as an entry that looks like a pass, so entries are never trials.
    """
    notes = []
    if cases["case_id"].n_unique() < cases.height:
        repeated_count = cases.filter(col("case_id").is_duplicated())["case_id"].n_unique()
        cases = cases.sort("outcome", "attempt").unique("case_id", keep="last").sort("attempt")
        notes.append(
            f"Listed more than once, after a rerun or under a shared name: {format_count(repeated_count, 'test')}. "
            "The worst reported result counts."
        )
    if flaky_count := int((cases["outcome"] == Outcome.FLAKY).sum()):
        notes.append(f"Passed only on a rerun, which counts as a pass: {format_count(flaky_count, 'test')}.")
    if skipped_count := int((cases["outcome"] == Outcome.SKIPPED).sum()):
        notes.append(f"Skipped: {format_count(skipped_count, 'test')}.")
    return cases, notes


def _select_numeric_properties(properties: pl.LazyFrame, cases: pl.DataFrame, files: ExportFiles) -> pl.LazyFrame:
    """Return the `value` of each property that is a number or a boolean in any of `cases`, and that no option names."""
    options, metric = files.options, col("metric")
    named_fields = [
        path.removeprefix("properties.") for path in (options.group or "", *options.slices, *options.amounts)
    ]
    text = col("text").str.strip_chars().str.to_lowercase().replace({"true": "1", "false": "0"})
    return (
        properties.join(cases.lazy().select("attempt", "outcome"), on="attempt", maintain_order="left")
        .with_columns(value=text.cast(pl.Float64, strict=False))
        .filter(col("value").is_not_null().any().over("metric"), ~metric.is_in(named_fields))
        .with_columns(
            metric=pl.when(metric.str.to_lowercase() == "passed").then(metric + "_property").otherwise(metric),
            value=pl.when(col("outcome") != Outcome.SKIPPED).then("value"),
        )
        .collect()
        .lazy()
    )


def detect(head: bytes) -> bool:
    return is_junit_report(head)


def scan(files: ExportFiles) -> list[ColumnMapping]:
    origin = harness_mapping.get_origin(files)
    fields = harness_mapping.create_metadata_fields(files, ["suite"])
    has_fields = bool(fields)

    def flatten_case(case: CaseElement) -> FlatRecord:
        row = case.suite, case.class_name, case.name, case.time, int(case.outcome)
        if not has_fields:
            return row, case.properties
        # A test records its properties as it runs, so any may be an outcome, and none is suggested as a slice.
        properties = dict(case.properties)
        return row + fields.extract_cells(properties.keys(), properties=properties), case.properties

    builder = RecordBatchBuilder(origin, CaseElement, flatten_case, _CASE_SCHEMA | fields.schema, _PROPERTY_SCHEMA)
    for source in files.sources:
        elements = ReportParser(source, files.options.encoding).parse_cases()
        _require_whole_suites(source, elements)
        builder.add_records(elements)
    harness_mapping.require_cases(origin, builder.record_count)
    cases, notes = _select_worst_entries(_identify_cases(builder.scan_attempts().collect()))
    outcome = col("outcome")
    cases = cases.with_columns(is_crash=outcome == Outcome.ERRORED)
    # Unless errors are failures, a missing result may be a crash, which must not be excused as a skip is.
    skips = frozenset[Trait](["skips"] if files.options.errors == "fail" else [])
    has_run = outcome != Outcome.SKIPPED
    # Surefire groups thousands with a comma.
    seconds = col("time").str.replace(r"^(\d+),(\d{3}\.)", "${1}${2}").cast(pl.Float64, strict=False)
    mapping = ColumnMapping(
        origin,
        cases.lazy(),
        _select_numeric_properties(builder.scan_results(), cases, files),
        [
            MetricColumn("passed", pl.when(has_run).then(outcome <= Outcome.FLAKY), is_verdict=True),
            MetricColumn(col("metric"), col("value"), is_sparse=True),
            MetricColumn("latency", pl.when(has_run).then(seconds), unit="s"),
        ],
        name=col("case_id"),
        error=col("is_crash"),
        notes=notes + harness_mapping.describe_crashes(files, cases),
        traits={"passed": skips | {"computed"}, "latency": skips},
        pinned=ImportKeywords(errors="fail"),
    )
    return [fields.extend_mapping(harness_mapping.add_built_in_slice(mapping, "suite"))]


def _format_message(parts: list[str]) -> str:
    message, text = parts[0], "".join(parts[1:]).strip()
    return text if message in text else f"{message}\n{text}".strip()


def scan_content(files: ExportFiles, request: ContentRequest) -> ContentByAttempt:
    """Return each test's full name as the question, its standard output as the answer, and its failure messages."""
    parsers = (ReportParser(source, files.options.encoding, keeps_content=True) for source in files.sources)
    cases = [case for parser in parsers for case in parser.parse_cases()]
    contents = {}
    for attempt in request.attempts:
        case = cases[attempt]
        record = {"classname": case.class_name, "name": case.name, "properties": dict(case.properties)}
        messages = "\n\n".join(dict.fromkeys(map(_format_message, case.messages)))
        output = "".join(case.output or ()).strip()
        judge_paths = [f"properties.{name}" for name, _ in case.properties if name == request.criterion]
        error, reasons = (None, {"passed": messages}) if case.outcome is Outcome.FAILED else (messages, {})
        contents[attempt] = [CaseContent(record, case.name, output, None, judge_paths, error, reasons)]
    return contents
