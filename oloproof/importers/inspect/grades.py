"""Interpretation of Inspect's score values: which keys name a metric, and which number each grade stands for."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from oloproof.importers.inspect.scorers import Scorer
from oloproof.ingest.judge_versions import digest_parts
from oloproof.ingest.metric_names import check_metric_count, to_safe_name
from oloproof.ingest.record_batches import to_finite_float
from oloproof.safe_text import format_count, quote_text

col = pl.col
COUNT_REASON = "it is a count, not a score from 0 to 1. To read it, give its range with --scale."
_TEXT_REASON = "its values are text or lists, not scores. If they are grades, give --value WORD=NUMBER."
_LETTER_VALUES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORD_VALUES = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_CONVERSION_SCHEMA = {"metric": pl.String, "word": pl.String, "word_value": pl.Float64}


class ConvertedScores(NamedTuple):
    rows: pl.LazyFrame
    left_out: dict[str, str]
    regraded_metrics: list[str]
    """The metrics whose grades stand for other numbers than Inspect's reducers used."""
    rubrics: dict[str, str]
    """A version part for each metric in which --value overrides Inspect's letters, since that changes the scoring."""
    letter_metrics: list[str]
    """The metrics that grade with Inspect's C and I, of which C is the higher number."""
    notes: list[str]


def convert_grades(
    origin: str, rows: pl.DataFrame, scorers: dict[str, Scorer], user_values: dict[str, float]
) -> ConvertedScores:
    """Add `metric` to `rows`, and set `score` to the number for each `word`. `user_values` comes from --value.

    `rows` has the columns `id`, `scorer`, `key`, `score` and `word`.
    """
    rows, left_out = _assign_metrics(origin, rows, scorers)
    overrides = {word: value for word, value in user_values.items() if _LETTER_VALUES.get(word, value) != value}
    counts = rows.group_by("metric", "word").agg(
        col("scorer").first(), row_count=pl.len(), number_count=col("score").count()
    )
    metrics = counts.group_by("metric").agg(col("scorer").first(), col("number_count").sum(), "word", "row_count")
    check_metric_count(metrics.height, origin)
    conversions, regraded_metrics, rubrics, notes = [], [], {}, []
    letter_metrics = []
    for metric, scorer_name, number_count, words, row_counts in metrics.sort("metric").iter_rows():
        word_counts = Counter({word: count for word, count in zip(words, row_counts, strict=True) if word is not None})
        applied_values = user_values if _should_apply_values(user_values, set(word_counts)) else {}
        values = {word: applied_values.get(word, _get_default_value(word)) for word in word_counts}
        unknown_words = [word for word, value in values.items() if value is None]
        scorer = scorers.get(scorer_name, Scorer())
        if reason := _explain_ambiguous_grades(set(word_counts), applied_values, unknown_words, scorer):
            letters = sorted(word for word in word_counts if _is_letter(word) and word not in applied_values)
            flags = " ".join(f"--value {word}=NUMBER" for word in letters or ["WORD"])
            left_out[metric] = f"{reason} Say what each grade is worth, with {flags}."
        elif unknown_words and len(unknown_words) == len(word_counts) and not number_count:
            left_out[metric] = _TEXT_REASON
        elif unknown_words:
            unknown_count = format_count(sum(word_counts[word] for word in unknown_words), "value")
            notes.append(f"{quote_text(metric)} has {unknown_count} with no grade or number, taken as missing.")
        if any(value != _get_default_value(word) for word, value in values.items()):
            regraded_metrics.append(metric)
        if word_counts.keys() & {"C", "I"} and applied_values.get("C", 1) > applied_values.get("I", 0):
            letter_metrics.append(metric)
        if applied_values and word_counts and (rubric := digest_parts(settings=overrides or None)):
            rubrics[metric] = rubric
        conversions += [(metric, word, value) for word, value in values.items() if value is not None]
    conversion_table = pl.DataFrame(conversions, _CONVERSION_SCHEMA, orient="row")
    rows = rows.join(conversion_table, on=["metric", "word"], how="left", maintain_order="left")
    rows = rows.with_columns(score=pl.coalesce("word_value", "score")).drop("key", "word", "word_value")
    return ConvertedScores(rows.lazy(), left_out, regraded_metrics, rubrics, letter_metrics, notes)


