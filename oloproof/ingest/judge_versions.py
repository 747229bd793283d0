"""Judge versions: digests of a judge's rubric, prompt, threshold and settings, so that an edit makes a new judge."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from oloproof.ingest.case_ids import compute_digest

col = pl.col


def digest_parts(**parts: Any) -> str | None:
    """Return a version such as `rubric-1a2b3c4d+threshold-5e6f7a8b` from the `parts` that are not None.

    The keywords are names from `VERSION_PARTS`. Returns None if there is no part.
    """
    digests = [f"{name}-{compute_digest(value)[:8]}" for name, value in parts.items() if value is not None]
    return "+".join(digests) or None


def concat_parts(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """Concatenate two results of `digest_parts`, either of which may be null."""
    return pl.coalesce(first + "+" + second, first, second)


def resolve_versions(
    attempts: pl.DataFrame, rubrics: pl.LazyFrame, is_one_row_per_case: bool, criteria_with_failures: Sequence[int]
) -> tuple[pl.DataFrame, dict[int, str]]:
    """Split rubrics into the judge's version and each case's own part. Return `attempts` and the versions by criterion.

    A part that most cases of a criterion share belongs to the judge. Any other part adds a suffix to its `case_id`, so
    that a new test makes no new judge, and a case whose own rubric was edited is a different case.

    `rubrics` has `criterion`, `case` and `rubric`; `is_one_row_per_case` says that the first two are a unique key.
    In `criteria_with_failures`, the judge failed on some cases without logging its rubric, so one case is enough to
    determine the version.
    """
    rubrics = rubrics.drop_nulls("rubric")
    if not is_one_row_per_case:
        rubrics = _merge_case_rubrics(rubrics)
    rubric_counts = rubrics.group_by("criterion", "rubric").len().collect().lazy()
    part_counts = (
        _explode_parts(rubric_counts.with_columns(case_count=col("len").sum().over("criterion")))
        .group_by("criterion", "part")
        .agg(col("case_count").first(), use_count=col("len").sum())
        .collect()
    )
    shared = part_counts.filter(
        2 * col("use_count") > col("case_count"),
        (col("use_count") > 1) | col("criterion").is_in(criteria_with_failures),
    )
    shared_by_criterion = shared.group_by("criterion").agg("part")
    versions = {criterion: _format_version(parts) for criterion, parts in shared_by_criterion.iter_rows()}
    if not part_counts["part"].is_in(shared["part"].implode()).all():
        attempts = _add_case_suffixes(attempts, rubrics, shared["part"])
    return attempts, versions


def _merge_case_rubrics(rubrics: pl.LazyFrame) -> pl.LazyFrame:
    """Return one `rubric` for each `criterion` and `case`, with the parts of all its rows."""
    distinct = rubrics.unique().collect()
    if distinct.n_unique(["criterion", "case"]) < distinct.height:
        distinct = distinct.group_by("criterion", "case").agg(col("rubric").sort().str.join("+"))
    return distinct.lazy()


def _explode_parts(rubrics: pl.LazyFrame) -> pl.LazyFrame:
    return rubrics.with_columns(part=col("rubric").str.split("+").list.unique()).explode("part")


def _add_case_suffixes(attempts: pl.DataFrame, rubrics: pl.LazyFrame, shared_parts: pl.Series) -> pl.DataFrame:
    """Append `~` and a checksum of the parts that are not in `shared_parts` to the `case_id` of each case with any."""
    case_parts = _explode_parts(rubrics).filter(~col("part").is_in(shared_parts.implode())).unique(["case", "part"])
    checksums = case_parts.group_by("case").agg(checksum=col("part").str.tail(8).str.to_integer(base=16).sum())
    suffix = pl.format("~{}", col("checksum") % 10**8).fill_null("")
    attempts = attempts.join(checksums.collect(), on="case", how="left", maintain_order="left")
    return attempts.with_columns(col("case_id") + suffix).drop("checksum")


def _format_version(parts: list[str]) -> str:
    """Join `parts`, with several of one name digested into one, so that the length of a version is bounded."""
    parts_by_name: dict[str, list[str]] = defaultdict(list)
    for part in sorted(parts):
        parts_by_name[part.partition("-")[0]].append(part)
    return "+".join(
        f"{name}-{compute_digest(group)[:8]}" if len(group) > 1 else group[0] for name, group in parts_by_name.items()
    )
