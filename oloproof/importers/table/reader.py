"""From a table to the `ColumnMapping` that every importer produces, with notes on what was read."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from oloproof.errors import InputError
from oloproof.importers.table import (
    case_digests,
    categories,
    classes,
    column_names,
    formats,
    headers,
    hints,
    identity,
    judge_columns,
    positions,
    preferences,
    repeats,
    roles,
    totals,
)
from oloproof.importers.table.identity import CaseKey
from oloproof.importers.table.json_rows import AmbiguousRowsError
from oloproof.importers.table.metrics import AttemptColumns, map_metrics
from oloproof.importers.table.presets import detect_preset
from oloproof.importers.table.table import Table
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metric_column import NO_TEXT
from oloproof.ingest.options import AmbiguousInputError, ImportKeywords, ImportOptions
from oloproof.io.lazy_cells import TABLE_LINE
from oloproof.io.source import Source
from oloproof.model.classes import CLASS_SLICE
from oloproof.safe_text import format_command, quote_text


def read_table(data: Source | pl.DataFrame, options: ImportOptions, origin: str) -> list[ColumnMapping]:
    """Return a mapping for each run of a table file, or of a frame from `formats.convert_python_frame`.

    The `attempt` of a row is its `TABLE_LINE`. An AmbiguousInputError has every flag that the table needs.
    """
    reader = _TableReader(data, origin, options)
    while True:
        try:
            return reader.read_mappings(options)
        except AmbiguousInputError as error:
            next_options = hints.apply_flags(options, error)
            if next_options is None:
                raise
            if not (options.is_proposal and isinstance(error, hints.SoleReadingError)):
                errors = [error]
                # Any other error is reported once the user has given these flags.
                with suppress(InputError):
                    for later_error in hints.iter_ambiguities(reader.read_mappings, next_options):
                        errors.append(later_error)
                raise hints.merge_ambiguities(errors) from None
            options = next_options


def suggest_flags(source: Source, encoding: str) -> list[str] | None:
    """Return the flags, starting with `--from`, that would read `source`, or None if it is not a table."""
    options = ImportOptions("table", encoding=encoding)
    reader = _TableReader(source, source.name, options, is_sample=True)
    try:
        tool = detect_preset(reader.load_table(options, lambda _: False)[0].columns)
    except AmbiguousRowsError:
        tool = "table"
    except InputError:
        return None
    flags = ["--from", tool]
    # Any other error in a table is reported when it is read with these flags.
    with suppress(InputError):
        for error in hints.iter_ambiguities(reader.read_mappings, replace(options, from_tool=tool)):
            flags += error.flags
    return flags


class _SampleComplete(Exception):  # noqa: N818
    """Stops the reading of a table after its first batch."""


@dataclass(frozen=True, eq=False)
class _TableReader:
    """Reads `data`, or only its first batch if `is_sample`. What `user_options` does not state is pinned."""

    data: Source | pl.DataFrame
    origin: str
    user_options: ImportOptions
    is_sample: bool = False

    def load_table(self, options: ImportOptions, keep_field: Callable[[str], bool]) -> tuple[Table, ImportKeywords]:
        """Return the loaded table, and the keywords that name where in the file it was found."""
        table = Table(self.origin, options)
        table.keep_field = keep_field
        location = ImportKeywords()

        def add_batch(batch: pl.DataFrame) -> None:
            table.add_batch(batch)
            if self.is_sample:
                raise _SampleComplete

        if isinstance(self.data, Source):
            with suppress(_SampleComplete):
                location = formats.stream_batches(self.data, options, table.errors, table.is_column_needed, add_batch)
        elif options.rows or options.sheet:
            message = "has no sheets or nested rows. Leave out the keywords sheet and rows."
            table.errors.stop(0, message, code="conflicting_options")
        else:
            table.errors.unit = "row"
            table.add_batch(self.data.with_row_index(TABLE_LINE, 1))
        table.finish_loading()
        return table, location

    def read_mappings(self, options: ImportOptions) -> list[ColumnMapping]:
        """Return a mapping for each run. Criteria are chosen once, so that they are the same in every run."""
        table, location = self.load_table(options, lambda field: _is_descriptive(field, options))
        key = identity.choose_case_key(table)
        notes = totals.drop_non_case_rows(table, key)
        key, remedy = _replace_unusable_ids(table, key)
        run_fields = [table.require_field("--run", name) for name in options.runs]
        trial_field = repeats.choose_trial_field(table)
        group_field = table.require_field("--group", options.group) if options.group else None
        slice_fields = [table.require_field("--slice", name) for name in options.slices]

        preference, class_fields = preferences.choose_fields(table), classes.choose_fields(table)
        if preference and trial_field == preference.shown_first:
            trial_field = None

        row_keys = identity.identify_cases(table, key)
        if run_fields:
            row_keys = row_keys.with_columns(run=repeats.read_run_names(table, run_fields))
        has_trial_numbers = False
        if trial_field:
            trials, has_trial_numbers = repeats.read_trials(table, trial_field)
            row_keys = row_keys.with_columns(trial=trials)
            notes += _describe_pooled_systems(trial_field)
        if preference and preference.shown_first:
            trial_keys = preferences.read_trials(
                table, preference.shown_first, row_keys.get_column("trial", default=None)
            )
            row_keys, has_trial_numbers = row_keys.with_columns(trial_keys), False
        labels = classes.read_labels(table, class_fields.expected) if class_fields else None
        reference_fields = [class_fields.expected] if class_fields else case_digests.choose_reference_fields(table)
        if reference_fields:
            references = (
                case_digests.compute_checksums(table, reference_fields)
                if labels is None
                else classes.digest_labels(labels)
            )
            row_keys = row_keys.with_columns(reference=references)
            if not key.ids:
                row_keys = identity.separate_by_reference(row_keys)
        repeats.require_distinct_rows(
            table, key, row_keys.drop("reference", strict=False), lambda: self.load_table(options, lambda _: True)[0]
        )

        attempts = AttemptColumns(row_keys.with_columns(attempt=table.read_field(TABLE_LINE)))
        id_field = table.find_filled_field(table.preset.ids)
        role_fields = {*key.fields, *run_fields, *filter(None, (id_field, trial_field, group_field))}
        role_fields |= {*(preference.fields if preference else ()), *(class_fields or ())}
        reserved_fields = {*role_fields, *slice_fields, *case_digests.list_text_fields(table)}
        judge_fields = judge_columns.find_judge_columns(table, role_fields)
        reserved_fields |= {column.field for column in judge_fields}
        slice_values = categories.read_slices(
            table, [field for field in slice_fields if field not in (class_fields or ())]
        )
        derived = preferences.read_metrics(table, preference) if preference else []
        if class_fields and labels is not None:
            if CLASS_SLICE in slice_values:
                message = f"--expected gives the slice '{CLASS_SLICE}', and so does a --slice. Rename that column."
                table.errors.stop(0, message, code="duplicate_column")
            slice_values[CLASS_SLICE] = labels
            derived.append(classes.read_metric(table, class_fields, labels))
        mapped = map_metrics(table, reserved_fields, key.ids or key.inputs, attempts, judge_fields, derived)
        details = {name: attempts.add_column(values) for metric in derived for name, values in metric.details.items()}
        if "trial_name" in row_keys:
            details["trial_name"] = pl.col("trial_name")
        criterion_names = {str(metric.name) for metric in mapped.metrics}
        has_references = bool(reference_fields) and criterion_names.isdisjoint(
            map(headers.derive_criterion_name, reference_fields)
        )
        input_digest = NO_TEXT
        if key.ids and (question_field := case_digests.choose_question_field(table)):
            input_digest = attempts.add_column(case_digests.compute_checksums(table, [question_field]))
        group = attempts.add_column(categories.read_groups(table, group_field)) if group_field else NO_TEXT
        slices = {name: attempts.add_column(values) for name, values in slice_values.items()}
        suggested_slices: tuple[str, ...] = ()
        if options.is_proposal:
            suggested_slices = categories.suggest_slices(table, row_keys.select("name", "digest"), role_fields)
        pinned = location | self._pin_row_options(table, key, trial_field)
        for fields in (preference, class_fields):
            pinned |= fields.keywords if fields else {}
        mapping = ColumnMapping(
            table.origin,
            attempts.frame.lazy(),
            pl.LazyFrame(),
            mapped.metrics,
            digest=pl.col("digest"),
            remedy=remedy,
            trial=pl.col("trial") if "trial" in row_keys else NO_TEXT,
            trial_numbering="shared" if has_trial_numbers else None,
            error=mapped.error,
            group=group,
            slices=slices,
            details=details,
            scales=mapped.scales,
            input_digest=input_digest,
            reference_digest=pl.col("reference") if has_references else NO_TEXT,
            traits=mapped.traits,
            undeclared=mapped.undeclared,
            pinned=pinned | mapped.pinned,
            suggested_slices=suggested_slices,
            notes=[*mapped.notes, *notes],
            other_ids=_list_alternative_keys(table, key),
        )
        if not run_fields:
            return [mapping]
        run_names = row_keys["run"].unique(maintain_order=True)
        return [replace(mapping, where=pl.col("run") == name, system=name) for name in run_names]

    def _pin_row_options(self, table: Table, key: CaseKey, trial_field: str | None) -> ImportKeywords:
        """Return the keywords, beyond `user_options`, that give the same rows, runs, cases and trials."""
        options, user_options = table.options, self.user_options
        pinned = ImportKeywords()
        if options.rows != user_options.rows:
            pinned["rows"] = options.rows
        if options.runs != user_options.runs:
            pinned["runs"] = list(options.runs)
        if trial_field and not user_options.trial:
            pinned["trial"] = trial_field
        # No keyword says that the input replaces only those ids that a tool generated, so that default is not pinned.
        if not (identity.falls_back_to_input(table, key) or user_options.ids or user_options.inputs):
            if key.ids:
                pinned["ids"] = key.ids
            if key.inputs:
                pinned["inputs"] = key.inputs
        return pinned


def _is_descriptive(field: str, options: ImportOptions) -> bool:
    """Return whether the reader needs `field` although no option names it."""
    if roles.is_question(field) or roles.is_reference(field):
        return True
    if options.from_tool == "table" and (judge_columns.is_judge_field(field) or column_names.is_answer_key(field)):
        return True
    is_guessed = options.from_tool == "table" and not options.declarations
    if (is_guessed or options.preference) and preferences.may_be_needed(field):
        return True
    if is_guessed and classes.may_hold_classes(field):
        return True
    if roles.is_run(field):
        return options.from_tool != "table"
    is_metadata = headers.normalize_name(field) in categories.METADATA_COLUMNS
    return options.is_proposal and (roles.is_category(field) or is_metadata)


def _replace_unusable_ids(table: Table, key: CaseKey) -> tuple[CaseKey, str]:
    """Return `key`, or a digest if its default id numbers the rows or holds content, and how to get names instead."""
    remedy = "To see names instead, add a column of ids and give it as --id."
    if table.options.ids or not key.ids:
        return key, remedy
    if question_field := positions.find_question_key(table, key.ids[0]):
        remedy = f"If a case keeps its number in every run, give --id {format_command(key.ids)}."
        return CaseKey([], [question_field]), remedy
    if not key.inputs and identity.holds_content(key.ids[0], identity.read_labels(table, key.ids[0])):
        return CaseKey([], key.ids), remedy
    return key, remedy


def _describe_pooled_systems(trial_field: str) -> list[str]:
    if not roles.is_run(trial_field):
        return []
    field = headers.format_names([trial_field])
    return [f"The values of {field} are pooled as trials. If they are different systems, give --run {field} instead."]


def _list_alternative_keys(table: Table, key: CaseKey) -> tuple[str, ...]:
    """Return the flags to suggest if two runs share no case.

    A question that replaced row numbers is listed too, since the other run may have kept its ids.
    """
    candidates = identity.list_key_candidates(table)
    if not key.ids and not table.options.inputs and table.find_filled_field(table.preset.ids):
        candidates = [("--input", key.inputs[0]), *candidates]
    else:
        candidates = [(flag, name) for flag, name in candidates if name not in key.fields]
    return tuple(dict.fromkeys(f"{flag} {quote_text(name)}" for flag, name in candidates))
