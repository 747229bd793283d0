"""Determining the case of each row. Rows never pair by position, and an id never holds content."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from oloproof.importers.table import cells, headers, nested, roles
from oloproof.importers.table.hints import COLUMN_PLACEHOLDER, SoleReadingError
from oloproof.importers.table.table import Table
from oloproof.ingest import case_ids
from oloproof.ingest.options import AmbiguousInputError
from oloproof.io import cell_parsing
from oloproof.io.lazy_cells import TABLE_LINE

col = pl.col
_NUMBER_SIGN = "#"
_NUMBERED_LABEL = r"^([A-Za-z]{1,20}[ _-]?)?#?\d+$"
_UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_SENTENCE_PUNCTUATION = r'[\s"{\[\uff1f\uff01\uff0c\u3002\u3001\u061f\u00bf\u037e]'
_QUESTION_PARTICLE = "什[么麼]|怎[么麼]|[吗嗎]$|すか$"
_SENTENCE_MARK = f"{_SENTENCE_PUNCTUATION}|{_QUESTION_PARTICLE}|({_UNSPACED_LETTER}[^_-]*){{8}}$"
"""The last alternative is a long phrase in a script without spaces, unless it ends in a suffix such as `-01`."""
_QUESTION_WORDS = ("question", "query", "prompt", "input", "request")
_TEXT_NAMES = ("word", "term", "phrase", "sentence", "claim", "statement", "passage", "expression", "utterance")
_MIN_KEY_FILL_RATE = 0.8
_MAX_ROWS_PER_ID = 20
_MAX_KEY_CANDIDATES = 6


class CaseKey(NamedTuple):
    """The fields that identify a case: `ids` are stored as they are, and `inputs` as a digest."""

    ids: list[str]
    inputs: list[str]

    @property
    def fields(self) -> list[str]:
        return self.ids + self.inputs

    @property
    def flags(self) -> list[str]:
        pairs = [*(("--id", field) for field in self.ids), *(("--input", field) for field in self.inputs)]
        return [word for pair in pairs for word in pair]


def list_key_candidates(table: Table) -> list[tuple[str, str]]:
    """Return a (flag, column) pair for each column that could identify the cases, the most likely first."""
    candidates = []
    for column in table.head.drop(TABLE_LINE):
        name, values = column.name, cells.parse_labels(column).drop_nulls()
        is_sparse = values.len() < _MIN_KEY_FILL_RATE * column.len()
        if is_sparse or not headers.is_safe_to_show(name) or roles.is_ignored(name, table.options.ignore):
            continue
        rank = _rank_key_candidate(name, values)
        if rank is not None:
            is_input = holds_content(name, values) or headers.get_leaf_name(name) in _TEXT_NAMES
            candidates.append((rank, "--input" if is_input else "--id", name))
    candidates.sort(key=lambda candidate: candidate[0])
    return [(flag, name) for _, flag, name in candidates[:_MAX_KEY_CANDIDATES]]


def _rank_key_candidate(name: str, values: pl.Series) -> int | None:
    """Return how unlikely the column `name` is to identify the cases, from 0, or None if it cannot."""
    if name == _NUMBER_SIGN:
        return 5
    if headers.is_row_number(name) or roles.is_run(name) or roles.is_output(name) or roles.is_reference(name):
        return None
    distinct_count = values.n_unique()
    is_distinct = distinct_count == values.len()
    if roles.is_id(name) and distinct_count * _MAX_ROWS_PER_ID > values.len():
        return 0 if is_distinct else 2
    is_text = cell_parsing.parse_metric_cells(values, {}).is_text
    if roles.is_question(name) and (is_text or (values.str.contains(r"^\d+$").all() and distinct_count > 2)):
        return 1 if is_distinct else 3
    if is_text and any(word in headers.get_leaf_name(name) for word in _QUESTION_WORDS) and not roles.is_category(name):
        return 1 if is_distinct else 4
    return 4 if is_text and is_distinct else None


def mark_sentences(ids: pl.Series) -> pl.Series:
    """Return whether each of `ids` reads as a sentence or a nested value. A label such as `Case 12` does not."""
    if ids.str.contains(r"^[A-Za-z0-9_.:/#+-]{1,100}$").all():
        return pl.repeat(False, ids.len(), eager=True)
    name = col("name")
    is_sentence = case_ids.is_sentence(name) | name.str.contains(_SENTENCE_MARK)
    return ids.to_frame("name").select(is_sentence & ~name.str.contains(r"^\w{1,20} #?\d+$")).to_series()


def holds_content(field: str, ids: pl.Series) -> bool:
    """Return whether `ids`, the labels under `field`, may be content. The numbers of questions are not."""
    has_content_name = headers.is_content(field) and not headers.get_leaf_name(field).endswith("id")
    if has_content_name or roles.is_reference(field):
        return roles.is_output(field) or roles.is_reference(field) or not ids.str.contains(_NUMBERED_LABEL).all()
    return mark_sentences(ids).any()


def read_labels(table: Table, field: str) -> pl.Series:
    return cells.parse_labels(table.read_field(field))


def choose_case_key(table: Table) -> CaseKey:
    """Return the fields that the user named with `--id` and `--input`, or else those of the preset."""
    options, preset = table.options, table.preset
    if options.ids or options.inputs:
        return CaseKey(
            [table.require_field("--id", name) for name in options.ids],
            [table.require_field("--input", name) for name in options.inputs],
        )
    id_field = table.find_filled_field(preset.ids)
    if id_field and not preset.positional_id:
        return CaseKey([id_field], [])
    input_field = table.find_filled_field(preset.inputs)
    if id_field or input_field:
        return CaseKey([id_field] if id_field else [], [input_field] if input_field else [])
    candidates = list_key_candidates(table)
    alternatives = ""
    if len(candidates) > 1:
        alternatives = f" Columns that could serve: {headers.format_names([name for _, name in candidates])}."
    error_type = SoleReadingError if _has_sole_key([name for _, name in candidates]) else AmbiguousInputError
    raise error_type(
        f"{table.origin}: has no column called {' or '.join(preset.ids)}, and rows never pair by position. Name "
        f"what is the same for a case in every run: its id with --id, or its question with --input.{alternatives}",
        list(candidates[0]) if candidates else ["--id", COLUMN_PLACEHOLDER],
    )


def _has_sole_key(candidate_names: list[str]) -> bool:
    """Return whether the first of `candidate_names` is the only id, or else the only question or the only candidate."""
    names = [name for name in candidate_names if name != _NUMBER_SIGN]
    best_names = list(filter(roles.is_id, names)) or list(filter(roles.is_question, names)) or names
    return len(best_names) == 1 and best_names[0] == names[0]


def falls_back_to_input(table: Table, key: CaseKey) -> bool:
    """Return whether the input identifies only those cases whose id the tool generated or took from the input."""
    return bool(key.ids and key.inputs) and not table.options.ids


def identify_cases(table: Table, key: CaseKey) -> pl.DataFrame:
    """Return the `name` of each row's case, from `key.ids`, and its `digest`, from `key.inputs` or else empty."""
    id_parts = [_read_ids(table, field, falls_back_to_input(table, key)) for field in key.ids]
    digests = _digest_inputs(table, key.inputs) if key.inputs else id_parts[0].clear(id_parts[0].len())
    names = id_parts[0] if id_parts else digests.clear(digests.len())
    for id_part in id_parts[1:]:
        names = names + "/" + id_part
    is_unidentified = names.is_null() & digests.is_null()
    if is_unidentified.any():
        table.errors.stop(
            table.find_first_line(is_unidentified),
            f"has nothing under {headers.format_names(key.fields)}, so its case is unknown. Fill it in, or delete it.",
            code="missing_case_id",
        )
    return pl.DataFrame({"name": names, "digest": digests.fill_null("")})


