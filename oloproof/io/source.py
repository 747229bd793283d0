"""The bytes of an input file: opened once, hashed, and decompressed within a limit. Loads no Polars."""

import codecs
import gzip
import hashlib
import importlib
import io
import os
import re
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from oloproof import limits, progress
from oloproof.errors import InputError
from oloproof.files import PathLike, translate_read_errors
from oloproof.safe_text import escape_controls

CHUNK_BYTES = 4 << 20
FILE_CHANGED = "changed while it was being read. Wait until it is complete, then try again."
PARQUET_MAGIC, ZIP_MAGIC, OLE_MAGIC = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_GZIP_MAGIC = b"\x1f\x8b"
_ZSTD_MAGICS = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")


def import_zstd() -> ModuleType:
    """Return the standard library's Zstandard module, or its backport before Python 3.14."""
    return importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def get_lm_eval_task(path: str) -> str | None:
    """Return the task in the name of the lm-eval samples file at `path`, or None for any other file."""
    name_match = re.fullmatch(r"samples_(.+?)(_\d{4}-\d\d-\d\dT[\d.-]+)?\.jsonl", Path(path).name)
    return name_match[1] if name_match else None


def _glob_two_levels(directory: Path, pattern: str) -> list[Path]:
    with translate_read_errors(directory):
        return sorted([*directory.glob(pattern), *directory.glob(f"*/{pattern}")], key=lambda path: path.parts)


def list_lm_eval_samples(directory: Path) -> list[Path]:
    return _glob_two_levels(directory, "samples_*.jsonl")


def list_lm_eval_files(directory: Path) -> list[Path]:
    """Return the results file, if there is one, then the samples files of the one lm-eval run in `directory`."""
    samples, results = list_lm_eval_samples(directory), _glob_two_levels(directory, "results_*.json")
    if not samples:
        raise InputError(
            f"{escape_controls(directory)}: holds no samples_*.jsonl. Run lm-eval with --log_samples.",
            code="wrong_format",
        )
    if len(results) > 1 or len({get_lm_eval_task(path.name) for path in samples}) < len(samples):
        raise InputError(
            f"{escape_controls(directory)}: holds several runs of lm-eval. Give a directory with one run, or one "
            "samples file.",
            code="ambiguous_input",
        )
    return results + samples


def derive_run_name(path: Path) -> str:
    """Return the default name of the run at `path`: its file or directory name, without format suffixes."""
    if os.path.isdir(path):  # noqa: PTH112
        name = path.resolve().name
        return escape_controls(name.removesuffix(".parquet") or name)
    is_compressed = path.suffix.lower() in (".gz", ".zst")
    return escape_controls(Path(path.stem).stem if is_compressed else path.stem)


class Source:
    """A seekable `file`, its `size` when it was opened, and the `name` by which messages call it."""

    def __init__(self, name: str, file: io.BufferedIOBase) -> None:
        self.name = escape_controls(name)
        self.file = file
        self._initial_state = self._read_state()
        self.size = self._initial_state[0]

    @property
    def is_compressed(self) -> bool:
        return self.read_head().startswith((_GZIP_MAGIC, *_ZSTD_MAGICS))

    def _read_state(self) -> tuple[int, int]:
        status = os.fstat(self.file.fileno())
        return status.st_size, status.st_mtime_ns

    def compute_digest(self) -> str:
        """Return the SHA-256 of the bytes on disk, in hexadecimal."""
        self.file.seek(0)
        with translate_read_errors(self.name):
            # The buffer is large because each read must take the GIL back from a thread that is importing modules.
            digest, buffer = hashlib.sha256(), memoryview(bytearray(min(self.size + 1, CHUNK_BYTES)))
            while byte_count := self.file.readinto(buffer):
                digest.update(buffer[:byte_count])
        return digest.hexdigest()

    def require_unchanged(self) -> None:
        """Raise InputError if the size or the modification time has changed since the file was opened."""
        if self._read_state() != self._initial_state:
            raise InputError(f"{self.name}: {FILE_CHANGED}", code="file_changed")

    def read_head(self, size: int = 4) -> bytes:
        """Return the first `size` bytes as they are on disk."""
        self.file.seek(0)
        return self.file.read(size)

    def read_chunks(self, encoding: str) -> Iterator[bytes]:
        """Yield the whole content in non-empty chunks, decompressed, and converted from `encoding` to UTF-8."""
        if encoding == "utf-8":
            yield from self._read_decompressed()
            return
        try:
            yield from map(str.encode, codecs.iterdecode(self._read_decompressed(), encoding))
        except UnicodeError:
            raise InputError(
                f"{self.name}: is not {encoding} text. Check --encoding, or save it as UTF-8.", code="invalid_encoding"
            ) from None

    def _read_decompressed(self) -> Iterator[bytes]:
        magic = self.read_head()
        self.file.seek(0)
        stream: io.BufferedIOBase = self.file
        stream_errors: tuple[type[Exception], ...] = ()
        chunk_bytes = CHUNK_BYTES
        if magic.startswith(_GZIP_MAGIC):
            stream, stream_errors = gzip.GzipFile(fileobj=self.file), (EOFError, gzip.BadGzipFile, zlib.error)
        elif magic in _ZSTD_MAGICS:
            stream, stream_errors = import_zstd().ZstdFile(self.file), (EOFError, import_zstd().ZstdError)
        else:
            chunk_bytes = min(CHUNK_BYTES, self.size + 1)
        expanded_bytes = 0
        with translate_read_errors(self.name):
            try:
                while chunk := stream.read(chunk_bytes):
                    expanded_bytes += len(chunk)
                    self.require_expansion(expanded_bytes, self.file.tell())
                    progress.set_stage(f"Reading {self.name}: {self.file.tell() / max(self.size, 1):.0%}")
                    yield chunk
            except stream_errors:
                raise InputError(
                    f"{self.name}: the compressed stream is cut off or damaged. Export or copy it again.",
                    code="file_damaged",
                ) from None

    def require_expansion(self, expanded_bytes: int, compressed_bytes: int) -> None:
        """Raise InputError if `compressed_bytes` expanding to `expanded_bytes` exceeds the limit on expansion."""
        if expanded_bytes > limits.get_expansion_limit(compressed_bytes):
            raise InputError(
                f"{self.name}: expands to over the limit of {limits.EXPANSION_RATIO} times its size. "
                "If it is a real export, import it uncompressed.",
                code="limit_exceeded",
            )


@contextmanager
def open_source(path: PathLike) -> Iterator[Source]:
    """Open the file at `path`, or standard input for `-`. A pipe is copied to a nameless temporary file."""
    is_stdin = os.fspath(path) == "-"
    name = "standard input" if is_stdin else os.fspath(path)
    with translate_read_errors(name):
        file = open(0, "rb", closefd=False) if is_stdin else Path(path).open("rb")  # noqa: SIM115
    with file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            yield Source(name, file)
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy, 1 << 20)
            copy.flush()
            yield Source(name, copy)
