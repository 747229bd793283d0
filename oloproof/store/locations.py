"""The two kinds of location that a store is copied from and to: a directory, and a prefix in an object store."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from typing import Protocol

from oloproof.errors import InputError, StoreError
from oloproof.files import PathLike
from oloproof.safe_text import escape_controls
from oloproof.store.directory import Store, read_bytes

_SCHEME = re.compile(r"([A-Za-z][\w+.-]+)://")
_VARIABLE_PREFIXES = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}
"""The prefix of the environment variables that configure each scheme."""
_HTTP_STATUS = re.compile(r"status code: (\d{3})\b")
_ERROR_CODE = re.compile(r"<Code>([A-Za-z]{3,40})</Code>")


class Location(Protocol):
    """Files by their path within a store. A write is atomic."""

    name: str

    def list_paths(self, directory: str) -> list[str]:
        """Return the path of every file under `directory`, or if that is empty, of those at the top level."""

    def read_file(self, path: str) -> bytes: ...

    def write_file(self, path: str, data: bytes) -> None: ...

    def hold_lock(self) -> AbstractContextManager[None]:
        """Keep `runs remove` from deleting files meanwhile."""


class DirectoryLocation:
    def __init__(self, store: Store) -> None:
        self._store, self.name = store, escape_controls(store.root)
        self.write_file, self.hold_lock = store.write_file, store.hold_lock

    def list_paths(self, directory: str) -> list[str]:
        if not directory:
            return self._store.list_files("")
        paths = []
        for path in (f"{directory}/{name}" for name in self._store.list_files(directory)):
            paths += self.list_paths(path) if (self._store.root / path).is_dir() else [path]
        return paths

    def read_file(self, path: str) -> bytes:
        return read_bytes(self._store.root / path)


class BucketLocation:
    """The objects under `url`. Credentials come from the environment, as obstore reads it."""

    def __init__(self, url: str) -> None:
        try:
            from obstore.store import from_url
        except ModuleNotFoundError:
            message = (
                "a store in the cloud needs obstore. Install oloproof with its extra, as in `pip install '.[cloud]'`."
            )
            raise InputError(message, code="missing_extra") from None
        self.name = escape_controls(url)
        _require_single_line_variables(_VARIABLE_PREFIXES[url.partition(":")[0]])
        with self._translate_errors():
            self._objects = from_url(url, retry_config={"max_retries": 4, "retry_timeout": timedelta(minutes=1)})

    def list_paths(self, directory: str) -> list[str]:
        with self._translate_errors():
            objects = (
                self._objects.list(directory).collect() if directory else self._objects.list_with_delimiter()["objects"]
            )
        return sorted(item["path"] for item in objects)

    def read_file(self, path: str) -> bytes:
        with self._translate_errors():
            return bytes(self._objects.get(path).bytes())

    def write_file(self, path: str, data: bytes) -> None:
        with self._translate_errors():
            self._objects.put(path, data, use_multipart=False)

    def hold_lock(self) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise StoreError with only the status and code of an error, whose text can hold a key or a signed URL."""
        try:
            yield
        except Exception as error:
            matches = (pattern.search(str(error)) for pattern in (_HTTP_STATUS, _ERROR_CODE))
            cause = " ".join(match[1] for match in matches if match) or type(error).__name__
            raise StoreError(
                f"{self.name}: the request failed ({cause}). Check that the bucket exists, and the endpoint and "
                "credentials in the environment, then try again: nothing is lost.",
                code="remote_failed",
            ) from None


def _require_single_line_variables(prefix: str) -> None:
    """Raise InputError if a variable with `prefix` is neither JSON nor a valid HTTP header, since obstore panics."""
    for name, value in os.environ.items():
        if name.upper().startswith(prefix) and not value.isprintable() and not value.lstrip().startswith("{"):
            message = f"the variable {escape_controls(name)} has a line break or a control character. Remove it."
            raise InputError(message, code="invalid_store")


def open_location(url: PathLike) -> Location:
    """Return the location at `url`. One that may hold a credential is refused, and is not quoted."""
    if not isinstance(url, str) or not (scheme := _SCHEME.match(url)):
        if not str(url).strip():
            raise InputError("the URL is empty. Give a directory, or s3://BUCKET/PREFIX.", code="invalid_store")
        return DirectoryLocation(Store(url))
    if scheme[1] not in _VARIABLE_PREFIXES or re.search("[@?#;]", url):
        raise InputError(
            "the URL must be a directory, or start with s3://, gs:// or az:// and hold only a bucket and a prefix. "
            "Give the endpoint and credentials in the environment.",
            code="invalid_store",
        )
    return BucketLocation(url)
