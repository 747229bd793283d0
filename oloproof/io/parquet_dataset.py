"""A directory of Parquet parts as Spark writes it: its parts, and whether all are there. Loads no Polars."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, NoReturn
from urllib.parse import unquote_to_bytes

import msgspec

from oloproof import progress
from oloproof.errors import InputError
from oloproof.files import translate_read_errors
from oloproof.io.source import FILE_CHANGED, PARQUET_MAGIC, open_source
from oloproof.safe_text import escape_controls, quote_text

_SUCCESS_MARKER = "_SUCCESS"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PARTITION_NAME = re.compile(r"([^.=][^=]*)=(.*)", re.DOTALL)
_STAGING_NAME = re.compile(r"_temporary|__magic.*|\.(spark|hive)-staging.*|.*\._COPYING_", re.DOTALL)
_DATASET_ENTRY = re.compile(rf"{_SUCCESS_MARKER}|_temporary|part-.*|.*\.parquet|{_PARTITION_NAME.pattern}", re.DOTALL)
_CHECKSUM_NAME = re.compile(r"\.([^._].*)\.crc")
_TABLE_FORMATS_BY_LOG = {
    "_delta_log": "a Delta table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a stream",
}
_COPY_AGAIN = "Copy the whole directory again, or write it again."

Partition = tuple[tuple[str, str], ...]
"""The (column, value) pairs that the `COLUMN=VALUE` directories above a part give it. An empty value is null."""


class DatasetPart(NamedTuple):
    """One Parquet file of a dataset. `name` is its path within the directory."""

    partition: Partition
    digest: str
    name: str


class _ListedFile(NamedTuple):
    name: str
    partition: Partition
    size: int
    modified_ns: int


class _CommitSummary(msgspec.Struct):
    """Hadoop's committers for cloud storage list the files of a write, or the first of them, in `_SUCCESS`."""

    filenames: list[str]


class _CommitRecord(msgspec.Struct):
    """Databricks lists the files that a write added to a directory, and those that it replaced, in `_committed_ID`."""

    added: list[str] = []
    removed: list[str] = []


def is_dataset_directory(path: str) -> bool:
    """Return whether `path` looks like a directory that was, or is being, written in parts."""
    try:
        return any(_DATASET_ENTRY.fullmatch(entry.name) for entry in Path(path).iterdir())
    except (OSError, ValueError):
        return False


