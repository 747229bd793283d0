"""The checks on a row of a score file. A check is a Polars expression, and the rows that fail it are data."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from oloproof import limits
from oloproof.io import cell_parsing
from oloproof.io.error_collector import MAX_SHOWN_ERRORS, ErrorCollector
from oloproof.model import columns
from oloproof.model.criterion import ROUNDING
from oloproof.safe_text import quote_text

col = pl.col


class Check(NamedTuple):
    """A condition that makes a row invalid.

    Attributes:
        fails: True for an invalid row. Null counts as false.
        message: A format string over the row's columns. It must not show a cell that could hold an answer.
        code: The error code.
    """

    fails: pl.Expr
    message: str
    code: str


_SPREADSHEET_ERROR = r"^(#(DIV/0!|N/A|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!|#+)|Err:[0-9]+)$"
_TOLERANCE = ROUNDING * (col("high") - col("low"))
_HAS_RESULT = col("has_score") | col("verdict").is_not_null()

ALLOWED_BOUNDS = (col("low") - _TOLERANCE).alias("min_allowed"), (col("high") + _TOLERANCE).alias("max_allowed")
"""The columns that `OFF_SCALE` needs: the bounds of the scale, widened to allow for a rounding error."""
VALUE = pl.coalesce(col("value").clip("low", "high"), "verdict")
"""The value to store for a valid score or verdict."""

NOT_A_VERDICT = Check(
    col("verdict").is_nan(),
    "'passed' is not a verdict. Write true or false (or pass or fail), or leave it empty if there is none.",
    code="invalid_verdict",
)
NOT_A_NUMBER = Check(
    col("value").is_nan(),
    "'score' is not a number. Write it like 0.85, with no unit, percent sign or thousands separator; "
    "leave it empty if there is none; put a verdict under 'passed'.",
    code="invalid_number",
)
OFF_SCALE = Check(
    (col("value") < col("min_allowed")) | (col("value") > col("max_allowed")),
    "the score {value:.15g} is off the scale {low:.15g} to {high:.15g}. Correct the score or the scale.",
    code="score_out_of_range",
)
AMBIGUOUS_COMMA = Check(
    col("thousands").is_between(col("low"), col("high")),
    "the score could be {value:.15g} or {thousands:.15g}. Write it with a decimal point and no thousands separator.",
    code="ambiguous_number",
)
TOTALS_ROW = Check(
    col("case_id").str.contains(cell_parsing.build_totals_pattern(is_table=False)),
    "looks like a totals row. Delete it; if it is a real case, give it another id.",
    code="totals_row",
)
_REPEATED_HEADER = Check(
    col("criterion").str.to_lowercase() == "criterion",
    "repeats the header, as when files are joined end to end. Delete this line.",
    code="repeated_header",
)

DESCRIPTOR_CHECKS = (
    Check(col("criterion").is_null(), "the criterion is empty. Name what the row measures.", code="missing_criterion"),
    Check(
        pl.max_horizontal(col("criterion", "judge", "judge_version").str.len_bytes()) > limits.NAME_BYTES,
        f"a criterion or judge name is over the limit of {limits.NAME_BYTES} bytes. Shorten it.",
        code="limit_exceeded",
    ),
    _REPEATED_HEADER._replace(fails=_REPEATED_HEADER.fails & (col("passed").str.to_lowercase() == "passed")),
    NOT_A_VERDICT,
    Check(
        col("has_score") & col("verdict").is_not_null(),
        "has both a score and a verdict. Keep one, and put the other in a row under a criterion of its own.",
        code="conflicting_values",
    ),
    Check(
        col("has_amount") & _HAS_RESULT,
        "has an amount beside a score or a verdict. Put the amount in a row under a criterion of its own, "
        "such as latency.",
        code="conflicting_values",
    ),
    Check(
        col("unit").is_not_null() & _HAS_RESULT,
        "has a unit beside a score or a verdict. Put a time, cost or count under 'amount', or leave the unit empty.",
        code="conflicting_values",
    ),
    Check(
        col("unit").str.len_bytes() > limits.UNIT_BYTES,
        f"the unit is over the limit of {limits.UNIT_BYTES} bytes. Write a short one, such as ms, USD or tokens.",
        code="limit_exceeded",
    ),
    Check(
        col("low").is_nan() | col("high").is_nan(),
        "score_min or score_max is not a number. Write the bounds of the scale, such as 0 and 1.",
        code="invalid_scale",
    ),
    Check(
        pl.any_horizontal(col("score_min", "score_max").str.contains(cell_parsing.THOUSANDS)),
        "the comma in score_min or score_max could mark thousands or decimals. Write it with no comma.",
        code="ambiguous_number",
    ),
    Check(
        col("has_score") & (col("low").is_null() | col("high").is_null()),
        "has a score with no scale. Add score_min and score_max: the scale is never guessed.",
        code="missing_scale",
    ),
    Check(
        pl.max_horizontal(col("low", "high").abs()) > limits.SCALE_END,
        f"the scale is infinite or past the limit of {limits.SCALE_END:g}. Give the real bounds of the scale.",
        code="invalid_scale",
    ),
    Check(
        col("verdict").is_null() & (col("low") >= col("high")),
        "score_min ({low:.15g}) is not below score_max ({high:.15g}). Correct the scale.",
        code="invalid_scale",
    ),
)
"""The checks that need only a row's descriptor, as `score_rows` defines it."""

