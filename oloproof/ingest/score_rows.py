"""Parsing and validating each row of a score file.

A row's descriptor is its criterion, verdict, scale, judge and unit, and whether it has a score or an amount. Millions
of rows share a few descriptors, so these are grouped, parsed and checked once each, and joined back to the rows.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import xor

import polars as pl

from oloproof.engines import Engine, choose_engine
from oloproof.files import translate_write_errors
from oloproof.ingest import checks
from oloproof.ingest.case_attributes import select_attribute_names
from oloproof.ingest.criteria import infer_criteria
from oloproof.io import cell_parsing
from oloproof.io.error_collector import MAX_SHOWN_ERRORS, ErrorCollector
from oloproof.io.lazy_cells import LazyCells
from oloproof.model.columns import DETAIL_COLUMNS, DIGEST_COLUMNS, DIGEST_LENGTH
from oloproof.model.criterion import Criterion

col = pl.col
MAX_MEMORY_ROWS = 3_000_000
"""The parsed rows of a longer input are kept in a temporary file."""
_DESCRIPTOR_CELLS = ("criterion", "passed", "score_min", "score_max", "judge", "judge_version", "unit")
_IGNORED_FOR_AMOUNTS = ("score_min", "score_max", "judge", "judge_version")
_JOINED_COLUMNS = ("stored_criterion", "verdict", "low", "high", "min_allowed", "max_allowed", "is_invalid", "is_blank")


@dataclass(frozen=True)
class ScoreRows:
    """The valid rows of an input.

    Attributes:
        rows: `line`, `case_id`, `criterion`, `value` and the columns of `label_lines`, in input order.
        row_count: The number of `rows`.
        criteria: The criteria by name.
        criterion_lines: The first line of each criterion.
        label_lines: For each trial, detail or attribute column that is not empty, the first line that fills it.
    """

    rows: pl.LazyFrame
    row_count: int
    criteria: dict[str, Criterion]
    criterion_lines: dict[str, int]
    label_lines: dict[str, int]


def validate_rows(cells: LazyCells, errors: ErrorCollector, may_end_in_totals: bool) -> ScoreRows:
    """Execute `cells` and return the valid rows. Invalid rows are added to `errors`, which the caller must raise.

    `may_end_in_totals` is true for a file that people edit. In a tool's export, a last case called `sum` is a case.
    """
    names = cells.rows.collect_schema().names()
    label_names = [name for name in names if name in ("trial", *DETAIL_COLUMNS)] + select_attribute_names(names)
    with cells.translate_decode_errors(errors):
        parsed_rows, descriptors = _parse_rows(cells, names, label_names)
    engine = choose_engine(parsed_rows.select(pl.len()).collect(engine="in-memory").item())
    descriptors = _parse_descriptors(descriptors)
    criteria, criterion_lines = infer_criteria(descriptors.filter(~col("is_invalid")), errors)

    column_checks = [check for name in (*label_names, *names) for check in checks.get_column_checks(name)]
    row_checks = (*checks.PRIMARY_CHECKS, *checks.SCORE_CHECKS, *column_checks)
    joined_rows = _join_descriptors(parsed_rows, descriptors.select("descriptor", *_JOINED_COLUMNS))
    checked_rows = joined_rows.with_columns(is_valid=~(col("is_invalid") | checks.has_failed_check(row_checks)))
    is_valid = col("is_valid")
    is_failed = ~is_valid & ~(col("is_blank") & col("case_id").is_null())
    summary_query = checked_rows.select(
        *(pl.when(is_valid, col(name).is_not_null()).then("line").min().alias(name) for name in label_names),
        valid_count=is_valid.sum(),
        failed_count=is_failed.sum(),
        last_line=pl.when(is_valid).then("line").max(),
    )
    summary = summary_query.collect(engine=engine).row(0, named=True)

    if summary["failed_count"]:
        failed_rows = checked_rows.filter(is_failed).head(MAX_SHOWN_ERRORS).drop(_JOINED_COLUMNS)
        ordered_checks = (*checks.PRIMARY_CHECKS, *checks.DESCRIPTOR_CHECKS, *row_checks)
        failed_details = _join_descriptors(failed_rows, descriptors.drop("line")).collect()
        checks.report_failed_rows(failed_details, ordered_checks, errors, summary["failed_count"])
    if not summary["valid_count"]:
        errors.raise_any()
        errors.stop(0, "has no rows, only a header. If the evaluation failed, run it again.", code="file_empty")
    if may_end_in_totals:
        _check_last_row(parsed_rows, summary["last_line"], engine, errors)

    label_lines = {name: summary[name] for name in label_names if summary[name] is not None}
    # An amount is never negative here, so `abs` changes only -0.0.
    value = pl.coalesce(col("amount_value").abs(), checks.VALUE) if "amount" in names else checks.VALUE
    valid_rows = checked_rows.filter(is_valid) if summary["failed_count"] else joined_rows.filter(~col("is_blank"))
    rows = valid_rows.select("line", "case_id", *label_lines, criterion="stored_criterion", value=value)
    digest_names = [name for name in label_lines if name in DIGEST_COLUMNS]
    rows = rows.with_columns(col(name).str.head(DIGEST_LENGTH).str.to_lowercase() for name in digest_names)
    if engine == "in-memory":  # Each later query would otherwise repeat the join.
        rows = rows.collect(engine=engine).lazy()
    return ScoreRows(rows, summary["valid_count"], criteria, criterion_lines, label_lines)


def hash_columns(names: Sequence[str]) -> pl.Expr:
    """Return a 64-bit hash of the columns `names`, in half the time that hashing a struct takes. It is never stored."""
    return reduce(xor, (col(name).hash(seed) for seed, name in enumerate(names, 1)))


def _parse_rows(
    cells: LazyCells, names: Sequence[str], label_names: Sequence[str]
) -> tuple[pl.LazyFrame, pl.DataFrame]:
    """Execute `cells`, which has the columns `names`, in one pass, and return its rows and its distinct descriptors.

    Both have the key `descriptor`. The rows have ids, labels and numbers parsed, and each descriptor its first `line`.
    """
    rows = cells.rows if "score" in names else cells.rows.with_columns(score=pl.lit(None, pl.String))
    rows = cell_parsing.parse_number_column(rows, "score", "value", "thousands")
    flags = {"has_score": col("value").is_not_null()}
    if "amount" in names:
        rows = cell_parsing.parse_number_column(rows, "amount", "amount_value", "amount_thousands")
        flags["has_amount"] = col("amount_value").is_not_null()
    descriptor_names = [*(name for name in _DESCRIPTOR_CELLS if name in names), *flags]
    rows = rows.with_columns(*map(cell_parsing.normalize_label_column, ("case_id", *label_names)), **flags)
    # `cache` lets the two queries below share one execution.
    rows = rows.with_columns(descriptor=hash_columns(descriptor_names)).cache()
    descriptors_query = rows.filter(col("descriptor").is_first_distinct()).select(
        "descriptor", "line", *descriptor_names
    )
    rows = rows.drop(descriptor_names)

    if cells.max_row_count is None or cells.max_row_count <= MAX_MEMORY_ROWS:
        parsed_rows, descriptors = pl.collect_all([rows, descriptors_query], engine="streaming")
        return parsed_rows.lazy(), descriptors
    with translate_write_errors(tempfile.gettempdir()), tempfile.TemporaryFile() as file:
        sink = rows.sink_ipc(file, compression="lz4", lazy=True)
        _, descriptors = pl.collect_all([sink, descriptors_query], engine="streaming")
        file.seek(0)
        return pl.scan_ipc(file), descriptors  # The scan keeps its own handle of the file.


def _parse_descriptors(descriptors: pl.DataFrame) -> pl.DataFrame:
    """Return `descriptors` sorted by line, with normalized cells and the columns in `_JOINED_COLUMNS`."""
    if "has_amount" not in descriptors:
        descriptors = descriptors.with_columns(has_amount=False)
    parsed = cell_parsing.add_absent_columns(descriptors, _DESCRIPTOR_CELLS).lazy().sort("line")
    for expressions in _build_descriptor_steps():
        parsed = parsed.with_columns(expressions)
    return parsed.collect(engine="in-memory")


@cache
def _build_descriptor_steps() -> list[list[pl.Expr]]:
    """Return the columns that each step of parsing adds. Building them takes as long as running them."""
    criterion = col("criterion").str.strip_chars().str.normalize("NFC")
    is_amount = col("has_amount") | col("unit").is_not_null()
    is_blank = ~col("has_score") & ~col("has_amount") & pl.all_horizontal(col(_DESCRIPTOR_CELLS).is_null())
    return [
        [
            pl.when(criterion != "").then(criterion).alias("criterion"),
            *(cell_parsing.strip_cell(name).str.normalize("NFC").alias(name) for name in _DESCRIPTOR_CELLS[1:]),
        ],
        [pl.when(~is_amount).then(col(_IGNORED_FOR_AMOUNTS)).name.keep(), is_amount.alias("is_amount")],
        [
            cell_parsing.parse_verdict(col("passed")).alias("verdict"),
            cell_parsing.parse_number(col("score_min")).alias("low"),
            cell_parsing.parse_number(col("score_max")).alias("high"),
            is_blank.alias("is_blank"),
        ],
        [
            *checks.ALLOWED_BOUNDS,
            checks.has_failed_check(checks.DESCRIPTOR_CHECKS).alias("is_invalid"),
            col("criterion").cast(pl.Categorical).alias("stored_criterion"),
        ],
    ]


def _join_descriptors(rows: pl.LazyFrame, descriptors: pl.DataFrame) -> pl.LazyFrame:
    return rows.join(descriptors.lazy(), on="descriptor", how="left", maintain_order="left")


def _check_last_row(rows: pl.LazyFrame, last_line: int, engine: Engine, errors: ErrorCollector) -> None:
    """Add an error if the row on `last_line` has the id of a totals row."""
    last_row = rows.filter(col("line") == last_line).select("case_id")
    if last_row.select(checks.TOTALS_ROW.fails).collect(engine=engine).item():
        errors.add(last_line, checks.TOTALS_ROW.message, code=checks.TOTALS_ROW.code)
