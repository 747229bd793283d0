"""Printing. Results go to standard output; notes and progress go to standard error."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from oloproof import progress
from oloproof.report.renderers.json_encoding import Document, encode_document
from oloproof.safe_text import escape_controls, format_count

if TYPE_CHECKING:
    import polars as pl

    from oloproof.report.renderers.frames import FrameFormat
    from oloproof.report.results import Report

_PROGRESS_DELAY_SECONDS = 1
_PROGRESS_REFRESH_SECONDS = 0.1


class _Printable(Protocol):
    def to_dict(self) -> Document: ...

    def to_text(self) -> str: ...


def print_note(message: str) -> None:
    print(message, file=sys.stderr)


def print_json(document: object) -> None:
    print(encode_document(document))


def print_result(result: _Printable, as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        print(result.to_text())


def print_written_paths(paths: Iterable[str | None]) -> None:
    for path in filter(None, paths):
        print_note(f"Wrote {escape_controls(path)}.")


def print_import_notes(report: "Report") -> None:
    for run in report.runs:
        sizes = f"{format_count(run.cases, 'case')}, {format_count(len(run.metrics), 'criterion', 'criteria')}"
        print_note(f"{'Reused' if run.reused else 'Imported'} {run.name} as {run.id}: {sizes}.")


def print_report(
    report: "Report", summary: str | None, as_json: bool, written_paths: Iterable[str | None], with_notes: bool = False
) -> None:
    """Print the files that were written, then the report: Markdown if `summary` is set.

    The notes go to standard error, unless `with_notes` makes them part of the text.
    """
    if not with_notes:
        for note in report.list_notes():
            print_note(f"Note: {note}")
    print_written_paths(written_paths)
    if summary:
        print(report.to_markdown())
    elif as_json:
        print_json(report.to_dict())
    else:
        print(report.to_text(with_notes))


def write_frame(rows: "pl.DataFrame", output_format: "FrameFormat", output_path: str | None = None) -> None:
    """Write `rows` to `output_path`, or if that is None, to standard output."""
    from oloproof.report.output_files import write_output
    from oloproof.report.renderers.frames import render_frame

    data = render_frame(rows, output_format, for_terminal=output_path is None)
    if output_path is not None:
        write_output("--out", output_path, data)
        print_note(f"Wrote {format_count(rows.height, 'row')} to {escape_controls(output_path)}.")
        return
    sys.stdout.flush()
    remaining = memoryview(data)
    while remaining:  # An unbuffered stream may accept only a part.
        remaining = remaining[sys.stdout.buffer.write(remaining) :]


@contextmanager
def display_progress() -> Iterator[None]:
    """If standard error is a terminal and the block runs for over a second, show its current stage there."""
    if not sys.stderr.isatty():
        yield
        return
    finished = threading.Event()
    thread = threading.Thread(target=_run_spinner, args=[finished], daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _run_spinner(finished: threading.Event) -> None:
    if finished.wait(_PROGRESS_DELAY_SECONDS):
        return
    from rich.console import Console  # A quick command does not load Rich.
    from rich.text import Text

    with Console(stderr=True).status(Text(progress.current)) as status:
        while not finished.wait(_PROGRESS_REFRESH_SECONDS):
            status.update(Text(progress.current))
