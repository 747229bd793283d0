"""The options that control how an input is read, and their validation. Loads no Polars."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

from oloproof import limits
from oloproof.errors import InputError, suggest_name
from oloproof.model.columns import TABLES, TOOLS
from oloproof.model.criterion import CriterionKind, Declaration
from oloproof.safe_text import escape_controls, quote_text
from oloproof.store.schemas.import_options import StoredOptionsV1, decode_options

_TABLE_KEYWORDS = ("ids", "inputs", "trial", "metrics", "verdicts", "error", "sheet", "runs", "rows")
_PAIR_KEYWORDS = ("preference", "shown_first", "lengths", "expected", "predicted")
_CRITERION_KEYWORDS = ("scales", "judge", "judge_version", "values")
_CASE_FIELD_KEYWORDS = ("group", "slices", "amounts")


class ImportKeywords(TypedDict, total=False):
    """The reading options of the Python API. Each matches a flag of `oloproof scores import`.

    Attributes:
        from_tool: The tool that wrote the input, or "table". Omit it for a score file.
        scales: The lowest and the highest possible score, by metric name.
        judge: The name of the judge, where the export does not state it.
        encoding: The text encoding of the file. The default is "utf-8".
        judge_version: The version of the judge.
        values: The number that each grade word stands for.
        group: The field that related cases share, as a key or a dotted path.
        slices: The fields that hold a category of each case.
        amounts: The fields that hold a time, a cost or a count.
        ids: For a table, the columns that form the case id.
        inputs: For a table, the columns whose digest identifies a case.
        trial: For a table, the column that distinguishes the trials of a case.
        metrics: For a table, the columns to read as scores.
        verdicts: For a table, the columns to read as pass or fail.
        error: For a table, the column that marks a row as errored.
        sheet: For a workbook, the name of the sheet to read.
        ignore: The columns or criteria to leave out.
        runs: For a table, the columns whose values split it into runs.
        rows: For a JSON table, the path of its list of rows, or of its object keyed by id.
        errors: Whether a crash of the evaluated system makes a case "missing", the default, or makes it "fail".
        preference: For a table, the column that says which answer is better: candidate, baseline, tie, or 0 to 1.
        shown_first: With `preference`, the column that says which answer the judge saw first.
        lengths: With `preference`, the columns of the baseline's answer and of the candidate's, or of their lengths.
        expected: For a classifier's table, the column of the true class.
        predicted: With `expected`, the column of the predicted class.
    """

    from_tool: str | None
    scales: Mapping[str, tuple[float, float]] | None
    judge: str | None
    encoding: str
    judge_version: str | None
    values: Mapping[str, float] | None
    group: str | None
    slices: Sequence[str]
    amounts: Sequence[str]
    ids: Sequence[str]
    inputs: Sequence[str]
    trial: str | None
    metrics: Sequence[str]
    verdicts: Sequence[str]
    error: str | None
    sheet: str | None
    ignore: Sequence[str]
    runs: Sequence[str]
    rows: str | None
    errors: Literal["missing", "fail"]
    preference: str | None
    shown_first: str | None
    lengths: Sequence[str]
    expected: str | None
    predicted: str | None


class AmbiguousInputError(InputError):
    """A table that can be read once `flags` are added to the command and the (flag, value) pairs `without` removed."""

    def __init__(self, message: str, flags: list[str], without: Sequence[tuple[str, str]] = ()) -> None:
        super().__init__(message, code="ambiguous_input")
        self.flags, self.without = flags, without


@dataclass(frozen=True)
class ImportOptions:
    """The validated form of `ImportKeywords`. Tuples are sorted, so the order of flags cannot change a run id."""

    from_tool: str | None = None
    scales: tuple[tuple[str, float, float], ...] = ()
    judge: str | None = None
    encoding: str = "utf-8"
    judge_version: str | None = None
    values: tuple[tuple[str, float], ...] = ()
    group: str | None = None
    slices: tuple[str, ...] = ()
    amounts: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    trial: str | None = None
    metrics: tuple[str, ...] = ()
    verdicts: tuple[str, ...] = ()
    error: str | None = None
    sheet: str | None = None
    ignore: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()
    rows: str | None = None
    errors: Literal["missing", "fail"] = "missing"
    preference: str | None = None
    shown_first: str | None = None
    lengths: tuple[str, ...] = ()
    """The baseline's field, then the candidate's."""
    expected: str | None = None
    predicted: str | None = None
    declarations: tuple[Declaration, ...] = ()
    """The criteria of the project file. If there are any, no other is read, and no kind, scale or unit is guessed."""
    is_proposal: bool = False
    """Whether `setup` is reading, which proposes what is otherwise refused as unstated. Such a run is never stored."""

    @classmethod
    def from_keywords(cls, **keywords: Unpack[ImportKeywords]) -> "ImportOptions":
        """Validate and normalize `keywords`. Raise InputError for an unknown, invalid or conflicting one."""
        _validate_keyword_names(keywords)
        return cls(
            from_tool=keywords.get("from_tool"),
            scales=_validate_scales(keywords.get("scales") or {}),
            values=_validate_values(keywords.get("values") or {}),
            judge=validate_name("--judge", keywords.get("judge")),
            judge_version=validate_name("--judge-version", keywords.get("judge_version")),
            group=_validate_field("--group", keywords.get("group")),
            slices=_validate_fields("--slice", keywords.get("slices", ())),
            amounts=_validate_fields("--amount", keywords.get("amounts", ())),
            ids=_validate_fields("--id", keywords.get("ids", ())),
            inputs=_validate_fields("--input", keywords.get("inputs", ())),
            trial=_validate_field("--trial", keywords.get("trial")),
            metrics=_validate_fields("--metric", keywords.get("metrics", ())),
            verdicts=_validate_fields("--verdict", keywords.get("verdicts", ())),
            error=_validate_field("--error", keywords.get("error")),
            encoding=_normalize_encoding(keywords.get("encoding", "utf-8")),
            sheet=_validate_field("--sheet", keywords.get("sheet")),
            ignore=_validate_fields("--ignore", keywords.get("ignore", ())),
            runs=_validate_fields("--run", keywords.get("runs", ())),
            rows=_validate_field("--rows", keywords.get("rows")),
            errors=keywords.get("errors", "missing"),
            preference=_validate_field("--preference", keywords.get("preference")),
            shown_first=_validate_field("--shown-first", keywords.get("shown_first")),
            lengths=tuple(_validate_fields("--lengths", name)[0] for name in keywords.get("lengths", ())),
            expected=_validate_field("--expected", keywords.get("expected")),
            predicted=_validate_field("--predicted", keywords.get("predicted")),
        )

    @classmethod
    def from_stored(cls, encoded: dict[str, Any]) -> "ImportOptions":
        """Return the options that a manifest stores as the JSON object `encoded`."""
        stored = decode_options(encoded)
        return cls(
            from_tool=stored.from_tool,
            scales=stored.scales,
            judge=stored.judge,
            encoding=stored.encoding,
            judge_version=stored.judge_version,
            values=stored.values,
            group=stored.group,
            slices=stored.slices,
            amounts=stored.amounts,
            ids=stored.ids,
            inputs=stored.inputs,
            trial=stored.trial,
            metrics=stored.metrics,
            verdicts=stored.verdicts,
            error=stored.error,
            sheet=stored.sheet,
            ignore=stored.ignore,
            runs=stored.runs,
            rows=stored.rows,
            errors=stored.errors,
            preference=stored.preference,
            shown_first=stored.shown_first,
            lengths=stored.lengths,
            expected=stored.expected,
            predicted=stored.predicted,
            declarations=tuple(
                Declaration(name, CriterionKind(kind), scale, unit, is_lower_better)
                for name, kind, scale, unit, is_lower_better in stored.declarations
            ),
        )

    def to_stored(self) -> StoredOptionsV1:
        """Return the struct that run ids hash and manifests store."""
        return StoredOptionsV1(
            from_tool=self.from_tool,
            scales=self.scales,
            judge=self.judge,
            encoding=self.encoding,
            judge_version=self.judge_version,
            values=self.values,
            group=self.group,
            slices=self.slices,
            amounts=self.amounts,
            ids=self.ids,
            inputs=self.inputs,
            trial=self.trial,
            metrics=self.metrics,
            verdicts=self.verdicts,
            error=self.error,
            sheet=self.sheet,
            ignore=self.ignore,
            runs=self.runs,
            rows=self.rows,
            errors=self.errors,
            preference=self.preference,
            shown_first=self.shown_first,
            lengths=self.lengths,
            expected=self.expected,
            predicted=self.predicted,
            declarations=tuple(
                (item.name, item.kind.value, item.scale, item.unit, item.is_lower_better) for item in self.declarations
            ),
        )

    @property
    def is_table(self) -> bool:
        return self.from_tool in TABLES

    @property
    def fields(self) -> list[str]:
        """Every field that the user named in an option."""
        repeatable = (*self.ids, *self.inputs, *self.metrics, *self.verdicts, *self.slices, *self.amounts, *self.runs)
        single = (self.trial, self.group, self.error, self.preference, self.shown_first, self.expected, self.predicted)
        return [*repeatable, *self.lengths, *filter(None, single)]

    @property
    def flags(self) -> list[tuple[str, str | tuple[str, ...]]]:
        """The (flag, value) pairs that give these options on the command line."""
        values_by_flag: dict[str, Sequence[str | tuple[str, ...] | None]] = {
            "--from": [self.from_tool],
            "--scale": [f"{name}={low:.15g}:{high:.15g}" for name, low, high in self.scales],
            "--judge": [self.judge],
            "--encoding": [] if self.encoding == "utf-8" else [self.encoding],
            "--judge-version": [self.judge_version],
            "--value": [f"{word}={number:.15g}" for word, number in self.values],
            "--group": [self.group],
            "--slice": self.slices,
            "--amount": self.amounts,
            "--id": self.ids,
            "--input": self.inputs,
            "--trial": [self.trial],
            "--metric": self.metrics,
            "--verdict": self.verdicts,
            "--error": [self.error],
            "--sheet": [self.sheet],
            "--ignore": self.ignore,
            "--run": self.runs,
            "--rows": [self.rows],
            "--errors": [] if self.errors == "missing" else [self.errors],
            "--preference": [self.preference],
            "--shown-first": [self.shown_first],
            "--lengths": [self.lengths],
            "--expected": [self.expected],
            "--predicted": [self.predicted],
        }
        return [(flag, value) for flag, values in values_by_flag.items() for value in values if value]

    @property
    def scales_by_name(self) -> dict[str, tuple[float, float]]:
        """The (low, high) scale of each metric name in `scales`."""
        return {name: (low, high) for name, low, high in self.scales}


def _validate_keyword_names(keywords: ImportKeywords) -> None:
    """Raise InputError if a keyword is unknown, or does not apply to the format that `from_tool` names."""
    for name in keywords:
        if name not in ImportKeywords.__annotations__:
            suggestion = suggest_name(name, ImportKeywords.__annotations__)
            raise InputError(f"{quote_text(name)} is not a reading option. {suggestion}", code="invalid_argument")
    from_tool = keywords.get("from_tool")
    if from_tool not in (None, *TOOLS, *TABLES):
        raise InputError(
            f"--from must be one of {', '.join(TOOLS + TABLES)}, not {quote_text(from_tool)}.", code="invalid_argument"
        )
    if from_tool not in TABLES and any(map(keywords.get, _TABLE_KEYWORDS)):
        raise InputError(
            "--id, --input, --trial, --metric, --verdict, --error, --sheet, --run and --rows go with a table. "
            "Add --from table.",
            code="conflicting_options",
        )
    _validate_pairs(keywords)
    errors = keywords.get("errors", "missing")
    if errors not in ("missing", "fail"):
        raise InputError(f"--errors must be missing or fail, not {quote_text(errors)}.", code="invalid_argument")
    if from_tool is None and errors == "fail":
        raise InputError(
            "--errors goes with --from. A score file does not say why a score is missing.", code="conflicting_options"
        )
    if from_tool is None and any(map(keywords.get, _CRITERION_KEYWORDS)):
        raise InputError(
            "--scale, --value, --judge and --judge-version go with --from. A score file states them itself, in "
            "the columns score_min, score_max, judge and judge_version.",
            code="conflicting_options",
        )
    if from_tool is None and any(map(keywords.get, _CASE_FIELD_KEYWORDS)):
        raise InputError(
            "--group, --slice and --amount go with --from. A score file states them itself, in the columns "
            "group, slice_NAME, amount and unit.",
            code="conflicting_options",
        )


def _validate_pairs(keywords: ImportKeywords) -> None:
    """Raise InputError unless the options of a preference, and those of a classifier, are complete."""
    given = set(filter(keywords.get, _PAIR_KEYWORDS))
    lengths = keywords.get("lengths") or ()
    conflicts = {
        "--preference, --expected and --predicted go with a table. Add --from table.": bool(given)
        and keywords.get("from_tool") not in TABLES,
        "--shown-first and --lengths go with --preference. Add it.": bool(given & {"shown_first", "lengths"})
        and "preference" not in given,
        "--expected and --predicted go together. Give both.": len(given & {"expected", "predicted"}) == 1,
        "--expected and --predicted name one column, so every case would pass. Name two.": "expected" in given
        and keywords["expected"] == keywords.get("predicted"),
        "--lengths takes two fields: the baseline's, then the candidate's.": isinstance(lengths, str)
        or len(lengths) not in (0, 2),
    }
    for message, is_conflicting in conflicts.items():
        if is_conflicting:
            raise InputError(message, code="conflicting_options")


def _validate_scales(scales: Mapping[str, tuple[float, float]]) -> tuple[tuple[str, float, float], ...]:
    sorted_scales = tuple((name, float(low), float(high)) for name, (low, high) in sorted(scales.items()))
    for name, low, high in sorted_scales:
        if not -limits.SCALE_END <= low < high <= limits.SCALE_END:
            raise InputError(
                f"the scale of {quote_text(name)} must be two finite numbers, the lower one first, "
                f"got {low:g}:{high:g}.",
                code="invalid_argument",
            )
    return sorted_scales


def _validate_values(values: Mapping[str, float]) -> tuple[tuple[str, float], ...]:
    sorted_values = tuple((word, float(number)) for word, number in sorted(values.items()))
    for word, number in sorted_values:
        if not abs(number) <= limits.SCALE_END:
            raise InputError(
                f"the value of {quote_text(word)} must be a finite number, got {number:g}.", code="invalid_argument"
            )
    return sorted_values


def _validate_field(flag: str, field: str | None) -> str | None:
    return None if field is None else _validate_fields(flag, [field])[0]


def _validate_fields(flag: str, fields: Sequence[str]) -> tuple[str, ...]:
    """Return the distinct field names given for `flag`, sorted. A bare string is one name."""
    names = {validate_name(flag, name) or "" for name in ([fields] if isinstance(fields, str) else fields)}
    if "" in names:
        raise InputError(f"{flag} is empty. Give the name of a field, such as topic.", code="invalid_argument")
    return tuple(sorted(names))


def _normalize_encoding(encoding: str) -> str:
    """Return Python's canonical name for the text encoding `encoding`."""
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"{quote_text(encoding)} is not an encoding. Try utf-8, utf-16 or cp1252.", code="invalid_argument"
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def validate_name(flag: str, name: str | None) -> str | None:
    """Return the value `name` of `flag`, stripped and with control characters escaped, or None if it is blank."""
    name = escape_controls(name.strip()) if name else None
    if name and len(name.encode()) > limits.NAME_BYTES:
        raise InputError(f"{flag} is over the limit of {limits.NAME_BYTES} bytes. Shorten it.", code="limit_exceeded")
    return name or None


def parse_scales(arguments: list[str]) -> dict[str, tuple[float, float]]:
    """Parse the `--scale NAME=LOW:HIGH` `arguments` into the `scales` keyword."""
    scales: dict[str, tuple[float, float]] = {}
    for argument in arguments:
        name, _, bounds = argument.rpartition("=")
        low_text, _, high_text = bounds.partition(":")
        low, high = _parse_float(low_text), _parse_float(high_text)
        if not name or name in scales or low is None or high is None:
            raise InputError(
                f"--scale {quote_text(argument)}: give each metric once, as NAME=LOW:HIGH, such as rating=1:5.",
                code="invalid_argument",
            )
        scales[name] = low, high
    return scales


def parse_values(arguments: list[str]) -> dict[str, float]:
    """Parse the `--value WORD=NUMBER` `arguments` into the `values` keyword."""
    values: dict[str, float] = {}
    for argument in arguments:
        word, _, number_text = argument.rpartition("=")
        number = _parse_float(number_text)
        if not word or word in values or number is None:
            raise InputError(
                f"--value {quote_text(argument)}: give each word once, as WORD=NUMBER, such as P=1.",
                code="invalid_argument",
            )
        values[word] = number
    return values


def _parse_float(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
