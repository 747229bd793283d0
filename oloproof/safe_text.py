"""Escaping users' text for each output format, so that it is never interpreted."""

import re
import sys
from collections.abc import Iterable

# Control characters, line separators, direction overrides and lone surrogates.
HIDDEN = [
    chr(code)
    for codes in (range(0x20), range(0x7F, 0xA0), (0x61C, 0x200E, 0x200F), range(0x2028, 0x202F), range(0x2066, 0x206A))
    for code in codes
]
_CONTROL_CHARACTER = re.compile(f"[{''.join(HIDDEN)}\ud800-\udfff]")
_MARKUP = re.compile(r"[\\`*\[\]|~!$]|(?<![^\W_])_|_(?![^\W_])")
# GitHub links these even when they are escaped; an invisible word joiner stops it.
_AUTOLINK = re.compile(r"(@|#|:(?=\S)|\bwww(?=\.))", re.IGNORECASE)

FORMULA_START = r"^[=+\-@\t\r]"
"""The first characters that make a spreadsheet evaluate a cell as a formula."""


def escape_controls(text: object) -> str:
    """Return `text` as one line that is safe for a terminal, with each control character as its escape sequence."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def quote_text(text: object, max_length: int = 80) -> str:
    """Return an id or name in quotes for a message, escaped and truncated to `max_length` characters."""
    full_text = str(text)
    return f"'{escape_controls(full_text[:max_length])}{'...' if len(full_text) > max_length else ''}'"


def format_command(words: Iterable[object]) -> str:
    """Return `words` as a command line for this platform's shell, quoted so that the shell expands none of them."""
    texts = [escape_controls(word) for word in words]
    if sys.platform != "win32":
        import shlex

        return shlex.join(texts)
    # Inside double quotes, cmd still expands %NAME%, and PowerShell $name, backticks and curly quotes.
    fits_both_shells = not re.search(r'["`$\u201c-\u201e]|%.*%', " ".join(texts))

    def quote_word(text: str) -> str:
        # PowerShell splits a bare -a.b in two.
        if re.fullmatch(r"(?!-[^-])[\w./:=+-]+", text):
            return text
        if fits_both_shells:  # A backslash before the closing quote would escape it.
            return '"' + re.sub(r"\\+$", r"\g<0>\g<0>", text) + '"'
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"

    line = " ".join(map(quote_word, texts))
    # No quoting then serves both shells. cmd knows no single quotes, but refuses a line that starts with &.
    return line if fits_both_shells else f"& {line}  # in PowerShell"


def escape_markdown(text: str) -> str:
    """Return Markdown that renders as `text` inside a line or a table cell."""
    text = escape_controls(text)
    if _AUTOLINK.search(text) and not re.search(r"[`|<\\]", text):
        return f"`{text}`"
    escaped = _MARKUP.sub(r"\\\g<0>", _AUTOLINK.sub("\\1\u2060", text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def escape_json_controls(text: str) -> str:
    """Return the JSON document `text` with the control characters that JSON allows in strings escaped too."""
    if text.isascii() and "\x7f" not in text:
        return text
    return _CONTROL_CHARACTER.sub(lambda match: match[0] if match[0] == "\n" else f"\\u{ord(match[0]):04x}", text)


def format_count(number: float, noun: str, plural: str = "") -> str:
    """Return `number` with its `noun`, such as `1 case` or `1,022 cases`. `plural` is for an irregular one."""
    return f"{number:,.0f} {noun if number == 1 else plural or noun + 's'}"
