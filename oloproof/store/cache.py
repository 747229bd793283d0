"""The summaries already computed for a run or a pair of runs. They depend on the rows alone, so they never expire."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple
from typing import Any

import msgspec

from oloproof.errors import StoreError
from oloproof.model.estimate import Interval
from oloproof.model.frequency_table import FrequencyTable
from oloproof.model.metric_spec import MetricSpec
from oloproof.model.summary import SampleSummary
from oloproof.store.directory import Store
from oloproof.version import __version__

_REVISION = 6
"""Raise it when the same runs come to give another summary, or the cache will keep the old one."""


def load_summaries(store: Store, run_ids: Sequence[str]) -> dict[MetricSpec, SampleSummary]:
    """Return the cached summaries of one run, or of a baseline and a candidate."""
    return _read_entries(store, run_ids, tuple[MetricSpec, SampleSummary])


def save_summaries(store: Store, run_ids: Sequence[str], summaries: Mapping[MetricSpec, SampleSummary]) -> None:
    _write_entries(store, run_ids, summaries.items())


def find_intervals(store: Store, run_id: str, level: float) -> dict[str, Interval]:
    """Return the cached default interval at `level` on each criterion of a run."""
    entries = _read_entries(store, [run_id, str(level)], tuple[str, tuple[float | None, float, float | None]])
    # JSON has null for an amount's infinite bound.
    return {
        name: Interval(mean, lower, math.inf if upper is None else upper)
        for name, (mean, lower, upper) in entries.items()
    }


def save_intervals(store: Store, run_id: str, level: float, intervals: Mapping[str, Interval]) -> None:
    _write_entries(store, [run_id, str(level)], ((name, astuple(interval)) for name, interval in intervals.items()))


def _get_directory(key: Sequence[str]) -> str:
    return f"cache/{'-'.join(key)}-{__version__}.{_REVISION}"


def _read_entries(store: Store, key: Sequence[str], entry_type: Any) -> dict[Any, Any]:
    """Return the entries under `key`, up to the first damaged file. Whatever is lacking is computed again."""
    entries: dict[Any, Any] = {}
    with suppress(StoreError, msgspec.DecodeError):
        for _, data in store.read_checksummed(_get_directory(key), ".json", ""):
            entries.update(msgspec.json.decode(data, type=list[entry_type], dec_hook=FrequencyTable.decode))
    return entries


def _write_entries(store: Store, key: Sequence[str], entries: Iterable[tuple[Any, Any]]) -> None:
    data = msgspec.json.encode(list(entries), enc_hook=FrequencyTable.to_dict)
    with store.hold_lock():  # A removal may be deleting this directory.
        store.write_checksummed(f"{_get_directory(key)}/", ".json", data)
