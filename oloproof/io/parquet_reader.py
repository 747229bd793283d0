"""A Parquet file, or a directory of Parquet parts, as cells, each row with its number.

Arrow decodes the files, and not `pl.scan_parquet`, which ignores page checksums and panics on some damaged files.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from oloproof import progress
from oloproof.io import frames, header
from oloproof.io.error_collector import ErrorCollector
from oloproof.io.lazy_cells import LazyCells, scan_batches
from oloproof.io.parquet_dataset import ParquetDataset, Partition
from oloproof.io.source import Source, open_source

BATCH_ROWS = 1 << 16


@contextmanager
def open_parquet(source: Source, errors: ErrorCollector) -> Iterator[Any]:
    """Yield `source` as an Arrow ParquetFile. A decoding failure in the block is reported as a damaged file."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(source.file, page_checksum_verification=True)
        row_groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        expanded_bytes = sum(max(group.total_byte_size, 8 * group.num_rows) for group in row_groups)
        source.require_expansion(expanded_bytes, source.size)
        yield file
    except (pa.ArrowException, ValueError, *frames.READ_ERRORS):
        errors.stop(0, "is a Parquet file that is cut off or damaged. Export or copy it again.", code="file_damaged")


def convert_batch(batch: Any) -> pl.DataFrame:
    """Validate an Arrow `batch`, and convert it without its metadata, on which Polars panics unless it is UTF-8."""
    batch.validate(full=True)
    return pl.DataFrame(batch.from_arrays(batch.columns, names=batch.schema.names))


def scan_file_cells(source: Source, layout: header.Layout, errors: ErrorCollector) -> LazyCells:
    """Validate the columns of `source` against `layout`, and return its rows under canonical column names."""
    errors.unit = "row"
    reader = _PartReader(source, (), layout)
    frames.require_row_limit(reader.row_count, errors)
    rows = scan_batches(lambda: reader.read_batches(source), reader.schema)
    return LazyCells(rows.with_row_index("line", 1), reader.row_count)


def scan_dataset_cells(dataset: ParquetDataset, layout: header.Layout, errors: ErrorCollector) -> LazyCells:
    """Return the rows of all parts of `dataset`, numbered consecutively. A column that a part lacks is null there."""
    errors.unit = "row"
    readers = {}
    schema: dict[str, pl.DataType] = {}
    for part in dataset.parts:
        with open_source(dataset.path / part.name) as source:
            reader = readers[part.name] = _PartReader(source, part.partition, layout)
        for name, dtype in reader.schema.items():
            if schema.setdefault(name, dtype) != dtype:
                schema[name] = pl.String()
    row_count = sum(reader.row_count for reader in readers.values())
    frames.require_row_limit(row_count, errors)

    def read_batches() -> Iterator[pl.DataFrame]:
        row_offset = 0
        for index, (part_name, part_reader) in enumerate(readers.items()):
            progress.set_stage(f"Reading {dataset.name}: {index / len(readers):.0%}")
            columns = [
                (pl.col(name) if name in part_reader.schema else pl.lit(None)).cast(dtype).alias(name)
                for name, dtype in schema.items()
            ]
            with open_source(dataset.path / part_name) as part_source:
                errors.parts.append((row_offset, part_source.name))
                for batch in part_reader.read_batches(part_source):
                    row_offset += batch.height
                    yield batch if batch.schema == pl.Schema(schema) else batch.select(columns)

    return LazyCells(scan_batches(read_batches, schema).with_row_index("line", 1), row_count)


class _PartReader:
    """The validated columns of one Parquet file. Its `partition` adds constant columns, or replaces the file's own."""

    def __init__(self, source: Source, partition: Partition, layout: header.Layout) -> None:
        self._errors = ErrorCollector(source.name)
        self._partition_columns = [pl.lit(value or None, pl.String).alias(name) for name, value in partition]
        with open_parquet(source, self._errors) as file:
            names = file.schema_arrow.names
            partition_names = [name for name, _ in partition if name not in names]
            header.match_columns([*names, *partition_names], layout, 0, self._errors)
            empty = convert_batch(file.schema_arrow.empty_table()).with_columns(self._partition_columns)
            self._cell_columns = frames.build_cell_expressions(empty.schema, layout, self._errors)
            self.schema = empty.select(self._cell_columns).schema
            self.row_count: int = file.metadata.num_rows

    def read_batches(self, source: Source) -> Iterator[pl.DataFrame]:
        """Yield the cells of the file, which the caller has opened as `source`."""
        with open_parquet(source, self._errors) as file:
            for batch in file.iter_batches(BATCH_ROWS):
                rows = convert_batch(batch).lazy().with_columns(self._partition_columns)
                yield rows.select(self._cell_columns).collect(engine="in-memory")
