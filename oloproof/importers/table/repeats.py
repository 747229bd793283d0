"""Telling apart the rows of one case, as runs or as trials, and suggesting the flags that would."""

from collections.abc import Callable
from typing import NoReturn

import polars as pl

from oloproof import limits
from oloproof.importers.table import cells, headers, identity, roles
from oloproof.importers.table.hints import SoleReadingError
from oloproof.importers.table.identity import CaseKey
from oloproof.importers.table.row_paths import WILDCARD_FIELD
from oloproof.importers.table.table import Table
from oloproof.ingest import case_ids
from oloproof.ingest.metric_names import is_name
from oloproof.ingest.options import AmbiguousInputError
from oloproof.io import cell_parsing
from oloproof.io.lazy_cells import TABLE_LINE

MAX_RUNS = 500
_METRIC_NAME_COLUMNS = ("metric", "metric_name", "criterion", "evaluator", "scorer")
_MIN_ROWS_PER_CASE = 1.25
"""From this average on, repeats are the design of the table and not a few cases that share an id."""


def read_run_names(table: Table, fields: list[str]) -> pl.Series:
    """Return the name of each row's run: its values under `fields`, joined by slashes."""
    parts = [_read_run_labels(table, field) for field in fields]
    names = pl.select(pl.concat_str(parts, separator="/")).to_series()
    if names.n_unique() > MAX_RUNS:
        message = (
            f"--run {headers.format_names(fields)} gives {names.n_unique():,} runs, over the limit of {MAX_RUNS}. "
            "Name the column of the model or system."
        )
        table.errors.stop(0, message, code="limit_exceeded")
    return names


def _read_run_labels(table: Table, field: str) -> pl.Series:
    """Return the labels under `field`, with a digest for each that may be content, such as a prompt's text."""
    labels = identity.read_labels(table, field)
    if labels.has_nulls():
        _report_missing_run(table, labels)
    distinct_labels = labels.unique(maintain_order=True)
    is_respelled = ~distinct_labels.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".").is_first_distinct()
    if is_respelled.any():
        table.errors.stop(
            table.find_first_line(labels == distinct_labels.filter(is_respelled)[0]),
            f"{headers.format_names([field])} differs from an earlier row's only in letter case, letter width or a "
            "final full stop, which would make another run. Spell them alike.",
            code="misspelled_run",
        )
    may_be_content = not roles.is_run(field) and (headers.is_content(field) or roles.is_output(field))
    digests = {
        label: f"run-{case_ids.compute_digest(label)[:8]}"
        for label, is_sentence in zip(distinct_labels, identity.mark_sentences(distinct_labels), strict=True)
        if not is_name(label) or (may_be_content and is_sentence)
    }
    return labels.replace(digests)


def _report_missing_run(table: Table, labels: pl.Series) -> NoReturn:
    message = f"has nothing under {headers.format_names([labels.name])}, so its run is unknown. Name it on every row."
    table.errors.stop(table.find_first_line(labels.is_null()), message, code="missing_run")


def choose_trial_field(table: Table) -> str | None:
    if table.options.trial:
        return table.require_field("--trial", table.options.trial)
    field = table.find_filled_field(headers.TRIAL_NAMES)
    return None if field in map(table.find_field, table.options.runs) else field


def read_trials(table: Table, field: str) -> tuple[pl.Series, bool]:
    """Return each row's trial as a number, and whether `field` numbers the trials. Names, as of raters, are ranked."""
    labels = identity.read_labels(table, field)
    if labels.has_nulls():
        message = f"has no trial under {headers.format_names([field])}. Give it one."
        table.errors.stop(table.find_first_line(labels.is_null()), message, code="missing_trial")
    numbers = labels.cast(pl.Int64, strict=False)
    is_numbered = not numbers.has_nulls() and numbers.is_between(0, limits.ROWS).all()
    return numbers if is_numbered else labels.rank("dense"), is_numbered


def require_distinct_rows(
    table: Table, key: CaseKey, row_keys: pl.DataFrame, load_all_fields: Callable[[], Table]
) -> None:
    """Raise AmbiguousInputError if two of `row_keys` are equal, unless the tool writes a case's trials that way.

    `row_keys` has each row's case, and its `run` and `trial` if it has them. `load_all_fields` reads the table again
    without dropping columns, which only an error has to pay for.
    """
    row_hashes = row_keys.hash_rows()
    # Counting hashes is several times faster than comparing text.
    if row_hashes.n_unique() == row_keys.height or not row_keys.is_duplicated().any():
        return
    preset_ids = set(map(table.find_field, table.preset.ids))
    has_trials = "trial" in row_keys
    if table.preset.has_unnumbered_trials and not has_trials and preset_ids.issuperset(key.ids):
        run_fields, _ = _choose_run_fields(_read_labels(table, table), row_hashes)
        if run_fields:
            raise _build_run_error(table, run_fields)
        return

    _require_wide_format(table)
    full_table = load_all_fields()
    labels = _read_labels(full_table, table)
    run_fields, row_hashes = _choose_run_fields(labels, row_hashes)
    if run_fields:
        raise _build_run_error(table, run_fields)
    is_repeat = ~row_hashes.is_first_distinct()
    first_line = table.find_first_line(row_hashes == row_hashes.filter(is_repeat)[0])
    unit = table.errors.unit
    cause = (
        f"{table.origin}, {unit} {table.find_first_line(is_repeat)}: repeats an earlier row's case"
        f"{' and trial' if has_trials else ''}, that of {unit} {first_line}."
    )
    if flags := _suggest_flags(table, key, labels, row_hashes, has_trials):
        is_sole = flags[0] == "--trial" and roles.is_certain_trial(flags[1])
        error_type = SoleReadingError if is_sole else AmbiguousInputError
        raise error_type(
            f"{cause} Name the column that tells them apart: with --run if they come from different systems, with "
            "--trial if they are trials or raters of one case, or with another --id or --input if they are different "
            "cases.",
            flags,
        )
    for column in _read_case_rows(full_table, table, list(filter(roles.is_run, full_table.fields))):
        if column.has_nulls() and column.drop_nulls().n_unique() > 1:
            _report_missing_run(table, column)
    raise AmbiguousInputError(
        f"{cause} No column but their results tells them apart. Delete one, give each its own id, or number the "
        "trials of each case in a column called trial.",
        [],
    )


