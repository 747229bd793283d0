"""A reader-writer lock between a removal and the commands that use a run's files. A killed process releases it."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from oloproof.files import get_lock_path, translate_write_errors


@contextmanager
def lock_directory(path: Path, exclusive: bool) -> Iterator[None]:
    """Lock the directory `path` itself, so that a read-only store can be locked, and a copy has no lock file."""
    if sys.platform == "win32":  # Windows cannot lock a directory.
        from filelock import ReadWriteLock

        lock = ReadWriteLock(get_lock_path(path), is_singleton=False)
        with closing(lock), lock.write_lock() if exclusive else lock.read_lock():
            yield
        return
    import fcntl

    with translate_write_errors(path):
        descriptor = os.open(path, os.O_RDONLY)
    try:
        # On a file system without locks nothing can be removed, so readers need no lock.
        with translate_write_errors(path) if exclusive else suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)
