"""What the failures of a comparison share: an answer, an error, a slice, or a word of the question.

Each value gets Fisher's exact test, with Bonferroni's correction for the number of values tested. The answers and
errors are one family of tests, and the slices and words of all criteria are another.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from oloproof.analysis.slices import list_slice_columns
from oloproof.model.case_content import FailurePattern, RunTexts
from oloproof.model.columns import SLICE_PREFIX
from oloproof.stats.fisher import compute_enrichment_p_value

col = pl.col

_SIGNIFICANCE_LEVEL = 0.05
_MIN_MATCHES = 3
_MIN_RATE_RATIO = 3
"""A value must be this many times as common among the failures as among the other cases."""
_MAX_PATTERNS = 5
_MAX_OVERLAP = 0.8
"""A word is left out if over this share of its cases are those of a slice or word that is already listed."""
_WORD = r"\p{Han}|[\w--\p{Han}]{2,}"
_FEATURE_KEY = ("kind", "slice_name", "value")
_FEATURE_SCHEMA = dict.fromkeys(("case_id", *_FEATURE_KEY), pl.String)


class Contrast(NamedTuple):
    """The `failures` under `criterion`, or under any if it is None, and the `others` that they are compared with."""

    criterion: str | None
    failures: frozenset[str]
    others: frozenset[str]


def find_patterns(
    new_failures: Contrast,
    breaks: Sequence[Contrast],
    slices: pl.DataFrame,
    texts: RunTexts,
    baseline_texts: RunTexts,
    groups: Mapping[str, str],
) -> tuple[FailurePattern, ...]:
    """Return the answers and errors that `new_failures` share, and then the slices and words that `breaks` do.

    Args:
        slices: Each `case_id` with its slice columns.
        texts: The candidate's text. `baseline_texts` supplies the questions that it lacks.
        groups: The group of each case that has one. The cases of a group are not independent, so one stands for all.
    """
    outputs = _test_features(_list_outputs(texts), [_restrict_contrast(new_failures, texts)], groups)
    questions = {case_id: trials[0].question for case_id, trials in {**baseline_texts, **texts}.items()}
    # A case without text has no word, so it must not count against the words of the others.
    breaks = [_restrict_contrast(contrast, questions) for contrast in breaks]
    inputs = _test_features(pl.concat([_list_slices(slices), _list_words(questions)]), breaks, groups)
    outputs.sort(key=lambda pattern: (-len(pattern.case_ids), pattern.value))
    return tuple([*outputs[: _MAX_PATTERNS - 2], *_drop_redundant(inputs)][:_MAX_PATTERNS])


def _restrict_contrast(contrast: Contrast, case_ids: Collection[str]) -> Contrast:
    return Contrast(
        contrast.criterion, contrast.failures.intersection(case_ids), contrast.others.intersection(case_ids)
    )


def _list_outputs(texts: RunTexts) -> pl.DataFrame:
    rows = [
        (case_id, "error", None, trial.error.strip())
        if trial.error
        else (case_id, "answer", None, trial.answer.strip())
        for case_id, trials in texts.items()
        for trial in trials
    ]
    return pl.DataFrame(rows, _FEATURE_SCHEMA, orient="row").unique()


def _list_slices(slices: pl.DataFrame) -> pl.DataFrame:
    tables = (
        slices.select("case_id", kind=pl.lit("slice"), slice_name=pl.lit(name.removeprefix(SLICE_PREFIX)), value=name)
        for name in list_slice_columns(slices.columns)
    )
    return pl.concat([pl.DataFrame(schema=_FEATURE_SCHEMA), *tables]).drop_nulls("value")


def _list_words(questions: Mapping[str, str]) -> pl.DataFrame:
    cases = pl.DataFrame(
        [list(questions), list(questions.values())], dict.fromkeys(("case_id", "text"), pl.String), orient="col"
    )
    words = cases.select("case_id", value=col("text").str.to_lowercase().str.extract_all(_WORD).list.unique())
    words = words.explode("value").drop_nulls()
    return words.select("case_id", kind=pl.lit("word"), slice_name=pl.lit(None, pl.String), value="value")


def _test_features(
    features: pl.DataFrame, contrasts: Sequence[Contrast], groups: Mapping[str, str]
) -> list[FailurePattern]:
    """Return the significant values in `features` under any of `contrasts`, which are one family of tests."""
    distinct_contrasts = {(contrast.failures, contrast.others): contrast for contrast in reversed(contrasts)}
    patterns, test_count = [], 0
    for contrast in distinct_contrasts.values():
        if len(contrast.failures) >= _MIN_MATCHES and contrast.others:
            enriched, value_count = _test_contrast(features, contrast, groups)
            patterns += enriched
            test_count += value_count
    adjusted = (replace(pattern, p_value=pattern.p_value * test_count) for pattern in patterns)
    return [pattern for pattern in adjusted if pattern.p_value <= _SIGNIFICANCE_LEVEL]


def _test_contrast(
    features: pl.DataFrame, contrast: Contrast, groups: Mapping[str, str]
) -> tuple[list[FailurePattern], int]:
    """Return the values that are far commoner among the failures, with unadjusted p-values, and the number tested."""
    failures, others = contrast.failures, contrast.others
    case_ids = sorted(failures | others)
    tested_ids = {(case_id in groups, groups.get(case_id, case_id)): case_id for case_id in case_ids}.values()
    tested_failure_count = len(failures.intersection(tested_ids))
    cases = pl.DataFrame({"case_id": case_ids}).with_columns(
        is_failure=col("case_id").is_in(list(failures)), is_tested=col("case_id").is_in(list(tested_ids))
    )
    is_failure, is_tested = col("is_failure"), col("is_tested")
    counts = (
        features.join(cases, on="case_id")
        .group_by(_FEATURE_KEY)
        .agg(
            case_ids=col("case_id").filter(is_failure),
            other_matches=(~is_failure).sum(),
            tested_matches=(is_tested & is_failure).sum(),
            tested_others=(is_tested & ~is_failure).sum(),
        )
        # This depends on no outcome, so a value that is too rare to be reported need not be corrected for.
        .filter(col("tested_matches") + col("tested_others") >= _MIN_MATCHES)
    )
    match_count = col("case_ids").list.len()
    is_enriched = match_count / len(failures) >= _MIN_RATE_RATIO * col("other_matches") / len(others)
    patterns = []
    for row in counts.filter(is_enriched, match_count >= _MIN_MATCHES).iter_rows(named=True):
        p_value = compute_enrichment_p_value(
            row["tested_matches"], tested_failure_count, row["tested_others"], len(tested_ids) - tested_failure_count
        )
        patterns.append(
            FailurePattern(
                kind=row["kind"],
                value=row["value"],
                slice_name=row["slice_name"],
                criterion=contrast.criterion,
                case_ids=tuple(sorted(row["case_ids"])),
                failure_count=len(failures),
                other_matches=row["other_matches"],
                other_count=len(others),
                p_value=p_value,
            )
        )
    return patterns, counts.height


def _drop_redundant(patterns: Sequence[FailurePattern]) -> list[FailurePattern]:
    """Return the slices and then the words, the most significant first, without those that repeat an earlier one."""
    kept: list[FailurePattern] = []
    ordered = sorted(
        patterns,
        key=lambda item: (
            item.kind != "slice",
            item.p_value,
            -len(item.value),
            item.value,
            item.slice_name or "",
            item.criterion,
        ),
    )
    for pattern in ordered:
        case_ids = set(pattern.case_ids)
        if not any(
            (other.slice_name, other.value) == (pattern.slice_name, pattern.value)
            or (pattern.kind == "word" and len(case_ids.intersection(other.case_ids)) > _MAX_OVERLAP * len(case_ids))
            for other in kept
        ):
            kept.append(pattern)
        if len(kept) == _MAX_PATTERNS:
            break
    return kept
