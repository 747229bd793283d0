"""Removals: one immutable JSON Lines file for each `runs remove`.

A removal names the records and label files that existed when it was made. So whatever any clock says, it never hides a
later import, nor one that is copied in from another store.
"""

import shutil
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

import msgspec

from oloproof.errors import InputError
from oloproof.files import translate_write_errors
from oloproof.store.directory import Store
from oloproof.store.schemas.records import Removal

_REPAIR_ADVICE = "Restore it from a copy, or delete it and remove its runs again."


def read_removals(store: Store) -> list[Removal]:
    decoder, files = msgspec.json.Decoder(Removal), store.read_checksummed("removals", ".json", _REPAIR_ADVICE)
    return [removal for _, data in files for removal in decoder.decode_lines(data)]


def build_removed_error(run_id: str) -> InputError:
    """Return the error for a run that another command removed while this one was using it."""
    message = f"{run_id} was removed meanwhile. Import its file again, and repeat this command."
    return InputError(message, code="run_removed")


def add_removals(store: Store, removals: Sequence[Removal]) -> None:
    store.write_timestamped("removals", datetime.now(UTC), ".json", msgspec.json.Encoder().encode_lines(removals))


def delete_removed_files(store: Store, imported_ids: Collection[str]) -> None:
    """Delete the files of every removed run that is not in `imported_ids`, including those that a killed command left.

    The caller must hold the store's exclusive lock.
    """
    removed_ids = {removal.run_id for removal in read_removals(store)}.difference(imported_ids)
    for directory in ("scores", "trials", "cache"):
        for name in store.list_files(directory):
            if removed_ids.intersection(name.removeprefix("run_id=").split("-")):
                with translate_write_errors(store.root / directory / name):
                    shutil.rmtree(store.root / directory / name)
