"""The error classes. Each error has a stable code, and a message that names the location, the cause and the remedy."""

from collections.abc import Iterable, Sequence

from oloproof.safe_text import format_command, quote_text


class OloproofError(Exception):
    """Anything that oloproof refuses or cannot do. `code` is a stable identifier of the cause; see docs/errors.md."""

    def __init__(self, message: str, code: str = "unclassified") -> None:
        super().__init__(message, code)
        self.message, self.code = message, code

    def __str__(self) -> str:
        return self.message


class InputError(OloproofError):
    """A file, a frame or an argument cannot be used as it is."""


class ForeignFileError(InputError):
    """A table or a tool's export was given as a score file. With `flags` added, `scores import` reads it."""

    def __init__(self, cause: str, flags: Sequence[str]) -> None:
        super().__init__(cause, code="foreign_format")
        self.args = cause, flags
        self.cause, self.flags = cause, flags

    def __str__(self) -> str:
        words = format_command(self.flags)
        if words.startswith("&"):  # PowerShell's own quoting is safe only as a whole line.
            words = format_command(["oloproof", "scores", "import", "FILE", *self.flags])
        return f"{self.cause} Import it with {words}."


class PolicyError(InputError):
    """The policy is invalid, or does not fit the runs."""


class StoreError(OloproofError):
    """The disk failed, or a stored file is damaged."""


class ReadOnlyError(StoreError):
    """The path may not be written to."""


def suggest_name(word: str, known_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `known_names` to `word`, or else lists some of them."""
    import difflib

    choices = list(known_names)
    close_matches = difflib.get_close_matches(word[:200].lower(), choices, n=1)
    if close_matches:
        return f"Did you mean {quote_text(close_matches[0])}?"
    first_choices = ", ".join(quote_text(choice) for choice in choices[:12])
    return f"Choose from: {first_choices}{', ...' if len(choices) > 12 else ''}." if choices else "There are none."
