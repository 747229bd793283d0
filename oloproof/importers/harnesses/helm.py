"""The importer of HELM's `per_instance_stats.json`. An attempt is one instance in one training trial."""

import msgspec
import polars as pl

from oloproof.importers.content.records import ContentByAttempt, ContentRequest
from oloproof.importers.export_files import ExportFiles
from oloproof.importers.harnesses import mapping as harness_mapping
from oloproof.importers.json_document import is_json_matching
from oloproof.ingest.amounts import declare_amounts
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metric_column import MetricColumn
from oloproof.ingest.record_batches import FlatRecord, RecordBatchBuilder

col = pl.col
_ENTRY_SCHEMA = {
    "name": pl.String,
    "trial": pl.Int64,
    "perturbation": pl.String,
    "split": pl.String,
    "sub_split": pl.String,
}
_STAT_SCHEMA = {"metric": pl.String, "value": pl.Float64}
_SLICES = ("split", "sub_split")
_BOOKKEEPING = (
    r"^(num_(references|train_trials|train_instances|instances|bytes|(prompt|completion|output|perplexity)_tokens)"
    r"|finish_reason_\w+|prompt_truncated|batch_size|training_(co2|energy)_cost|inference_(\w+_)?runtime"
    r"|logprob|max_prob|predicted_index)$"
)
"""The stats that describe a request, and do not grade its answer."""
_COMPUTED_SCORE = r"^((quasi_)?(prefix_)?exact_match(@\d+)?|f1_score|rouge_[12l]|bleu_[14]|math_equiv\w*)$"
"""Stats that code computes against the references, of which more is better."""


class _Perturbation(msgspec.Struct, gc=False):
    name: str


class _StatName(msgspec.Struct, gc=False):
    name: str
    split: str | None = None
    sub_split: str | None = None
    perturbation: _Perturbation | None = None


class _Stat(msgspec.Struct, gc=False):
    name: _StatName
    mean: float | None = None


class _Entry(msgspec.Struct, gc=False):
    """The stats that one of HELM's metric classes gave an instance. There can be several for each attempt."""

    instance_id: str
    stats: list[_Stat]
    train_trial_index: harness_mapping.TrialIndex = 0
    perturbation: _Perturbation | None = None


_NO_CONTEXT = _StatName("")


def _flatten_entry(entry: _Entry) -> FlatRecord:
    context = entry.stats[0].name if entry.stats else _NO_CONTEXT
    perturbation = entry.perturbation or context.perturbation
    row = entry.instance_id, entry.train_trial_index + 1, perturbation and perturbation.name
    return (*row, context.split, context.sub_split), [(stat.name.name, stat.mean) for stat in entry.stats]


def _join_usage(attempts: pl.DataFrame, stats: pl.DataFrame) -> pl.LazyFrame:
    """Return `attempts` with a column for each stat of the unperturbed instance that is part of an amount."""
    rows = attempts.lazy()
    for name in ("inference_runtime", "num_prompt_tokens", "num_output_tokens"):
        values = stats.lazy().filter(col("metric") == name, col("perturbation").is_null())
        rows = rows.join(values.group_by("attempt").agg(col("value").max().alias(name)), on="attempt", how="left")
    return rows.sort("attempt").collect().lazy()


def detect(head: bytes) -> bool:
    return b'"instance_id"' in head and is_json_matching(head, rb'"stats"\s*:\s*\[\s*\{') and b'"name"' in head


def scan(files: ExportFiles) -> list[ColumnMapping]:
    harness_mapping.reject_field_options(files, _SLICES)
    document = files.open_document()
    builder = RecordBatchBuilder(document.name, _Entry, _flatten_entry, _ENTRY_SCHEMA, _STAT_SCHEMA)
    document.read_records(builder)
    harness_mapping.require_cases(document.name, builder.record_count)
    entry_rows = builder.scan_attempts().rename({"attempt": "entry"})
    entries = entry_rows.with_columns(attempt=col("entry").min().over("name", "trial")).collect()
    stats = builder.scan_results().rename({"attempt": "entry"})
    stats = stats.join(entries.lazy().select("entry", "attempt", "perturbation"), on="entry", maintain_order="left")
    all_stats = stats.collect()
    attempts = entries.filter(col("entry") == col("attempt"))

    metric, is_perturbed = col("metric"), col("perturbation").is_not_null()
    names = all_stats.select("metric", "perturbation").unique()
    bookkeeping = names.filter(metric.str.contains(_BOOKKEEPING))["metric"].unique()
    computed = names.filter(metric.str.contains(_COMPUTED_SCORE))
    criterion = pl.concat_str(metric, "perturbation", separator="_", ignore_nulls=True)
    lower_is_better = pl.when(metric.is_in(computed["metric"].implode())).then(False)
    notes = []
    if bookkeeping.len():
        notes.append(f"HELM's bookkeeping stats, such as {bookkeeping.sort()[0]!r}, are not read as scores.")
    mapping = ColumnMapping(
        document.name,
        _join_usage(attempts, all_stats),
        all_stats.filter(~metric.is_in(bookkeeping.implode())).lazy(),
        [
            MetricColumn(metric, col("value"), where=~is_perturbed, lower_is_better=lower_is_better),
            MetricColumn(criterion, col("value"), where=is_perturbed, lower_is_better=lower_is_better, is_sparse=True),
            *declare_amounts(
                col("inference_runtime"), pl.lit(None), col("num_prompt_tokens") + col("num_output_tokens")
            ),
        ],
        trial=col("trial"),
        notes=notes,
        traits={name: frozenset({"computed"}) for name in computed.select(criterion).to_series()},
    )
    for name in _SLICES:
        mapping = harness_mapping.add_built_in_slice(mapping, name)
    return [mapping]


def scan_content(files: ExportFiles, request: ContentRequest) -> ContentByAttempt:
    """Return nothing: the file has no questions, answers or messages."""
    return {}
