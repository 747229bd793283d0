"""The metadata fields that `setup` proposes as slices: short category labels that several cases share."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from oloproof.ingest.metric_names import is_name, to_criterion_name

col = pl.col
MAX_SUGGESTED_SLICES = 3
_MAX_VALUES = 30
_MIN_CASES_PER_VALUE = 3
_MIN_COVERAGE = 0.8
_MAX_LABEL_CHARS = 40
_MAX_LABEL_WORDS = 3
_CONTENT_CONTAINERS = ("vars", "doc")
"""These hold the question itself, so only a field that is named like a category qualifies."""
_FIELD_NAME = re.compile(r"[^\W\d_][\w-]{0,39}")
_CATEGORY_NAME = re.compile(
    r"(.*_)?(category|topic|subject|domain|intent|lang|language|locale|difficulty|level|type|kind|split|segment)"
)
_CONTENT_OR_OUTCOME_NAME = re.compile(
    r"(.*_)?(question|query|input|prompt|text|context|answer|reference|expected|gold|truth|target|label|ideal|solution"
    r"|output|response|prediction|result|outcome|status|error|reason|verdict|grade|score|pass|passed|success|correct"
    r"|model|judge|provider|trial|epoch|run|name|user|email|key|conversationid)(_.*)?"
)


def encode_labels(containers: Mapping[str, Any], excluded_keys: Collection[str]) -> str:
    """Return a line `field=label` for each candidate field of one case. The label is empty if the value is no label."""
    labels: dict[str, str | None] = {}
    for container_name, container in containers.items():
        for key, value in container.items() if isinstance(container, dict) else ():
            if value in (None, "") or key in labels:
                continue
            is_candidate = key not in excluded_keys and _is_candidate(key, container_name in _CONTENT_CONTAINERS)
            labels[key] = _to_category_label(value) if is_candidate else None
    return "\n".join(f"{key}={label}" for key, label in labels.items() if label is not None)


def _is_candidate(key: Any, is_content: bool) -> bool:
    if not isinstance(key, str) or not _FIELD_NAME.fullmatch(key):
        return False
    name = to_criterion_name(key)
    if _CATEGORY_NAME.fullmatch(name):
        return not re.search("error|fail|predict|detect|expected|output|response|result|model", name)
    return not is_content and not _CONTENT_OR_OUTCOME_NAME.fullmatch(name)


def _to_category_label(value: Any) -> str:
    is_label = isinstance(value, str) and len(value) <= _MAX_LABEL_CHARS and len(value.split()) <= _MAX_LABEL_WORDS
    return value if is_label and value.isprintable() and is_name(value) else ""


def suggest_slices(attempts: pl.LazyFrame, case: pl.Expr, labels: pl.Expr) -> tuple[str, ...]:
    """Return the best fields among the `labels` of `attempts`, from `encode_labels`. `case` identifies a case.

    Fields that are named like a category come first, then the others, each in order of occurrence.
    """
    cases = attempts.select(case=case, labels=labels).unique(maintain_order=True).collect()
    entries = (
        cases.select("case", entry=col("labels").str.split("\n"))
        .explode("entry")
        .unique(maintain_order=True)
        .select("case", col("entry").str.extract_groups("^(?<field>[^=]+)=(?<label>.*)$").struct.unnest())
        .drop_nulls("field")
    )
    label_counts = col("label").unique_counts()
    is_usable = (
        (col("label") != "").all()
        & (col("case").n_unique() == pl.len())  # A field that varies between the trials of a case is an outcome.
        & (pl.len() >= _MIN_COVERAGE * cases["case"].n_unique())
        & col("label").n_unique().is_between(2, _MAX_VALUES)
        & ((label_counts >= _MIN_CASES_PER_VALUE).mean() > 0.5)
    )
    fields = entries.group_by("field", maintain_order=True).agg(is_usable=is_usable).filter("is_usable")["field"]
    ranked_fields = sorted(fields, key=lambda field: not _CATEGORY_NAME.fullmatch(to_criterion_name(field)))
    return tuple(ranked_fields[:MAX_SUGGESTED_SLICES])
