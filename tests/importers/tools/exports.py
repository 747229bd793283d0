"""Reading a tool's export without a store."""

from contextlib import ExitStack

import polars as pl

from oloproof.importers.inputs import Input
from oloproof.importers.registry import read_export
from oloproof.ingest.options import ImportOptions


def read_exports(tool, path, **fields):
    """Return the `Export` of each system at `path`. `fields` are those of `ImportOptions`."""
    options = ImportOptions(tool, **fields)
    with ExitStack() as stack:
        export_input = Input(path, options, "", stack)
        return read_export(options, export_input.sources, export_input.is_directory)


def list_values(export, criterion):
    rows = export.frame.filter(criterion=criterion)
    return rows.select(pl.coalesce("score", pl.col("passed").cast(pl.Float64))).to_series().to_list()


def get_version(export, criterion):
    return export.frame.filter(criterion=criterion).select("judge", "judge_version").unique().row()
