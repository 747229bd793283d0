"""Writing a report or a query result to a file, without overwriting a user's own work."""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path

from oloproof.errors import InputError
from oloproof.files import PathLike, translate_read_errors, write_atomically
from oloproof.safe_text import escape_controls

_PREFIX_BYTES = 4096
_REPORT_SIGNATURES = {
    "html": (b"<!doctype html>", b"<title>oloproof: "),
    "junit": (b"<?xml ", b'<testsuites name="oloproof" '),
}
"""How each kind of report starts, and the text near its start that shows that oloproof wrote it."""


def write_output(flag: str, output_path: PathLike, data: bytes) -> None:
    """Write `data` to `output_path`, the value of `flag`.

    An existing file is replaced only if it is empty, a report of the same kind, an unchanged earlier result, or a
    result with the same columns, none of which could hold labels.
    """
    path = Path(output_path)
    # The receipt holds the digest of the result that was last written to this path.
    receipt_path = Path(tempfile.gettempdir(), f"oloproof-{_digest_bytes(bytes(path.resolve()))}.written")
    with translate_read_errors(output_path):
        if path.is_file() and not _is_replaceable(path, data, receipt_path):
            raise InputError(
                f"{escape_controls(output_path)}: already exists, and is not an earlier result of this kind, so {flag} "
                "will not replace it. Choose another name, or delete it.",
                code="output_exists",
            )
    write_atomically(path, data)
    if _detect_report_kind(data) is None:
        with suppress(OSError):
            write_atomically(receipt_path, _digest_bytes(data).encode())


def _digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _detect_report_kind(data: bytes) -> str | None:
    prefix = data[:_PREFIX_BYTES].lstrip()
    for kind, (start, signature) in _REPORT_SIGNATURES.items():
        if prefix.startswith(start) and signature in prefix:
            return kind
    return None


def _is_replaceable(path: Path, new_data: bytes, receipt_path: Path) -> bool:
    with path.open("rb") as file:
        old_prefix = file.read(_PREFIX_BYTES)
    if not old_prefix:
        return True
    if report_kind := _detect_report_kind(new_data):
        return _detect_report_kind(old_prefix) == report_kind
    old_data = path.read_bytes()
    if old_data == new_data:
        return True
    if receipt_path.exists() and receipt_path.read_bytes() == _digest_bytes(old_data).encode():
        return True
    column_names = _read_column_names(old_data)
    if not column_names or {"passed", "score"} & set(column_names):
        return False
    return column_names == _read_column_names(new_data)


def _read_column_names(data: bytes) -> list[str]:
    """Return the column names of Parquet, JSON or CSV `data`; none if it cannot be parsed."""
    import polars as pl  # A cached comparison writes its reports without Polars.

    try:
        if data.startswith(b"PAR1"):
            return list(pl.read_parquet_schema(data))
        if data.startswith(b"["):
            return pl.read_json(data).columns
    except (pl.exceptions.PolarsError, OSError):
        return []
    return data.partition(b"\n")[0].decode(errors="replace").split(",")
