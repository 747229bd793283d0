"""Parsing cells, as people and spreadsheets write them, into text, numbers and verdicts.

Score files, label sheets and tables share these rules. A table's metric column accepts more: see `parse_metric_cells`.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import polars as pl

col = pl.col
_MAX_CACHED_CELLS, _MAX_CACHED_BYTES = 1000, 1 << 16
_NULL_WORDS = ["", "nan", "-nan", "null", "none", "n/a", "na", "<na>"]
_PASS_WORDS = ("true", "pass", "passed", "yes", "1")
_FAIL_WORDS = ("false", "fail", "failed", "no", "0")
_TRUE_LITERALS, _FALSE_LITERALS = ["true", "True"], ["false", "False"]
_UNSCORED_MARKER = (
    r"(?i)^(#.*|[-\u2013\u2014?]+|[-+]?inf(inity)?|err|\w*(error|exception)\b.*|time[d ]*out|skip(ped)?|nat)$"
)
_TABLE_VERDICTS = dict.fromkeys(("y", "correct", "success", "\u2713", "\u2714", "\u2705"), 1.0) | dict.fromkeys(
    ("n", "incorrect", "failure", "\u2717", "\u2718", "\u274c"), 0.0
)
PARTIAL_CREDIT = 0.5
_OPPOSITE_WORDS = {
    "ok": "ko",
    "good": "bad",
    "right": "wrong",
    "correct": "incorrect",
    "safe": "unsafe",
    "valid": "invalid",
    "match": "mismatch",
    "accept": "reject",
    "accepted": "rejected",
    "approved": "rejected",
    "acceptable": "unacceptable",
    "accurate": "inaccurate",
    "relevant": "irrelevant",
    "faithful": "unfaithful",
    "factual": "hallucinated",
    "grounded": "ungrounded",
    "supported": "unsupported",
    "helpful": "unhelpful",
    "compliant": "noncompliant",
    "consistent": "inconsistent",
    "resolved": "unresolved",
    "solved": "unsolved",
    "succeeded": "unsuccessful",
    "successful": "unsuccessful",
}
_GRADE_WORDS = {
    **dict.fromkeys(_OPPOSITE_WORDS, 1.0),
    **dict.fromkeys(_OPPOSITE_WORDS.values(), 0.0),
    **{f"{negation} {word}": 0.0 for word in _OPPOSITE_WORDS for negation in ("not", "non", "no")},
    **{f"{degree} {word}": PARTIAL_CREDIT for word in _OPPOSITE_WORDS for degree in ("partial", "partially", "partly")},
    "partial": PARTIAL_CREDIT,
}
"""The words that show their own direction. Each must be the whole cell, since prose often starts with one."""
_VERDICT_REASON = r"(?s)(\s+-|\s*[:,;.!(\n\u2013\u2014\ufe0f]).*"
"""Matches what follows the verdict in a cell such as `Fail - wrong amount`."""
_UNSCORED_REASON = r"(?i)time[d ]*out|rate.?limit|traceback|(api|connection|judge|grader) (error|fail|crash)"

SECONDS_PER_UNIT = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP", "¥": "¥", "₹": "INR"}
UNIT_SPELLINGS = {
    **{unit.lower(): unit for unit in (*SECONDS_PER_UNIT, *CURRENCIES.values(), "JPY", "CNY", "CHF", "tokens")},
    **CURRENCIES,
    **dict.fromkeys(("us", "\u03bcs"), "µs"),
    **dict.fromkeys(("msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("mins", "minute", "minutes"), "min"),
    **dict.fromkeys(("hr", "hour", "hours"), "h"),
    **dict.fromkeys(("tokens/s", "tok/s"), "tokens/s"),
    "us$": "USD",
}
"""The unit for each lower-case way to write one."""
_QUANTITY = (
    r"^(?<prefix>[$€£¥₹]|us\$|usd|eur|gbp)?\s*(?<digits>[-+\u2212]?[.,]?[0-9]"
    r"(?:[0-9.,]|[\s'\u2019][0-9]{3})*(?:e[-+]?[0-9]+)?)\s*"
    r"(?:(?<percent>%)|(?:/|out of)\s*(?<denominator>[0-9]+)|(?<suffix>[^\s0-9]+))?$"
)
_COMMA_GROUPS = r"^[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?$"
_POINT_GROUPS = r"^[-+]?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]*)?$"

THOUSANDS = r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}$"
"""Matches a number whose comma could be a thousands separator as well as a decimal separator."""


def build_totals_pattern(is_table: bool) -> str:
    """Return the pattern for the label of a totals row.

    A table drops such a row with a note, so it recognizes more labels than a score file, which is refused for one.
    """
    labels = "totals?|average|avg|mean|sum|overall"
    if is_table:
        return rf"(?i)^\s*(grand |overall )?({labels}|averages|median|summary|pass rate|st?d(ev)?)\W*$"
    return rf"(?i)^({labels}|(grand |sub)totals?):?$"


def normalize_text(cells: pl.Series) -> pl.Series:
    """Return `cells` without surrounding white space, in Unicode normal form NFC."""
    stripped = cells.str.strip_chars()
    is_ascii = stripped.str.len_bytes().sum() == stripped.str.len_chars().sum()
    return stripped if is_ascii else stripped.str.normalize("NFC")


def normalize_label(cells: pl.Series) -> pl.Series:
    """Return `normalize_text(cells)`, with null for an empty cell."""
    normalized = normalize_text(cells)
    is_empty = normalized == ""
    return normalized.set(is_empty, None) if is_empty.any() else normalized


def normalize_label_column(name: str) -> pl.Expr:
    """Return an expression that applies `normalize_label` to the column `name` of a lazy query."""
    return col(name).map_batches(normalize_label, pl.String, is_elementwise=True)


@lru_cache(maxsize=64)
def strip_cell(name: str) -> pl.Expr:
    """Return the column `name` stripped of white space, with null for each way to write "no value", such as N/A."""
    cell = col(name).str.strip_chars()
    return pl.when(~cell.str.to_lowercase().is_in(_NULL_WORDS)).then(cell)


def parse_number(cell: pl.Expr) -> pl.Expr:
    """Return the number in the stripped `cell`, which may have a decimal comma, or NaN if it holds anything else."""
    ascii_number = cell.str.replace_many([",", "−"], [".", "-"])
    return pl.when(cell.is_not_null()).then(ascii_number.cast(pl.Float64, strict=False).fill_null(float("nan")))


def parse_verdict(cell: pl.Expr) -> pl.Expr:
    """Return 1 if the stripped `cell` is a pass, 0 if it is a fail, and NaN if it holds anything else."""
    word = cell.str.to_lowercase().str.replace(r"^([01])[.,]0+$", "$1")
    return (
        pl.when(word.is_in(_PASS_WORDS))
        .then(1.0)
        .when(word.is_in(_FAIL_WORDS))
        .then(0.0)
        .when(cell.is_not_null())
        .then(float("nan"))
    )


def parse_number_column(rows: pl.LazyFrame, name: str, value_name: str, thousands_name: str) -> pl.LazyFrame:
    """Return `rows` with the String or Float64 column `name` parsed as numbers.

    The new column `value_name` is null where there is no value, and NaN where the cell is not a number.
    `thousands_name` is the other reading of a cell that matches `THOUSANDS`. `name` keeps only the text of cells that
    are not plain numbers.
    """
    plain_value, text = col(value_name), col(name)
    thousands = pl.when(text.str.contains(THOUSANDS)).then(text.str.replace(",", "", literal=True))
    return (
        rows.with_columns(text.cast(pl.Float64, strict=False).alias(value_name))
        # String operations skip nulls, so the common case of a plain number costs only the cast.
        .with_columns(pl.when(plain_value.is_null()).then(text).cast(pl.String).alias(name))
        .with_columns(strip_cell(name).alias(name))
        .with_columns(
            pl.coalesce(plain_value.fill_nan(None), parse_number(text)),
            thousands.cast(pl.Float64, strict=False).alias(thousands_name),
        )
    )


def parse_scores(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the value of each of `cells` and its thousands reading, as `parse_number_column` defines them."""
    parsed = parse_number_column(cells.to_frame("score").lazy(), "score", "value", "thousands").collect()
    return parsed["value"], parsed["thousands"]