def _digest_inputs(table: Table, fields: Sequence[str]) -> pl.Series:
    """Return one digest of the `fields` for each row, or null if all are blank. The text is read in batches."""
    digests_by_field = {}
    for index, field in enumerate(fields):
        batches = table.rows.select(col(field)).collect_batches()
        digests = [nested.compute_digests(cell_parsing.normalize_label(batch.to_series())) for batch in batches]
        digests_by_field[str(index)] = pl.concat(digests)
    if len(fields) == 1:
        return digests_by_field["0"]
    joined = pl.DataFrame(digests_by_field).select(pl.concat_str(pl.all().fill_null(""), separator=" ")).to_series()
    return nested.compute_digests(joined.set(joined.str.strip_chars() == "", None))


def _read_ids(table: Table, field: str, has_fallback: bool) -> pl.Series:
    """Return the ids in `field`. An unusable one is null if `has_fallback`, and is otherwise an error."""
    ids, quoted_field = read_labels(table, field), headers.format_names([field])
    if has_fallback:
        is_unusable = mark_sentences(ids) | ids.str.contains(table.preset.positional_id)
        return ids.set(is_unusable.fill_null(False), None)
    if headers.is_row_number(field) and field != _NUMBER_SIGN:
        message = f"{quoted_field} numbers the rows, which would pair the wrong cases. Use --input on the question."
        table.errors.stop(0, message, code="positional_id")
    if holds_content(field, ids):
        raise AmbiguousInputError(
            f"{table.origin}: {quoted_field} holds text that reads as content, and an id is stored as it is. Give it "
            "as --input, which stores only a digest.",
            ["--input", field if headers.is_safe_to_show(field) else COLUMN_PLACEHOLDER],
            without=[("--id", name) for name in table.options.ids if table.find_field(name) == field],
        )
    return ids


def separate_by_reference(row_keys: pl.DataFrame) -> pl.DataFrame:
    """Return `row_keys` with a new `digest` for each input that has several values of `reference` in one `run`.

    One question with two answer keys is two cases. Every other case keeps its id when its answer key is edited.
    """
    scope = [name for name in ("run", "digest") if name in row_keys]
    if row_keys.select(scope).hash_rows().n_unique() == row_keys.height:
        return row_keys
    shared_inputs = row_keys.drop_nulls("reference").filter(col("reference").n_unique().over(scope) > 1)["digest"]
    is_shared = col("digest").is_in(shared_inputs.implode())
    pairs = row_keys.select(pl.when(is_shared).then(col("digest") + col("reference"))).to_series()
    return row_keys.with_columns(digest=pl.coalesce(nested.compute_digests(pairs), "digest"))
