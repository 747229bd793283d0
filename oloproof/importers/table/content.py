"""Reading the question, answer and reference from a table's rows, without any field that reveals the judge's output."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import polars as pl

from oloproof.errors import InputError
from oloproof.importers.content.fields import MAIN_FIELDS, REFERENCE_NAMES, Record, get_path_value
from oloproof.importers.table import classes, formats, headers, nested, preferences
from oloproof.importers.table.presets import get_preset
from oloproof.ingest.options import ImportOptions
from oloproof.io.cell_parsing import parse_metric_cells
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.lazy_cells import TABLE_LINE
from oloproof.io.source import Source
from oloproof.model.classes import ACCURACY
from oloproof.model.preference import BASELINE_ANSWER
from oloproof.safe_text import quote_text

_ROLE_NAME_PATTERNS = (
    "question|user_input|user_question|query|user_query|prompt|inputs?|request|instruction|conversation",
    "(actual|bot|model|generated|predicted)_(answer|output|response)|response|outputs?|completion|prediction|answer",
    "|".join((*REFERENCE_NAMES, "expected_response(_value)?|(reference|gold|correct)_answer|target")),
)
"""The usual column names of the question, the answer and the reference, in the order of `MAIN_FIELDS`."""
_ROLE_PREFIXES = ("inputs.", "outputs.", "reference.")
_JUDGE_OUTPUT_NAME = re.compile(
    r"(^|_)(reasons?|reasoning|rationale|explanation|justification|critique|feedback|comments?|notes?|verdict|grade"
    r"|scores?|rating|judge|judge?ment|assessments|assertions|labels|evaluator_failures|execution_details|trace|spans"
    r"|error_message)(_|$)"
)
_ANSWER_WORD = "(answer|output|response|completion|text)"
TOOLS_WITH_NESTED_CONTENT = ("mlflow", "pydantic-evals")
_MAX_LEAF_DEPTH = 8


def read_records(
    source: Source, options: ImportOptions, lines: Collection[int], show: Sequence[str], score_names: Collection[str]
) -> dict[int, list[Record]]:
    """Return the content of each of `lines` in `source`, for the roles in `MAIN_FIELDS` and the paths in `show`.

    A column that was imported as one of `score_names` is never content, even if it is called `correct_answer`.
    """
    rows = read_rows(source, options, lines)
    columns = rows.drop(TABLE_LINE).columns
    text_rows = {row.pop(TABLE_LINE): row for row in rows.iter_rows(named=True)}
    parsed_rows = {line: {name: parse_nested(cell) for name, cell in row.items()} for line, row in text_rows.items()}
    judge_paths = _find_judge_paths(list(parsed_rows.values()), options)
    judge_paths.update(name for name in columns if headers.derive_criterion_name(name) in score_names)
    if _has_preference(rows, options):
        judge_paths.update([*filter(None, [options.preference, options.shown_first]), *options.lengths])
        judge_paths.update(filter(preferences.may_describe_preference, columns))
    for path in show:
        if "*" in path or _overlaps_paths(path, judge_paths):
            raise InputError(
                f"--show {quote_text(path)}: can hold the judge's verdict, score or reason, which people must not see "
                "while they label. Leave it out, or name one field inside it.",
                code="judge_field_shown",
            )
    role_columns = choose_role_columns([name for name in columns if not _overlaps_paths(name, judge_paths)], options)
    baseline_column = assign_derived_roles(role_columns, rows, options, score_names)
    # In other tables, an answer in JSON is the model's own text, and its formatting may be what is judged.
    role_rows = parsed_rows if options.from_tool in TOOLS_WITH_NESTED_CONTENT else text_rows

    records = {}
    for line, parsed_row in parsed_rows.items():
        record = {path: get_path_value(parsed_row, path) for path in show}
        for role, names in zip(MAIN_FIELDS, role_columns, strict=True):
            if names:
                record[role] = get_role_value(role_rows[line], names)
        if baseline_column:
            record[BASELINE_ANSWER] = role_rows[line][baseline_column]
        if record:
            records[line] = [record]
    return records


def read_rows(source: Source, options: ImportOptions, lines: Collection[int]) -> pl.DataFrame:
    batches: list[pl.DataFrame] = []
    is_selected = pl.col(TABLE_LINE).is_in(list(lines))

    def keep_selected_rows(batch: pl.DataFrame) -> None:
        batches.append(batch.filter(is_selected))

    formats.stream_batches(source, options, ErrorCollector(source.name), lambda _: True, keep_selected_rows)
    return pl.concat(batches, how="diagonal")


def parse_nested(cell: str | None) -> Any:
    """Return the non-empty object or list in `cell`, or else `cell` itself."""
    value = nested.parse_cell(cell or "")
    is_nested = isinstance(value, dict) or (isinstance(value, list) and None not in value)
    return value if is_nested and value else cell


def _overlaps_paths(path: str, other_paths: Collection[str]) -> bool:
    """Return whether `path` is, contains, or is within one of `other_paths`."""
    return any(f"{path}.".startswith(f"{other}.") or other.startswith(f"{path}.") for other in other_paths)


def get_role_value(row: Record, names: Sequence[str]) -> Any:
    """Return the cell of the one column in `names`, or for several, an object of their cells without the prefix."""
    if len(names) == 1:
        return row[names[0]]
    return {name.partition(".")[2] or name: row[name] for name in names}


def choose_role_columns(columns: Sequence[str], options: ImportOptions) -> list[list[str]]:
    """Return those of `columns` that hold each role in `MAIN_FIELDS`."""
    role_columns = []
    for name_pattern, prefix in zip(_ROLE_NAME_PATTERNS, _ROLE_PREFIXES, strict=True):
        prefixed_columns = [name for name in columns if name.startswith(prefix)]
        if options.from_tool == "langsmith":
            role_columns.append(prefixed_columns)
            continue
        # Azure keeps an answer or a reference that came with the dataset under `inputs.`.
        bare_names = {
            name: headers.normalize_name(name.removeprefix(prefix).removeprefix("inputs.")) for name in columns
        }
        matches = [name for name in columns if re.fullmatch(name_pattern, bare_names[name])]
        # Beside a `response`, a column called `answer` holds the correct answer and not the model's.
        matches.sort(key=lambda name: (name not in prefixed_columns, bare_names[name] == "answer"))
        role_columns.append(matches[:1])
    if not role_columns[0]:
        role_columns[0] = [name for name in options.inputs if name in columns]
    return role_columns


def _has_preference(rows: pl.DataFrame, options: ImportOptions) -> bool:
    """Return whether `options` name a preference, or `rows` have a column that is recognised as one."""
    columns = filter(preferences.may_describe_preference, rows.columns)
    return bool(options.preference) or any(
        rows[name].str.contains(r"(?i)^\s*(candidate|baseline)\.?\s*$").any() for name in columns
    )


def assign_derived_roles(
    role_columns: list[list[str]], rows: pl.DataFrame, options: ImportOptions, score_names: Collection[str]
) -> str | None:
    """Set a classifier's or a preference's answer and reference in `role_columns`, which is from `choose_role_columns`.

    Return the column of the baseline's answer, if `rows` have both answers of a preference.
    """

    def find_columns(name: str) -> list[str]:
        return [name] if name in rows else [column for column in rows.columns if headers.matches_name(name, column)][:1]

    def find_side_columns(pattern: str) -> list[str]:
        return [column for column in rows.columns if re.fullmatch(pattern, headers.normalize_name(column))][:1]

    if options.expected and options.predicted:
        role_columns[1:] = find_columns(options.predicted), find_columns(options.expected)
    elif (
        ACCURACY in score_names and not find_columns(ACCURACY) and (fields := classes.find_unique_fields(rows.columns))
    ):
        role_columns[1:] = [fields.predicted], [fields.expected]
    if not _has_preference(rows, options):
        return None
    text_columns = [
        column
        for name in options.lengths
        for column in find_columns(name)
        if parse_metric_cells(rows[column], {}).is_text
    ]
    baseline, candidate = (
        find_side_columns(f"{side}_{_ANSWER_WORD}|{_ANSWER_WORD}_{side}") for side in ("baseline", "candidate")
    )
    pairs = (
        baseline + candidate,
        text_columns,
        baseline + role_columns[1],
        find_side_columns("baseline") + find_side_columns("candidate"),
    )
    pair = next((pair for pair in pairs if len(pair) == 2), None)
    if pair is None:
        return None
    role_columns[1:] = [pair[1]], [name for name in role_columns[2] if name not in pair]
    return pair[0]


def _find_judge_paths(rows: Sequence[Record], options: ImportOptions) -> set[str]:
    """Return the paths in `rows` that hold a score, imported or not, or that are named like a judge's output."""
    cells_by_path: dict[str, list[str | None]] = {}
    for row in rows:
        for path, value in _walk_leaves(row, ""):
            cells_by_path.setdefault(path, []).append(nested.format_cell(value))
    requested_metrics = [*options.metrics, *options.verdicts]
    other_named_fields = {headers.normalize_name(name) for name in options.fields if name not in requested_metrics}
    candidate_paths = [
        path
        for path in cells_by_path
        if headers.normalize_name(path) not in other_named_fields and not _is_case_content(path, rows[0])
    ]
    metric_paths = {
        path for path in cells_by_path if any(headers.matches_name(name, path) for name in requested_metrics)
    }
    metric_paths.update(path for path in candidate_paths if _holds_scores(path, cells_by_path[path], options))

    # A judge's reason is named after its score, as `tone_why` is after `tone`, and `tone/source` after `tone/value`.
    metric_prefixes = tuple(f"{_get_metric_stem(path)}_" for path in metric_paths)
    return metric_paths.union(
        path
        for path in candidate_paths
        if headers.normalize_name(path).startswith(metric_prefixes)
        or _JUDGE_OUTPUT_NAME.search(headers.normalize_name(path))
    )