class ParquetDataset:
    """The parts of one finished write at `path`. They are opened one at a time, since there may be thousands."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, escape_controls(path)
        with translate_read_errors(path):
            self._require_no_transaction_log()
            if not is_dataset_directory(os.fspath(path)):
                self._raise_error(
                    "is a directory with no Parquet parts. Give a score file, or the directory that Spark wrote.",
                    code="wrong_format",
                )
            self._files = list(self._list_files(path, ()))
            self._require_complete()

    @cached_property
    def parts(self) -> list[DatasetPart]:
        """The parts, sorted by partition and digest and not by name, since Spark names them anew in every write."""
        parts = []
        for index, file in enumerate(self._files):
            progress.set_stage(f"Checking {self.name}: {index / len(self._files):.0%}")
            with open_source(self.path / file.name) as source:
                if not source.size:
                    raise InputError(f"{source.name}: is empty, so it was cut off. {_COPY_AGAIN}", code="file_damaged")
                if source.read_head() != PARQUET_MAGIC:
                    raise InputError(
                        f"{source.name}: is not Parquet, as every file in a directory of parts must be. Write the "
                        "directory with .write.parquet(), and keep other files out of it.",
                        code="wrong_format",
                    )
                parts.append(DatasetPart(file.partition, source.compute_digest(), file.name))
        return sorted(parts)

    @property
    def notes(self) -> tuple[str, ...]:
        """A note on any gap in the part numbers. It is no error, since Spark writes no part for a task with no rows."""
        name_matches = (re.match(r"part-([0-9]{5,9})-", Path(file.name).name) for file in self._files)
        part_numbers = {int(name_match[1]) for name_match in name_matches if name_match}
        missing_number = min(set(range(len(part_numbers))) - part_numbers, default=None)
        if missing_number is None:
            return ()
        return (
            f"The folder has no part-{missing_number:05}. Spark skips a part that has no rows, but if the folder was "
            "copied, check that every part arrived.",
        )

    def compute_digest(self) -> str:
        """Return the SHA-256, in hexadecimal, of the partition and the digest of every part."""
        return hashlib.sha256(msgspec.json.encode([(part.partition, part.digest) for part in self.parts])).hexdigest()

    def require_unchanged(self) -> None:
        """Raise InputError if a file has been added, removed or modified since the directory was listed."""
        with suppress(OSError, InputError):
            if list(self._list_files(self.path, ())) == self._files and (self.path / _SUCCESS_MARKER).is_file():
                return
        self._raise_error(FILE_CHANGED, code="file_changed")

    def _raise_error(self, message: str, *, code: str) -> NoReturn:
        raise InputError(f"{self.name}: {message}", code=code)

    def _report_missing_part(self, name: str, evidence: str) -> NoReturn:
        message = f"the part {quote_text(name, 200)} is missing, though {evidence}. {_COPY_AGAIN}"
        self._raise_error(message, code="incomplete_dataset")

    def _get_relative_name(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def _quote_entry(self, path: Path) -> str:
        return quote_text(self._get_relative_name(path), 200)

    def _require_no_transaction_log(self) -> None:
        """Refuse a table format in which only a log says which parts count. `path` may be one of its subdirectories."""
        directory = self.path.resolve()
        subdirectories = takewhile(
            lambda path: "=" in path.name or path.name == "data", (directory, *directory.parents)
        )
        for root in (directory, *(path.parent for path in subdirectories)):
            for log_pattern, table_format in _TABLE_FORMATS_BY_LOG.items():
                if any(root.glob(log_pattern)):
                    self._raise_error(
                        f"is {'' if root == directory else 'inside '}{table_format}, whose directory can hold old or "
                        "uncommitted parts. Load it in Spark, save the rows with .write.parquet(NEW_DIRECTORY), and "
                        "give that directory.",
                        code="wrong_format",
                    )

    def _list_files(self, directory: Path, partition: Partition) -> Iterator[_ListedFile]:
        """Yield the data files in `directory`, whose own partition is `partition`, and in its partitions."""
        paths = sorted(directory.iterdir(), key=lambda path: path.name)  # Windows would sort paths without case.
        self._require_finished_write(paths)
        self._require_committed_parts(directory, paths)
        for path in paths:
            partition_match = _PARTITION_NAME.fullmatch(path.name)
            if partition_match and path.is_dir():
                column_value = self._decode_partition(path, *partition_match.groups())
                files = list(self._list_files(path, (*partition, column_value)))
                if not files:
                    message = f"{self._quote_entry(path)} holds no parts, so some are missing. {_COPY_AGAIN}"
                    self._raise_error(message, code="incomplete_dataset")
                yield from files
            elif not path.name.startswith(("_", ".")):
                status = path.stat()
                if not path.is_file():
                    self._raise_error(
                        f"holds {self._quote_entry(path)}, which is neither a part nor a directory named "
                        "COLUMN=VALUE. Give the directory that one run was written to, with nothing else in it.",
                        code="wrong_format",
                    )
                yield _ListedFile(self._get_relative_name(path), partition, status.st_size, status.st_mtime_ns)

    def _require_finished_write(self, paths: Sequence[Path]) -> None:
        """Raise InputError if `paths`, the entries of one directory, show an unfinished write or a lost part."""
        names = {path.name for path in paths}
        for path in paths:
            # Databricks writes in place, between the markers `_started_ID` and `_committed_ID`.
            commit_marker = "_committed_" + path.name.removeprefix("_started_")
            is_uncommitted = path.name.startswith("_started_") and commit_marker not in names
            if is_uncommitted or _STAGING_NAME.fullmatch(path.name):
                self._raise_error(
                    f"holds {self._quote_entry(path)}, so a write to it is still running or has failed. "
                    "Wait until the job ends, or write to a new directory.",
                    code="incomplete_dataset",
                )
        for path in paths:
            checksum_match = _CHECKSUM_NAME.fullmatch(path.name)
            if checksum_match and checksum_match[1] not in names:
                part_name = self._get_relative_name(path.parent / checksum_match[1])
                self._report_missing_part(part_name, "its .crc file is there")

    def _require_committed_parts(self, directory: Path, paths: Sequence[Path]) -> None:
        """Raise InputError if `paths`, the entries of `directory`, lack a committed part or have a replaced one."""
        records = []
        for path in paths:
            if path.name.startswith("_committed_"):
                with suppress(msgspec.DecodeError, UnicodeError):
                    records.append(msgspec.json.decode(path.read_bytes(), type=_CommitRecord))
        names = {path.name for path in paths}
        removed_names = {name for record in records for name in record.removed}
        if lost_names := {name for record in records for name in record.added} - removed_names - names:
            part_name = (directory.relative_to(self.path) / Path(min(lost_names)).name).as_posix()
            self._report_missing_part(part_name, "a _committed_ file lists it")
        if stale_names := removed_names & names:
            self._raise_error(
                f"holds {self._quote_entry(directory / min(stale_names))}, which a later write replaced. Run VACUUM "
                "on the directory, or write to a new one.",
                code="wrong_format",
            )

    def _decode_partition(self, path: Path, escaped_column: str, escaped_value: str) -> tuple[str, str]:
        try:
            column, value = (unquote_to_bytes(os.fsencode(text)).decode() for text in (escaped_column, escaped_value))
        except UnicodeError:
            self._raise_error(
                f"the name of {self._quote_entry(path)} is not UTF-8. Rename it.", code="invalid_encoding"
            )
        return column, "" if value == _NULL_PARTITION else value

    def _require_complete(self) -> None:
        """Raise InputError unless `_SUCCESS` exists, and so does every file that it lists."""
        marker_path = self.path / _SUCCESS_MARKER
        if not marker_path.is_file():
            self._raise_error(
                f"has no {_SUCCESS_MARKER} file, so it may be only some of a run. Give the directory that the job "
                f"wrote, once it has ended. If you know that every part is there, add an empty file named "
                f"{_SUCCESS_MARKER}.",
                code="incomplete_dataset",
            )
        if not self._files:
            self._raise_error(
                "has no parts, so it has no rows. If the evaluation failed, run it again.", code="file_empty"
            )
        try:
            committed_names = msgspec.json.decode(marker_path.read_bytes(), type=_CommitSummary).filenames
        except (msgspec.DecodeError, UnicodeError):
            return
        # A task gives its files one name in every partition, so the names of the directories are compared too.
        present_suffixes = {_get_path_suffix(file.name, len(file.partition)) for file in self._files}
        depths = {len(file.partition) for file in self._files}
        for name in committed_names:
            if not any(_get_path_suffix(name, depth) in present_suffixes for depth in depths):
                self._report_missing_part(_get_path_suffix(name, max(depths)), f"{_SUCCESS_MARKER} lists it")


def _get_path_suffix(path: str, depth: int) -> str:
    """Return the file name and last `depth` directories of `path`, unescaped, since a committer may list a URI."""
    suffix = "/".join(path.split("/")[-1 - depth :])
    while (unescaped := os.fsdecode(unquote_to_bytes(os.fsencode(suffix)))) != suffix:
        suffix = unescaped
    return suffix
