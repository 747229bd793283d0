"""The public API of the scripts in `recipes/`: collecting scores, checking them, and writing a score file atomically.

Users keep their own copies of those scripts, so every name in `__all__` and every attribute of `Collector` is stable.
"""

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import polars as pl

from oloproof.errors import InputError, OloproofError, StoreError
from oloproof.files import translate_read_errors, write_atomically
from oloproof.importers.braintrust.importer import scan_events as braintrust_events
from oloproof.importers.registry import read_export
from oloproof.ingest.amounts import declare_amounts
from oloproof.ingest.column_mapping import ColumnMapping, Export
from oloproof.ingest.criterion_selection import Scale
from oloproof.ingest.judge_versions import concat_parts, digest_parts
from oloproof.ingest.metadata_fields import MetadataFields
from oloproof.ingest.metric_column import MetricColumn
from oloproof.ingest.metric_names import to_safe_name
from oloproof.ingest.options import ImportOptions, parse_scales
from oloproof.ingest.pipeline import validate_frame
from oloproof.ingest.record_batches import Row, build_frame, to_finite_float
from oloproof.io.source import open_source
from oloproof.model.preference import EVEN
from oloproof.safe_text import escape_controls, format_count

Options = ImportOptions
as_name = to_safe_name

__all__ = [
    "Collector",
    "Export",
    "InputError",
    "Judgments",
    "Options",
    "add_feedback",
    "add_field_flags",
    "as_name",
    "braintrust_events",
    "chosen_fields",
    "from_file",
    "write",
    "write_judgments",
]

col = pl.col
_ATTEMPT_SCHEMA = {"group": pl.String, "latency": pl.Float64, "cost": pl.Float64, "tokens": pl.Float64}
_RESULT_SCHEMA = {
    "attempt": pl.UInt32,
    "metric": pl.String,
    "value": pl.Float64,
    "judge": pl.String,
    "is_verdict": pl.Boolean,
}
_REQUIRED_HEADER = b"case_id,criterion,score,passed,score_min,score_max,judge"
_OPTIONAL_COLUMNS = "^(judge_version|trial|group|slice_.+|input_digest|reference_digest|amount|unit)$"
_NON_TEXT_COLUMNS = {"score": pl.Float64, "passed": pl.Boolean, "score_min": pl.Float64, "score_max": pl.Float64}
_HTTP_STATUS_MEANINGS = {401: "bad credentials", 403: "bad credentials", 404: "not found", 429: "rate limit"}
_JUDGMENTS_FILE = re.compile(rb"id,winner(,shown_first)?\n([0-9a-f-]{36},[\w.]*(,baseline)?\n)+")
_MAX_CAUSE_DEPTH = 5
_EXIT_INPUT_ERROR, _EXIT_STORE_ERROR, _EXIT_INTERRUPTED = 2, 5, 130

_Fetched = TypeVar("_Fetched")


class Judgments(NamedTuple):
    """Pairwise judgments of a candidate against a baseline."""

    outcomes: dict[str, float | None]
    """By case id, which is a UUID: 1 if the candidate wins, 0 if the baseline does, and None without a verdict."""
    is_shuffled: bool
    """Whether the judge saw the answers in random order. Otherwise it saw the baseline's first."""
    notes: Sequence[str] = ()


