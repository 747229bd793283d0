"""The groups, slices and amounts in the metadata of Inspect's samples."""

from typing import Any

import msgspec
import polars as pl

from oloproof.importers.export_files import ExportFiles
from oloproof.importers.inspect.log_reader import read_full_samples
from oloproof.importers.inspect.scorers import Scorer
from oloproof.ingest.metadata_fields import MetadataFields, to_label
from oloproof.ingest.metric_column import NO_TEXT
from oloproof.ingest.record_batches import RecordBatchBuilder, Row

_NO_CLUSTERS_NOTE = (
    "A scorer clusters its samples, but the log does not hold their clusters. The cases are taken as unrelated, so "
    "intervals may be too narrow. Run Inspect again without --no-log-samples."
)
_SEVERAL_CLUSTERS_NOTE = (
    "The scorers cluster by different keys. The first scorer's is the group; --group names another."
)


class _Sample(msgspec.Struct, gc=False):
    id: str | int
    epoch: int = 1
    metadata: dict[str, Any] | None = None


def join_metadata(
    files: ExportFiles, attempts: pl.DataFrame, fields: MetadataFields, scorers: dict[str, Scorer]
) -> tuple[pl.DataFrame, list[str]]:
    """Return `attempts` with the columns of `fields` and the `cluster` by which `scorers` group samples, and notes.

    This reads the log again, because the header names the cluster key and an archive's summaries shorten metadata.
    """
    cluster_keys: list[str] = []
    if not files.options.group:
        cluster_keys = list(dict.fromkeys(scorer.cluster_key for scorer in scorers.values() if scorer.cluster_key))
    if not fields and not cluster_keys:
        return attempts.with_columns(cluster=NO_TEXT), []

    def flatten_sample(sample: _Sample) -> tuple[Row]:
        cluster = to_label(sample.metadata.get(cluster_keys[0])) if cluster_keys and sample.metadata else None
        return ((str(sample.id), sample.epoch, cluster, *fields.extract_cells(metadata=sample.metadata)),)

    document = files.open_document()
    schema = {"id": pl.String, "epoch": pl.Int64, "cluster": pl.String} | fields.schema
    samples = RecordBatchBuilder(document.name, _Sample, flatten_sample, schema)
    read_full_samples(document, samples)
    metadata = samples.scan_attempts().select(*schema).unique(["id", "epoch"], keep="last").collect()
    attempts = attempts.join(metadata, on=["id", "epoch"], how="left", maintain_order="left")
    if cluster_keys and not attempts["cluster"].count():
        return attempts, [_NO_CLUSTERS_NOTE]
    return attempts, [_SEVERAL_CLUSTERS_NOTE] if len(cluster_keys) > 1 else []
