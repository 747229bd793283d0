"""Importing a filled sheet, or labels made elsewhere, after checking them against the runs that they label."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

import polars as pl

from oloproof import limits
from oloproof.errors import InputError
from oloproof.ingest import checks
from oloproof.ingest.checks import Check
from oloproof.io import cell_parsing
from oloproof.io.error_collector import ErrorCollector
from oloproof.judges import preference_labels, sampling
from oloproof.judges.answers import has_trials, select_first_trials
from oloproof.judges.blinding import mark_unblinded_labels
from oloproof.judges.criteria import is_at_ends, resolve_sheet_criterion
from oloproof.judges.label_repository import LabelRepository
from oloproof.judges.paired_labels import PairedDraw, load_judge_changes
from oloproof.judges.spreadsheet_text import can_be_reformatted
from oloproof.model.columns import LABEL_SHEET_COLUMNS
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.judge import LabelSample
from oloproof.model.run import RunImport
from oloproof.safe_text import quote_text
from oloproof.stats.label_correction import Weighting
from oloproof.store import labels as label_store
from oloproof.store import references
from oloproof.store.directory import Store
from oloproof.store.labels import ANSWER

col = pl.col

_NO_PAIRED_DRAW = {name: pl.lit(None, label_store.SCHEMA[name]) for name in ("paired_draw", "is_extra", "is_identical")}
_DRAW_COLUMNS = tuple(_NO_PAIRED_DRAW)
_EDITED_SHEET_REMEDY = "Leave that column as exported, and sort whole rows only."
_ROW_CHECKS = (
    checks.NOT_A_VERDICT,
    checks.NOT_A_NUMBER,
    Check(
        col("is_score") & col("verdict").is_not_null(),
        "pass or fail cannot check the score {criterion}. Write a number from {low:.15g} to {high:.15g} "
        "in a 'score' column.",
        code="label_kind_mismatch",
    ),
    Check(
        ~col("is_score") & col("value").is_not_null(),
        "{criterion} is a verdict, which a score cannot check. Write pass or fail in a 'passed' column.",
        code="label_kind_mismatch",
    ),
    checks.OFF_SCALE,
    checks.AMBIGUOUS_COMMA,
    Check(
        col("token").is_not_null() & col("matched_id").is_null(),
        "the case {case_id} is not the one that was drawn for this row. " + _EDITED_SHEET_REMEDY,
        code="sheet_edited",
    ),
    Check(col("case_id").is_null(), "the case_id is empty. Give the id of the labelled case.", code="missing_case_id"),
    Check(
        col("matched_id").is_null(),
        "the run has no case {case_id} under {criterion}. Check the id, and that this is the right run.",
        code="unknown_case",
    ),
    Check(
        ~col("is_known_trial"),
        "the case {case_id} has no trial {trial}. Name one of its trials, or none for their mean.",
        code="unknown_trial",
    ),
    Check(
        col("labelled_by").str.len_bytes() > limits.NAME_BYTES,
        f"labelled_by is over the limit of {limits.NAME_BYTES} bytes. Give a name only.",
        code="limit_exceeded",
    ),
)
_CONFLICT_CHECK = Check(
    col("value") != col("first_value"),
    "the case {case_id} has a different label at line {first_line}. Keep one, or tell the two people "
    "apart in a labelled_by column.",
    code="conflicting_labels",
)


def parse_rows(blocks: Iterable[pl.DataFrame], default_labeller: str | None, errors: ErrorCollector) -> pl.DataFrame:
    """Return the non-blank rows of a sheet's `blocks` of cells, with `score` as `value` and `passed` as `verdict`."""
    frames = [
        cell_parsing.add_absent_columns(block, LABEL_SHEET_COLUMNS).select("line", *LABEL_SHEET_COLUMNS)
        for block in blocks
    ]
    if not frames:
        errors.stop(0, "has no rows. Export the sheet again.", code="file_empty")
    cells = pl.concat(frames)
    values, thousands = cell_parsing.parse_scores(cells["score"])
    text_columns = [
        cell_parsing.normalize_text(cells[name]).replace("", None)
        for name in ("run_id", "criterion", "case_id", "trial", "winner", "labelled_by", "draw")
    ]
    verdicts = cells.select(col("passed").unique()).with_columns(
        verdict=cell_parsing.parse_verdict(cell_parsing.strip_cell("passed"))
    )
    return (
        cells.with_columns(*text_columns, value=values, thousands=thousands)
        .join(verdicts, on="passed", how="left", maintain_order="left")
        .filter(pl.any_horizontal(col("run_id", "criterion", "case_id", "value", "verdict", "winner").is_not_null()))
        .with_columns(col("labelled_by").fill_null(pl.lit(default_labeller, pl.String)))
    )