def _require_wide_format(table: Table) -> None:
    for name in table.columns:
        if headers.normalize_name(name) in _METRIC_NAME_COLUMNS:
            raise AmbiguousInputError(
                f"{table.origin}: has one row per metric, named under {headers.format_names([name])}, and --from reads "
                "a column per metric. Make it a score file: call its columns case_id, criterion and score (or passed), "
                "add score_min and score_max for scores, and import it without --from.",
                [],
            )


def _read_labels(source_table: Table, table: Table) -> list[pl.Series]:
    """Return each field of `source_table` that is filled on every row of `table` and is not a result of the run."""
    fields = [
        field
        for field in source_table.fields
        if headers.is_safe_to_show(field)
        and not roles.is_output(field)
        and not roles.is_ignored(field, table.options.ignore)
        and field not in table.options.fields
    ]
    columns = _read_case_rows(source_table, table, fields)
    return [column for column in columns if not column.has_nulls() and not _may_be_metric(column)]


def _read_case_rows(source_table: Table, table: Table, fields: list[str]) -> list[pl.Series]:
    """Return the labels under `fields` of `source_table`, on the rows that `table` has kept."""
    is_case_row = pl.col(TABLE_LINE).is_in(table.read_field(TABLE_LINE).implode())
    return list(map(cells.parse_labels, source_table.rows.filter(is_case_row).select(fields).collect()))


def _may_be_metric(column: pl.Series) -> bool:
    name = column.name
    if roles.is_run(name) or roles.is_turn(name) or roles.is_id(name) or roles.is_reference(name):
        return False
    # A column that is called `judge` more often holds a judge's scores than its name.
    if roles.is_trial(name) and headers.get_leaf_name(name) not in ("judge", "grader"):
        return column.str.contains(r"(?i)^(\d*[.,]\d+|true|false|pass|fail)$").any()
    return not cell_parsing.parse_metric_cells(column.unique(), {}).is_text


def _combine_hashes(row_hashes: pl.Series, column: pl.Series) -> pl.Series:
    return pl.DataFrame({"row": row_hashes, "column": column}).hash_rows()


def _choose_run_fields(labels: list[pl.Series], row_hashes: pl.Series) -> tuple[list[str], pl.Series]:
    """Return those of `labels` that name a system and vary within many cases, and `row_hashes` combined with them."""
    fields = []
    for column in labels:
        if roles.is_run(column.name) and column.n_unique() <= MAX_RUNS:
            combined_hashes = _combine_hashes(row_hashes, column)
            if combined_hashes.n_unique() >= _MIN_ROWS_PER_CASE * row_hashes.n_unique():
                fields.append(column.name)
                row_hashes = combined_hashes
    return fields, row_hashes


def _build_run_error(table: Table, run_fields: list[str]) -> SoleReadingError:
    return SoleReadingError(
        f"{table.origin}: has a row for each case and each value of {headers.format_names(run_fields)}. Split it into "
        "runs with --run, so that different systems are not pooled.",
        [word for field in run_fields for word in ("--run", field)],
    )


def _suggest_flags(
    table: Table, key: CaseKey, labels: list[pl.Series], row_hashes: pl.Series, has_trials: bool
) -> list[str]:
    """Return the flags that name the one of `labels` that best tells equal `row_hashes` apart, or none."""
    columns = [column for column in labels if _combine_hashes(row_hashes, column).is_unique().all()]
    columns.sort(key=pl.Series.n_unique)
    if not has_trials and (trial_columns := [column for column in columns if roles.is_trial(column.name)]):
        return ["--trial", trial_columns[0].name]
    case_count = row_hashes.n_unique()
    for column in columns:
        name = column.name
        is_case_part = (
            roles.is_category(name) or roles.is_turn(name) or roles.is_question(name) or roles.is_reference(name)
        )
        is_shared = column.n_unique() * 2 <= column.len()
        is_inner_id = roles.is_id(name) and name != WILDCARD_FIELD
        has_few_repeats = column.len() < _MIN_ROWS_PER_CASE * case_count
        if is_case_part or (is_shared and (has_few_repeats or is_inner_id)):
            key_flags = [] if table.options.ids or table.options.inputs else key.flags
            is_id = key.ids and not identity.holds_content(name, column)
            return [*key_flags, "--id" if is_id else "--input", name]
        # Unlike --trial, --run pools nothing if the guess is wrong.
        if is_shared and column.n_unique() <= MAX_RUNS:
            return ["--run", name]
    return []
