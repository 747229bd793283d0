"""Adding to an error the corrected command, or the line of the project file, that resolves it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from oloproof.errors import ForeignFileError, InputError
from oloproof.importers.inputs import Data
from oloproof.ingest.options import AmbiguousInputError
from oloproof.safe_text import escape_controls, format_command


@contextmanager
def suggest_corrected_command(
    command: str, files: Sequence[Data], flags: Sequence[tuple[str, object]]
) -> Iterator[None]:
    """Append to an AmbiguousInputError the `command` that would resolve it, built from `files` and `flags`.

    A flag whose value is True has no argument, and a tuple is several. Any other is left out, unless text or a path.
    """
    try:
        yield
    except AmbiguousInputError as error:
        if not error.flags or not all(isinstance(file, str | os.PathLike) for file in files):
            raise
        arguments: list[object] = ["oloproof", *command.split(), *files]
        for flag, value in flags:
            if value is True:
                arguments.append(flag)
            elif isinstance(value, tuple):
                arguments += [flag, *value]
            elif isinstance(value, str | os.PathLike) and (flag, value) not in error.without:
                arguments += [flag, value]
        raise InputError(f"{error}\n  {format_command([*arguments, *error.flags])}", code=error.code) from None


@contextmanager
def refer_to_project_file(path: str) -> Iterator[None]:
    """Append to an error that names a reading option that such options belong in the project file at `path`."""
    advice = (
        f"Here the reading options come from 'source' in {escape_controls(path)}: edit it there, or move that file "
        "away and run `oloproof setup` again with the flag."
    )
    try:
        yield
    except ForeignFileError as error:
        message = (
            f"{error.cause} If that is its format now, write `format: {error.flags[1]}` in {escape_controls(path)}."
        )
        raise InputError(message, code=error.code) from None
    except InputError as error:
        if " --" not in str(error):
            raise
        raise InputError(f"{error}\n{advice}", code=error.code) from None
