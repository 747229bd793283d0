"""Reading small files, and writing files atomically."""

import codecs
import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oloproof.errors import InputError, ReadOnlyError, StoreError
from oloproof.safe_text import escape_controls

PathLike = str | os.PathLike[str]
# EINVAL is a name that the disk does not allow, such as one with ? on Windows.
_INVALID_PATH_ERRORS = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG, errno.EINVAL)
_ACCESS_DENIED, _SHARING_VIOLATION = 5, 32
_IN_USE_ADVICE = "If it is open in another program, such as Excel, close it there and try again."
_RETRY_DELAYS = (0.01, 0.05, 0.1, 0.3, 0.6)


@contextmanager
def translate_read_errors(name: PathLike) -> Iterator[None]:
    """Turn an OSError while reading the user's file `name` into an InputError."""
    try:
        yield
    except OSError as error:
        remedy = "Check the path and its permissions."
        # Windows gives this one error for a file in use, a directory and a forbidden file.
        if sys.platform == "win32" and isinstance(error, PermissionError):
            remedy = f"{_IN_USE_ADVICE} Otherwise check that it is a file, not a directory, and that you may read it."
        message = f"{escape_controls(name)}: cannot be read: {error.strerror or error}. {remedy}"
        raise InputError(message, code="file_unreadable") from None


@contextmanager
def translate_write_errors(name: PathLike) -> Iterator[None]:
    """Turn an OSError while writing `name` into an InputError for an invalid path, or else a StoreError."""
    try:
        yield
    except OSError as error:
        cause = f"{escape_controls(name)}: cannot be written: {error.strerror or error}."
        if error.errno in _INVALID_PATH_ERRORS:
            raise InputError(f"{cause} Check the path.", code="invalid_path") from None
        if _is_in_use(error):
            raise StoreError(
                f"{cause} {_IN_USE_ADVICE} Otherwise check that it is not read-only.", code="file_in_use"
            ) from None
        message = f"{cause} Free some space or choose a writable path, then try again."
        if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
            raise ReadOnlyError(message, code="read_only") from None
        raise StoreError(message, code="write_failed") from None


def _is_in_use(error: OSError) -> bool:
    """Return whether Windows refused because a file is open. Only the error of a rename names a second file."""
    code = getattr(error, "winerror", None)
    return code == _SHARING_VIOLATION or (code == _ACCESS_DENIED and error.filename2 is not None)


def get_lock_path(path: Path) -> Path:
    """Return the lock file for `path`. It is not beside `path`, whose directory may be read-only or versioned."""
    import hashlib
    import tempfile

    return Path(tempfile.gettempdir(), f"oloproof-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]}.lock")


@contextmanager
def lock_path(path: Path) -> Iterator[None]:
    """Make other processes on this machine wait to change the file `path`, so that none overwrites another's change."""
    from filelock import FileLock

    lock = get_lock_path(path)
    with translate_write_errors(lock), FileLock(lock, mode=0o666):
        yield


def read_text(path: PathLike, max_bytes: int, only_utf8: bool = False) -> str:
    """Read up to `max_bytes` of UTF-8, or of UTF-16 with a byte-order mark, which `>` writes in Windows PowerShell."""
    with translate_read_errors(path), Path(path).open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        message = f"{escape_controls(path)}: is over the limit of {max_bytes:,} bytes. Is it the right file?"
        raise InputError(message, code="limit_exceeded")
    is_utf16 = not only_utf8 and data.startswith(codecs.BOM_UTF16_LE)
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = f"{escape_controls(path)}, line {line}: is not UTF-8 text. Save it as UTF-8."
        raise InputError(message, code="invalid_encoding") from None


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to a temporary file, sync it, and rename it to `path`, so a crash leaves the old file or the new."""
    with translate_write_errors(path):
        if path.is_dir():  # Windows would only say that access is denied.
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A pipe or a device must not be replaced.
            return
        target = path.resolve()
        temporary_path = target.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            with temporary_path.open("xb") as file:
                # On Windows a mode is only the read-only flag, which would keep us from removing the file.
                if sys.platform != "win32" and target.exists():
                    temporary_path.chmod(target.stat().st_mode)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            _replace_file(temporary_path, target)
        except BaseException:
            with suppress(OSError):
                temporary_path.unlink()
            raise


def _replace_file(temporary_path: Path, target: Path) -> None:
    """Rename with retries. Windows refuses while either file is open, as in a virus scanner or another command."""
    for delay in _RETRY_DELAYS:
        try:
            temporary_path.replace(target)
            return
        except OSError as error:
            if not _is_in_use(error):
                raise
        time.sleep(delay)
    temporary_path.replace(target)
