"""Reading a table's rows for a report, which unlike a label sheet shows their errors and the judge's reasons."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from typing import Any

from oloproof.importers.content.fields import Record
from oloproof.importers.content.records import CaseContent, ContentByAttempt
from oloproof.importers.table import cells, content, headers
from oloproof.importers.table.presets import get_preset
from oloproof.ingest.options import ImportOptions
from oloproof.io.lazy_cells import TABLE_LINE
from oloproof.io.source import Source
from oloproof.model.preference import BASELINE_ANSWER

_REASON_WORD = "reasons?|reasoning|rationale|explanation|justification|critique|comments?|feedback|why"
_REASON_PATH = re.compile(rf"(^|_)({_REASON_WORD})(_|$)")
_SHARED_REASON_PATH = re.compile(rf"((llm_)?(judge|grader|evaluator|eval)_)?({_REASON_WORD})")
_METRIC_SUFFIX = re.compile("(_(value|score|result|passed|pass|verdict))+$")
_MAX_DEPTH = 4


def read_row_contents(
    source: Source, options: ImportOptions, lines: Collection[int], score_names: Sequence[str]
) -> ContentByAttempt:
    """Return the content of each of `lines` in `source`, with a reason for those of `score_names` that have one."""
    rows = content.read_rows(source, options, lines)
    columns = [name for name in rows.drop(TABLE_LINE).columns if headers.derive_criterion_name(name) not in score_names]
    role_columns = content.choose_role_columns(columns, options)
    baseline_column = content.assign_derived_roles(role_columns, rows, options, score_names)
    other_columns = [name for name in rows.drop(TABLE_LINE).columns if not any(name in role for role in role_columns)]
    error_names = [options.error] if options.error else get_preset(options).errors
    error_flags = {
        column: cells.parse_error_flags(rows[column]).to_list()
        for column in columns
        if any(headers.matches_name(name, column) for name in error_names)
    }
    find_criteria = cache(partial(_find_explained_criteria, score_names))
    contents = {}
    for index, row in enumerate(rows.iter_rows(named=True)):
        reasons: dict[str, str] = {}
        for column in other_columns:
            for path, text in _walk_texts(content.parse_nested(row[column]), column):
                names, is_shared = find_criteria(path)
                reasons |= {name: text for name in names if not (is_shared and name in reasons)}
        errors = [row[column] for column, flags in error_flags.items() if flags[index]]
        if options.from_tool in content.TOOLS_WITH_NESTED_CONTENT:
            row |= {name: content.parse_nested(row[name]) for role in role_columns for name in role}
        question, answer, reference = (content.get_role_value(row, names) for names in role_columns)
        reasons = dict.fromkeys(score_names, "") | reasons
        record = {BASELINE_ANSWER: row[baseline_column]} if baseline_column else {}
        contents[row[TABLE_LINE]] = [CaseContent(record, question, answer, reference, (), errors, reasons)]
    return contents


def _walk_texts(value: Any, path: str, max_depth: int = _MAX_DEPTH) -> Iterator[tuple[str, str]]:
    """Yield the path and text of each string in `value`. An object in a list is under its own name, if it has one."""
    if isinstance(value, str) and value:
        yield path, value
    elif max_depth and isinstance(value, dict):
        for key, member in value.items():
            yield from _walk_texts(member, f"{path}.{key}", max_depth - 1)
    elif max_depth and isinstance(value, list):
        for element in value:
            if isinstance(element, dict):
                yield from _walk_texts(element, f"{path}.{_get_element_name(element)}", max_depth - 1)


def _get_element_name(element: Record) -> Any:
    return element.get("assessment_name") or element.get("name") or element.get("key") or ""


def _find_explained_criteria(score_names: Sequence[str], path: str) -> tuple[Sequence[str], bool]:
    """Return those of `score_names` whose reason is at `path`, and whether `path` names no criterion in particular."""
    name = headers.normalize_name(path)
    if _SHARED_REASON_PATH.fullmatch(name) and name not in score_names:
        return score_names, True
    stems = {criterion: _METRIC_SUFFIX.sub("", criterion) for criterion in score_names}
    stem = max((stem for stem in stems.values() if f"_{stem}_" in f"_{name}_"), key=len, default=None)
    leaf = headers.get_leaf_name(path)
    if stem is None or not _REASON_PATH.search(leaf.replace(stem, "")):
        return (), False
    return [criterion for criterion in score_names if stems[criterion] == stem], False