def add_absent_columns(cells: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Return `cells` with a null String column for each of `names` that it lacks."""
    absent_columns = [pl.lit(None, pl.String).alias(name) for name in names if name not in cells]
    return cells.with_columns(absent_columns) if absent_columns else cells


class MetricCells(NamedTuple):
    """A parsed metric column of a table. A cell that marks a missing score, such as `n/a` or `ERROR`, is just null.

    Attributes:
        values: The value of each cell, or null. That of a ratio, such as `90%` or `4/5`, is the quotient.
        number_count: How many cells hold a number.
        word_count: How many cells hold a verdict or a grade word.
        is_unparsed: Whether each cell holds other text. It is empty if no cell does.
        denominators: The denominator of each ratio, or None if no cell holds one.
        units: The unit of each cell such as `$0.012` or `350 ms`, or None if no cell has one.
        has_ambiguous_commas: Whether some numbers have a comma, and all of those match `THOUSANDS`.
        has_reasons: Whether some verdicts are followed by text.
        has_pass_words: Whether the verdicts are words that show the direction, such as pass and fail.
    """

    values: pl.Series
    number_count: int
    word_count: int
    is_unparsed: pl.Series
    denominators: pl.Series | None = None
    units: pl.Series | None = None
    has_ambiguous_commas: bool = False
    has_reasons: bool = False
    has_pass_words: bool = False

    @property
    def is_text(self) -> bool:
        return self.is_unparsed.sum() > self.number_count + self.word_count

    @property
    def is_blank(self) -> bool:
        return not (self.number_count or self.word_count or self.is_unparsed.any())

    @property
    def is_words(self) -> bool:
        return self.word_count > self.number_count

    def convert_to_scale(self, low: float, high: float) -> pl.Series:
        """Return the values on the scale from `low` to `high`, with NaN for a cell that has no meaning there.

        A ratio is its quotient on the scale 0 to 1, and its numerator on a scale that ends at its denominator.
        """
        values = self.values
        if self.denominators is not None and (low, high) != (0, 1):
            numerators = (values * high).round(10).set((self.denominators != high).fill_null(False), float("nan"))
            values = values.zip_with(self.denominators.is_null(), numerators)
        return values if self.units is None else values.set(self.units.is_not_null(), float("nan"))


def parse_metric_cells(cells: pl.Series, word_values: Mapping[str, float]) -> MetricCells:
    """Parse the `cells` of a table column as numbers, ratios, quantities, verdicts, or the words in `word_values`."""
    if cells.dtype == pl.String and cells.len() <= _MAX_CACHED_CELLS and cells.estimated_size() <= _MAX_CACHED_BYTES:
        return _parse_cached_cells(cells.name, tuple(cells.to_list()), tuple(word_values.items()))
    return _parse_cells(cells, word_values)


@lru_cache(maxsize=512)
def _parse_cached_cells(
    name: str, texts: tuple[str | None, ...], word_values: tuple[tuple[str, float], ...]
) -> MetricCells:
    """A table's columns are parsed in several passes, and on a small one the queries' fixed cost dominates."""
    return _parse_cells(pl.Series(name, texts, pl.String), dict(word_values))


def _parse_cells(cells: pl.Series, word_values: Mapping[str, float]) -> MetricCells:
    none_unparsed = pl.Series(dtype=pl.Boolean)
    if not word_values and _are_boolean_literals(cells):
        return MetricCells(cells.is_in(_TRUE_LITERALS).cast(pl.Float64), 0, cells.count(), none_unparsed)
    plain_values = cells.cast(pl.Float64, strict=False)
    if not word_values and plain_values.null_count() == cells.null_count():
        is_finite = plain_values.is_finite()
        values = plain_values if is_finite.all() else plain_values.set(~is_finite, None)
        return MetricCells(values, values.count(), 0, none_unparsed)

    distinct = _parse_distinct_cells(cells, word_values)
    number_count, word_count = (int(distinct.drop_nulls(name)["count"].sum()) for name in ("number", "word"))
    if number_count > word_count:
        # In a column of numbers, "failed" means that scoring failed, and is no verdict.
        distinct = distinct.filter(col("grade").is_not_null() | ~col("verdict").is_in(["failed", "failure", "invalid"]))
    distinct = distinct.with_columns(value=pl.coalesce("grade", "number", "word"))

    def expand_column(name: str) -> pl.Series | None:
        column = distinct[name]
        if not column.count():
            return None
        return cells.replace_strict(distinct["cell"], column, default=None, return_dtype=column.dtype)

    cell_values = expand_column("value")
    unparsed_cells = distinct.filter(col("value").is_null())["cell"]
    is_unparsed = cells.is_in(unparsed_cells.implode()).fill_null(False) if unparsed_cells.len() else none_unparsed
    digits = distinct.drop_nulls("number")["digits"]
    digits_with_comma = digits.filter(digits.str.contains(",", literal=True))
    words = distinct.drop_nulls("word")
    is_directed = col("verdict").str.contains("^(pass|fail|success)") | _parse_grade_word(col("verdict")).is_not_null()
    return MetricCells(
        plain_values.clear(cells.len()) if cell_values is None else cell_values,
        number_count,
        word_count,
        is_unparsed,
        expand_column("denominator"),
        expand_column("unit"),
        has_ambiguous_commas=digits_with_comma.len() > 0 and digits_with_comma.str.contains(THOUSANDS).all(),
        has_reasons=(words["verdict"] != words["text"]).any(),
        has_pass_words=words.height > 0 and not words["grade"].count() and words.select(is_directed.all()).item(),
    )


def _parse_grade_word(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all("[_-]", " ").replace_strict(_GRADE_WORDS, default=None, return_dtype=pl.Float64)


def _are_boolean_literals(cells: pl.Series) -> bool:
    literals = _TRUE_LITERALS + _FALSE_LITERALS
    return cells.count() > 0 and cells.head(1).is_in(literals).all() and cells.is_in(literals).all()


def _parse_distinct_cells(cells: pl.Series, word_values: Mapping[str, float]) -> pl.DataFrame:
    """Return each distinct `cell` that marks no missing score, with its `count`, `grade`, `number` and `word` value."""
    text, verdict = col("text"), col("verdict")
    grade = pl.lit(None, pl.Float64)
    if word_values:
        lowercase_values = {word.lower(): value for word, value in word_values.items()}
        grade = text.replace_strict(lowercase_values, default=None, return_dtype=pl.Float64)
    table_verdict = verdict.replace_strict(_TABLE_VERDICTS, default=None, return_dtype=pl.Float64)
    verdict_value = pl.coalesce(parse_verdict(verdict).fill_nan(None), table_verdict, _parse_grade_word(text))
    word = pl.coalesce("grade", pl.when(~text.str.contains("^[0-9]")).then(verdict_value))
    has_unscored_reason = verdict_value.is_not_null() & text.str.contains(_UNSCORED_REASON)
    return (
        cells.alias("cell")
        .drop_nulls()
        .value_counts()
        .lazy()
        .with_columns(text=strip_cell("cell").str.to_lowercase())
        .with_columns(grade=grade, verdict=text.str.replace(_VERDICT_REASON, ""))
        .filter(
            text.is_not_null(),
            col("grade").is_not_null() | ~(text.str.contains(_UNSCORED_MARKER) | has_unscored_reason),
        )
        .pipe(_parse_quantities)
        .with_columns(word=pl.when(col("number").is_null()).then(word))
        .collect(engine="in-memory")
    )


def _parse_quantities(cells: pl.LazyFrame) -> pl.LazyFrame:
    """Add the `number` in each lower-case `text` of `cells`, with its `digits`, `denominator` and `unit`."""
    digits, spelling = col("digits"), pl.coalesce("prefix", "suffix")
    # A comma or a point separates thousands if one number of the column can be read in no other way.
    has_two_separators = digits.str.count_matches("[.,]") > 1
    has_commas, has_points = digits.str.contains(_COMMA_GROUPS), digits.str.contains(_POINT_GROUPS)
    ungrouped_digits = (
        pl.when(has_commas, (has_commas & (has_two_separators | col("prefix").is_in(["$", "£"]))).any())
        .then(digits.str.replace_all(",", "", literal=True))
        .when(has_points, (has_points & has_two_separators).any())
        .then(digits.str.replace_all(".", "", literal=True))
        .otherwise(digits.str.replace_all(r"[\s'\u2019]", ""))
    )
    number = parse_number(digits).fill_nan(None) / col("denominator").fill_null(1)
    has_one_notation = pl.sum_horizontal(col("prefix", "suffix", "denominator").is_not_null()) <= 1
    is_valid = has_one_notation & (spelling.is_null() | col("unit").is_not_null()) & number.is_finite()
    return (
        cells.with_columns(parts=col("text").str.extract_groups(_QUANTITY))
        .unnest("parts")
        .with_columns(
            digits=ungrouped_digits,
            denominator=pl.when(col("percent").is_not_null())
            .then(100.0)
            .otherwise(col("denominator").cast(pl.Float64)),
            unit=spelling.replace_strict(UNIT_SPELLINGS, default=None, return_dtype=pl.String),
        )
        .with_columns(number=pl.when(is_valid).then(number))
        .with_columns(pl.when(col("number").is_not_null(), col("grade").is_null()).then(col("denominator", "unit")))
    )
