"""A subprocess for code that may exhaust memory or hang. The kernel enforces the limits, even inside a library."""

import contextlib
import multiprocessing
import os
import resource
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

RESIDENT_BYTES = 768 << 20
RESERVED_BYTES = 3 << 30
"""Allocators and threads reserve far more than they touch. This limit only protects the machine."""
CPU_SECONDS = 20
WALL_SECONDS = 120


def _apply_limits():
    os.environ.update(POLARS_MAX_THREADS="1", OMP_NUM_THREADS="1", RUST_BACKTRACE="0")
    resource.setrlimit(resource.RLIMIT_DATA, (RESERVED_BYTES, RESERVED_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _call_with_timeouts(directory, cpu_seconds, wall_seconds, function, arguments):
    os.chdir(directory)
    with Path("stderr").open("wb") as file:
        os.dup2(file.fileno(), 2)
    # Neither signal has a handler, so each ends the process.
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    signal.setitimer(signal.ITIMER_REAL, wall_seconds)
    try:
        result, failure = function(*arguments), ""
    except BaseException as error:  # A panic in Polars is no Exception.
        result, failure = None, repr(error)
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (None, "over the cap on memory") if peak_bytes > RESIDENT_BYTES else (result, failure)


class Capped(contextlib.AbstractContextManager):
    """Runs functions in one subprocess, which is replaced after a call fails."""

    _pool = None

    def __call__(self, function, *arguments, cpu_seconds=CPU_SECONDS, wall_seconds=WALL_SECONDS):
        """Return the result of `function` and a description of any failure, including output to standard error."""
        # A process that is spawned from this one would inherit its peak memory.
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), _apply_limits)
        try:
            result, failure = self._pool.submit(
                _call_with_timeouts, Path.cwd(), cpu_seconds, wall_seconds, function, arguments
            ).result()
        except BrokenProcessPool:
            result, failure = None, "died, or was stopped at a cap on time or memory"
        if failure:
            self.__exit__()
        return result, (failure + Path("stderr").read_text(errors="replace"))[:200]

    def __exit__(self, *_):
        if self._pool:
            self._pool.shutdown()
        self._pool = None
