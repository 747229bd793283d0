"""The reading options as a run id hashes them and as a manifest stores them.

The names and the order of these fields are part of the stored format: changing either changes run ids.
"""

from typing import Any, Literal

import msgspec

READER_VERSION = 7
"""Increment it when an importer maps the same bytes differently, or stored runs will keep the old mapping."""


class StoredOptionsV1(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The options of an export or a table. A field at its default is omitted; `encoding` is always written."""

    from_tool: str | None = None
    scales: tuple[tuple[str, float, float], ...] = ()
    judge: str | None = None
    encoding: str
    judge_version: str | None = None
    values: tuple[tuple[str, float], ...] = ()
    group: str | None = None
    slices: tuple[str, ...] = ()
    amounts: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    trial: str | None = None
    metrics: tuple[str, ...] = ()
    verdicts: tuple[str, ...] = ()
    error: str | None = None
    sheet: str | None = None
    ignore: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()
    rows: str | None = None
    errors: Literal["missing", "fail"] = "missing"
    declarations: tuple[tuple[str, str, tuple[float, float] | None, str | None, bool], ...] = ()
    """The name, kind, scale and unit of each, and whether lower is better."""
    preference: str | None = None
    shown_first: str | None = None
    lengths: tuple[str, ...] = ()
    expected: str | None = None
    predicted: str | None = None


def encode_options(options: StoredOptionsV1) -> dict[str, Any]:
    """Return `options` as the JSON object that a manifest stores."""
    encoded: dict[str, Any] = msgspec.to_builtins(options)
    return encoded


def decode_options(encoded: dict[str, Any]) -> StoredOptionsV1:
    """Return the options of a manifest, given the JSON object that `encode_options` produced."""
    return msgspec.convert(encoded, StoredOptionsV1)


def get_run_id_inputs(options: StoredOptionsV1) -> list[dict[str, Any]]:
    """Return the JSON values that `options` adds to the hash of a run id. A UTF-8 score file adds none."""
    if options.from_tool:
        return [encode_options(options) | {"readers": READER_VERSION}]
    if options.encoding == "utf-8":
        return []
    return [{"from_tool": None, "scales": [], "judge": None, "encoding": options.encoding}]