def _holds_scores(path: str, path_cells: Sequence[str | None], options: ImportOptions) -> bool:
    """Return whether the preset would read `path`, whose values are `path_cells`, as a score or a verdict."""
    names = (headers.match_pattern(pattern, path) for pattern in get_preset(options).metrics)
    name = next(filter(None, names), None)
    if name is None or headers.is_non_metric(name) or headers.is_amount(name):
        return False
    parsed = parse_metric_cells(pl.Series(path_cells, dtype=pl.String), dict(options.values))
    return not parsed.is_text and not parsed.is_blank


def _get_metric_stem(path: str) -> str:
    """Return the normalized `path` of a metric without the key or suffix that marks its value."""
    parent = path.rpartition(".")[0] if path.count(".") > 1 else path
    return re.sub("_(score|value)$", "", headers.normalize_name(parent))


def _is_case_content(path: str, row: Record) -> bool:
    """Return whether `path` is within a question, answer or reference, where even `reasoning` is not a judge's."""
    column = path.partition(".")[0]
    return column in row and any(
        re.fullmatch(pattern, headers.normalize_name(column)) for pattern in _ROLE_NAME_PATTERNS
    )


def _walk_leaves(value: Any, path: str, max_depth: int = _MAX_LEAF_DEPTH) -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of each leaf in `value`. A list without objects is one leaf."""
    if max_depth and isinstance(value, dict):
        for key, member in value.items():
            yield from _walk_leaves(member, f"{path}.{key}" if path else key, max_depth - 1)
    elif max_depth and isinstance(value, list) and any(isinstance(element, dict) for element in value):
        yield from _walk_leaves({str(index): element for index, element in enumerate(value)}, path, max_depth)
    else:
        yield path, value
