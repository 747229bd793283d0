"""Splitting of a JSON text of any size into values and array slices, with about one piece in memory at a time.

Only quotes and brackets are examined, vectorized over each piece. The decoder of a slice checks the rest of the syntax.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PIECE_BYTES = 1 << 18
"""Large enough to amortize a NumPy call, and small enough to stay in the CPU cache with its decoded records."""
_NON_WHITESPACE = re.compile(rb"[^ \t\r\n]")
_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^\s",:\[\]{}]++')

Slice = tuple[int, bytes]
"""The byte offset of some text in the whole document, and that text."""


class _Structure(NamedTuple):
    in_string: NDArray[np.bool_]
    """Whether each byte of the buffer is inside a string."""
    brackets: NDArray[np.intp]
    """The indices of the brackets outside strings."""
    depths: NDArray[np.intp]
    """The nesting depth after each of those brackets."""


def _compute_prefix_parity(bits: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return `np.logical_xor.accumulate(bits)`, computed 64 bits at a time."""
    packed = np.packbits(bits, bitorder="little").tobytes()
    words = np.frombuffer(packed + bytes(-len(packed) % 8), "<u8").copy()
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << shift
    # The top bit of a word is its parity, and an odd word inverts every later word.
    words[1:] ^= -np.bitwise_xor.accumulate(words[:-1] >> 63)
    return np.unpackbits(words.view(np.uint8), count=bits.size, bitorder="little").view(np.bool_)


def _index_structure(text: bytes) -> _Structure:
    """Locate the strings and brackets of `text`, which must start outside a string."""
    codes = np.frombuffer(text, np.uint8)
    is_quote = codes == ord('"')
    if b"\\" in text:
        backslashes = np.flatnonzero(codes[:-1] == ord("\\"))
        run_starts = np.maximum.accumulate(np.where(np.diff(backslashes, prepend=-2) > 1, backslashes, 0))
        is_quote[backslashes[(backslashes - run_starts) % 2 == 0] + 1] = False
    in_string = _compute_prefix_parity(is_quote)
    folded = codes | 0x20  # Maps square brackets to curly ones.
    brackets = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
    brackets = brackets[~in_string[brackets]]
    return _Structure(in_string, brackets, np.cumsum(np.where(folded[brackets] == ord("{"), 1, -1)))