class LabelImporter:
    """Checks sheets one at a time, and then stores the labels of all of them in `store`.

    `default_run` is the reference of the run for rows with no `run_id`. `is_random_sample` is the user's statement
    that rows which oloproof did not draw are a blind random sample.
    """

    def __init__(self, store: Store, default_run: str | None, is_random_sample: bool) -> None:
        self._store = store
        self._default_run = default_run
        self._is_random_sample = is_random_sample
        self._errors = ErrorCollector("the labels")
        self._labels: list[pl.DataFrame] = []
        self._samples: dict[tuple[str, str, str | None], LabelSample] = {}
        self._repository = LabelRepository(store)
        self._shown_times = label_store.load_shown_times(store)
        self._runs_by_reference: dict[str, RunImport] = {}

    def add_sheet(self, rows: pl.DataFrame, errors: ErrorCollector) -> None:
        """Check `rows`, which come from `parse_rows`, and raise InputError through `errors` if any is invalid."""
        self._errors = errors
        rows = self._parse_draw_cells(rows)
        frames, samples = [], []
        for partition in rows.partition_by("run_id", "criterion", "token"):
            labels, sample = self._convert_partition(partition)
            frames.append(labels.with_columns(token=pl.lit(partition["token"][0], pl.String)))
            samples.append(sample)
            self._samples.setdefault((sample.run, sample.criterion.name, partition["token"][0]), sample)
        self._errors.raise_any()
        if not any(sample.labels for sample in samples):
            is_preference = any(sample.criterion.is_preference for sample in samples)
            columns = "'winner'" if is_preference else "'passed' or 'score'"
            self._errors.stop(
                0,
                f"holds no labels. Fill in the {columns} column, save the file, and import it again.",
                code="no_labels",
            )
        self._labels.append(pl.concat(frames))
        _deduplicate_labels(pl.concat(self._labels), self._errors)
        if self._default_run and self._resolve_run(self._default_run).id not in {sample.run for sample in samples}:
            self._errors.stop(
                0,
                f"its run_id column names another run than --run {quote_text(self._default_run)}. Leave --run out.",
                code="conflicting_options",
            )

    def store_labels(self) -> tuple[tuple[LabelSample, ...], int]:
        """Store all labels. Return a sample for each run, criterion and draw, and the number of new labels."""
        all_labels, samples = pl.concat(self._labels), []
        is_labelled = col("value").is_not_null() | col("is_identical").fill_null(False)
        # A case that one person's sheet lacks is not unlabelled if another's has it.
        all_labels = all_labels.filter(is_labelled | ~is_labelled.any().over("run_id", "criterion", "token", "case_id"))
        for (run_id, name, token), sample in self._samples.items():
            rows = all_labels.filter(col("token").eq_missing(token), run_id=run_id, criterion=name)
            unlabelled_count = rows.filter(~is_labelled)["case_id"].n_unique()
            unblinded_count = int((~rows["blind"]).sum()) if sample.blind else 0
            samples.append(
                replace(sample, labels=rows["value"].count(), unlabelled=unlabelled_count, swayed=unblinded_count)
            )
        return tuple(samples), label_store.add_labels(self._store, _deduplicate_labels(all_labels, self._errors))

    def _parse_draw_cells(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Replace `draw` by the groups of `DRAW_CELL_PATTERN`. Either every row has a valid cell, or none has any."""
        is_drawn_sheet = rows["draw"].count() > 0
        rows = rows.with_columns(col("draw").str.extract_groups(sampling.DRAW_CELL_PATTERN)).unnest("draw")
        if is_drawn_sheet and rows["token"].has_nulls():
            self._errors.stop(
                rows.filter(col("token").is_null())["line"][0],
                f"the 'draw' cell is empty or was changed, so this row was not drawn. {_EDITED_SHEET_REMEDY}",
                code="sheet_edited",
            )
        return rows

    def _resolve_run(self, reference: str | None) -> RunImport:
        reference = reference or self._default_run
        if not reference:
            raise InputError("the labels do not say which run they are for. Name it with --run.", code="missing_option")
        if reference not in self._runs_by_reference:
            self._runs_by_reference[reference] = references.resolve_reference(self._store, reference)
        return self._runs_by_reference[reference]

    def _convert_partition(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, LabelSample]:
        """Return the labels to store for `rows`, which share one run, criterion and token, and their counts.

        For a blind sample, each sampled case with no label is included with a null `value`.
        """
        first_row = rows.row(0, named=True)
        try:
            run = self._resolve_run(first_row["run_id"])
            criterion = resolve_sheet_criterion(run.run, first_row["criterion"] or "")
            trials = self._repository.load_trials(run, criterion.name)
            draw = _verify_draw(rows, run, criterion) if first_row["token"] else None
            drawn_cases = self._repeat_draw(draw, rows, run, criterion) if draw else None
        except InputError as error:
            self._errors.stop(first_row["line"], str(error), code=error.code)
        first_trials = select_first_trials(trials)
        if drawn_cases is None:
            rows = _match_stated_trials(_match_by_id(rows, first_trials), trials)
        else:
            rows = _assign_drawn_trials(_match_by_position(rows, drawn_cases), first_trials)
        if criterion.kind is CriterionKind.SCORE and is_at_ends(trials["value"], criterion):
            rows = _convert_verdicts(rows, criterion)
        if criterion.is_preference:
            is_candidate_a = None
            if draw and draw.is_shuffled:
                is_candidate_a = preference_labels.assign_sides(rows["matched_id"], draw.seed, trials)
            rows = rows.with_columns(criterion=pl.lit(criterion.name))
            rows = preference_labels.convert_winners(rows, is_candidate_a, self._errors)
        valid_rows = _validate_rows(rows, criterion, self._errors)
        labels = valid_rows.drop_nulls("value")

        if drawn_cases is not None:
            is_blind, sampled_answers = True, first_trials.join(drawn_cases, on="case_id", how="semi")
        elif self._is_random_sample:
            is_blind, sampled_answers = True, valid_rows
        else:
            is_blind = first_trials.drop_nulls("value").join(labels, on="case_id", how="anti").is_empty()
            sampled_answers = first_trials if is_blind else first_trials.clear()
        unlabelled = sampled_answers.select(ANSWER).join(labels, on="case_id", how="anti").unique()
        rows_to_store = pl.concat([labels, unlabelled], how="diagonal").with_columns(
            run_id=pl.lit(run.id), criterion=pl.lit(criterion.name), blind=is_blind, **_NO_PAIRED_DRAW
        )
        if drawn_cases is not None:
            rows_to_store = rows_to_store.drop(_DRAW_COLUMNS).join(
                drawn_cases.select("case_id", *_DRAW_COLUMNS), on="case_id"
            )
        shown_at = self._shown_times.get(criterion.name)
        rows_to_store = mark_unblinded_labels(rows_to_store, self._repository, run, criterion.name, shown_at)
        return rows_to_store, LabelSample(run.id, criterion, labels.height, unlabelled.height, is_blind)

    def _repeat_draw(
        self, draw: sampling.Draw, rows: pl.DataFrame, run: RunImport, criterion: Criterion
    ) -> pl.DataFrame:
        """Return the cases of `draw`, which `rows` come from, with `_DRAW_COLUMNS`."""
        runs = [run, self._resolve_run(draw.other_run_id)] if draw.other_run_id else [run]
        if draw.uses_other_groups:
            runs.reverse()
        population, weighting = sampling.load_population(self._repository, runs, criterion.name), draw.weighting
        if weighting is None:
            return sampling.draw_sample(population, draw.seed, draw.size).with_columns(**_NO_PAIRED_DRAW)
        judge_changes = load_judge_changes(self._repository, runs, criterion)
        cases, rate = sampling.draw_paired_sample(population, judge_changes, draw.seed, draw.size, weighting)
        paired_draw = PairedDraw(tuple(sorted(item.id for item in runs)), draw.seed, draw.size, weighting, rate)
        identical_positions = [position for positions in _parse_skip_lists(rows) for position in positions or ()]
        return cases.with_columns(
            paired_draw=pl.lit(paired_draw.encode()), is_identical=col("position").is_in(identical_positions)
        )


def _verify_draw(rows: pl.DataFrame, run: RunImport, criterion: Criterion) -> sampling.Draw:
    """Return the draw whose token `rows` share, or raise InputError if a checksum does not match."""
    row = rows.row(0, named=True)
    other_run_id = None if row["other_run"] == sampling.SINGLE_RUN else "run_" + row["other_run"]
    weighting = Weighting(int(row["judge_weight"]) / 10, int(row["oversampling"])) if row["judge_weight"] else None
    parameters = run.id, other_run_id, criterion.name, int(row["seed"]), int(row["size"])
    draws = (
        sampling.Draw(*parameters, uses_other_groups, weighting, is_shuffled)
        for uses_other_groups, is_shuffled in product((False, True), repeat=2)
    )
    draw = next((draw for draw in draws if draw.token == row["token"]), None)
    if draw is None or None in _parse_skip_lists(rows):
        raise InputError(
            "the run_id, criterion or 'draw' cell was changed. Leave those columns as exported.", code="sheet_edited"
        )
    return draw


def _parse_skip_lists(rows: pl.DataFrame) -> list[list[int] | None]:
    cells = rows.select("token", "position", "skips").drop_nulls()
    return [sampling.parse_skips(token, int(position), skips) for token, position, skips in cells.iter_rows()]


def _match_by_position(rows: pl.DataFrame, drawn_cases: pl.DataFrame) -> pl.DataFrame:
    """Add `matched_id`: the case drawn at the row's `position`, if `case_id` is that id, perhaps reformatted."""
    cell, drawn_id = col("case_id"), col("matched_id")
    stripped_cell = cell.str.strip_prefix("'")
    is_same_number = stripped_cell.cast(pl.Float64, strict=False) == drawn_id.cast(pl.Float64, strict=False)
    is_any_drawn_id = stripped_cell.is_in(drawn_cases["case_id"].implode())
    is_reformatted = can_be_reformatted(drawn_id) & (~is_any_drawn_id | is_same_number)
    is_match = (cell == drawn_id) | (stripped_cell == drawn_id) | is_reformatted
    return (
        rows.with_columns(col("position").cast(pl.UInt32))
        .join(drawn_cases.select("position", matched_id="case_id"), on="position", how="left", maintain_order="left")
        .with_columns(matched_id=pl.when(is_match).then(drawn_id))
    )


def _match_by_id(rows: pl.DataFrame, cases: pl.DataFrame) -> pl.DataFrame:
    """Add `matched_id`: the row's `case_id` if it is one of `cases`, and otherwise null."""
    rows = rows.join(cases.select("case_id", matched_id="case_id"), on="case_id", how="left", maintain_order="left")
    if not rows["matched_id"].has_nulls():
        return rows
    # An exported sheet whose 'draw' column was deleted still has its apostrophes.
    stripped_cell = col("case_id").str.strip_prefix("'")
    stripped_match = pl.when(stripped_cell.is_in(cases["case_id"].implode())).then(stripped_cell)
    return rows.with_columns(col("matched_id").fill_null(stripped_match))


def _clear_trials(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(trial=pl.lit(None, pl.String), is_known_trial=True)


def _assign_drawn_trials(rows: pl.DataFrame, first_trials: pl.DataFrame) -> pl.DataFrame:
    """Set `trial` to the one that was drawn, since a spreadsheet may have reformatted that cell."""
    if not has_trials(first_trials):
        return _clear_trials(rows)
    drawn_trials = first_trials.select("trial", matched_id="case_id")
    rows = rows.drop("trial").join(drawn_trials, on="matched_id", how="left", maintain_order="left")
    return rows.with_columns(is_known_trial=True)


def _match_stated_trials(rows: pl.DataFrame, trials: pl.DataFrame) -> pl.DataFrame:
    """Add `is_known_trial`: whether the row's `trial` is empty or is one of its case's `trials`."""
    if not has_trials(trials):
        return _clear_trials(rows)
    known_trials = trials.select("trial", matched_id="case_id", is_known_trial=True)
    rows = rows.join(known_trials, on=["matched_id", "trial"], how="left", maintain_order="left")
    return rows.with_columns(col("is_known_trial").fill_null(col("trial").is_null()))


def _convert_verdicts(rows: pl.DataFrame, criterion: Criterion) -> pl.DataFrame:
    """Turn pass and fail, under `passed` or `score`, into the better and the worse end of the score `criterion`."""
    worse, better = (criterion.high, criterion.low) if criterion.direction == "max" else (criterion.low, criterion.high)
    word = pl.when(col("value").is_nan()).then(cell_parsing.parse_verdict(cell_parsing.strip_cell("score")))
    verdict = pl.coalesce(word, pl.when(col("value").is_null()).then("verdict")).fill_nan(None)
    return rows.with_columns(
        value=pl.coalesce(worse + verdict * (better - worse), "value"),
        verdict=pl.when(verdict.is_null()).then("verdict"),
    )


def _validate_rows(rows: pl.DataFrame, criterion: Criterion, errors: ErrorCollector) -> pl.DataFrame:
    """Report the `rows` that fail a check to `errors`, and return the others with their matched id and `value`."""
    rows = rows.with_columns(
        low=criterion.low, high=criterion.high, is_score=criterion.kind is not CriterionKind.PASS_FAIL
    )
    rows = rows.with_columns(checks.ALLOWED_BOUNDS)
    is_invalid = checks.has_failed_check(_ROW_CHECKS)
    checks.report_failed_rows(rows.filter(is_invalid), _ROW_CHECKS, errors)
    return rows.filter(~is_invalid).select("line", "labelled_by", "trial", case_id="matched_id", value=checks.VALUE)


def _deduplicate_labels(labels: pl.DataFrame, errors: ErrorCollector) -> pl.DataFrame:
    """Keep one row for each labeller and answer. Raise InputError if two such rows have different values."""
    key = ("run_id", "criterion", "case_id", "trial", "labelled_by", "paired_draw")
    if not labels.select(key).hash_rows().is_duplicated().any():
        return labels
    rows = labels.drop_nulls("value").with_columns(col("line", "value").first().over(key).name.prefix("first_"))
    checks.report_failed_rows(rows.filter(_CONFLICT_CHECK.fails), [_CONFLICT_CHECK], errors)
    errors.raise_any()
    return labels.sort("value", nulls_last=True).unique(key, keep="first")
