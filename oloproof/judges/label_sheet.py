"""Drawing the sheet on which people label a blind random sample, and splitting it among them."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress, pairwise

import polars as pl

from oloproof import limits
from oloproof.errors import InputError, suggest_name
from oloproof.files import PathLike
from oloproof.importers.content_reader import Texts, read_content
from oloproof.io.header import normalize_column_name
from oloproof.judges import sampling
from oloproof.judges.answer_pairs import read_answer_pairs, shuffle_answers
from oloproof.judges.answers import has_trials, select_first_trials
from oloproof.judges.case_attributes import count_groups
from oloproof.judges.criteria import is_at_ends, require_judged
from oloproof.judges.label_repository import LabelRepository
from oloproof.judges.paired_labels import load_judge_changes
from oloproof.judges.preference_labels import ANSWER_COLUMNS, assign_sides
from oloproof.judges.sheet_files import RESERVED_COLUMNS, LabelSheet
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.judge import LabelSample
from oloproof.model.preference import BASELINE_ANSWER
from oloproof.model.run import RunImport
from oloproof.safe_text import escape_controls, quote_text
from oloproof.stats.label_correction import Weighting

_LABEL_COLUMNS = {CriterionKind.PASS_FAIL: "passed", CriterionKind.SCORE: "score", CriterionKind.PREFERENCE: "winner"}
_MAX_EXTRA_FIELDS = 50
_READ_AHEAD_FACTOR = 20
_MAX_CELL_LENGTH = 32_000
"""In UTF-16 code units. An Excel cell holds 32,767, and the truncation notice needs some of them."""


def draw_sheet(
    runs: Sequence[RunImport],
    criterion_name: str,
    sample_size: int,
    seed: int,
    correlations: Mapping[str, float | None],
    export_files: Sequence[PathLike] = (),
    extra_fields: Sequence[str] = (),
) -> tuple[LabelSheet, tuple[LabelSample, ...]]:
    """Return a sheet of randomly drawn cases, and the sample of each run.

    With two `runs`, the same cases are drawn for both. With `export_files`, the files that the runs were imported
    from, the sheet shows each case's question, answer and reference, and its `extra_fields`, and leaves out a case
    whose two answers are identical. `correlations` has each validated judge's, by evaluator id; a good judge's changes
    are oversampled. The two answers of a preference are shown in a random order.
    """
    _validate_extra_fields(extra_fields, export_files)
    _validate_sample_arguments(len(runs), sample_size, seed)
    criterion = _resolve_common_criterion(runs, criterion_name)
    runs = list({run.id: run for run in runs}.values())
    if len(runs) == 2 and criterion.is_measured_from_even:
        raise InputError(
            f"{quote_text(criterion_name)} is a preference, so one run holds both answers. Draw a sheet from one run.",
            code="invalid_argument",
        )
    repository = LabelRepository(None)
    population = sampling.load_population(repository, runs, criterion_name)
    if population.is_empty():
        raise InputError(
            f"the two runs share no case under {quote_text(criterion_name)}. Draw a sheet for each.",
            code="no_shared_case",
        )
    is_pair = len(runs) == 2
    weighting = Weighting()
    if is_pair and sample_size < population.height and not count_groups(population):
        weighting = Weighting.from_correlation(correlations.get(criterion.evaluator_id))
    judge_changes = load_judge_changes(repository, runs, criterion) if weighting.oversampling else pl.DataFrame()

    def draw_cases(size: int) -> pl.DataFrame:
        return sampling.draw_paired_sample(population, judge_changes, seed, size, weighting)[0]

    # Identical answers are known only once their text is read, so more cases are read than will be on the sheet.
    cases = draw_cases(sample_size * (_READ_AHEAD_FACTOR if is_pair and export_files else 1))
    texts: Texts = {}
    if export_files:
        samples = _add_trials(repository, runs, cases, criterion_name)
        read_texts = read_answer_pairs if criterion.is_preference else read_content
        texts = read_texts(samples, criterion_name, export_files, list(dict.fromkeys(extra_fields)))
    is_identical = _find_identical_answers(texts) if is_pair and texts else pl.repeat(False, cases.height, eager=True)
    drawn_count = draw_cases(_count_cases_to_draw(is_identical, sample_size)).height
    is_listed = ~is_identical & (cases["position"] <= drawn_count)
    listed_cases = cases.filter(is_listed)
    listed_texts = {name: list(compress(cells, list(is_listed) * len(runs))) for name, cells in texts.items()}
    is_uniform = not weighting.oversampling and listed_cases.height == drawn_count
    draw = sampling.Draw("", None, criterion_name, seed, drawn_count, weighting=None if is_uniform else weighting)
    samples = _add_trials(repository, runs, listed_cases, criterion_name)
    if criterion.is_preference and export_files:
        is_candidate_a = pl.concat(
            assign_sides(cases["case_id"], seed, repository.load_trials(run, criterion_name)) for run, cases in samples
        )
        listed_texts, draw = shuffle_answers(listed_texts, is_candidate_a.to_list()), replace(draw, is_shuffled=True)
    rows = _build_rows(samples, criterion, draw, _build_content_columns(listed_texts))
    is_binary = all(is_at_ends(repository.load_trials(run, criterion_name)["value"], criterion) for run in runs)
    sample = LabelSample("", criterion, 0, listed_cases.height, identical=drawn_count - listed_cases.height)
    sample = replace(sample, groups=count_groups(listed_cases), all_groups=count_groups(population))
    return LabelSheet(rows, criterion, is_binary), tuple(replace(sample, run=run.id) for run in runs)


def _add_trials(
    repository: LabelRepository, runs: Sequence[RunImport], cases: pl.DataFrame, criterion_name: str
) -> list[tuple[RunImport, pl.DataFrame]]:
    """Return each of `runs` with the `position`, `case_id` and `trial` to label of each of `cases`."""
    samples = []
    for run in runs:
        trials = select_first_trials(repository.load_trials(run, criterion_name)).select("case_id", "trial")
        samples.append((run, cases.select("position", "case_id").join(trials, on="case_id", maintain_order="left")))
    return samples


def _find_identical_answers(texts: Texts) -> pl.Series:
    """Return whether both runs answered each case alike. If they did for all, none is, so that there is a sheet."""
    answers = list(zip(*(texts[name] for name in ("answer", BASELINE_ANSWER) if name in texts), strict=True))
    before, after = answers[: len(answers) // 2], answers[len(answers) // 2 :]
    is_identical = pl.Series([bool(old[0].strip()) and old == new for old, new in zip(before, after, strict=True)])
    return is_identical & (not is_identical.all())


def _count_cases_to_draw(is_identical: pl.Series, sample_size: int) -> int:
    """Return the largest number of leading cases of which at most `sample_size` are not identical."""
    return int(((~is_identical).cum_sum() <= sample_size).sum())


def split_sheet(sheet: LabelSheet, labellers: Sequence[str], overlap: int) -> list[LabelSheet]:
    """Return a sheet for each of `labellers`, or `sheet` if there are none. All get its first `overlap` cases.

    The other cases are dealt in turn, and a case's rows for two runs go to the same person.
    """
    case_count = sheet.rows["case_id"].n_unique()
    if overlap and len(labellers) < 2:
        raise InputError("--overlap goes with two or more --labeller names. Add them.", code="missing_option")
    if not 0 <= overlap <= case_count or len(labellers) > case_count:
        raise InputError(
            f"--overlap must be at least 0, and neither it nor the number of labellers may exceed the {case_count:,} "
            f"drawn cases, got {overlap} and {len(labellers)}.",
            code="invalid_argument",
        )
    case_index = pl.col("case_id").rle_id().cast(pl.Int64)
    sheets = []
    for index, labeller in enumerate(labellers):
        rows = sheet.rows.filter((case_index < overlap) | ((case_index - overlap) % len(labellers) == index))
        sheets.append(replace(sheet, rows=rows.with_columns(labelled_by=pl.lit(labeller)), labeller=labeller))
    return sheets or [sheet]


def _validate_extra_fields(extra_fields: Sequence[str], export_files: Sequence[PathLike]) -> None:
    if extra_fields and not export_files:
        raise InputError(
            "--show takes a field from the run's export. Name that file with --with.", code="missing_option"
        )
    if len(extra_fields) > _MAX_EXTRA_FIELDS:
        raise InputError(
            f"--show is given {len(extra_fields)} times, which is over the limit of {_MAX_EXTRA_FIELDS}. "
            "Name a field that holds several.",
            code="limit_exceeded",
        )
    for name in extra_fields:
        if normalize_column_name(name) in {*RESERVED_COLUMNS, "note"}:
            raise InputError(
                f"--show {quote_text(name)}: the sheet has a column of its own by that name. Leave it out, or give the "
                "field's whole path, such as vars.question.",
                code="reserved_sheet_column",
            )


def _validate_sample_arguments(run_count: int, sample_size: int, seed: int) -> None:
    if run_count not in (1, 2):
        raise InputError(f"a sheet is drawn from one run or from two, got {run_count}.", code="invalid_argument")
    if not 1 <= sample_size <= sampling.MAX_SAMPLE_SIZE:
        raise InputError(
            f"--sample must be from 1 to {sampling.MAX_SAMPLE_SIZE:,}, got {sample_size}.", code="invalid_argument"
        )
    if not 0 <= seed <= sampling.MAX_SEED:
        raise InputError(f"--seed must be from 0 to {sampling.MAX_SEED:,}, got {seed}.", code="invalid_argument")


def _resolve_common_criterion(runs: Sequence[RunImport], name: str) -> Criterion:
    """Return the criterion `name`, which all `runs` must have, with one evaluator."""
    for run in runs:
        if name not in run.run.criteria:
            raise InputError(
                f"{run.origin} has no criterion {quote_text(name)}. {suggest_name(name, run.run.criteria)}",
                code="unknown_criterion",
            )
    criteria = [require_judged(run.run.criteria[name]) for run in runs]
    if criteria[0] != criteria[-1]:
        raise InputError(
            f"the two runs measure {quote_text(name)} with different evaluators. Draw a sheet for each.",
            code="criterion_mismatch",
        )
    return criteria[0]


def _truncate_cell(text: str, max_length: int) -> str | None:
    """Return `text` escaped and cut to `max_length` UTF-16 code units, or None if it is blank."""
    text = re.sub("\r\n?", "\n", text).strip()
    escaped = re.sub("[^\n\t]+", lambda match: escape_controls(match[0]), text[: max_length + 1])
    encoded, max_bytes = escaped.encode("utf-16-le"), 2 * max_length
    if len(encoded) <= max_bytes:
        return escaped or None
    return encoded[:max_bytes].decode("utf-16-le", "ignore") + f"\n[cut here: {len(text):,} characters in all]"


def _build_content_columns(texts: Texts) -> list[pl.Series]:
    """Return the non-blank columns of `texts`, truncated so that a row stays within an import's line limit."""
    columns = {name: cells for name, cells in texts.items() if name in ANSWER_COLUMNS or any(map(str.strip, cells))}
    max_length = min(_MAX_CELL_LENGTH, limits.LINE_BYTES // (4 * max(len(columns), 1)))
    return [
        pl.Series(escape_controls(heading), [_truncate_cell(text, max_length) for text in cells], pl.String)
        for heading, cells in columns.items()
    ]


def _build_rows(
    samples: Sequence[tuple[RunImport, pl.DataFrame]],
    criterion: Criterion,
    draw: sampling.Draw,
    content_columns: list[pl.Series],
) -> pl.DataFrame:
    """Return the sheet's rows. `content_columns` has a cell for each row of `samples`, one run after another."""
    baseline, seed = samples[0][0], draw.seed
    frames = []
    for run, cases in samples:
        other_run_id = next((other.id for other, _ in samples if other.id != run.id), None)
        uses_other_groups = run.id != baseline.id and "group" in baseline.run.columns
        token = replace(draw, run_id=run.id, other_run_id=other_run_id, uses_other_groups=uses_other_groups).token
        cells = _format_draw_cells(token, cases["position"].to_list(), draw.size)
        frames.append(cases.with_columns(run_id=pl.lit(run.id), draw=pl.Series(cells)))
    rows, blank = pl.concat(frames), pl.lit(None, pl.String)
    answer_columns = ["case_id", "trial"] if has_trials(rows) else ["case_id"]
    sheet = rows.select(
        "run_id",
        pl.lit(criterion.name).alias("criterion"),
        *answer_columns,
        *content_columns,
        blank.alias(_LABEL_COLUMNS[criterion.kind]),
        blank.alias("labelled_by"),
        "draw",
    )
    # The order of a case's two rows must not reveal which run each is from.
    shuffle_keys = pl.Series(
        hashlib.sha256(f"{seed}:{run_id}:{case_id}".encode()).digest()
        for run_id, case_id in rows["run_id", "case_id"].rows()
    )
    return sheet[rows.select(pl.arg_sort_by("position", pl.lit(shuffle_keys))).to_series()]


def _format_draw_cells(token: str, positions: Sequence[int], drawn_count: int) -> list[str]:
    """Return the `draw` cell of each of `positions`. Any other position up to `drawn_count` is an identical case."""
    cells = []
    for previous, position in pairwise([0, *positions]):
        skip_counts = position - previous - 1, drawn_count - position if position == positions[-1] else 0
        skips = f"-{sampling.format_skips(token, position, *skip_counts)}" if any(skip_counts) else ""
        cells.append(f"{token}-{position}{skips}")
    return cells
