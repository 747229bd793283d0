"""Laying out Markdown so that long lists are collapsed and the whole fits in a GitHub comment."""

from collections.abc import Sequence
from dataclasses import dataclass

MAX_COMMENT_BYTES = 65_536
"""GitHub's limit, which is in characters. Bytes are counted here, and are never fewer."""
_MAX_VISIBLE_ITEMS = 12
_INITIAL_BLOCK_BYTES = 2_000
"""Every block gets this much before any gets more, so that a long one cannot displace the start of another."""
_RESERVED_BYTES = 2_000
"""For headings, `<details>` tags and the truncation notice."""


@dataclass(frozen=True)
class MarkdownBlock:
    """List entries, paragraphs or table rows. `item_noun` is what the truncation notice calls them."""

    title: str
    item_noun: str
    items: Sequence[str]
    table_header: str = ""
    is_collapsed: bool = False

    @classmethod
    def from_table(
        cls, title: str, item_noun: str, rows: Sequence[Sequence[str]], is_collapsed: bool = False
    ) -> "MarkdownBlock":
        """Return a block of the table `rows`, of which the first is the header."""
        header, *body = format_table(rows)
        return cls(title, item_noun, body, header, is_collapsed)


def format_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a Markdown line for each of `rows`. The first is the header, and includes the delimiter line."""
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return [f"{header}\n|{' --- |' * len(rows[0])}", *body]


def fit_comment(opening: str, blocks: Sequence[MarkdownBlock], closing: str) -> str:
    """Join `opening`, `blocks` and `closing`, dropping the last items of the last blocks to fit the size limit."""
    fixed_texts = (opening, closing, *(block.table_header for block in blocks))
    item_counts = _allocate_items(blocks, MAX_COMMENT_BYTES - _RESERVED_BYTES - sum(map(_measure_line, fixed_texts)))
    paragraphs, truncations = [opening], []
    for block, item_count in zip(blocks, item_counts, strict=True):
        if item_count:
            paragraphs.append(_format_block(block, block.items[:item_count]))
        if item_count < len(block.items):
            truncations.append(f"{len(block.items) - item_count:,} of {len(block.items):,} {block.item_noun}")
    if truncations:
        paragraphs.append(f"Cut to fit a comment: {', '.join(truncations)}. `--html` and `--json` have them.")
    return "\n\n".join([*paragraphs, closing])


def _measure_line(text: str) -> int:
    return len(text.encode()) + 1


def _allocate_items(blocks: Sequence[MarkdownBlock], available_bytes: int) -> list[int]:
    """Return how many leading items of each block fit in `available_bytes`."""
    item_counts = [0] * len(blocks)
    for block_allowance in (_INITIAL_BLOCK_BYTES, MAX_COMMENT_BYTES):
        for index, block in enumerate(blocks):
            min_remaining_bytes = max(0, available_bytes - block_allowance)
            for size in map(_measure_line, block.items[item_counts[index] :]):
                if available_bytes - size < min_remaining_bytes:
                    break
                available_bytes -= size
                item_counts[index] += 1
    return item_counts


def _format_block(block: MarkdownBlock, items: Sequence[str]) -> str:
    hidden_items = items[_MAX_VISIBLE_ITEMS:]
    if block.is_collapsed or (block.table_header and hidden_items):
        return _format_details(block.title, [block.table_header, *items])
    text = "\n".join([block.table_header, *items[:_MAX_VISIBLE_ITEMS]]).strip()
    if block.title:
        text = f"### {block.title}\n\n{text}"
    if hidden_items:
        text += "\n\n" + _format_details(f"{len(hidden_items):,} more", hidden_items)
    return text


def _format_details(summary: str, lines: Sequence[str]) -> str:
    body = "\n".join(lines).strip()
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
