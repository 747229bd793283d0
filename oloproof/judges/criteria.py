"""Finding the criterion that a label is for."""

import polars as pl

from oloproof.errors import InputError, suggest_name
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.run import Run
from oloproof.safe_text import escape_controls, quote_text


def require_judged(criterion: Criterion) -> Criterion:
    """Return `criterion`, or raise InputError if it is a time, cost or count, which takes no labels."""
    if criterion.is_amount:
        raise InputError(
            f"{quote_text(criterion.name)} is a time, cost or count, which is measured and not judged, so it "
            "takes no labels and its rules need no validation. Label and validate only verdicts and scores.",
            code="amount_not_judged",
        )
    return criterion


def is_at_ends(values: pl.Series, criterion: Criterion) -> bool:
    """Return whether `criterion` is a verdict, or a score that has `values`, all at the ends of its scale."""
    if criterion.kind is CriterionKind.PASS_FAIL:
        return True
    if criterion.is_preference:
        return False
    return values.count() > 0 and values.is_in([criterion.low, criterion.high]).all()


def resolve_sheet_criterion(run: Run, cell: str) -> Criterion:
    """Return the criterion of `run` that a sheet's `cell` names, which may be escaped or have an apostrophe prefix.

    An empty `cell` names the run's preference, if it has exactly one.
    """
    preferences = [criterion for criterion in run.criteria.values() if criterion.is_preference]
    if not cell and len(preferences) == 1:
        return preferences[0]
    by_escaped_name = {escape_controls(name): criterion for name, criterion in run.criteria.items()}
    criterion = run.criteria.get(cell) or by_escaped_name.get(cell.removeprefix("'"))
    if criterion is None:
        raise InputError(
            f"the run has no criterion {quote_text(cell)}. {suggest_name(cell, run.criteria)}",
            code="unknown_criterion",
        )
    return require_judged(criterion)
