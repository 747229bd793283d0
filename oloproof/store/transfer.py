"""Copying to one store what it lacks of another. No file ever changes and none is deleted, so copies may race.

Removals go first and records last, so whenever a copy stops, every run on record is whole and no removed run is back.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import msgspec

from oloproof.store import runs
from oloproof.store.directory import FORMAT, build_damaged_error, has_valid_checksum, require_known_format
from oloproof.store.locations import DirectoryLocation, Location
from oloproof.store.records import RemovalIndex, drop_removed, index_removals
from oloproof.store.schemas.records import Record, Removal
from oloproof.store.schemas.runs import Manifest

_Result = TypeVar("_Result")
_THREAD_COUNT = 8
_LOG_FILE = r"\d{8}T\d{12}-[0-9a-f]+\.(json|parquet|shown)"
_RUN_FILE = r"run_id=run_[0-9a-f]+/(_[0-9a-f]+\.json|part-\d+\.parquet)"
_FILE_NAMES = {
    "records": _LOG_FILE,
    "labels": _LOG_FILE,
    "scores": _RUN_FILE,
    "trials": _RUN_FILE,
    "removals": _LOG_FILE,
}
"""In order of listing. A record that is listed has its runs' files listed, or else the removal that deleted them."""
_REPAIR_ADVICE = "No record was copied. Delete that file, and copy it again from a store that has it whole."


@dataclass(frozen=True)
class CopyCounts:
    """What a copy added. `source_record_count` is 0 if there was no store to copy."""

    runs: int
    records: int
    removals: int
    files: int
    source_record_count: int


def copy_store(source: Location, target: Location) -> CopyCounts:
    """Copy what `target` lacks of `source`, after checking it. Raise StoreError at a damaged file."""
    with source.hold_lock(), target.hold_lock(), ThreadPoolExecutor(_THREAD_COUNT) as pool:
        try:
            return _Transfer(source, target, pool).copy_files()
        finally:
            pool.shutdown(cancel_futures=True)


def _list_files(location: Location) -> dict[str, set[str]]:
    """Return the paths in each directory of a store. Any other file, such as the cache's, is not part of it."""
    require_known_format(location.name, location.list_paths(""))
    return {
        directory: {path for path in location.list_paths(directory) if re.fullmatch(f"{directory}/{name}", path)}
        for directory, name in _FILE_NAMES.items()
    }


def _read_checksummed(location: Location, path: str) -> bytes:
    data = location.read_file(path)
    if not has_valid_checksum(path, data):
        raise build_damaged_error(f"{location.name}/{path}", _REPAIR_ADVICE)
    return data


class _Transfer:
    def __init__(self, source: Location, target: Location, pool: ThreadPoolExecutor) -> None:
        self._source, self._target, self._pool = source, target, pool
        self._source_paths, self._target_paths = _list_files(source), _list_files(target)
        self._run_paths: dict[str, list[str]] = {}
        for path in sorted(self._source_paths["scores"] | self._source_paths["trials"]):
            self._run_paths.setdefault(path.split("/")[1].removeprefix("run_id="), []).append(path)

    def copy_files(self) -> CopyCounts:
        new_paths = {name: sorted(paths - self._target_paths[name]) for name, paths in self._source_paths.items()}
        records = dict(zip(new_paths["records"], self._map(self._read_source, new_paths["records"]), strict=True))
        run_ids = self._find_imported_ids(records.values())
        lacking_ids = {run_id for run_id, paths in self._run_paths.items() if not all(map(self._is_in_target, paths))}
        if lacking_ids - run_ids:  # Such a run was removed, or else the target has lost a file of it.
            local = self._source if isinstance(self._source, DirectoryLocation) else self._target
            shared_paths = self._source_paths["records"] & self._target_paths["records"]
            run_ids |= lacking_ids & self._find_imported_ids(_read_checksummed(local, path) for path in shared_paths)
        if any(new_paths.values()):
            self._target.write_file(f"format-{FORMAT}", b"")
        self._map(self._copy_checksummed, new_paths["removals"])
        run_file_counts = self._map(self._copy_run, sorted(run_ids))
        self._map(self._copy_checksummed, new_paths["labels"])
        self._map(lambda path: self._target.write_file(path, records[path]), records)
        file_count = sum(run_file_counts) + sum(len(new_paths[name]) for name in ("removals", "labels", "records"))
        run_count, source_record_count = sum(map(bool, run_file_counts)), len(self._source_paths["records"])
        return CopyCounts(run_count, len(records), len(new_paths["removals"]), file_count, source_record_count)

    def _map(self, function: Callable[[str], _Result], items: Iterable[str]) -> list[_Result]:
        return list(self._pool.map(function, items))

    def _is_in_target(self, path: str) -> bool:
        return path in self._target_paths[path.partition("/")[0]]

    def _read_source(self, path: str) -> bytes:
        return _read_checksummed(self._source, path)

    def _copy_checksummed(self, path: str) -> None:
        self._target.write_file(path, self._read_source(path))

    @cached_property
    def _removed(self) -> RemovalIndex:
        """The removals of both stores."""

        def read_removals(path: str) -> list[Removal]:
            location = self._source if path in self._source_paths["removals"] else self._target
            return msgspec.json.Decoder(Removal).decode_lines(_read_checksummed(location, path))

        files = self._map(read_removals, self._source_paths["removals"] | self._target_paths["removals"])
        return index_removals(removal for removals in files for removal in removals)

    def _find_imported_ids(self, record_files: Iterable[bytes]) -> set[str]:
        """Return the runs that `record_files` import, and that neither store has removed from them."""
        records = (msgspec.json.decode(data, type=Record) for data in record_files)
        return {row.run_id for record in records for row in drop_removed(record, self._removed).values()}

    def _copy_run(self, run_id: str) -> int:
        """Copy the manifests of a run, then its parts, and return the number of files that `target` lacked."""
        manifest_paths = [path for path in self._run_paths.get(run_id, ()) if path.endswith(".json")]
        if not manifest_paths:
            raise build_damaged_error(f"{self._source.name}/scores/run_id={run_id}", _REPAIR_ADVICE)
        files = {path: self._read_source(path) for path in manifest_paths}
        checksums: dict[str, set[str]] = {}
        for data in files.values():
            for directory, part_checksums in msgspec.json.decode(data, type=Manifest).checksums.items():
                for index, checksum in enumerate(part_checksums):
                    checksums.setdefault(runs.get_part_path(run_id, index, directory), set()).add(checksum)
        paths = [path for path in (*files, *checksums) if not self._is_in_target(path)]
        for path in paths:
            is_listed = path in self._run_paths[run_id]
            data = files.get(path) or (self._source.read_file(path) if is_listed else b"")
            if path in checksums and hashlib.sha256(data).hexdigest() not in checksums[path]:
                raise build_damaged_error(f"{self._source.name}/{path}", _REPAIR_ADVICE)
            self._target.write_file(path, data)
        return len(paths)
