"""Collecting the errors of one input, so that a single InputError reports the first several and a count."""

from bisect import bisect_left
from typing import NamedTuple, NoReturn

from oloproof.errors import InputError

MAX_SHOWN_ERRORS = 5
MAX_COUNTED_ERRORS = 20_000


class _LineError(NamedTuple):
    line: int
    message: str
    code: str


class ErrorCollector:
    """The errors found so far in the input called `name`. Line 0 stands for the input as a whole.

    Attributes:
        unit: What messages call a line: "line", or "row" for a format without lines.
        count: How many errors there are, including those that will not be shown.
        parts: For a directory of Parquet parts, the number of rows before each part, and the part's name.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.unit = "line"
        self.count = 0
        self.parts: list[tuple[int, str]] = []
        self._shown_errors: list[_LineError] = []

    def format_location(self, line: int) -> str:
        """Return the words by which a message refers to `line`, such as "line 7" or "row 2 of part-1.parquet"."""
        file_name, location = self._locate_line(line)
        return f"{location} of {file_name}" if self.parts else location

    def add(self, line: int, message: str, *, code: str) -> None:
        """Record an error at `line`. `message` states the cause, then the remedy."""
        self.count += 1
        errors = [*self._shown_errors, _LineError(line, message, code)]
        self._shown_errors = sorted(errors, key=lambda error: error.line)[:MAX_SHOWN_ERRORS]

    def add_unlisted(self, total: int) -> None:
        """Count the rest of `total` errors, of which the first `MAX_SHOWN_ERRORS` were added.

        Raise InputError once the count exceeds `MAX_COUNTED_ERRORS`.
        """
        self.count += max(0, total - MAX_SHOWN_ERRORS)
        if self.count > MAX_COUNTED_ERRORS:
            raise self._build_error(is_count_exact=False)

    def stop(self, line: int, message: str, *, code: str) -> NoReturn:
        """Record an error after which nothing more can be read, and raise InputError."""
        self.add(line, message, code=code)
        raise self._build_error(is_count_exact=False)

    def raise_any(self) -> None:
        """Raise InputError, with the code of the error on the lowest line, if any error was recorded."""
        if self.count:
            raise self._build_error(is_count_exact=True)

    def _locate_line(self, line: int) -> tuple[str, str]:
        """Return the name of the file that holds `line`, and the location within that file."""
        part_count = bisect_left(self.parts, line, key=lambda part: part[0])
        row_offset, file_name = self.parts[part_count - 1] if part_count else (0, self.name)
        return file_name, f"{self.unit} {line - row_offset}"

    def _build_error(self, is_count_exact: bool) -> InputError:
        messages = []
        for error in self._shown_errors:
            location = ", ".join(self._locate_line(error.line)) if error.line else self.name
            messages.append(f"{location}: {error.message}")
        if self.count > len(messages):
            total = f"{self.count:,} errors in all" if is_count_exact else f"at least {self.count:,} errors"
            messages.append(f"{self.name}: {total}; these are the first {len(messages)}.")
        return InputError("\n".join(messages), code=self._shown_errors[0].code)
