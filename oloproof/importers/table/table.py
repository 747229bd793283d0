"""The fields of a table that the reading options can use. Every other column is dropped as it is read.

A column is what the file has. A field is a column, or a dotted path into the nested values of one.
"""

import io
from collections.abc import Callable, Iterable
from difflib import get_close_matches

import polars as pl

from oloproof import limits
from oloproof.errors import InputError
from oloproof.importers.table import cells, column_names, failure_names, headers, judge_details, nested
from oloproof.importers.table.json_rows import FAILED
from oloproof.importers.table.presets import get_preset
from oloproof.ingest.options import ImportOptions
from oloproof.io.cell_parsing import MetricCells, parse_metric_cells
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.lazy_cells import TABLE_LINE

HEAD_ROWS = 1000
TAIL_ROWS = 10
MAX_UNCOMPRESSED_BYTES = 16 << 20
"""Beyond this total, batches with long text are kept compressed."""
_LONG_TEXT_ROW_BYTES = 100


class Table:
    """A table that is filled by `add_batch`, closed by `finish_loading`, and then queried one field at a time.

    Attributes:
        rows: `TABLE_LINE` and the kept fields, as text.
        fields: The names of the kept fields.
        columns: The names of all columns, in order.
        head: The first rows, with all columns.
        tail: The last rows, with all columns.
        keep_field: Whether to keep a field that no option or metric needs. Set it before the first batch.
        text_fields: The fields that would be metrics if they did not hold text.
    """

    def __init__(self, origin: str, options: ImportOptions) -> None:
        self.origin, self.options, self.errors = origin, options, ErrorCollector(origin)
        self.preset = preset = get_preset(options)
        self.rows = pl.LazyFrame()
        self.fields: list[str] = []
        self.columns: dict[str, None] = {}
        self.head = self.tail = pl.DataFrame()
        self.text_fields: list[str] = []
        self.has_failed_rows = False
        self.keep_field: Callable[[str], bool] = lambda _: False

        latency_field = preset.latency[0] if preset.latency else ""
        preset_names = filter(None, (*preset.ids, *preset.inputs, *preset.errors, latency_field))
        metadata_paths = [f"{parent}.{name}" for parent in preset.metadata for name in options.fields]
        self._required_names = [*options.fields, *metadata_paths, *preset_names, *headers.TRIAL_NAMES, FAILED]
        self._declared_names = {declaration.name for declaration in options.declarations}
        self._metric_patterns = [*preset.metrics, *preset.amounts, *preset.user_fields]
        self._extractor = judge_details.get_extractor(options)
        self._detail_names: set[str] = set()
        self._is_kept: dict[str, bool] = {TABLE_LINE: True}
        self._batches: list[pl.LazyFrame] = []
        self._row_count = 0
        self._kept_bytes = 0.0

    def is_column_needed(self, column: str) -> bool:
        """Return whether the options could use `column` even if it holds nested values."""
        return (
            self._is_required(column)
            or self._is_question(column)
            or self.keep_field(column)
            or column in self._extractor.columns
            or bool(self._select_inner_patterns(column))
            or self._may_contain_scores(column)
        )

    def add_batch(self, batch: pl.DataFrame) -> None:
        """Keep the needed fields of `batch`, which has `TABLE_LINE` and text columns."""
        if batch.is_empty():
            return
        self.columns |= dict.fromkeys(name for name in batch.columns if name not in (TABLE_LINE, FAILED))
        if not self._batches:
            self.head = batch.head(HEAD_ROWS)
        if batch.height < TAIL_ROWS:
            self.tail = pl.concat([self.tail, batch], how="diagonal").tail(TAIL_ROWS)
        else:
            self.tail = batch.tail(TAIL_ROWS)

        fields = self._extract_fields(batch)
        tool_fields, details = self._extractor.extract(fields, self.options)
        fields = {name: fields[name] for name in fields if not self._is_detail_path(name)} | tool_fields
        self._detail_names |= details.keys()
        for field, field_cells in fields.items():
            if field not in self._is_kept and (is_needed := self._decide_if_needed(field, field_cells)) is not None:
                self._is_kept[field] = is_needed
        kept_fields = {name: fields[name] for name in fields if self._is_kept.get(name, True)}
        self._store_batch(pl.DataFrame(kept_fields | details))
        self._row_count += batch.height
        if self._row_count > limits.ROWS or len(self._is_kept) > 2 * limits.COLUMNS:
            message = f"is past the limit of {limits.ROWS:,} rows or {limits.COLUMNS:,} columns."
            self.errors.stop(0, message, code="limit_exceeded")

    def finish_loading(self) -> None:
        """Set `rows` and `fields`. Raise InputError if reading found an error, or no rows."""
        self.errors.raise_any()
        if not self._batches:
            self.errors.stop(0, "has no rows. Check that the evaluation ran, and export it again.", code="file_empty")
        self.rows = pl.concat(self._batches, how="diagonal")
        names = self.rows.collect_schema().names()
        self.fields = [name for name in names if name not in (TABLE_LINE, FAILED) and name not in self._detail_names]
        self.has_failed_rows = FAILED in names

    def _store_batch(self, batch: pl.DataFrame) -> None:
        batch_bytes = batch.estimated_size()
        self._kept_bytes += batch_bytes
        if self._kept_bytes > MAX_UNCOMPRESSED_BYTES and batch_bytes > _LONG_TEXT_ROW_BYTES * batch.height:
            buffer = io.BytesIO()
            batch.write_ipc(buffer, compression="lz4")
            self._batches.append(pl.scan_ipc(buffer.getvalue()))
        else:
            self._batches.append(batch.lazy())

    def _extract_fields(self, batch: pl.DataFrame) -> dict[str, pl.Series]:
        """Return the columns of `batch`, then the needed paths into them. A column wins over a path of its name."""
        fields = batch.to_dict()
        for column in batch.drop(TABLE_LINE):
            inner_fields = {}
            if self._may_contain_scores(column.name) and column.str.starts_with("{").any():
                inner_fields = nested.extract_fields(column, [f"{column.name}.*"])
                inner_fields = {
                    path: inner_fields[path] for path in filter(column_names.may_be_nested_score, inner_fields)
                }
            if patterns := self._select_inner_patterns(column.name):
                inner_fields |= nested.extract_fields(column, patterns)
            fields |= {path: inner_cells for path, inner_cells in inner_fields.items() if path not in batch}
        return fields

    def _may_contain_scores(self, column: str) -> bool:
        """Return whether the keys of `column` may be scores although no pattern of the preset names them."""
        if not self.preset.is_generic or f"{column}.*" in self.preset.metrics:
            return False
        is_named = any(headers.matches_name(name, column) for name in (*self.options.ignore, *self.options.inputs))
        return not is_named and column_names.may_contain_scores(column)

    def _select_inner_patterns(self, column: str) -> list[str]:
        # A pattern with two wildcards, such as Azure's `outputs.*.*`, describes column names and not nested values.
        path_patterns = [pattern for pattern in self._metric_patterns if pattern.count("*") == 1]
        return nested.select_inner_patterns([*self._required_names, *self._extractor.paths, *path_patterns], column)

    def _is_detail_path(self, field: str) -> bool:
        return any(headers.match_pattern(path, field) for path in self._extractor.paths) and not self._is_required(
            field
        )

    def _is_required(self, field: str) -> bool:
        return any(headers.matches_name(name, field) for name in self._required_names)

    def _is_question(self, field: str) -> bool:
        return headers.get_leaf_name(field) in headers.QUESTION_NAMES

    def _decide_if_needed(self, field: str, field_cells: pl.Series) -> bool | None:
        """Return whether to keep `field`, or None if that depends on its values and `field_cells` are all blank."""
        if self._is_required(field) or self.keep_field(field) or (self._is_question(field) and self._has_numeric_ids()):
            return True
        if failure_names.is_outcome_field(field):
            return True
        names = [name for pattern in self._metric_patterns if (name := headers.match_pattern(pattern, field))]
        if not names:
            return False
        if self._declared_names.intersection(map(headers.derive_criterion_name, names)):
            return True
        sample = self.parse_metric(field, field_cells.drop_nulls().head(HEAD_ROWS))
        if sample.is_text and self.preset.is_generic and column_names.is_result(field):
            return True
        if sample.is_text:
            self.text_fields.append(field)
        return None if sample.is_blank else not sample.is_text

    def _has_numeric_ids(self) -> bool:
        """Return whether the ids could turn out to be row numbers, in which case the questions replace them."""
        id_names = set(map(headers.normalize_name, self.preset.ids))
        id_columns = (column for column in self.head if headers.normalize_name(column.name) in id_names)
        return any(column.str.strip_chars().cast(pl.Float64, strict=False).count() for column in id_columns)

    def parse_metric(self, field: str, field_cells: pl.Series, is_requested: bool = False) -> MetricCells:
        """Parse `field_cells`. If `field` `is_requested` or is evidently a metric, a message counts as no score."""
        word_values = dict(self.options.values)
        parsed = parse_metric_cells(field_cells, word_values)
        if parsed.is_unparsed.any() and (is_requested or self._is_failed_metric(field, field_cells, parsed)):
            return parse_metric_cells(cells.clear_messages(field_cells, parsed), word_values)
        return parsed

    def _is_failed_metric(self, field: str, field_cells: pl.Series, parsed: MetricCells) -> bool:
        """Return whether `field`, which holds some text, is a metric with error messages and not a comment column."""
        names = {pattern: name for pattern in self.preset.metrics if (name := headers.match_pattern(pattern, field))}
        if not names or any(map(headers.is_plain_content, names.values())):
            return False
        has_specific_pattern = set(names) != {"*"}
        has_scores = parsed.number_count + parsed.word_count > 0
        has_error_messages = cells.are_error_messages(field_cells.filter(parsed.is_unparsed))
        return sum([has_specific_pattern, has_scores, has_error_messages]) >= 2

    def read_field(self, field: str) -> pl.Series:
        return self.rows.select(pl.col(field)).collect(engine="in-memory").to_series()

    def read_detail(self, field: str, detail: judge_details.Detail) -> pl.Series | None:
        """Return what each row shows of `detail` for the metric in `field`, or None if no row shows it."""
        name = judge_details.format_detail_name(field, detail)
        return self.read_field(name) if name in self._detail_names else None

    def has_values(self, field: str) -> bool:
        return bool(self.rows.select(pl.col(field).count()).collect().item())

    def drop_lines(self, lines: pl.Series) -> None:
        self.rows = self.rows.filter(~pl.col(TABLE_LINE).is_in(lines.implode()))

    def find_field(self, name: str) -> str | None:
        """Return the field called `name`, or else the only one that differs from it just in case and spacing."""
        if name in self.fields:
            return name
        matches = [field for field in self.fields if headers.normalize_name(field) == headers.normalize_name(name)]
        return matches[0] if len(matches) == 1 else None

    def find_filled_field(self, names: Iterable[str]) -> str | None:
        """Return the field of the first of `names` that the table has and that is not empty."""
        return next((field for field in map(self.find_field, names) if field and self.has_values(field)), None)

    def require_field(self, flag: str, name: str) -> str:
        """Return the field or the metadata key called `name`, which the user gave for `flag`, or raise InputError."""
        paths = [name, *(f"{parent}.{name}" for parent in self.preset.metadata)]
        field = next(filter(None, map(self.find_field, paths)), None)
        if field is None:
            suggestions = get_close_matches(name, list(filter(headers.is_safe_to_show, self.columns)), n=12, cutoff=0)
            raise InputError(
                f"{self.origin}: has no column {headers.format_names([name])}, which {flag} names. "
                f"Name one that it has, or a dotted path into one: {headers.format_names(suggestions)}.",
                code="unknown_field",
            )
        return field

    def find_first_line(self, mask: pl.Series) -> int:
        """Return the line of the first row for which `mask` is true."""
        return int(self.read_field(TABLE_LINE).filter(mask)[0])
