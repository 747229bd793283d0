"""Extraction of the fields that --group, --slice and --amount name from the metadata of each case."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice
from typing import Any

import polars as pl

from oloproof.errors import InputError
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metric_column import MetricColumn
from oloproof.ingest.metric_names import to_criterion_name
from oloproof.ingest.options import ImportOptions
from oloproof.ingest.record_batches import Row, Schema, to_finite_float
from oloproof.ingest.slice_suggestions import encode_labels, suggest_slices
from oloproof.safe_text import quote_text

_IDENTIFIER = re.compile(r"[^\W\d][\w.-]{0,59}")
_TAG_SEPARATOR = re.compile(r"\s*[:=]\s*")
_MAX_RECORDED_PATHS = 200
_MAX_SUGGESTIONS = 12
_MAX_SUGGESTION_DEPTH = 3
_LABELS_COLUMN = "category labels"


class MetadataFields:
    """The metadata fields that `options` names. It is falsy if metadata need not be decoded.

    An importer appends `schema` to the schema of its attempts and `extract_cells` to each row, then passes its
    mapping through `extend_mapping`.
    """

    def __init__(self, origin: str, options: ImportOptions) -> None:
        self._origin, self._group = origin, options.group
        self._fields = [("--group", options.group)] if options.group else []
        self._fields += [("--slice", path) for path in options.slices]
        self._fields += [("--amount", path) for path in options.amounts]
        self.schema: Schema = {
            f"{flag} {path}": pl.Float64 if flag == "--amount" else pl.String for flag, path in self._fields
        }
        self._suggests_slices = options.is_proposal
        if self._suggests_slices:
            self.schema[_LABELS_COLUMN] = pl.String
        self._unseen_paths = {path for _, path in self._fields}
        self._available_paths: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self.schema)

    def extract_cells(self, outcome_keys: Collection[str] = (), /, **containers: Any) -> Row:
        """Return a cell for each column of `schema`, from the first of `containers` that has the field.

        A path may start with the container's keyword, as in `metadata.topic`. A list is read as tags: `topic:law` and
        `topic=law` give `topic` a value, and any other tag is true. `outcome_keys`, which the evaluated system
        wrote, are never suggested as slices.
        """
        if not self.schema:
            return ()
        mappings = {
            name: _parse_tags(container) if isinstance(container, list) else container
            for name, container in containers.items()
            if container
        }
        cells: list[str | float | None] = []
        for flag, path in self._fields:
            for mapping in (*mappings.values(), containers):
                value = _lookup_path(mapping, path)
                if value is not None:
                    self._unseen_paths.discard(path)
                    cells.append(self._parse_amount(path, value) if flag == "--amount" else to_label(value))
                    break
            else:
                cells.append(None)
        if self._unseen_paths and len(self._available_paths) < _MAX_RECORDED_PATHS:
            for mapping in mappings.values():
                self._available_paths |= dict.fromkeys(islice(_iter_paths(mapping), _MAX_RECORDED_PATHS))
        if self._suggests_slices:
            cells.append(encode_labels(mappings, outcome_keys))
        return tuple(cells)

    def _parse_amount(self, path: str, value: Any) -> float | None:
        amount = None if isinstance(value, bool) else to_finite_float(value)
        if value == "" or (amount is None and isinstance(value, float)):
            return None
        if amount is None or amount < 0:
            problem = "not a number" if amount is None else "negative"
            raise InputError(
                f"{self._origin}: --amount {quote_text(path)} is {problem} in some cases. "
                "Name a field that holds a time, a cost or a count, of 0 or more.",
                code="invalid_amount",
            )
        return amount

    def extend_mapping(self, mapping: ColumnMapping) -> ColumnMapping:
        """Return `mapping` with the user's slices and amounts added, and the user's group instead of the tool's.

        Raises InputError if no case had one of the fields.
        """
        for flag, path in self._fields:
            if path in self._unseen_paths:
                suggestions = get_close_matches(path, self._available_paths, _MAX_SUGGESTIONS, 0)
                remedy = "Add it to each case's metadata in the tool."
                if suggestions:
                    remedy = f"Name one that they have, such as {', '.join(map(quote_text, suggestions))}."
                raise InputError(
                    f"{self._origin}: no case has the field {quote_text(path)}, which {flag} names. {remedy}",
                    code="unknown_field",
                )
        slices = self._get_columns("--slice")
        amounts = [
            MetricColumn(name, value, unit="", is_user_named=True)
            for name, value in self._get_columns("--amount").items()
        ]
        if self._suggests_slices:
            case = pl.struct(name=mapping.name, digest=mapping.digest, prefix=mapping.prefix)
            fields = suggest_slices(mapping.attempts, case, pl.col(_LABELS_COLUMN))
            new_fields = (field for field in fields if field != self._group and field not in mapping.slices)
            mapping = replace(mapping, suggested_slices=tuple(new_fields))
        return replace(
            mapping,
            group=pl.col(f"--group {self._group}") if self._group else mapping.group,
            slices=mapping.slices | slices,
            metrics=[*mapping.metrics, *amounts],
        )

    def _get_columns(self, flag: str) -> dict[str, pl.Expr]:
        """Return the column of each field of `flag`, keyed by the last component of its path."""
        paths_by_name: dict[str, str] = {}
        for field_flag, path in self._fields:
            if field_flag != flag:
                continue
            name = to_criterion_name(path.rpartition(".")[2])
            if paths_by_name.setdefault(name, path) != path:
                raise InputError(
                    f"{flag} {quote_text(paths_by_name[name])} and {quote_text(path)} would both be called "
                    f"{quote_text(name)}. Give one of them, or rename one in the tool.",
                    code="name_collision",
                )
        return {name: pl.col(f"{flag} {path}") for name, path in paths_by_name.items()}


def to_label(value: Any) -> str | None:
    """Format a JSON value as a group or slice value. 1 equals 1.0, list order is ignored, and NaN becomes None."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return "+".join(sorted({to_label(item) or "" for item in value}))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value, sort_keys=True, default=str)


def _lookup_path(mapping: Any, path: str) -> Any:
    """Return the value at the dotted `path`, or None. Every split is tried, because a key may contain dots."""
    if not isinstance(mapping, dict):
        return None
    value, dot_index = mapping.get(path), path.find(".")
    while value is None and dot_index >= 0:
        value = _lookup_path(mapping.get(path[:dot_index]), path[dot_index + 1 :])
        dot_index = path.find(".", dot_index + 1)
    return value


def _parse_tags(tags: list[Any]) -> dict[str, Any]:
    """Return the value of each tag by key: True if it has none, and a list if the key is repeated."""
    values_by_key: dict[str, list[Any]] = defaultdict(list)
    for tag in tags:
        if isinstance(tag, str):
            key, *rest = _TAG_SEPARATOR.split(tag, 1)
            values_by_key[key].append(rest[0] if rest else True)
    return {key: values if len(values) > 1 else values[0] for key, values in values_by_key.items()}


def _iter_paths(mapping: Any, depth: int = _MAX_SUGGESTION_DEPTH) -> Iterator[str]:
    """Yield the paths that an error may suggest. A key can be content, so only identifiers qualify."""
    if not depth or not isinstance(mapping, dict):
        return
    for key, value in mapping.items():
        if value is None or not isinstance(key, str) or not _IDENTIFIER.fullmatch(key):
            continue
        if isinstance(value, dict):
            yield from (f"{key}.{subpath}" for subpath in _iter_paths(value, depth - 1))
        else:
            yield key
