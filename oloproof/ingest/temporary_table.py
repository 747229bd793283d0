"""A table that is appended to in batches and then scanned: in memory while small, then in a temporary IPC file."""

import tempfile
from typing import IO, Any

import polars as pl

from oloproof.files import translate_write_errors

MAX_MEMORY_BYTES = 16 << 20


class TemporaryTable:
    """Buffers up to `MAX_MEMORY_BYTES` of rows. The file has no name, so it cannot outlive the process."""

    def __init__(self) -> None:
        self._buffer: list[pl.DataFrame] = []
        self._buffered_bytes = 0.0
        self._file: IO[bytes] | None = None
        self._writer: Any = None
        self._file_scans: list[pl.LazyFrame] = []

    def append_batch(self, batch: pl.DataFrame) -> None:
        """Append `batch`, which must have the schema of the earlier batches."""
        self._buffer.append(batch)
        self._buffered_bytes += batch.estimated_size()
        if self._buffered_bytes > MAX_MEMORY_BYTES:
            self._flush_buffer()

    def _flush_buffer(self) -> None:
        from pyarrow import ipc

        rows = pl.concat(self._buffer)
        arrow_table = rows.to_arrow(compat_level=pl.CompatLevel.oldest())
        with translate_write_errors(tempfile.gettempdir()):
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                options = ipc.IpcWriteOptions(compression="lz4", use_threads=False)
                self._writer = ipc.new_file(self._file, arrow_table.schema, options=options)
            self._writer.write_table(arrow_table)
        self._buffer, self._buffered_bytes = [rows.clear()], 0

    def scan_rows(self) -> pl.LazyFrame:
        """Return all rows appended so far, in order. At least one batch, which may be empty, must have been."""
        if self._file is not None:
            # The scan holds its own handle of the file.
            with translate_write_errors(tempfile.gettempdir()), self._file as file:
                self._writer.close()
                file.seek(0)
                self._file_scans.append(pl.scan_ipc(file))
            self._file = None
        self._buffer = [pl.concat(self._buffer, rechunk=True)]
        return pl.concat([*self._file_scans, self._buffer[0].lazy()])
