"""Reading the values that main's earlier runs gave a candidate's cases."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from oloproof.analysis.case_scores import RunScanner
from oloproof.model.criterion import Criterion
from oloproof.model.run import Run
from oloproof.stats.permutation import Matrix

MAX_GRID_CASES = 40
_MAX_KEPT_ROWS = 1 << 18
"""A larger run is scanned again for each criterion, so that memory does not grow with the length of the history."""


class HistoryReader:
    """Joins the runs that `load_run` opens to the cases of `candidate`. An edited case has no earlier value."""

    def __init__(self, load_run: Callable[[str], Run], candidate: Run) -> None:
        self._load_run, self._candidate = load_run, candidate
        self._scanners: dict[str, RunScanner] = {}
        self._trial_counts: dict[tuple[str, str], int] = {}

    def read_values(self, case_ids: pl.Series, run_ids: Sequence[str], name: str, trials: str) -> Matrix:
        """Return the value under the criterion `name` of each of `case_ids` in each of `run_ids`, or NaN.

        `trials` reduces a case's trials.
        """
        cases, columns = case_ids.to_frame("case_id").lazy(), {}
        for run_id in dict.fromkeys(run_ids):
            scores = self._get_scanner(run_id).scan_criterion(name)
            self._trial_counts[run_id, name] = scores.columns.trial_count
            values = scores.cases.select("case_id", value=scores.columns.bound_value(trials).value)
            joined = cases.join(values, on="case_id", how="left", maintain_order="left")
            columns[run_id] = joined.select("value").collect(engine="in-memory").to_series().to_numpy()
        matrix = np.full((case_ids.len(), len(run_ids)), np.nan, order="F")
        for index, run_id in enumerate(run_ids):
            matrix[:, index] = columns[run_id]
        return matrix

    def get_trial_count(self, run_id: str, name: str) -> int:
        """Return the number of trials under the criterion `name` of a run that `read_values` has read."""
        return self._trial_counts[run_id, name]

    def _get_scanner(self, run_id: str) -> RunScanner:
        if run_id in self._scanners:
            return self._scanners[run_id]
        run = self._load_run(run_id)
        scanner = RunScanner(run, self._candidate)
        if run.cases * len(run.criteria) <= _MAX_KEPT_ROWS:
            self._scanners[run_id] = scanner
        return scanner


def list_unsteady_cases(
    reader: HistoryReader, newest: Run, run_ids: Sequence[str], criterion: Criterion
) -> tuple[dict[str, list[float | None]], int]:
    """Return the values in `run_ids` of the first cases of `newest` that ever changed, and how many such cases it has.

    A lasting change comes before flakiness: the order is by total movement per unit of range, then by that range.
    """
    case_ids = RunScanner(newest).scan_criterion(criterion.name).cases.select("case_id").collect().to_series()
    values = reader.read_values(case_ids, run_ids, criterion.name, "mean")
    cases = pl.DataFrame({"case_id": case_ids, "values": values}).with_columns(pl.col("values").arr.to_list())
    scored = pl.col("values").list.eval(pl.element().fill_nan(None).drop_nulls())
    value_range = scored.list.max() - scored.list.min()
    movement = scored.list.eval(pl.element().diff().abs()).list.sum() / value_range
    unsteady = cases.filter(value_range > 0).sort(movement.round(), -value_range, "case_id")
    rows = unsteady.head(MAX_GRID_CASES).select("case_id", pl.col("values").list.eval(pl.element().fill_nan(None)))
    return dict(rows.iter_rows()), unsteady.height
