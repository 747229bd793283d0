"""The groups and slices of a table's rows, and the fields that `setup` suggests as slices."""

from collections.abc import Collection, Sequence

import polars as pl

from oloproof.importers.table import cells, column_names, headers, identity, nested, roles
from oloproof.importers.table.table import Table
from oloproof.io import cell_parsing

METADATA_COLUMNS = ("metadata", "meta", "tags")
"""The columns whose nested keys may be categories."""
_MAX_SUGGESTED_SLICES = 3
_MAX_SLICE_VALUES = 30
_MIN_FILL_RATE = 0.8
_MIN_CASES_PER_VALUE = 3
_SHORT_LABEL = r"^[\w&/+#.()-]{1,30}( [\w&/+#.()-]{1,20}){0,3}$"


def read_groups(table: Table, field: str) -> pl.Series:
    """Return each row's group, as a digest if `field` holds content."""
    groups = identity.read_labels(table, field)
    # Merged cells that are saved as CSV name each group once, and would make every case a group of its own.
    if groups[0] is not None and groups.null_count() >= groups.count() and groups.drop_nulls().is_unique().all():
        table.errors.stop(
            table.find_first_line(groups.is_null()),
            f"has nothing under {headers.format_names([field])}, which names each group on one row only, as merged "
            "cells do in a CSV file. Write the group on each of its rows, or give the workbook.",
            code="missing_group",
        )
    return "group-" + nested.compute_digests(groups) if headers.is_content(field) else groups


def _derive_slice_name(field: str) -> str:
    return headers.derive_criterion_name(field.rpartition(".")[2]).removeprefix("slice_")


def read_slices(table: Table, fields: Sequence[str]) -> dict[str, pl.Series]:
    """Return the values of each of `fields`, by the name of its slice."""
    fields_by_name = {_derive_slice_name(field): field for field in fields}
    if len(fields_by_name) < len(set(fields)):
        message = f"two of the slices {headers.format_names(fields)} would have one name. Give one of them."
        table.errors.stop(0, message, code="duplicate_column")
    for field in fields:
        if headers.is_content(field):
            table.errors.stop(
                0,
                f"{headers.format_names([field])} holds content, which is never stored. Give --slice a short category, "
                "such as a topic. For cases that share a text, use --group, which stores a digest.",
                code="slice_holds_content",
            )
    # A final period would make a label such as `Misc.` read as a sentence.
    return {name: identity.read_labels(table, field).str.strip_suffix(".") for name, field in fields_by_name.items()}


def suggest_slices(table: Table, cases: pl.DataFrame, excluded_fields: Collection[str]) -> tuple[str, ...]:
    """Return the first few fields, other than `excluded_fields`, that would work as slices of `cases`.

    Only a field that is named like a category qualifies, since values cannot show that it is not an outcome.
    """
    columns = {field: table.read_field(field) for field in table.fields if roles.is_category(field)}
    for field in filter(None, map(table.find_field, METADATA_COLUMNS)):
        columns |= nested.extract_fields(table.read_field(field), [f"{field}.*"])
    case_hashes = cases.hash_rows()
    fields_by_name: dict[str, str] = {}
    for field, column in columns.items():
        is_excluded = field in excluded_fields or roles.is_ignored(field, table.options.ignore)
        is_excluded = is_excluded or column_names.is_result(field)
        is_eligible = not is_excluded and roles.is_category(field) and headers.is_safe_to_show(field)
        if is_eligible and _works_as_slice(cells.parse_labels(column), case_hashes):
            fields_by_name.setdefault(_derive_slice_name(field), field)
    return tuple(fields_by_name.values())[:_MAX_SUGGESTED_SLICES]


def _works_as_slice(labels: pl.Series, case_hashes: pl.Series) -> bool:
    """Return whether each case has one of a few short `labels`, most of which several cases share."""
    case_labels = pl.DataFrame({"case": case_hashes, "label": labels}).unique()
    if case_labels["case"].is_duplicated().any() or case_labels["label"].count() < _MIN_FILL_RATE * case_labels.height:
        return False
    counts = case_labels["label"].drop_nulls().value_counts()
    return (
        1 < counts.height <= _MAX_SLICE_VALUES
        and (counts["count"] >= _MIN_CASES_PER_VALUE).sum() * 2 > counts.height
        and counts["label"].str.contains(_SHORT_LABEL).all()
        and cell_parsing.parse_metric_cells(counts["label"], {}).is_text
    )