class JsonCursor:
    """A position in a JSON text, never inside a string. Methods raise EOFError if the text is truncated or invalid."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._pieces = (
            memoryview(chunk)[start : start + PIECE_BYTES]
            for chunk in chunks
            for start in range(0, len(chunk), PIECE_BYTES)
        )
        self._buffer = b""
        self._buffer_offset = 0
        self._index = 0
        self._structure: _Structure | None = None
        if self.peek_bytes(3) == codecs.BOM_UTF8:
            self._index = 3

    @property
    def offset(self) -> int:
        return self._buffer_offset + self._index

    def _fill_buffer(self) -> bool:
        """Discard the consumed bytes and read more. Return False at the end of the text.

        The unconsumed part at least doubles, so that a long value takes linear time.
        """
        unconsumed = memoryview(self._buffer)[self._index :]
        pieces, added_bytes = [unconsumed], 0
        for piece in self._pieces:
            pieces.append(piece)
            added_bytes += len(piece)
            if added_bytes >= len(unconsumed):
                break
        if not added_bytes:
            return False
        self._buffer_offset = self.offset
        self._buffer, self._index, self._structure = b"".join(pieces), 0, None
        return True

    def _require_more_text(self) -> None:
        if not self._fill_buffer():
            self._index = len(self._buffer)
            raise EOFError

    def _read_until(self, end: int) -> Slice:
        consumed = self.offset, self._buffer[self._index : end]
        self._index = int(end)
        return consumed

    def _get_remaining_structure(self) -> _Structure:
        """Return the structure of the unconsumed part of the buffer, with depths relative to the cursor."""
        if self._structure is None:
            self._structure = _index_structure(self._buffer)
        in_string, brackets, depths = self._structure
        consumed_count = np.searchsorted(brackets, self._index)
        current_depth = depths[consumed_count - 1] if consumed_count else 0
        return _Structure(in_string, brackets[consumed_count:], depths[consumed_count:] - current_depth)

    def peek_bytes(self, size: int) -> bytes:
        """Return up to `size` bytes without consuming them."""
        while len(self._buffer) < self._index + size and self._fill_buffer():
            pass
        return self._buffer[self._index : self._index + size]

    def peek_token(self) -> bytes:
        """Skip whitespace and return the next byte without consuming it, or no bytes at the end of the text."""
        while not (match := _NON_WHITESPACE.search(self._buffer, self._index)):
            self._index = len(self._buffer)
            if not self._fill_buffer():
                return b""
        self._index = match.start()
        return match[0]

    def consume_token(self, *tokens: bytes) -> bytes:
        """Consume and return the next byte after whitespace, which must be one of `tokens`."""
        token = self.peek_token()
        if token not in tokens:
            raise EOFError
        self._index += 1
        return token

    def iter_value_parts(self) -> Iterator[Slice]:
        """Consume the next value and yield it in parts, so that a skipped value is never in memory whole."""
        if self.peek_token() not in (b"[", b"{"):
            yield self._read_scalar()
            return
        depth = 0
        while True:
            _, brackets, depths = self._get_remaining_structure()
            closing_brackets = brackets[depths == -depth]
            if closing_brackets.size:
                yield self._read_until(closing_brackets[0] + 1)
                return
            if brackets.size:
                depth += depths[-1]
                yield self._read_until(brackets[-1] + 1)
            self._require_more_text()

    def _read_scalar(self) -> Slice:
        while True:
            match = _SCALAR.match(self._buffer, self._index)
            if match and match.end() < len(self._buffer):
                return self._read_until(match.end())
            may_continue = match is not None or self.peek_token() == b'"'
            if not may_continue or not self._fill_buffer():
                raise EOFError

    def iter_array_slices(self) -> Iterator[Slice]:
        """Consume the next value, an array, and yield slices of whole elements with the commas between them."""
        self.consume_token(b"[")
        if self.peek_token() == b"]":
            self.consume_token(b"]")
            return
        while True:
            structure = self._get_remaining_structure()
            closing_brackets = structure.brackets[structure.depths < 0]
            end = closing_brackets[0] if closing_brackets.size else self._find_last_separator(structure)
            if end is not None:
                offset, text = self._read_until(end)
                if not text or text.isspace():
                    raise EOFError
                self.consume_token(b",", b"]")
                yield offset, text
            if closing_brackets.size:
                return
            self._require_more_text()

    def _find_last_separator(self, structure: _Structure) -> int | None:
        """Return the index of the last comma between elements that follows the last complete array or object."""
        in_string, brackets, depths = structure
        element_ends = np.flatnonzero(depths == 0)
        next_bracket = element_ends[-1] + 1 if element_ends.size else 0
        start = brackets[next_bracket - 1] if next_bracket else self._index
        end = brackets[next_bracket] if next_bracket < brackets.size else len(self._buffer)
        is_comma = np.frombuffer(self._buffer, np.uint8)[start:end] == ord(",")
        commas = np.flatnonzero(is_comma & ~in_string[start:end])
        return int(start + commas[-1]) if commas.size else None

    def iter_line_slices(self) -> Iterator[Slice]:
        """Consume the rest of the text and yield slices of whole objects, each of which starts a line."""
        while True:
            newline_index = self._buffer.rfind(b"\n{", self._index)
            if newline_index >= 0:
                yield self._read_until(newline_index + 1)
            if not self._fill_buffer():
                yield self._read_until(len(self._buffer))
                return