class Collector:
    """Collects the scores that a recipe downloads. `origin` names the experiment in messages.

    `cases` has the case id of each attempt, and an attempt is an index into it. Repeats of a case share its id, and
    are listed oldest first. `options` names the metadata fields to import.
    """

    def __init__(self, origin: str, cases: Sequence[str], options: ImportOptions | None = None) -> None:
        self.origin, self.cases = origin, cases
        self.scales: dict[str, Scale] = {}
        """The scales that the tool states, by its name for the metric."""
        self.convention: Scale | None = (0.0, 1.0)
        """The scale of a score that has no stated one. With None, such a score is an error."""
        self.scale_remedy = ColumnMapping.scale_remedy
        self.left_out: dict[str, str] = {}
        """The metrics to exclude, each with the reason."""
        self.fields = MetadataFields(origin, options or ImportOptions())
        """Falsy if the user named no field, so that metadata need not be fetched."""
        self._schema = _ATTEMPT_SCHEMA | self.fields.schema
        empty_row: Row = (None,) * len(self._schema)
        self._attempt_rows = [empty_row] * len(cases)
        self._result_rows: list[Row] = []

    def describe(
        self,
        attempt: int,
        *,
        group: str | None = None,
        latency: object = None,
        cost: object = None,
        tokens: object = None,
        **metadata: object,
    ) -> None:
        """Set the `group`, `latency` in seconds, `cost` in US dollars and `tokens` of `attempt`.

        Each other keyword is a dict or a list of tags in which the user's fields are looked up, in order.
        """
        amounts = map(to_finite_float, (latency, cost, tokens))
        self._attempt_rows[attempt] = group, *amounts, *self.fields.extract_cells(**metadata)

    def add(self, attempt: int, name: str, value: object, judge: str | None = None, is_verdict: bool = False) -> None:
        """Add the `value` of the metric `name` to `attempt`. None means that it failed or was not scored."""
        self._result_rows.append((attempt, name, to_finite_float(value), judge, is_verdict))

    def export(self, scales: dict[str, Scale], judge: str | None, fallback: Scale | None = None) -> Export:
        """Return the score rows, given the user's `scales` and `judge`, and the `fallback` scale for other scores."""
        rows = (
            (to_safe_name(case_id, "id") if " " in case_id or "?" in case_id else case_id, *row)
            for case_id, row in zip(self.cases, self._attempt_rows, strict=True)
        )
        attempts = build_frame(self.origin, {"name": pl.String} | self._schema, rows).with_row_index("attempt")
        metrics = [
            MetricColumn(col("metric"), col("value"), is_verdict, col("judge"), where=col("is_verdict") == is_verdict)
            for is_verdict in (False, True)
        ]
        mapping = ColumnMapping(
            self.origin,
            attempts.lazy(),
            build_frame(self.origin, _RESULT_SCHEMA, self._result_rows).lazy(),
            metrics + declare_amounts(col("latency"), col("cost"), col("tokens")),
            group=col("group"),
            scales=self.scales,
            default_scale=self.convention,
            scale_remedy=self.scale_remedy,
            left_out=self.left_out,
        )
        return self.fields.extend_mapping(mapping).export(scales, judge, fallback)


def add_field_flags(parser: ArgumentParser) -> None:
    """Add --group, --slice and --amount to `parser`. `chosen_fields` reads their values."""
    parser.add_argument("--group", metavar="FIELD", help="the metadata that related cases share")
    for flag, meaning in (("--slice", "a category"), ("--amount", "a time, cost or count")):
        parser.add_argument(flag, action="append", default=[], metavar="FIELD", help=f"metadata that holds {meaning}")


def chosen_fields(arguments: Namespace) -> ImportOptions:
    """Return the options for the flags that `add_field_flags` added, from the parsed `arguments`."""
    return ImportOptions(
        group=arguments.group, slices=tuple(sorted(set(arguments.slice))), amounts=tuple(sorted(set(arguments.amount)))
    )


def from_file(tool: str, path: str, scales: list[str], fields: ImportOptions | None = None) -> Export:
    """Return what `scores import --from TOOL` reads from `path`. Each of `scales` is `NAME=LOW:HIGH`."""
    fields = fields or ImportOptions()
    options = ImportOptions.from_keywords(
        from_tool=tool, scales=parse_scales(scales), group=fields.group, slices=fields.slices, amounts=fields.amounts
    )
    with open_source(path) as source:
        export = read_export(options, [source], False)[0]
    # A score file has no direction. As part of the judge version, it still keeps a reversed metric from being compared.
    lower_is_better = [name for name, direction in export.directions.items() if direction == "max"]
    marked_version = concat_parts(col("judge_version"), pl.lit(digest_parts(settings="max")))
    version = pl.when(col("criterion").is_in(lower_is_better)).then(marked_version).otherwise("judge_version")
    return export._replace(rows=export.rows.with_columns(judge_version=version))


def add_feedback(collector: Collector, feedback: Iterable[tuple[int, str, bool, object, bool]]) -> None:
    """Add a hosted tool's `feedback` to `collector`, oldest first, as (attempt, name, is human, value, is verdict).

    A later score replaces an earlier one. Human scores become the separate criterion `<name>_human`.
    """
    latest = {(attempt, name, is_human): (value, is_verdict) for attempt, name, is_human, value, is_verdict in feedback}
    numeric_metrics, verdict_metrics = set(), set()
    for (_, name, is_human), (value, is_verdict) in latest.items():
        if is_verdict:
            verdict_metrics.add((name, is_human))
        elif value is not None:
            numeric_metrics.add((name, is_human))
    verdict_metrics -= numeric_metrics
    for (attempt, name, is_human), (value, _) in latest.items():
        metric = f"{to_safe_name(name)}_human" if is_human else name
        if name in collector.scales:
            collector.scales[metric] = collector.scales[name]
        collector.add(attempt, metric, value, is_verdict=(name, is_human) in verdict_metrics)
    collector.convention = None


