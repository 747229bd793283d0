"""`pull_store` and `push_store`, the only functions that use the network."""

from oloproof.errors import InputError
from oloproof.files import PathLike
from oloproof.report.run_list import TransferResult
from oloproof.store.directory import Store
from oloproof.store.locations import DirectoryLocation, open_location
from oloproof.store.transfer import copy_store


def pull_store(url: PathLike, *, store: PathLike | None = None) -> TransferResult:
    """Copy into `store` what it lacks of the one at `url`: a directory, or s3://, gs:// or az://BUCKET/PREFIX."""
    remote, local = open_location(url), DirectoryLocation(Store(store))
    return TransferResult(remote.name, local.name, copy_store(remote, local))


def push_store(url: PathLike, *, store: PathLike | None = None) -> TransferResult:
    """Copy to the store at `url`, which is as for `pull_store`, what it lacks of `store`."""
    remote, local = open_location(url), DirectoryLocation(Store(store))
    if not local.list_paths("records"):
        raise InputError(f"{local.name}: there is no store here to push. Name one with --store.", code="invalid_store")
    return TransferResult(local.name, remote.name, copy_store(local, remote))
