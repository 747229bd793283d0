"""Directories that are one export as a whole: an lm-eval run, a Harbor job, or JUnit reports. Loads no Polars."""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from oloproof import limits
from oloproof.errors import InputError
from oloproof.files import translate_read_errors
from oloproof.io import source
from oloproof.io.parquet_dataset import is_dataset_directory
from oloproof.safe_text import escape_controls

DIRECTORY_TOOLS = ("lm-eval", "harbor", "junit")
_HARBOR_PATTERNS = ("result.json", "*/result.json")
_JUNIT_ROOT = re.compile(
    rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?(?:\s|<\?.*?\?>|<!--.*?-->)*+<(?:!DOCTYPE\s+)?testsuites?[\s/>\[]", re.DOTALL
)


class _BufferedSource(source.Source):
    """The file at `path`, held in memory, since a directory can have more files than a process may keep open."""

    def __init__(self, path: Path) -> None:
        self._path = path
        super().__init__(str(path), io.BytesIO())
        with translate_read_errors(path):
            self.file = io.BytesIO(path.read_bytes())

    def _read_state(self) -> tuple[int, int]:
        with translate_read_errors(self.name):
            status = self._path.stat()
        return status.st_size, status.st_mtime_ns


def is_junit_report(head: bytes) -> bool:
    """Return whether `head` starts an XML document, in UTF-8 or UTF-16, whose root is `testsuite` or `testsuites`."""
    return _JUNIT_ROOT.match(head.replace(b"\0", b"")) is not None


def is_terminal_bench_run(head: bytes) -> bool:
    """Return whether `head` has the keys of Terminal-Bench 1's results."""
    return all(key in head for key in (b'"results"', b'"task_id"', b'"is_resolved"', b'"failure_mode"'))


def _glob_files(directory: Path, *patterns: str) -> list[Path]:
    with translate_read_errors(directory):
        return sorted((path for pattern in patterns for path in directory.glob(pattern) if path.is_file()), key=str)


def _read_head(path: Path) -> bytes:
    with source.open_source(path) as file:
        return file.read_head(limits.LINE_BYTES)


def _iter_junit_reports(directory: Path, pattern: str) -> Iterator[Path]:
    """Yield the reports that match `pattern`. An empty file counts, because a runner that is killed leaves one."""
    for path in _glob_files(directory, pattern):
        head = _read_head(path)
        if not head or path.name.startswith("TEST-") or is_junit_report(head):
            yield path


def _is_harbor_job(directory: Path) -> bool:
    """Return whether `directory` has the result of a job or of a trial. Only the files up to the first are read."""
    with translate_read_errors(directory):
        paths = (path for pattern in _HARBOR_PATTERNS for path in directory.glob(pattern) if path.is_file())
        return any(re.search(rb'"(trial_name|n_total_trials)"\s*:', _read_head(path)) for path in paths)


def _list_terminal_bench_runs(directory: Path) -> list[Path]:
    """Return the results file of each run of Terminal-Bench 1 in `directory`."""
    paths = _glob_files(directory, "*.json", "*/results.json")
    run_paths = [path for path in paths if is_terminal_bench_run(_read_head(path))]
    # A run's results.json that is empty or cut off must be refused, not skipped.
    return [path for path in paths if path.name == "results.json" or path in run_paths] if run_paths else []


def detect_directory_tool(directory: Path) -> str | None:
    """Return which of `DIRECTORY_TOOLS` wrote `directory`, or None."""
    if is_dataset_directory(str(directory)):
        return None
    if _is_harbor_job(directory):
        return "harbor"
    if source.list_lm_eval_samples(directory):
        return "lm-eval"
    if _list_terminal_bench_runs(directory):
        return "harbor"
    return "junit" if any(_iter_junit_reports(directory, "*.xml")) else None


def open_directory(directory: Path, tool: str, stack: ExitStack) -> list[source.Source]:
    """Return the files of the export of `tool`, one of `DIRECTORY_TOOLS`, in `directory`. `stack` closes them."""
    if tool == "lm-eval":
        return [stack.enter_context(source.open_source(path)) for path in source.list_lm_eval_files(directory)]
    if tool == "junit":
        paths = list(_iter_junit_reports(directory, "**/*.xml"))
    elif _is_harbor_job(directory):
        paths = _glob_files(directory, *_HARBOR_PATTERNS)
    else:
        paths = _list_terminal_bench_runs(directory)
    if not paths:
        raise InputError(
            f"{escape_controls(directory)}: holds no results that --from {tool} reads. Check that the run finished, "
            "and give the directory that it wrote.",
            code="wrong_format",
        )
    return [_BufferedSource(path) for path in paths]
