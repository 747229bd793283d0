"""Following the flags that ambiguity errors suggest, so that one hint has every flag that a table needs."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from oloproof.ingest.options import AmbiguousInputError, ImportOptions

COLUMN_PLACEHOLDER = "COLUMN"


class SoleReadingError(AmbiguousInputError):
    """An ambiguity with only one sensible resolution, `flags`, which `setup` applies without asking."""


def apply_flags(options: ImportOptions, error: AmbiguousInputError) -> ImportOptions | None:
    """Return `options` with the flags of `error`, or None if they change nothing or the user must complete them."""
    updated = replace(options, ids=tuple(name for name in options.ids if ("--id", name) not in error.without))
    for flag, value in zip(error.flags[::2], error.flags[1::2], strict=True):
        if value == COLUMN_PLACEHOLDER:
            return None
        match flag:
            case "--id":
                updated = replace(updated, ids=_add_name(updated.ids, value))
            case "--input":
                updated = replace(updated, inputs=_add_name(updated.inputs, value))
            case "--run":
                updated = replace(updated, runs=_add_name(updated.runs, value))
            case "--trial":
                updated = replace(updated, trial=value)
            case "--rows":
                updated = replace(updated, rows=value)
            case _:
                return None
    return None if updated == options else updated


def _add_name(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    """Return `names` with `name`, sorted as `ImportOptions.from_keywords` does, since the order affects case ids."""
    return tuple(sorted({*names, name}))


def iter_ambiguities(
    read: Callable[[ImportOptions], object], options: ImportOptions | None
) -> Iterator[AmbiguousInputError]:
    """Yield each ambiguity that `read` raises, from `options` on, after applying the flags of the previous one."""
    while options is not None:
        try:
            read(options)
        except AmbiguousInputError as error:
            yield error
            options = apply_flags(options, error)
        else:
            return


def merge_ambiguities(errors: list[AmbiguousInputError]) -> AmbiguousInputError:
    """Return one error with the messages and flags of `errors`. It has no flags if none resolves the last of them."""
    removed_pairs = [pair for error in errors for pair in error.without]
    pairs = [pair for error in errors for pair in zip(error.flags[::2], error.flags[1::2], strict=True)]
    flags = [word for pair in pairs if pair not in removed_pairs for word in pair]
    message = "\n".join(error.message for error in errors)
    return AmbiguousInputError(message, flags if errors[-1].flags else [], removed_pairs)
