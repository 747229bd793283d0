"""The digests of a promptfoo test's question (its variables) and answer key (the values that its assertions expect).

What the whole suite shares is known only after the last row. So each variable and each expected value is kept as a
checksum, and a digest is the sum of those that belong to the test.
"""

import json
import zlib
from collections.abc import Collection
from typing import Any

import polars as pl

from oloproof.importers.promptfoo.failures import Assertion
from oloproof.importers.promptfoo.names import remove_checkout_path
from oloproof.ingest.record_batches import Row
from oloproof.model.columns import DIGEST_LENGTH

col = pl.col
CHECKSUM_SCHEMA = {"kind": pl.UInt8, "checksum": pl.Int64}
_VARIABLE, _EXPECTED_VALUE, _METRIC_VALUE = range(3)
"""Values of `kind`. A `_METRIC_VALUE` that every test has defines a named metric, and is no case's answer key."""
_RUNTIME_VARIABLES = {"_conversation", "sessionId", "__evalId", "__evalStepId", "__repeatIndex"}


def _compute_checksum(name: str, value: Any) -> int:
    if type(value) is not str:
        value = json.dumps(value, sort_keys=True, default=str)
    elif value.startswith("file://"):
        value = remove_checkout_path(value)
    return zlib.crc32(f"{name}={value}".encode("utf-8", "replace"))


def list_variable_checksums(variables: dict[str, Any], output_names: Collection[str]) -> list[Row]:
    """Return rows of `CHECKSUM_SCHEMA` for `variables`, except promptfoo's own and the system's `output_names`."""
    return [
        (_VARIABLE, _compute_checksum(name, value))
        for name, value in variables.items()
        if name not in _RUNTIME_VARIABLES and name not in output_names
    ]


def list_assertion_checksums(code_assertions: list[Assertion]) -> list[Row]:
    """Return rows of `CHECKSUM_SCHEMA` for the assertions that need no judge. A judge's rubric is in its version."""
    rows: set[Row] = set()
    for assertion in code_assertions:
        if assertion.threshold is not None:
            rows.add((_EXPECTED_VALUE, _compute_checksum(f"{assertion.type} threshold", assertion.threshold)))
        if assertion.value is not None:
            kind = _METRIC_VALUE if assertion.metric else _EXPECTED_VALUE
            rows.add((kind, _compute_checksum(assertion.type, assertion.value)))
    return list(rows)


def add_digests(attempts: pl.DataFrame, checksums: pl.LazyFrame, shared_variables: dict[str, Any]) -> pl.DataFrame:
    """Return `attempts` with `input_digest`, which excludes `shared_variables`, and `reference_digest`."""
    checksum, is_variable = col("checksum"), col("kind") == _VARIABLE
    shared_checksums = [value for _, value in list_variable_checksums(shared_variables, ())]
    expected_values = checksums.filter(~is_variable)
    test_count = expected_values.select(col("attempt").n_unique()).collect().item()
    metric_values = expected_values.filter(kind=_METRIC_VALUE).group_by("checksum").len()
    definitions = metric_values.filter(col("len") == test_count).collect()["checksum"]

    def sum_checksums(rows: pl.LazyFrame, is_counted: pl.Expr, name: str) -> pl.DataFrame:
        totals = rows.group_by("attempt").agg((checksum * is_counted).sum())
        # Decimal digits are hexadecimal digits too, and Polars cannot format the latter.
        digest = (checksum % 10**DIGEST_LENGTH).cast(pl.String).str.zfill(DIGEST_LENGTH)
        return totals.select("attempt", digest.alias(name)).collect()

    inputs = sum_checksums(checksums.filter(is_variable), ~checksum.is_in(shared_checksums), "input_digest")
    references = sum_checksums(expected_values, ~checksum.is_in(definitions.implode()), "reference_digest")
    for digests in (inputs, references):
        attempts = attempts.join(digests, on="attempt", how="left", maintain_order="left")
    return attempts
