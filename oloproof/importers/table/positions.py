"""Replacing an id that only numbers the rows by the question, since inserting one case would shift every later id."""

import polars as pl

from oloproof.importers.table import cells, headers, identity, roles
from oloproof.importers.table.table import Table
from oloproof.ingest.options import AmbiguousInputError
from oloproof.io.lazy_cells import TABLE_LINE
from oloproof.safe_text import format_command

_MAX_GAP_FACTOR = 1.25


def find_question_key(table: Table, id_field: str) -> str | None:
    """Return the question field to identify the cases by, if the default `id_field` holds row numbers, or else None.

    Raise AmbiguousInputError if it does, and a column could be the question but cannot be relied on.
    """
    preset_fields = filter(None, map(table.find_field, table.preset.inputs))
    names = (*headers.QUESTION_NAMES, *roles.QUESTION_NAMES)
    named_fields = [field for name in names for field in table.fields if headers.get_leaf_name(field) == name]
    question_fields = [field for field in (*preset_fields, *named_fields) if _may_be_question(table, field)]
    prose_columns = _list_prose_columns(table)
    case_count = _count_row_numbers(table.read_field(id_field)) if question_fields or prose_columns else 0
    if not case_count:
        return None
    incomplete_fields = []
    for field in question_fields:
        question = pl.col(field)
        counts = table.rows.select(distinct=question.drop_nulls().hash().n_unique(), blank=question.null_count())
        distinct_count, blank_count = counts.collect().row(0)
        if distinct_count >= case_count and not blank_count:
            return field
        # A column with few values, such as the name of a prompt, is not the question.
        if distinct_count * 2 > case_count:
            incomplete_fields.append(field)
    if incomplete_fields:
        raise AmbiguousInputError(
            f"{table.origin}: {headers.format_names([id_field])} looks like the rows' positions, and "
            f"{headers.format_names(incomplete_fields[:1])} is blank or the same for some cases. Give --input for each "
            "column that tells the cases apart, or --id if a case keeps its number in every run.",
            ["--id", id_field],
        )
    head_case_count = table.head[id_field].n_unique() if id_field in table.head else table.head.height
    for column in prose_columns:
        if column.n_unique() >= head_case_count:
            raise AmbiguousInputError(
                f"{table.origin}: {headers.format_names([id_field])} looks like the rows' positions, which pair the "
                f"wrong cases once the order changes. If {headers.format_names([column.name])} is the question, give "
                f"it as --input. If a case keeps its number in every run, give --id {format_command([id_field])}.",
                ["--input", column.name],
            )
    return None


def _may_be_question(table: Table, field: str) -> bool:
    return not (roles.is_output(field) or roles.is_reference(field) or roles.is_ignored(field, table.options.ignore))


def _list_prose_columns(table: Table) -> list[pl.Series]:
    """Return the first rows of each column that mostly holds sentences, and whose name does not rule out a question."""
    return [
        column
        for column in table.head.drop(TABLE_LINE)
        if headers.is_safe_to_show(column.name)
        and _may_be_question(table, column.name)
        and column.name not in table.options.fields
        and (identity.mark_sentences(column) & column.str.contains(r"^[^{\[]*\p{L}{2}")).sum() * 2 > column.len()
    ]


def _count_row_numbers(ids: pl.Series) -> int:
    """Return the number of distinct `ids` if they count from 0 or 1, and otherwise 0.

    Any order and a few gaps are allowed, so that a run that was sorted or lost rows gets the same kind of id.
    """
    labels = cells.parse_labels(ids).drop_nulls()
    if not labels.str.contains(r"^(0|[1-9][0-9]{0,8})$").all():
        return 0
    numbers = labels.cast(pl.Int64).unique()
    return numbers.len() if (numbers <= _MAX_GAP_FACTOR * numbers.len() + 1).all() else 0
