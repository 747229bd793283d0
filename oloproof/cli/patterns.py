"""Typer callbacks that expand `runs/*.csv` on Windows, whose shells leave that to the program.

Typer's own expansion would rewrite every argument, queries and `$name` included, and read `r1.csv` for `r[1].csv`.
"""

import glob
import sys
from pathlib import Path

from oloproof.errors import InputError
from oloproof.safe_text import escape_controls


def expand_runs(arguments: list[str] | None) -> list[str]:
    """Replace each pattern by its matches. One with no match stays, since it may be a stored run's name or tag."""
    expanded = []
    for argument in arguments or ():
        matches = _find_matches(argument) if _is_pattern(argument) else []
        expanded += matches or [argument]
    return expanded


def expand_files(arguments: list[str] | None) -> list[str]:
    """Replace each pattern by its matches, and raise InputError for one with no match."""
    for argument in arguments or ():
        if _is_pattern(argument) and not _find_matches(argument):
            raise InputError(
                f"{escape_controls(argument)}: no file matches this pattern. Check the directory and the spelling.",
                code="no_matching_files",
            )
    return expand_runs(arguments)


def expand_run(argument: str | None) -> str | None:
    return None if argument is None else _require_single_match(argument, expand_runs([argument]))


def expand_file(argument: str) -> str:
    return _require_single_match(argument, expand_files([argument]))


def _is_pattern(argument: str) -> bool:
    """Return whether this is Windows and `argument` has * or ?. Brackets do not count: a file name can hold them."""
    return sys.platform == "win32" and ("*" in argument or "?" in argument)


def _find_matches(pattern: str) -> list[str]:
    # A long path, which starts with \\?\, matches itself.
    paths = glob.glob(pattern.replace("[", "[[]"))  # noqa: PTH207
    # While a workbook is open, Excel keeps a hidden ~$NAME.xlsx beside it.
    return sorted(path for path in paths if not Path(path).name.startswith("~$"))


def _require_single_match(pattern: str, matches: list[str]) -> str:
    if len(matches) > 1:
        raise InputError(
            f"{escape_controls(pattern)}: matches {len(matches):,} files, where one is expected. Narrow it.",
            code="ambiguous_pattern",
        )
    return matches[0]
