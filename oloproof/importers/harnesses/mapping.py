"""The steps that every harness's importer shares: its built-in slices, and what it says about crashes."""

from collections.abc import Collection
from dataclasses import replace
from os.path import commonprefix
from typing import Annotated

import msgspec
import polars as pl

from oloproof import limits
from oloproof.errors import InputError
from oloproof.importers.export_files import ExportFiles
from oloproof.ingest.case_ids import compute_digest
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metadata_fields import MetadataFields
from oloproof.ingest.metric_names import is_name
from oloproof.ingest.queries import map_distinct
from oloproof.ingest.trial_numbering import MAX_PLANNED_TRIALS
from oloproof.safe_text import format_count, quote_text

col = pl.col
TrialIndex = Annotated[int, msgspec.Meta(ge=0, lt=MAX_PLANNED_TRIALS)]


def get_origin(files: ExportFiles) -> str:
    """Return what messages call `files`: the one file's name, or their common directory."""
    if len(files.sources) == 1:
        return files.sources[0].name
    return commonprefix([source.name for source in files.sources]).rpartition("/")[0] or "."  # noqa: RUF071


def create_metadata_fields(files: ExportFiles, built_in_slices: Collection[str] = ()) -> MetadataFields:
    """Return the fields that the options of `files` name, except `built_in_slices`, which need no option."""
    slices = tuple(name for name in files.options.slices if name not in built_in_slices)
    return MetadataFields(get_origin(files), replace(files.options, slices=slices))


def require_cases(origin: str, case_count: int) -> None:
    """Raise InputError if `case_count` is 0."""
    if not case_count:
        raise InputError(f"{origin}: has no cases. Check that the run selected some and finished.", code="no_cases")


def add_built_in_slice(mapping: ColumnMapping, name: str) -> ColumnMapping:
    """Return `mapping` sliced by its attempts' column `name`, or with a note if the row checks would refuse that."""
    cases = mapping.attempts.select(name, case=mapping.name).drop_nulls(name)
    sizes = cases.group_by(name).agg(case_count=col("case").n_unique()).collect()
    if sizes.is_empty():
        return mapping
    case_count, singleton_count = sizes["case_count"].sum(), (sizes["case_count"] == 1).sum()
    if sizes.height > limits.SLICE_VALUES or limits.SLICE_TELLING_CASES <= case_count < 2 * singleton_count:
        note = f"Not sliced by {quote_text(name)}, which has {sizes.height:,} values for {case_count:,} cases."
        return replace(mapping, notes=[*mapping.notes, note])

    def to_slice_value(text: str) -> str:
        is_category = is_name(text) and len(text.encode()) <= limits.LABEL_BYTES
        return text if is_category else f"{name}-{compute_digest(text)[:8]}"

    return replace(mapping, slices=mapping.slices | {name: map_distinct(name, sizes[name], to_slice_value)})


def describe_crashes(files: ExportFiles, attempts: pl.DataFrame) -> list[str]:
    """Return a note if any of `attempts` has `is_crash` and is left missing, which the harness's own figure is not."""
    crash_count = int(attempts["is_crash"].sum())
    if not crash_count or files.options.errors == "fail":
        return []
    return [f"Missing after a crash: {format_count(crash_count, 'attempt')}. --errors fail counts those as failures."]


def require_planned_count(origin: str, actual_count: int, planned_count: int, noun: str) -> None:
    """Raise InputError if `actual_count` is below `planned_count`. Absent cases would look retired."""
    if actual_count < planned_count:
        raise InputError(
            f"{origin}: has {actual_count:,} of its {planned_count:,} {noun}, so the run was cut off. "
            "Let it finish, or resume it.",
            code="incomplete_export",
        )


def reject_field_options(files: ExportFiles, built_in_slices: Collection[str] = ()) -> None:
    """Raise InputError if an option names a field other than `built_in_slices`, in a format with no metadata."""
    options = files.options
    for name in filter(None, (options.group, *options.amounts, *sorted({*options.slices} - {*built_in_slices}))):
        raise InputError(
            f"{get_origin(files)}: --from {options.from_tool} has no field {quote_text(name)} for --group, --slice or "
            "--amount. Leave that option out.",
            code="unknown_field",
        )
