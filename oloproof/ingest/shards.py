"""Merging the shards of one run, which are files that each hold some of its cases or criteria."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from oloproof.errors import InputError
from oloproof.model.criterion import Criterion
from oloproof.model.run import Run, RunImport
from oloproof.safe_text import quote_text
from oloproof.store import parts, runs

col = pl.col


def merge_files(files: Sequence[Sequence[RunImport]]) -> list[RunImport]:
    """Return one run for each system that `files` evaluate, made of its shard in every file."""
    systems = files[0][0].run.systems
    for file in files:
        if set(file[0].run.systems) != set(systems):
            raise InputError(
                f"{files[0][0].origin} and {file[0].origin} do not evaluate the same systems, so they are not shards "
                "of one run. Give the files of one run.",
                code="inconsistent_shards",
            )
    if not systems:
        return [_merge_shards([file[0] for file in files])]
    merged = (_merge_shards([file[file[0].run.systems.index(name)] for file in files]) for name in systems)
    return [replace(imported, run=replace(imported.run, systems=systems)) for imported in merged]


def _merge_shards(shards: Sequence[RunImport]) -> RunImport:
    """Concatenate `shards` in order of id, so that the order of the files changes neither the rows nor the run's id."""
    first, shards = shards[0], sorted(shards, key=lambda shard: shard.id)
    columns = tuple(dict.fromkeys(name for shard in shards for name in shard.run.columns))
    scans = (
        runs.scan_run(shard.run).with_columns(col("criterion", *shard.run.columns).cast(pl.String), shard=index)
        for index, shard in enumerate(shards)
    )
    rows = pl.concat(scans, how="diagonal").collect()
    if "trial" in columns:
        rows = rows.with_columns(col("trial").fill_null("1"))
    _require_disjoint(rows, shards)
    criteria = _merge_criteria(rows, shards)
    rows = rows.with_columns(col("criterion").cast(pl.Categorical))
    numberings = {shard.run.trial_numbering for shard in shards}
    run = Run(
        id=runs.compute_run_id("shards", *(shard.id for shard in shards)),
        cases=rows["case_id"].n_unique(),
        criteria=criteria,
        parts=parts.write_parts(rows.lazy().select("case_id", "criterion", "value", *columns), columns),
        columns=columns,
        notes=tuple(dict.fromkeys(note for shard in shards for note in shard.run.notes)),
        trial_numbering="per_case" if "per_case" in numberings else None,
        undeclared=tuple(dict.fromkeys(name for shard in shards for name in shard.run.undeclared)),
        shards=tuple(source for shard in shards for source in shard.run.sources),
    )
    return replace(first, run=run, origin=f"{first.origin} and {len(shards) - 1} more", reused=False)


def _require_disjoint(rows: pl.DataFrame, shards: Sequence[RunImport]) -> None:
    """Raise InputError if two shards have a row for one case, criterion and trial.

    An unscored row counts too, or an old log would supply the scores that a crashed run lacks.
    """
    key = [name for name in ("case_id", "criterion", "trial") if name in rows]
    repeats = rows.filter(pl.struct(key).is_duplicated()).sort(*key, "shard").head(2)
    if repeats.height:
        first, second = (shards[index].origin for index in repeats["shard"])
        raise InputError(
            f"{first} and {second} both have the case {quote_text(repeats['case_id'][0])}, so they are not shards of "
            "one run. Give only the newest run's files, with each case in one of them.",
            code="inconsistent_shards",
        )


def _merge_criteria(rows: pl.DataFrame, shards: Sequence[RunImport]) -> dict[str, Criterion]:
    """Return each criterion as the shards that scored it have it. Raise InputError if two of those differ."""
    scored_pairs = set(rows.drop_nulls("value").select("shard", "criterion").unique().iter_rows())
    criteria = {name: criterion for shard in shards for name, criterion in shard.run.criteria.items()}
    origins: dict[str, str] = {}
    for index, name in sorted(scored_pairs):
        criterion, origin = shards[index].run.criteria[name], shards[index].origin
        if name in origins and criteria[name] != criterion:
            raise InputError(
                f"{quote_text(name)} has another judge, scale or unit in {origin} than in {origins[name]}. Score every "
                "shard in the same way.",
                code="inconsistent_shards",
            )
        criteria[name] = replace(criterion, direction=criterion.direction or criteria[name].direction)
        origins.setdefault(name, origin)
    return dict(sorted(criteria.items(), key=lambda item: (item[1].is_amount, item[0])))