def _get_default_value(word: str) -> float | None:
    """Return the number that Inspect gives `word`, or None."""
    return _LETTER_VALUES.get(word, _WORD_VALUES.get(word.lower(), to_finite_float(word)))


def _is_letter(word: str) -> bool:
    """Return whether `word` is one ASCII letter. A longer word may be an answer, so no message may quote it."""
    return len(word) == 1 and word.isascii() and word.isalpha()


def _should_apply_values(user_values: dict[str, float], words: set[str]) -> bool:
    """Return whether `user_values` is meant for a metric with these `words`.

    For example, `P=1 F=0` applies to a scorer that grades P and F, and not to the partial credit of one that grades
    C, P and I.
    """
    custom_words = user_values.keys() - _LETTER_VALUES
    has_unlisted_standard_grade = bool((words & {"C", "I"}) - user_values.keys())
    return not custom_words or bool(custom_words & words) or not has_unlisted_standard_grade


def _explain_ambiguous_grades(
    words: set[str], user_words: Collection[str], unknown_words: list[str], scorer: Scorer
) -> str | None:
    """Return why Inspect's default numbers cannot be trusted for the `words` not in `user_words`, or None."""
    default_words = words.difference(user_words)
    has_default_grade = any(
        _get_default_value(word) is not None and to_finite_float(word) is None for word in default_words
    )
    if scorer.has_custom_conversion and has_default_grade:
        return "a function of its own turns its grades into numbers, and the log does not hold it."
    if any(map(_is_letter, unknown_words)) and not words >= {"C", "I"}:
        return "it grades with letters of its own."
    if "P" in default_words and not (words & {"C", "I"} or scorer.gives_partial_credit):
        return "nothing shows whether its P is a pass or partial credit."
    return None


def _assign_metrics(origin: str, rows: pl.DataFrame, scorers: dict[str, Scorer]) -> tuple[pl.DataFrame, dict[str, str]]:
    """Return the `rows` that belong to a `metric`, and the reason for each metric that is left out.

    A key of a dict value is a metric if the scorer declares it or most of the scorer's cases have it. Any other key
    may be content.
    """
    if not rows["key"].count():
        return rows.with_columns(metric="scorer"), {}
    keyed_rows = rows.lazy().drop_nulls("key")
    key_counts = keyed_rows.group_by("scorer", "key").agg(key_case_count=col("id").n_unique())
    scorer_counts = keyed_rows.group_by("scorer").agg(case_count=col("id").n_unique())
    declared_keys = [f"{name}\n{key}" for name, scorer in scorers.items() for key in scorer.declared_keys]
    is_declared = (col("scorer") + "\n" + col("key")).is_in(declared_keys)
    is_common = (col("key_case_count") > 1) & (2 * col("key_case_count") > col("case_count"))
    keys = key_counts.join(scorer_counts, on="scorer").with_columns(is_metric=is_common | is_declared).collect()

    metric_keys = keys.filter("is_metric").select("scorer", "key")
    check_metric_count(metric_keys.height, origin)
    names = [f"{scorer}.{to_safe_name(key, 'key')}" for scorer, key in metric_keys.iter_rows()]
    metric_keys = metric_keys.with_columns(metric=pl.Series(names, dtype=pl.String))
    left_out = {
        f"{scorer}.*": f"{format_count(count, 'key')} of its scores, which most cases lack, may be content. Return one "
        "number, or name each key in the scorer's `metrics`."
        for scorer, count in keys.filter(~col("is_metric")).group_by("scorer").len().sort("scorer").iter_rows()
    }
    ifeval_scorers = set(metric_keys.filter(key="num_instructions")["scorer"])
    for scorer, key, metric in metric_keys.sort("metric").iter_rows():
        if key.startswith("num_") or (scorer in ifeval_scorers and key.startswith("inst_level_")):
            left_out[metric] = COUNT_REASON
    rows = rows.join(metric_keys, on=["scorer", "key"], how="left", maintain_order="left")
    rows = rows.with_columns(metric=pl.when(col("key").is_null()).then("scorer").otherwise("metric"))
    return rows.drop_nulls("metric"), left_out
