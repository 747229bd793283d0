"""The imports that make up a baseline of several runs."""

from collections.abc import Sequence
from itertools import groupby

from oloproof import limits
from oloproof.model.run import RunImport
from oloproof.store.directory import Store
from oloproof.store.records import iter_imports
from oloproof.store.references import has_tag


def list_tagged_files(store: Store, tag: str, max_count: int = limits.HISTORY_RUNS) -> list[list[RunImport]]:
    """Return the runs of each of the last `max_count` files that were imported with `tag`, the oldest first.

    A file that was imported again with the same tags counts once.
    """
    files: dict[object, list[RunImport]] = {}
    tagged = (imported for imported in iter_imports(store) if has_tag(imported, tag))
    for _, same_command in groupby(tagged, key=lambda imported: imported.imported_at):
        imports = list(same_command)[::-1]
        files.setdefault(identify_file(imports), imports)
        if len(files) == max_count:
            break
    return list(files.values())[::-1]


def identify_file(imports: Sequence[RunImport]) -> object:
    """Return a key that is equal for two imports of one file with the same tags."""
    return frozenset(imported.id for imported in imports), frozenset(imports[0].tags.items())


def select_system(files: Sequence[Sequence[RunImport]], system: str | None) -> tuple[RunImport, ...]:
    """Return the run named `system` from each of `files` that has several runs, or for None, each file's only run."""
    if system is None:
        return tuple(file[0] for file in files if len(file) == 1)
    return tuple(imported for file in files if len(file) > 1 for imported in file if imported.name == system)
