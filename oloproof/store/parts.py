"""Writing a run's rows as Parquet parts, which stay outside the store until the whole command has succeeded."""

import io
import tempfile
from collections.abc import Sequence

import polars as pl

from oloproof.files import translate_write_errors
from oloproof.model.columns import get_stored_names
from oloproof.model.run import Part
from oloproof.store.directory import FORMAT

PART_ROWS = 1 << 19
"""Part of the stored format: two writers of one run may each store some of its parts, so all must cut it alike."""
_PARTS_IN_MEMORY = 2


def write_parts(rows: pl.LazyFrame, columns: Sequence[str]) -> tuple[Part, ...]:
    """Execute `rows` and return them, in order, as parts of `PART_ROWS` rows. `columns` is the run's `columns`."""
    batches = rows.rename(get_stored_names(columns), strict=False).collect_batches(chunk_size=PART_ROWS)
    return tuple(_write_part(batch, index) for index, batch in enumerate(batches))


def _write_part(rows: pl.DataFrame, index: int) -> Part:
    buffer = io.BytesIO()
    rows.write_parquet(buffer, compression_level=1, statistics=False, metadata={"oloproof_format": str(FORMAT)})
    if index < _PARTS_IN_MEMORY:
        return buffer.getvalue()
    with translate_write_errors(tempfile.gettempdir()):
        file = tempfile.TemporaryFile()  # noqa: SIM115
        file.write(buffer.getbuffer())
        file.flush()
    return file
