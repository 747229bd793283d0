"""Reading a table's pairwise judgments: which answer won, which was shown first, and which is longer."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from oloproof.importers.table import cells, headers, identity, roles
from oloproof.importers.table.derived import DerivedMetric
from oloproof.importers.table.table import Table
from oloproof.ingest import preferences
from oloproof.ingest.options import AmbiguousInputError, ImportKeywords
from oloproof.io import cell_parsing
from oloproof.model.preference import EVEN

_SIDES = {"candidate": 1.0, "baseline": 0.0}
_OUTCOMES = _SIDES | {"tie": EVEN, "draw": EVEN, "true": 1.0, "false": 0.0}
_PREFERENCE_NAME = re.compile(r"(.*_)?(winner|preference|preferred|better|choice|vote|verdict|result|outcome)")
_ORDER_NAME = re.compile(r"(.*_)?(first|order|position|shown|swapped|flipped)(_.*)?")
_CERTAIN_ORDER_NAME = re.compile(r"shown_first|first_shown|candidate_(first|position)|(is_)?swapped")
_ORDERS = _SIDES | {"first": 1.0, "second": 0.0, "true": 1.0, "false": 0.0}
_LENGTH_NAME = re.compile(r"(baseline|candidate)_(len|length|chars|words)|(?:len|length)_(baseline|candidate)")
_ANSWER_NAME = re.compile(r"(baseline|candidate)_(answer|output|response)")
_MAX_UNKNOWN_WORDS = 6


class PreferenceFields(NamedTuple):
    """The fields that `--preference`, `--shown-first` and `--lengths` name, or that were recognised as those."""

    outcome: str
    shown_first: str | None
    lengths: tuple[str, ...]
    other_outcomes: list[str]
    """The further fields that are named like a preference and hold its words."""

    @property
    def fields(self) -> list[str]:
        return [self.outcome, *filter(None, [self.shown_first]), *self.lengths, *self.other_outcomes]

    @property
    def keywords(self) -> ImportKeywords:
        return {"preference": self.outcome, "shown_first": self.shown_first, "lengths": self.lengths}


def may_describe_preference(field: str) -> bool:
    name = headers.get_leaf_name(field)
    return any(pattern.fullmatch(name) for pattern in (_PREFERENCE_NAME, _ORDER_NAME, _LENGTH_NAME))


def may_be_needed(field: str) -> bool:
    return may_describe_preference(field) or bool(_ANSWER_NAME.fullmatch(headers.get_leaf_name(field)))


def choose_fields(table: Table) -> PreferenceFields | None:
    """Return the fields that the options name, completed by name and values unless a project file is in use."""
    options = table.options
    names = {
        field: headers.get_leaf_name(field)
        for field in table.fields
        if may_be_needed(field) and not roles.is_ignored(field, options.ignore) and field not in options.fields
    }

    def list_fields(pattern: re.Pattern[str], words: list[str]) -> list[str]:
        fields = (field for field, name in names.items() if pattern.fullmatch(name))
        return [field for field in fields if _read_words(table, field).is_in(words).any()]

    outcomes = list_fields(_PREFERENCE_NAME, list(_SIDES))
    orders = [field for field, name in names.items() if _CERTAIN_ORDER_NAME.fullmatch(name)]
    orders += [field for field in list_fields(_ORDER_NAME, list(_SIDES)) if field not in outcomes]
    if orders or outcomes or options.preference:
        outcomes = list_fields(_PREFERENCE_NAME, [*_SIDES, "tie"])
    if options.preference:
        outcome = table.require_field("--preference", options.preference)
    elif outcomes and table.preset.is_generic and not options.metrics and not options.declarations:
        outcome = outcomes[0]
    else:
        return None
    if options.declarations:
        names, orders = {}, []
    order = table.require_field("--shown-first", options.shown_first) if options.shown_first else None
    lengths = tuple(table.require_field("--lengths", name) for name in options.lengths)
    for pattern in (_LENGTH_NAME, _ANSWER_NAME):
        matches = {field: pattern.fullmatch(name) for field, name in names.items() if field not in options.fields}
        by_side = {"baseline" in match[0]: field for field, match in matches.items() if match}
        if not lengths and len(by_side) == len(_SIDES):
            lengths = by_side[True], by_side[False]
    return PreferenceFields(
        outcome, order or next(iter(orders), None), lengths, [field for field in outcomes if field != outcome]
    )


def read_trials(table: Table, field: str, repeats: pl.Series | None) -> pl.DataFrame:
    """Return each row's `trial` and `trial_name`, from the order in `field` and the number of its repeat."""
    values = _map_words(table, field, _ORDERS)
    is_unknown = ~values.is_in([0.0, 1.0]).fill_null(False)
    if is_unknown.any():
        message = (
            f"{headers.format_names([field])} must say which answer was shown first. Write candidate or baseline on "
            "every row, or give its words with --value: 1 for the candidate, and 0 for the baseline."
        )
        table.errors.stop(table.find_first_line(is_unknown), message, code="invalid_preference")
    is_candidate_first, repeat = pl.col("order") == 1, pl.col("repeat")
    rows = values.to_frame("order").with_columns(repeat=1 if repeats is None else repeats)
    return rows.select(
        trial=preferences.number_trial(is_candidate_first, repeat),
        trial_name=preferences.name_trial(is_candidate_first, repeat),
    )


