"""Runs on disk: Parquet parts, and a manifest that holds their checksums.

`scores/` always has one row per case and criterion, as other programs expect. A run with trials keeps its own rows in
`trials/`, and `scores/` has their means. A file names its slice columns by position, so one schema fits every run.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from oloproof.errors import StoreError
from oloproof.model.columns import get_stored_names
from oloproof.model.run import Part, Run
from oloproof.store import removals
from oloproof.store.directory import Store, build_damaged_error, has_valid_checksum, read_bytes
from oloproof.store.schemas.runs import Manifest

if TYPE_CHECKING:
    import polars as pl

_REPAIR_ADVICE = "Import the run's file again to repair it."


def compute_run_id(digest: str, *options: object) -> str:
    """Return a run's id from `digest`, the SHA-256 of its file, and the plain values that say how that is read."""
    if options:
        digest = hashlib.sha256(msgspec.json.encode([digest, *options])).hexdigest()
    return "run_" + digest[:16]


def get_part_path(run_id: str, index: int, directory: str = "scores") -> str:
    """Return the path of a part, relative to the store."""
    return f"{directory}/run_id={run_id}/part-{index}.parquet"


def scan_run(run: Run) -> "pl.LazyFrame":
    """Return all rows of `run` in stored order: `case_id`, `criterion`, `value`, then `run.columns`."""
    import polars as pl

    if any(isinstance(part, Path) and not part.exists() for part in run.parts):
        raise removals.build_removed_error(run.id)  # It was there when the run was loaded.
    stored_names = get_stored_names(run.columns)
    # A part written by 0.2.0 omits a column that is empty throughout it.
    scans = [pl.scan_parquet(_get_scan_source(part), glob=False, hive_partitioning=False) for part in run.parts]
    rows = pl.concat(scans, how="diagonal")
    present_names = rows.collect_schema().names()
    columns = {name: stored_names.get(name, name) for name in run.columns}
    return rows.select(
        "case_id",
        "criterion",
        "value",
        **{name: stored if stored in present_names else pl.lit(None, pl.String) for name, stored in columns.items()},
    )


def save_run(store: Store, run: Run) -> None:
    """Write the files of `run`. The manifest goes first, so that every part on disk has a checksum in some manifest."""
    has_trials = "trial" in run.columns
    parts = {"scores": _write_means(run) if has_trials else run.parts, "trials": run.parts if has_trials else ()}
    score_checksums, trial_checksums = ([_hash_part(part) for part in staged] for staged in parts.values())
    manifest = Manifest.from_run(run, score_checksums, trial_checksums)
    store.write_checksummed(f"{_get_directory(run.id)}/_", ".json", msgspec.json.encode(manifest))
    for directory, staged in parts.items():
        for index, part in enumerate(staged):
            store.write_file(get_part_path(run.id, index, directory), _read_part(part))


def load_run(store: Store, run_id: str) -> Run:
    """Return the stored run. Raise StoreError unless every one of its files is intact."""
    manifests = _read_manifests(store, run_id)
    if not manifests:
        raise build_damaged_error(store.root / _get_directory(run_id), _REPAIR_ADVICE)
    paths = {
        directory: tuple(store.root / get_part_path(run_id, index, directory) for index in range(len(checksums)))
        for directory, checksums in manifests[0].checksums.items()
    }
    for directory, parts in paths.items():
        for index, path in enumerate(parts):
            checksum = _hash_part(path) if path.exists() else None
            # The manifests are read again, since a writer that has replaced a part has added its own by now.
            current = _read_manifests(store, run_id)
            if not any(checksum in manifest.checksums[directory][index : index + 1] for manifest in current):
                raise build_damaged_error(path, _REPAIR_ADVICE)
    return manifests[0].to_run(paths["trials"] or paths["scores"])


def find_run(store: Store, run_id: str) -> Run | None:
    """Return the stored run, or None if it is absent or damaged."""
    try:
        return load_run(store, run_id)
    except StoreError:
        return None


def _write_means(run: Run) -> Sequence[Part]:
    """Return parts with one row per case and criterion: the mean of its scored trials, and their number as `trials`."""
    import polars as pl

    from oloproof.store.parts import write_parts

    value = pl.col("value")
    means = (
        scan_run(run)
        .drop("trial")
        .group_by("case_id", "criterion", maintain_order=True)
        .agg(value.mean(), pl.exclude("value").first(), trials=value.count().cast(pl.Int32))
    )
    return write_parts(means, run.columns)


def _get_directory(run_id: str) -> str:
    return f"scores/run_id={run_id}"


def _get_scan_source(part: Part) -> Part:
    """Return `part` as the argument of `pl.scan_parquet`.

    Polars expands `~` and `file:` at the start of a relative path, and reads an open file from its current position.
    """
    if isinstance(part, Path):
        return part.absolute()
    if not isinstance(part, bytes):
        part.seek(0)
    return part


def _read_part(part: Part) -> bytes:
    if isinstance(part, bytes):
        return part
    if isinstance(part, Path):
        return read_bytes(part)
    part.seek(0)
    return part.read()


def _hash_part(part: Part) -> str:
    return hashlib.sha256(_read_part(part)).hexdigest()


def _read_manifests(store: Store, run_id: str) -> list[Manifest]:
    """Return the run's intact manifests. Each Polars version that writes other bytes for its rows adds one."""
    manifests, directory = [], _get_directory(run_id)
    for name in store.list_files(directory):
        if name.endswith(".json") and has_valid_checksum(name, data := read_bytes(store.root / directory / name)):
            with suppress(msgspec.DecodeError):
                manifests.append(msgspec.json.decode(data, type=Manifest))
    return [manifest for manifest in manifests if manifest.id == run_id]
