"""Assignment of one group, one value of each slice and its digests to each case of an export. None holds content."""

import polars as pl

from oloproof import limits
from oloproof.errors import InputError
from oloproof.ingest.case_ids import compute_digest, is_sentence
from oloproof.ingest.metric_names import is_name
from oloproof.ingest.queries import map_distinct
from oloproof.model.columns import DIGEST_COLUMNS, SLICE_PREFIX
from oloproof.safe_text import format_count, quote_text

col = pl.col
_CATEGORY_COLUMNS = col(f"^(group|{SLICE_PREFIX}.*)$")
ATTRIBUTE_COLUMNS = col(f"^(group|{SLICE_PREFIX}.*|{'|'.join(DIGEST_COLUMNS)})$")


def build_attribute_columns(group: pl.Expr, slices: dict[str, pl.Expr]) -> dict[str, pl.Expr]:
    """Return `group` and `slices` as stripped text, by their column names in a score file. Blank text becomes null."""
    columns = {"group": group} | {SLICE_PREFIX + name: value for name, value in slices.items()}
    return {name: value.cast(pl.String).str.strip_chars().replace("", None) for name, value in columns.items()}


def resolve_attributes(attempts: pl.DataFrame, has_repeats: bool, origin: str) -> tuple[pl.DataFrame, list[str]]:
    """Give all `attempts` of a `case` the same group and slice values, and return them with notes.

    A null takes the value of the case's other attempts. Conflicting groups are merged, because separating related
    cases would narrow a confidence interval. A conflicting slice takes its first value in sorted order, which depends
    on neither the scores nor the row order. A group or digest column is dropped if it is all null.
    """
    attempts = attempts.drop(name for name in ("group", *DIGEST_COLUMNS) if not attempts[name].count())
    if has_repeats:
        attempts = attempts.with_columns(_merge_digests(attempts, name) for name in DIGEST_COLUMNS if name in attempts)
    notes = []
    for name in attempts.select(_CATEGORY_COLUMNS).columns:
        if name == "group":
            attempts = attempts.with_columns(redact_groups(attempts["group"]))
        else:
            _check_slice_values(attempts[name], origin)
        if not has_repeats:
            continue
        values = attempts.select("case", value=name, first_value=col(name).min().over("case"))
        conflicts = values.filter(col("first_value") != col("value"))
        attempts = attempts.with_columns(values["first_value"].alias(name))
        if conflicts.is_empty():
            continue
        case_count = format_count(conflicts["case"].n_unique(), "case")
        if name == "group":
            attempts = attempts.with_columns(_merge_linked_groups(conflicts.drop("case").unique()))
            notes.append(f"{case_count} had more than one group, so those groups count as one.")
        else:
            slice_name = quote_text(name.removeprefix(SLICE_PREFIX))
            notes.append(f"{case_count} had more than one value of {slice_name}, so the first in sorted order is used.")
    return attempts, notes


def _merge_digests(attempts: pl.DataFrame, name: str) -> pl.Series:
    """Return the digest column `name` with one value for each `case`, which changes if any of its attempts' does."""
    distinct = attempts.select("case", name).drop_nulls().unique()
    cases = distinct.sort(name).group_by("case").agg(col(name).str.join("+"))
    cases = cases.with_columns(map_distinct(name, cases[name].filter(cases[name].str.contains(r"\+")), compute_digest))
    return attempts.select("case").join(cases, on="case", how="left", maintain_order="left")[name]


def redact_groups(groups: pl.Series) -> pl.Expr:
    """Return the column `group` with each of `groups` that is not clearly an id replaced by its digest.

    Groups are only compared for equality, so a digest loses nothing.
    """
    group = col("group")
    is_id = group.str.contains(r"^[\w.:/#+-]+$") & (group.str.len_bytes() <= limits.LABEL_BYTES) & ~is_sentence(group)
    texts = groups.unique().to_frame("group").filter(~is_id).to_series()
    if texts.is_empty():
        return group
    return group.replace(texts, [f"group-{compute_digest(text)}" for text in texts])


def is_category_label(text: str) -> bool:
    """Return whether `text` may be stored as a slice's value. That may be a short list, such as "Health, fitness"."""
    return len(text.encode()) <= limits.LABEL_BYTES and is_name(text.replace(", ", " "))


def _check_slice_values(values: pl.Series, origin: str) -> None:
    for text in values.drop_nulls().unique():
        if not is_category_label(text):
            raise InputError(
                f"{origin}: the slice {quote_text(values.name.removeprefix(SLICE_PREFIX))} has values that read like "
                "content, which is never stored. Give --slice a field that holds a short category, such as a topic. "
                "For cases that share a text, use --group, which stores a digest.",
                code="slice_holds_content",
            )


def _merge_linked_groups(edges: pl.DataFrame) -> pl.Expr:
    """Return the column `group` with each connected component of `edges` (pairs of groups) under its first name."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names = pl.concat(edges.get_columns()).unique().sort().alias("group")
    endpoints = tuple(names.search_sorted(column).to_numpy() for column in edges)
    graph = coo_array(([True] * edges.height, endpoints), (names.len(), names.len()))
    _, components = connected_components(graph, directed=False)
    merged_names = names.to_frame().with_columns(component=components).select(col("group").min().over("component"))
    return col("group").replace(names, merged_names.to_series())