def write(out: str, fetch: Callable[[], Export], settings: str = "") -> int:
    """Call `fetch`, check its rows, write them atomically to the file `out`, and return the exit code.

    `settings` names the SDK's environment variables, for the message after a failed download.
    """

    def format_file() -> tuple[bytes, int, Sequence[str]]:
        export = _download(fetch, settings)
        frame = export.frame
        row_count = validate_frame(frame, out)
        return _format_csv(frame), row_count, export.notes

    return _write_file(out, format_file)


def write_judgments(out: str, fetch: Callable[[], Judgments], settings: str = "") -> int:
    """Do what `write` does for pairwise judgments. The file is a table that `--preference winner` reads."""

    def format_file() -> tuple[bytes, int, Sequence[str]]:
        judgments = _download(fetch, settings)
        words = {1.0: "candidate", 0.0: "baseline", EVEN: "tie", None: ""}
        lines = [
            f"{case_id},{words.get(outcome, outcome)}" + ("\n" if judgments.is_shuffled else ",baseline\n")
            for case_id, outcome in sorted(judgments.outcomes.items())
        ]
        header = "id,winner\n" if judgments.is_shuffled else "id,winner,shown_first\n"
        return "".join([header, *lines]).encode(), len(lines), judgments.notes

    return _write_file(out, format_file)


def _write_file(out: str, format_file: Callable[[], tuple[bytes, int, Sequence[str]]]) -> int:
    """Write the content from `format_file` to `out`, print its row count and notes, and return the exit code."""
    try:
        content, row_count, notes = format_file()
        if not _can_overwrite(Path(out)):
            raise InputError(
                f"{escape_controls(out)}: exists and is not a score file as a recipe wrote it, so it is left as it is. "
                "Choose another name, or remove it.",
                code="output_exists",
            )
        write_atomically(Path(out), content)
    except OloproofError as error:
        print(f"error: {error}", file=sys.stderr)
        return _EXIT_STORE_ERROR if isinstance(error, StoreError) else _EXIT_INPUT_ERROR
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
    print(f"Wrote {format_count(row_count, 'row')} to {escape_controls(out)}.", file=sys.stderr)
    return 0


def _can_overwrite(path: Path) -> bool:
    """Return whether `path` is absent, empty, or byte for byte what a recipe would write for its rows.

    The header alone is not enough, because a score file that the user wrote can have the same one.
    """
    with translate_read_errors(path):
        if not path.is_file() or not path.stat().st_size:
            return True
        with path.open("rb") as file:
            head = file.read(len(_REQUIRED_HEADER))
            if head != _REQUIRED_HEADER:
                return head.startswith(b"id,winner") and bool(_JUDGMENTS_FILE.fullmatch(head + file.read()))
            content = head + file.read()
    try:
        rows = pl.read_csv(content, infer_schema=False, schema_overrides=_NON_TEXT_COLUMNS)
        rows = rows.with_columns(col("^amount$").cast(pl.Float64))
        required_count = rows.drop(pl.selectors.matches(_OPTIONAL_COLUMNS)).width
        return required_count == len(_REQUIRED_HEADER.split(b",")) and _format_csv(rows) == content
    except pl.exceptions.PolarsError:
        return False


def _format_csv(frame: pl.DataFrame) -> bytes:
    return frame.sort("criterion", "case_id", col("^trial$").cast(pl.Int64, strict=False)).write_csv().encode()


def _download(fetch: Callable[[], _Fetched], settings: str) -> _Fetched:
    """Call `fetch`, and translate any exception from the SDK to an InputError."""
    try:
        return fetch()
    except OloproofError:
        raise
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        raise InputError(f"this recipe needs the tool's SDK: pip install {package}", code="missing_sdk") from None
    except Exception as error:
        # An SDK's message can quote the server's response, which may contain a question or a key.
        raise InputError(
            f"the download failed ({_describe_failure(error)}), and nothing was written. Check {settings}, then try "
            "again.",
            code="download_failed",
        ) from None


def _describe_failure(error: BaseException) -> str:
    """Return the HTTP status of `error` or of one of its causes, or else the name of its type."""
    cause: BaseException | None = error
    for _ in range(_MAX_CAUSE_DEPTH):
        if cause is None:
            break
        status = getattr(cause, "status_code", None) or getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(status, int):
            meaning = _HTTP_STATUS_MEANINGS.get(status)
            return f"HTTP {status}, {meaning}" if meaning else f"HTTP {status}"
        cause = cause.__cause__ or cause.__context__
    return type(error).__name__
