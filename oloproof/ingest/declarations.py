"""Holding a run to the project file's criteria: an undeclared one is left out, and an absent one is missing."""

from collections.abc import Sequence
from dataclasses import replace

from oloproof.errors import InputError
from oloproof.ingest.options import ImportOptions
from oloproof.model.criterion import Criterion, CriterionKind, Declaration
from oloproof.model.run import Run, RunImport
from oloproof.safe_text import quote_text
from oloproof.store import runs


def conform_import(imported: RunImport, options: ImportOptions) -> RunImport:
    """Return `imported` with exactly the criteria that `options` declare and do not ignore.

    If that changes its rows, it is a new run, whose id follows from the old one and the change.
    """
    run = imported.run
    declarations = {item.name: item for item in options.declarations if item.name not in options.ignore}
    ignored = [name for name in run.criteria if name in options.ignore]
    undeclared = [name for name in run.criteria if declarations and name not in declarations and name not in ignored]
    kept = {name: criterion for name, criterion in run.criteria.items() if name not in (*ignored, *undeclared)}
    blank_names = [
        name for name in kept if name in declarations and not _fits_declaration(kept[name], declarations[name])
    ]
    for name in blank_names:
        _require_blank(imported, declarations[name])
    absent = [_build_criterion(item) for name, item in declarations.items() if name not in kept or name in blank_names]
    if not (ignored or undeclared or absent):
        return imported
    kept = {name: criterion for name, criterion in kept.items() if name not in blank_names}
    if not kept and not absent:
        raise InputError(f"{imported.origin}: --ignore leaves out every criterion. Keep one.", code="no_scores")
    changes = [ignored, undeclared, [criterion.evaluator_id for criterion in absent]]
    conformed = replace(
        _rewrite_rows(run, kept, absent),
        id=runs.compute_run_id(run.id, *changes),
        undeclared=(*run.undeclared, *undeclared),
        notes=(*run.notes, *_describe_changes(ignored, absent)),
    )
    return replace(imported, run=conformed, reused=False)


def require_declared_form(imported: RunImport, declarations: Sequence[Declaration]) -> None:
    """Raise InputError if a criterion of `imported` has values, and not the kind, scale or unit that is declared."""
    for declaration in declarations:
        criterion = imported.run.criteria.get(declaration.name)
        if criterion and not _fits_declaration(criterion, declaration):
            _require_blank(imported, declaration)


def _build_criterion(declaration: Declaration) -> Criterion:
    low, high = declaration.scale or (0.0, 1.0)
    return Criterion(declaration.name, declaration.kind, low, high, unit=declaration.unit)


def _fits_declaration(criterion: Criterion, declaration: Declaration) -> bool:
    declared = _build_criterion(declaration)
    has_same_scale = (criterion.kind, criterion.low, criterion.high) == (declared.kind, declared.low, declared.high)
    return has_same_scale and declared.unit in (None, criterion.unit)


def _require_blank(imported: RunImport, declaration: Declaration) -> None:
    """Raise InputError if the criterion of `declaration`, which does not fit it, has any value."""
    import polars as pl

    name = declaration.name
    values = runs.scan_run(imported.run).filter(pl.col("criterion") == name).select(pl.col("value").count())
    if values.collect().item():
        raise InputError(
            f"{imported.origin}: {quote_text(name)} is {_describe_form(imported.run.criteria[name])}, but 'criteria' "
            f"declares {_describe_form(_build_criterion(declaration))}. Export it as declared, or correct that entry.",
            code="declaration_mismatch",
        )


def _describe_form(criterion: Criterion) -> str:
    if criterion.kind is CriterionKind.SCORE:
        return f"a score from {criterion.low:g} to {criterion.high:g}"
    if criterion.is_amount:
        return "a time, cost or count" + (f" in {quote_text(criterion.unit)}" if criterion.unit else "")
    return "a preference" if criterion.is_preference else "pass or fail"


def _rewrite_rows(run: Run, kept: dict[str, Criterion], absent: Sequence[Criterion]) -> Run:
    """Return `run` with the rows of `kept`, and an unscored row of every case and trial for each of `absent`."""
    import polars as pl

    from oloproof.store.parts import write_parts

    rows = runs.scan_run(run).with_columns(pl.col("criterion").cast(pl.String))
    attempts = rows.unique(
        ["case_id", *(name for name in run.columns if name == "trial")], keep="first", maintain_order=True
    )
    unscored = [
        attempts.with_columns(criterion=pl.lit(criterion.name), value=pl.lit(None, pl.Float64)) for criterion in absent
    ]
    rows = pl.concat([rows.filter(pl.col("criterion").is_in(list(kept))), *unscored])
    criteria = sorted([*kept.values(), *absent], key=lambda criterion: (criterion.is_amount, criterion.name))
    return replace(
        run,
        cases=rows.select(pl.col("case_id").n_unique()).collect().item(),
        criteria={criterion.name: criterion for criterion in criteria},
        parts=write_parts(rows.with_columns(pl.col("criterion").cast(pl.Categorical)), run.columns),
    )


def _describe_changes(ignored: Sequence[str], absent: Sequence[Criterion]) -> list[str]:
    notes = []
    if ignored:
        notes.append(f"Ignored: {', '.join(map(quote_text, ignored))}.")
    if absent:
        names = ", ".join(quote_text(criterion.name) for criterion in absent)
        notes.append(f"Declared, but without a value in this file, so missing on every case: {names}.")
    return notes
