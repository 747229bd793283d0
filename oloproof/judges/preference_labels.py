"""The labels of a preference: which answer a sheet shows as A, and the value of each word under `winner`."""

import hashlib
from collections.abc import Iterable

import polars as pl

from oloproof.ingest import checks
from oloproof.ingest.checks import Check
from oloproof.io import cell_parsing
from oloproof.io.error_collector import ErrorCollector
from oloproof.judges.answers import digest_rows
from oloproof.model.preference import EVEN

col = pl.col

ANSWER_COLUMNS = ("answer_a", "answer_b")
SHUFFLED_CHOICES = ("A", "B", "tie")
"""The labels on a sheet that has `ANSWER_COLUMNS`."""
NAMED_CHOICES = ("candidate", "baseline", "tie")
"""The labels on any other sheet."""
_TIE_VALUES = {"tie": EVEN, "draw": EVEN}
_SHUFFLED_CHECK = Check(
    col("is_invalid_winner"),
    "this sheet shows its answers in a random order, so only A, B or tie is a label. Write one under 'winner'.",
    code="invalid_label",
)
_NAMED_CHECK = Check(
    col("is_invalid_winner"),
    "{criterion} is a preference. Write candidate, baseline or tie under 'winner'. A and B identify an answer only on "
    "a sheet that was exported with --with and still has its 'draw' column.",
    code="invalid_label",
)


def assign_sides(case_ids: Iterable[str | None], seed: int, trials: pl.DataFrame) -> pl.Series:
    """Return whether the candidate's answer is A for each of `case_ids`. Exported sheets depend on this algorithm.

    The hash is keyed by the run's `trials`, which no sheet holds, so a sheet alone does not determine the order.
    """
    key = f"{digest_rows(trials)}:{seed}"
    sides = [hashlib.sha256(f"{key}:{case_id}".encode()).digest()[0] < 128 for case_id in case_ids]
    return pl.Series(sides, dtype=pl.Boolean)


def convert_winners(rows: pl.DataFrame, is_candidate_a: pl.Series | None, errors: ErrorCollector) -> pl.DataFrame:
    """Set the `value` of `rows` from the word under `winner` or `score`, and report any other label to `errors`.

    `is_candidate_a` has an item for each row, or is None if the sheet showed no answers as A and B. A number under
    `score` is then a label too.
    """
    cells = rows.select(col("winner", "score").cast(pl.String))
    winner, score = (pl.lit(cell_parsing.normalize_text(column).replace("", None)) for column in cells)
    word = pl.coalesce(winner, score).str.to_lowercase().str.strip_suffix(".")
    if is_candidate_a is None:
        check = _NAMED_CHECK
        value = word.replace_strict({"candidate": 1.0, "baseline": 0.0} | _TIE_VALUES, default=None)
        value = pl.coalesce(value, pl.when(winner.is_null()).then(col("value").fill_nan(None)))
    else:
        check = _SHUFFLED_CHECK
        value_of_a = word.replace_strict({"a": 1.0, "b": 0.0} | _TIE_VALUES, default=None)
        value = pl.when(pl.lit(is_candidate_a)).then(value_of_a).otherwise(1 - value_of_a)
    is_invalid = (word.is_not_null() & value.is_null()) | col("verdict").is_not_null()
    rows = rows.with_columns(value=value, is_invalid_winner=is_invalid, verdict=pl.lit(None, rows.schema["verdict"]))
    checks.report_failed_rows(rows.filter(check.fails), [check], errors)
    return rows
