"""Choosing the cases of a report, reading their text, and finding what their failures share."""

from collections.abc import Callable, Mapping

import polars as pl

from oloproof.analysis import case_listing
from oloproof.analysis.failure_patterns import Contrast, find_patterns
from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.analysis.slices import list_slice_columns
from oloproof.analysis.stable_cases import BREAK_SIZE
from oloproof.importers.case_texts import TextReader
from oloproof.importers.content.text_format import join_texts
from oloproof.model.case_content import CASE_STATUSES, MAX_PAGE_CASES, CaseDetails, RunTexts
from oloproof.model.criterion import Criterion
from oloproof.model.run import Run
from oloproof.store.runs import scan_run

col = pl.col


def build_case_details(
    analysis: RunAnalysis,
    position: int,
    is_lower_better: Callable[[Criterion], bool],
    reader: TextReader,
    max_cases: int,
) -> CaseDetails:
    """Return the first `max_cases` cases of `analysis`, by status and then worst first, with their text."""
    run, baseline = analysis.imported, analysis.baseline
    if baseline:
        rows = case_listing.list_cases(analysis, is_lower_better, None, {}, False, None)
    else:
        rows = _list_run_rows(run.run)
    rows = _add_qualities(rows, analysis.criteria, is_lower_better)
    rows = _add_statuses(rows) if baseline else rows.sort("after_quality", "case_id", nulls_last=True)
    case_ids = rows["case_id"].unique(maintain_order=True)
    listed_ids = set(case_ids.head(max_cases))
    new_failures, breaks = _build_contrasts(rows)
    sampled_ids = new_failures.failures.union(new_failures.others, *(item.failures | item.others for item in breaks))
    texts = reader.read_texts(run, listed_ids | sampled_ids)
    baseline_texts: RunTexts = {}
    if baseline:
        baseline_texts = reader.read_texts(baseline.imported, listed_ids | sampled_ids.difference(texts))
    slices = rows.select("case_id", *list_slice_columns(rows.columns)).group_by("case_id").max()
    patterns = find_patterns(new_failures, breaks, slices, texts, baseline_texts, _read_groups(run.run))
    listed_rows = rows.filter(col("case_id").is_in(list(listed_ids)))
    return CaseDetails(position, case_ids.len(), listed_rows, baseline_texts, texts, patterns)


def add_text_columns(rows: pl.DataFrame, analysis: RunAnalysis, reader: TextReader) -> pl.DataFrame:
    """Return the `rows` of `list_cases` with their question and reference, and each run's answer, error and reason."""
    assert analysis.baseline is not None
    case_ids = set(rows["case_id"])
    before, after = (reader.read_texts(run.imported, case_ids) for run in (analysis.baseline, analysis))
    keys = rows.select("case_id", "criterion").rows()

    def build_column(texts: RunTexts, field: str) -> pl.Series:
        cells = (
            [
                trial.reasons.get(name, "") if field == "reason" else getattr(trial, field)
                for trial in texts.get(case_id, ())
            ]
            for case_id, name in keys
        )
        return pl.Series([join_texts(cell) or None for cell in cells], dtype=pl.String)

    columns = {field: build_column({**before, **after}, field) for field in ("question", "reference")}
    for field in ("answer", "error", "reason"):
        columns |= {f"before_{field}": build_column(before, field), f"after_{field}": build_column(after, field)}
    return rows.with_columns(**columns)


def _list_run_rows(run: Run) -> pl.DataFrame:
    """Return rows like those of `list_cases` for a run without a baseline."""
    slice_columns = [col(name).cast(pl.String).max() for name in list_slice_columns(run.columns)]
    cases = scan_run(run).group_by("case_id", col("criterion").cast(pl.String))
    no_text = pl.lit(None, pl.String)
    rows = cases.agg(*slice_columns, after=col("value").mean())
    return rows.with_columns(
        before=pl.lit(None, pl.Float64), status=no_text, on_main=no_text, case_status=no_text
    ).collect()


def _add_qualities(
    rows: pl.DataFrame, criteria: Mapping[str, Criterion], is_lower_better: Callable[[Criterion], bool]
) -> pl.DataFrame:
    """Add `before_quality` and `after_quality`, which are 1 at the best end of the scale, and null for an amount."""
    scores = {name: criterion for name, criterion in criteria.items() if not criterion.is_amount}
    worst_values = {name: item.high if is_lower_better(item) else item.low for name, item in scores.items()}
    widths = {name: criterion.width for name, criterion in scores.items()}
    worst, width = (
        col("criterion").replace_strict(values, default=None, return_dtype=pl.Float64)
        for values in (worst_values, widths)
    )
    return rows.with_columns(((col("before", "after") - worst).abs() / width).name.suffix("_quality"))


def _add_statuses(rows: pl.DataFrame) -> pl.DataFrame:
    """Give every row a `status`, add the first among each case's rows as `case_status`, and order the rows by that.

    A case that broke under more criteria comes first.
    """
    is_lost = col("before_quality").is_not_null() & col("after").is_null()
    status = pl.coalesce("status", pl.when(is_lost).then(pl.lit("missing")), pl.lit("unchanged"))
    rows = rows.with_columns(status=status.cast(pl.Enum(CASE_STATUSES)))
    rows = rows.with_columns(case_status=col("status").min().over("case_id"))
    broken_count = (col("status") == "broken").sum().over("case_id")
    return rows.sort("case_status", broken_count, descending=[False, True], maintain_order=True)


def _build_contrasts(rows: pl.DataFrame) -> tuple[Contrast, list[Contrast]]:
    """Return the new failures beside all other cases, and each criterion's broken cases beside those that could be."""
    status = col("status")
    has_fallen = (status == "flaky") & (col("before_quality") - col("after_quality") >= BREAK_SIZE)
    cases = rows.group_by("case_id").agg(is_failure=(status.is_in(["broken", "missing"]) | has_fallen).any())
    # A case that has failed on main cannot break. `on_main` is null for a graded score.
    has_failed = col("on_main").str.extract(r"^(\d+)") != col("on_main").str.extract(r"(\d+)$")
    could_break = (col("before_quality") >= BREAK_SIZE) & col("after").is_not_null() & ~has_failed.fill_null(False)
    exposed = rows.filter(could_break | (status == "broken")).with_columns(is_failure=status == "broken")
    breaks = [
        _sample_contrast(name, exposed.filter(criterion=name))
        for name in exposed.filter("is_failure")["criterion"].unique().sort()
    ]
    return _sample_contrast(None, cases), breaks


def _sample_contrast(criterion: str | None, cases: pl.DataFrame) -> Contrast:
    """Split `cases` by `is_failure`, with a pseudorandom sample of each side that has over `MAX_PAGE_CASES`."""
    failures, others = (
        frozenset(cases.filter(is_failure=is_failure).bottom_k(MAX_PAGE_CASES, by=col("case_id").hash())["case_id"])
        for is_failure in (True, False)
    )
    return Contrast(criterion, failures, others)


def _read_groups(run: Run) -> dict[str, str]:
    if "group" not in run.columns:
        return {}
    return dict(scan_run(run).select("case_id", col("group").cast(pl.String)).drop_nulls().unique().collect().rows())
