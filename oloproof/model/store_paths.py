"""The paths at which a command keeps its data."""

from dataclasses import dataclass

from oloproof.files import PathLike


@dataclass(frozen=True)
class StorePaths:
    """The paths of the store and the judges file. None stands for the default."""

    store: PathLike | None = None
    judges: PathLike | None = None
