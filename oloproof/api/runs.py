"""`runs`, which lists the store. It loads neither NumPy nor Polars."""

from oloproof.files import PathLike
from oloproof.model.run import RunImport
from oloproof.store import records
from oloproof.store.directory import Store


def runs(*, store: PathLike | None = None) -> tuple[RunImport, ...]:
    """Return the newest import of each stored run, newest first."""
    return records.list_newest_imports(Store(store))
