"""The store's directory, its format version, and files whose names end with their own checksum."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from oloproof.errors import InputError, StoreError
from oloproof.files import PathLike, translate_write_errors, write_atomically
from oloproof.safe_text import escape_controls
from oloproof.store.lock import lock_directory

FORMAT = 2
LABELS_REPAIR_ADVICE = "Delete it and import its label sheet again."
_SUBDIRECTORIES = ("records", "scores", "trials", "labels", "removals", "cache")
_TIMESTAMP = re.compile(r"(\d{8}T\d{6})(\d{6})-")
_CHECKSUM_LENGTH = 24


class Store:
    """The store at `root`, or else at OLOPROOF_STORE or `.oloproof`. Nothing is created until something is written."""

    def __init__(self, root: PathLike | None = None) -> None:
        self.root = Path(root or os.environ.get("OLOPROOF_STORE") or ".oloproof")
        self._lock_scope: ExitStack | None = None
        self.is_locked = False
        """Only while this is true can no other command remove a stored run."""
        if self.root.exists() and not self.root.is_dir():
            message = f"{escape_controls(self.root)}: is a file, and a store is a directory. Choose another --store."
            raise InputError(message, code="invalid_store")
        require_known_format(self.root, self.list_files(""))

    @contextmanager
    def hold_lock(self, exclusive: bool = False) -> Iterator[None]:
        """Hold the store's lock: shared, so that no run is removed meanwhile, or `exclusive`, to remove one.

        A store that does not exist yet is locked from its first write. A nested call does nothing.
        """
        if self._lock_scope is not None:
            yield
            return
        try:
            with ExitStack() as self._lock_scope:
                self._acquire_lock(exclusive)
                if exclusive and not self.is_locked:
                    message = f"{escape_controls(self.root)}: there is no store here. Name one with --store."
                    raise InputError(message, code="invalid_store")
                yield
        finally:
            self._lock_scope, self.is_locked = None, False

    def _acquire_lock(self, exclusive: bool = False) -> None:
        if self._lock_scope is not None and not self.is_locked and self.root.is_dir():
            self._lock_scope.enter_context(lock_directory(self.root, exclusive))
            self.is_locked = True

    def contains_path(self, path: Path) -> bool:
        """Return whether `path` is in one of the directories that the store writes."""
        return any(path.resolve().is_relative_to((self.root / name).resolve()) for name in _SUBDIRECTORIES)

    def list_files(self, directory: str) -> list[str]:
        """Return the sorted names in `directory`, without hidden files, which include those still being written."""
        try:
            return sorted(name for name in os.listdir(self.root / directory) if name[0] != ".")  # noqa: PTH208
        except FileNotFoundError:
            return []
        except OSError as error:
            raise _build_unreadable_error(self.root / directory, error) from None

    def write_file(self, relative_path: str, data: bytes) -> None:
        """Write `data` atomically, after creating the store if necessary."""
        path, format_marker = self.root / relative_path, self.root / f"format-{FORMAT}"
        with translate_write_errors(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            self._acquire_lock()
            path.parent.mkdir(parents=True, exist_ok=True)
        # Each subdirectory has its own, since the store's root may also hold the user's files.
        gitignore = self.root / relative_path.split("/")[0] / ".gitignore"
        if "/" in relative_path and not gitignore.exists():
            write_atomically(gitignore, b"*\n")
        if not format_marker.exists():
            if not (self.root / ".gitignore").exists():
                write_atomically(self.root / ".gitignore", b"/.gitignore\n/format-*\n/.*.tmp\n")
            write_atomically(format_marker, b"")
        write_atomically(path, data)

    def write_checksummed(self, prefix: str, suffix: str, data: bytes) -> None:
        """Write `data` to the path `prefix`, checksum, `suffix`. So all writers of one path write the same bytes."""
        self.write_file(f"{prefix}{_compute_checksum(data)}{suffix}", data)

    def get_next_timestamp(self, directory: str) -> datetime:
        """Return the time for a new file in `directory`. It follows all others, even those of a clock that is ahead."""
        now = datetime.now(UTC)
        match = next(filter(None, map(_TIMESTAMP.match, reversed(self.list_files(directory)))), None)
        newest = datetime.fromisoformat(f"{match[1]}.{match[2]}Z") if match else now
        # The offset varies, so that concurrent writers get different times.
        return now if now >= newest else newest + timedelta(microseconds=1 + now.microsecond)

    def write_timestamped(self, directory: str, timestamp: datetime, suffix: str, data: bytes) -> None:
        """Write a checksummed file whose name sorts by `timestamp`."""
        self.write_checksummed(f"{directory}/{timestamp.astimezone(UTC):%Y%m%dT%H%M%S%f}-", suffix, data)
        # The next file must have a later timestamp, and on Windows the clock may tick only every 16 ms.
        time.sleep(time.get_clock_info("time").resolution)

    def read_checksummed(
        self, directory: str, suffix: str, repair_advice: str, newest_first: bool = False
    ) -> Iterator[tuple[str, bytes]]:
        """Yield the name and content of each file that ends in `suffix`. Raise StoreError at a damaged one."""
        names = [name for name in self.list_files(directory) if name.endswith(suffix)]
        for name in reversed(names) if newest_first else names:
            path = f"{self.root}/{directory}/{name}"
            data = read_bytes(path)
            if not has_valid_checksum(name, data):
                raise build_damaged_error(path, repair_advice)
            yield name, data


def require_known_format(root: PathLike, names: Iterable[str]) -> None:
    """Raise InputError if the file `names` at a store's `root` show a newer format.

    The version is a file's name, so that copying one store over another cannot hide it.
    """
    for name in names:
        version = name.removeprefix("format-")
        if name != version and version.isdecimal() and int(version) > FORMAT:
            raise InputError(
                f"{escape_controls(root)}: is a store of format {version}, which is newer than this "
                f"oloproof reads ({FORMAT}). Upgrade oloproof, or choose another --store.",
                code="newer_format",
            )


def read_bytes(path: PathLike) -> bytes:
    """Return the content of a stored file. Raise StoreError if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError as error:
        raise _build_unreadable_error(path, error) from None


def has_valid_checksum(file_name: str, data: bytes) -> bool:
    return file_name.rpartition(".")[0].endswith(_compute_checksum(data))


def build_damaged_error(path: PathLike, repair_advice: str) -> StoreError:
    return StoreError(f"{escape_controls(path)}: this stored file is damaged. {repair_advice}", code="store_damaged")


def _compute_checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_CHECKSUM_LENGTH]


def _build_unreadable_error(path: PathLike, error: OSError) -> StoreError:
    message = f"{escape_controls(path)}: cannot be read: {error.strerror}. Check the store's disk and permissions."
    return StoreError(message, code="store_unreadable")