def read_metrics(table: Table, fields: PreferenceFields) -> list[DerivedMetric]:
    details = {}
    if fields.lengths:
        lengths = (pl.lit(_read_lengths(table, field)) for field in fields.lengths)
        details["longer"] = pl.select(preferences.name_longer_answer(*lengths)).to_series()
    return [
        DerivedMetric(
            headers.derive_criterion_name(field),
            field,
            _read_outcomes(table, field),
            is_verdict=False,
            traits=frozenset(["preference"]),
            details=details if field == fields.outcome else {},
            note=f"{headers.format_names([field])} is read as a preference, in which 1 is a win for the candidate.",
        )
        for field in (fields.outcome, *fields.other_outcomes)
    ]


def _read_words(table: Table, field: str) -> pl.Series:
    return identity.read_labels(table, field).str.to_lowercase().str.strip_suffix(".")


def _map_words(table: Table, field: str, defaults: Mapping[str, float]) -> pl.Series:
    """Return the value that `--value`, or else `defaults`, gives each cell of `field`; null if neither does."""
    values = {**defaults, **{word.lower(): number for word, number in table.options.values}}
    return _read_words(table, field).replace_strict(values, default=None, return_dtype=pl.Float64)


def _read_outcomes(table: Table, field: str) -> pl.Series:
    """Return each row's judgment from 0 to 1. A blank cell, or an error message, is null."""
    words = _read_words(table, field).to_frame("word").with_columns(value=_map_words(table, field, _OUTCOMES))
    number = cell_parsing.parse_number(cell_parsing.strip_cell("word"))
    values = words.select(pl.coalesce("value", number)).to_series()
    values = values.set(values.is_nan().fill_null(False) & cells.mark_error_messages(words["word"]), None)
    is_invalid = ~values.is_between(0, 1)
    if not is_invalid.any():
        return values
    cause = (
        f"{table.origin}, {table.errors.unit} {table.find_first_line(is_invalid)}: {headers.format_names([field])} is "
        "not candidate, baseline, tie, or a number from 0 to 1."
    )
    unknown_words = words["word"].filter(is_invalid).unique(maintain_order=True)
    if unknown_words.len() > _MAX_UNKNOWN_WORDS or not unknown_words.str.contains(r"^[\w.:/-]{1,40}$").all():
        raise AmbiguousInputError(f"{cause} Correct the cell, or leave it empty if the judge gave no verdict.", [])
    if not unknown_words.cast(pl.Float64, strict=False).has_nulls():  # Under `1` and `2`, a 1 is not yet known either.
        unknown_words = words["word"].filter(words["value"].is_null()).drop_nulls().unique().sort()
    raise AmbiguousInputError(
        f"{cause} Replace each NUMBER with 1 if the candidate wins, 0 if the baseline does, or 0.5 for a tie.",
        [argument for word in unknown_words.head(_MAX_UNKNOWN_WORDS) for argument in ("--value", f"{word}=NUMBER")],
    )


def _read_lengths(table: Table, field: str) -> pl.Series:
    """Return the numbers in `field`, or if it holds the answers themselves, their numbers of characters."""
    column = table.read_field(field)
    parsed = table.parse_metric(field, column)
    is_answer = parsed.is_text or _ANSWER_NAME.fullmatch(headers.get_leaf_name(field))
    return column.str.strip_chars().str.len_chars() if is_answer else parsed.values
