"""The JSON of every fixture, and of seeded random comparisons, equals its recording."""

import gzip
import json
import math
from functools import cache

import pytest

from tests.recorded_reports import RECORDING, list_report_builders

BUILDERS = list_report_builders()


@cache
def load_recording():
    return json.loads(gzip.decompress(RECORDING.read_bytes()))


def flatten_document(value, path=""):
    """Return each scalar and empty container of `value` by its path."""
    if not value or not isinstance(value, dict | list):
        return {path: value if isinstance(value, float) else repr(value)}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, item in members for key, leaf in flatten_document(item, f"{path}/{name}").items()}


def is_equal_leaf(actual, expected):
    if isinstance(actual, float) and isinstance(expected, float):
        return math.isclose(actual, expected, rel_tol=1e-9, abs_tol=1e-12)
    return actual == expected


@pytest.mark.parametrize("name", BUILDERS)
def test_the_report_equals_its_recording(name):
    actual = flatten_document(json.loads(json.dumps(BUILDERS[name]().to_dict())))
    expected = flatten_document(load_recording()[name])
    leaves = {path: (actual.get(path), expected.get(path)) for path in actual | expected}
    assert {path: pair for path, pair in leaves.items() if not is_equal_leaf(*pair)} == {}
