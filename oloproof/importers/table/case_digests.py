"""Digests of each case's question and reference, which show that a case was edited under one id."""

import json
import os
import re
import zlib
from collections.abc import Sequence

import numpy as np
import polars as pl

from oloproof.importers.table import column_names, headers, nested, roles
from oloproof.importers.table.table import HEAD_ROWS, Table
from oloproof.io import cell_parsing

col = pl.col
_MIN_TEMPLATE_CHARS = 40
_RENDERED_KEY = r"""(?i)["'](\w*(prompt|context|instruction|retriev)\w*|system|messages|documents)["']"""
_SOURCE_NAME = re.compile("(source|src)(_(text|sentence))?")
_ANSWER_NAMES = ("answer", "response", "output", "completion", "prediction")


def choose_question_field(table: Table) -> str | None:
    """Return the field that holds the dataset's question, or None if it is ignored or may be a rendered prompt."""
    names = (*roles.QUESTION_NAMES, *roles.INPUT_NAMES)
    fields = sorted(
        filter(roles.is_question, table.fields), key=lambda field: names.index(headers.get_leaf_name(field))
    )
    if not fields or not _describes_case(table, fields[0]):
        return None
    is_certain = headers.get_leaf_name(fields[0]) in roles.QUESTION_NAMES
    return fields[0] if is_certain or not _may_be_rendered(_read_sample(table, fields[0])) else None


def choose_reference_fields(table: Table) -> list[str]:
    """Return the fields that hold the answer key."""
    has_answer_column = any(headers.normalize_name(column).endswith(_ANSWER_NAMES) for column in table.columns)
    # In a table of translations, `target` is the system's own output.
    is_translation = not has_answer_column and any(
        map(_SOURCE_NAME.fullmatch, map(headers.normalize_name, table.columns))
    )
    candidates = sorted(filter(roles.is_reference, table.fields), key=headers.normalize_name)
    if table.preset.is_generic:
        other_fields = (field for field in table.fields if "." not in field and field not in candidates)
        candidates += sorted(filter(column_names.is_answer_key, other_fields), key=headers.normalize_name)
    fields = [
        field
        for field in candidates
        if _describes_case(table, field) and not (is_translation and headers.get_leaf_name(field) == "target")
    ]
    # Taking one column keeps the digest unchanged when a second one is added. LangSmith splits one key into several.
    return [field for field in fields if field.startswith("reference.")] or fields[:1]


def _describes_case(table: Table, field: str) -> bool:
    """Return whether `field` is not ignored, and has values that could not be a run's scores or verdicts."""
    sample = _read_sample(table, field)
    if sample.is_empty() or roles.is_ignored(field, table.options.ignore):
        return False
    parsed = cell_parsing.parse_metric_cells(sample, {})
    return parsed.is_text or column_names.is_certain_answer_key(field) or not parsed.values.is_between(0, 1).all()


def list_text_fields(table: Table) -> list[str]:
    """Return the undeclared questions and references that start with text, which need not be parsed as scores."""
    declared_names = {declaration.name for declaration in table.options.declarations}
    return [
        field
        for field in table.fields
        if (roles.is_question(field) or roles.is_reference(field))
        and headers.derive_criterion_name(field) not in declared_names
        and table.parse_metric(field, _read_sample(table, field)).is_text
    ]


def _read_sample(table: Table, field: str) -> pl.Series:
    return table.rows.select(col(field)).drop_nulls().head(HEAD_ROWS).collect().to_series()


def _may_be_rendered(texts: pl.Series) -> bool:
    """Return whether `texts` share a template, or are nested values with a key such as `system` or `context`."""
    if texts.str.contains(_RENDERED_KEY).any():
        return True
    prefix = os.path.commonprefix(texts.to_list())  # noqa: RUF071
    suffix = os.path.commonprefix([text[::-1] for text in texts])  # noqa: RUF071
    return len(prefix) + len(suffix) >= _MIN_TEMPLATE_CHARS


def compute_checksums(table: Table, fields: Sequence[str]) -> pl.Series:
    """Return the CRC-32 of each row's `fields` in hexadecimal, or null if all are blank.

    A run keeps 32 bits of a digest, and a CRC is several times faster than SHA-256 on short text.
    """
    checksums = []
    for batch in table.rows.select(map(col, fields)).collect_batches():
        texts = pl.select(pl.concat_str(map(_canonicalize_cells, batch), separator="\t", ignore_nulls=True)).to_series()
        numbers = np.fromiter(map(zlib.crc32, texts.cast(pl.Binary).to_list()), np.uint32, texts.len())
        digits = np.frombuffer(numbers.astype(">u4").tobytes().hex().encode(), "S8")
        checksums.append(pl.Series(digits).cast(pl.String).set(texts == "", None))
    return pl.concat(checksums)


def _canonicalize_cells(cells: pl.Series) -> pl.Series:
    """Remove from `cells` what saving them again can change: white space, and the form of numbers and nested values."""
    texts = cell_parsing.normalize_label(cells)
    # Most text needs no rewriting, and finding that out is several times faster.
    if texts.str.contains(r"^[{\[]").any():
        nested_texts = texts.filter(texts.str.contains(r"^[{\[]")).unique()
        values = (nested.canonicalize_value(nested.parse_cell(text)) for text in nested_texts)
        texts = texts.replace(nested_texts, [json.dumps(value, sort_keys=True) for value in values])
    if texts.str.contains_any(["  ", "\n", "\r", "\t", "\xa0"]).any():
        texts = texts.str.replace_all(r"[ \n\r\t\xa0]+", " ")
    is_scalar = texts.str.contains(r"^([-+]?[\d.,]+([eE][-+]?\d+)?|(?i:true|false))$")
    if not is_scalar.any():
        return texts
    numbers = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).cast(pl.String)
    scalars = pl.coalesce(numbers, texts.str.to_lowercase())
    return pl.select(pl.when(is_scalar).then(scalars).otherwise(texts).alias(cells.name)).to_series()
