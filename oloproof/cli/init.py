"""`init`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import oloproof
from oloproof.safe_text import escape_controls, format_command


def init_example(
    directory: Annotated[str, Argument(metavar="DIR")],
    example: Annotated[
        str, Option(metavar="NAME", help="support-bot (the tutorial), second-opinion, agent, batch or stop-early.")
    ] = "second-opinion",
) -> None:
    """Copy an example into a directory, overwriting nothing."""
    written_paths = oloproof.init_example(example, directory)
    first_command = _read_first_command(Path(directory, "README.md"))
    print(f"Wrote {len(written_paths)} files to {escape_controls(directory)}. Its README.md has all the steps.")
    if sys.platform == "win32":  # Windows PowerShell has no &&, and cmd's cd does not change the drive.
        print(f"Next: {format_command(['pushd', directory])}\nThen: {first_command}")
    else:
        print(f"Next: {format_command(['cd', directory])} && {first_command}")


def _read_first_command(readme_path: Path) -> str:
    """Return the first `$ ` line of an example's README, without its prompt and its trailing comment."""
    lines = readme_path.read_text(encoding="utf-8").splitlines()
    return next(line.removeprefix("$ ").partition("  # ")[0] for line in lines if line.startswith("$ "))