PRIMARY_CHECKS = (
    Check(col("case_id").is_null(), "the case_id is empty. Give every case an id.", code="missing_case_id"),
    Check(
        col("case_id").str.len_bytes() > limits.ID_BYTES,
        f"the case_id is over the limit of {limits.ID_BYTES:,} bytes. Use a short id, not the question.",
        code="limit_exceeded",
    ),
    NOT_A_NUMBER,
)
"""The checks on a row's own cells that take precedence over `DESCRIPTOR_CHECKS` when a row fails several."""

SCORE_CHECKS = (
    Check(col("value").is_infinite(), "the score is infinite. Correct it, or leave it empty.", code="invalid_number"),
    OFF_SCALE,
    AMBIGUOUS_COMMA,
)

_OPTIONAL_COLUMN_CHECKS = {
    "trial": (
        Check(
            col("trial").str.len_bytes() > limits.LABEL_BYTES,
            f"the trial is over the limit of {limits.LABEL_BYTES} bytes. Number the repeats 1, 2, 3.",
            code="limit_exceeded",
        ),
    ),
    "group": (
        Check(
            col("group").str.len_bytes() > limits.ID_BYTES,
            f"the group is over the limit of {limits.ID_BYTES:,} bytes. Use a short id, not the text that cases share.",
            code="limit_exceeded",
        ),
    ),
    **{
        name: (
            Check(
                ~col(name).str.contains(f"^[0-9a-fA-F]{{{columns.DIGEST_LENGTH},}}$"),
                f"{name!r} is not a digest. Write at least {columns.DIGEST_LENGTH} hexadecimal digits of a hash such "
                "as SHA-256, never the text itself, or leave it empty.",
                code="invalid_digest",
            ),
        )
        for name in columns.DIGEST_COLUMNS
    },
    "amount": (
        Check(
            col("amount_value").is_nan(),
            "'amount' is not a number. Write it like 1250.5, with no currency sign or thousands separator, and its "
            "unit under 'unit'; leave it empty if there is none.",
            code="invalid_number",
        ),
        Check(
            col("amount_value").is_infinite(),
            "the amount is infinite. Correct it, or leave it empty.",
            code="invalid_number",
        ),
        Check(
            col("amount_value") < 0,
            "the amount {amount_value:.15g} is negative. A time, cost or count is 0 or more: leave it empty if "
            "unknown.",
            code="invalid_amount",
        ),
        Check(
            col("amount_value") > limits.SCALE_END,
            f"the amount is past the limit of {limits.SCALE_END:g}. Give it in a larger unit.",
            code="limit_exceeded",
        ),
        Check(
            col("amount_thousands").is_not_null(),
            "the amount could be {amount_value:.15g} or {amount_thousands:.15g}. Write it with a decimal point and no "
            "thousands separator.",
            code="ambiguous_number",
        ),
    ),
}

_ROOT_CAUSES = (
    TOTALS_ROW,
    _REPEATED_HEADER,
    Check(
        col("spreadsheet_error").is_not_null(),
        "holds the spreadsheet error {spreadsheet_error}. Fix the formula, or leave the cell empty.",
        code="spreadsheet_error",
    ),
)
"""These fail no row by themselves, but explain a failed row better than the check that caught it."""


def get_column_checks(name: str) -> tuple[Check, ...]:
    """Return the checks that apply only if a file has the column `name`."""
    if not name.startswith(columns.SLICE_PREFIX):
        return _OPTIONAL_COLUMN_CHECKS.get(name, ())
    escaped_name = quote_text(name).replace("{", "{{").replace("}", "}}")
    message = (
        f"the value of {escaped_name} is over the limit of {limits.LABEL_BYTES} bytes. Name a category in a few words."
    )
    return (Check(col(name).str.len_bytes() > limits.LABEL_BYTES, message, code="limit_exceeded"),)


def has_failed_check(checks: Sequence[Check]) -> pl.Expr:
    return pl.any_horizontal(check.fails for check in checks).fill_null(False)


def report_failed_rows(
    failed_rows: pl.DataFrame, checks: Sequence[Check], errors: ErrorCollector, total: int | None = None
) -> None:
    """Add an error for each of `failed_rows`, from its root cause or else from the first of `checks` that it fails.

    `total` is the number of failed rows, if `failed_rows` holds only the first of them.
    """
    value_cells = col("^(score|passed|score_min|score_max|amount)$").cast(pl.String).str.strip_chars()
    spreadsheet_error = pl.coalesce(value_cells.str.extract(_SPREADSHEET_ERROR), pl.lit(None, pl.String))
    shown_rows = failed_rows.head(MAX_SHOWN_ERRORS).with_columns(spreadsheet_error=spreadsheet_error)
    ordered_checks = (*_ROOT_CAUSES, *checks)
    check_index = pl.coalesce(pl.when(check.fails).then(index) for index, check in enumerate(ordered_checks))
    for row in shown_rows.with_columns(check_index=check_index).iter_rows(named=True):
        check = ordered_checks[row["check_index"]]
        arguments = {name: quote_text(cell) if isinstance(cell, str) else cell for name, cell in row.items()}
        errors.add(row["line"], check.message.format_map(arguments), code=check.code)
    errors.add_unlisted(failed_rows.height if total is None else total)
