"""The prompts of `labels fill`. They go to standard error, so that standard output has only the outcome."""

import re
import sys
from itertools import zip_longest

import typer
from rich.cells import set_cell_size
from rich.console import Console
from rich.text import Text

from oloproof.cli.output import print_note
from oloproof.errors import InputError
from oloproof.io.cell_parsing import THOUSANDS
from oloproof.judges.preference_labels import ANSWER_COLUMNS
from oloproof.judges.sheet_filling import LabelPrompt, LabelResponse
from oloproof.model.criterion import CriterionKind
from oloproof.safe_text import escape_controls

_NAVIGATION_KEYS: dict[str, LabelResponse] = {"b": "back", "s": "skip", "q": "quit"}
_PREFERENCE_NAVIGATION_KEYS: dict[str, LabelResponse] = {"u": "back", "s": "skip", "q": "quit"}
"""`b` is a label of a preference."""
_COLUMN_SEPARATOR = " | "
_VERDICT_KEYS: dict[str, LabelResponse] = {"p": "pass", "f": "fail"}
_MAX_TEXT_WIDTH = 110
_MIN_FIELD_LINES = 3
_RESERVED_LINES = 5
"""The screen lines for the title, the earlier label and the prompt."""
_MAX_PIPED_LINE_BYTES = 1000


def prompt_on_terminal(prompt: LabelPrompt) -> LabelResponse:
    """Show a row, and ask until the person gives a valid response. End of input is `quit`."""
    label_keys, instruction = _get_label_keys(prompt)
    navigation_keys = _get_navigation_keys(prompt)
    navigation = ", ".join(f"{key} {command}" for key, command in navigation_keys.items())
    is_truncated = _print_row(prompt, fit_screen=True)
    while True:
        more = "m more, " if is_truncated else ""
        print(f"{instruction} | {more}{navigation} > ", end="", file=sys.stderr, flush=True)
        try:
            typed = (typer.getchar() if label_keys else sys.stdin.readline()).lower()
        except EOFError:
            typed = ""
        if not typed:
            print_note("")
            return "quit"
        if label_keys:
            response = (label_keys | navigation_keys).get(typed)
            print_note("" if response is None else str(response))  # A single key is not echoed.
        else:
            response = _parse_line(typed, prompt)
        if response is not None:
            return response
        if is_truncated and typed.strip() == "m":
            is_truncated = _print_row(prompt, fit_screen=False)


def read_piped_response(prompt: LabelPrompt) -> LabelResponse:
    """Show a row, and read its response from a line of standard input. An empty line is `skip`.

    An invalid line raises InputError, since asking again would shift each later response to another row.
    """
    _print_row(prompt, fit_screen=False)
    line = sys.stdin.buffer.readline(_MAX_PIPED_LINE_BYTES).decode("utf-8-sig", "replace") if sys.stdin else ""
    if not line:
        return "quit"
    response = _parse_line(line.strip() or "skip", prompt)
    if response is None:
        _, instruction = _get_label_keys(prompt)
        raise InputError(
            f"standard input has a line that is no answer. Give {instruction}; or back, skip or quit. "
            "The answers before it are saved.",
            code="invalid_label",
        )
    return response


def _get_navigation_keys(prompt: LabelPrompt) -> dict[str, LabelResponse]:
    return _PREFERENCE_NAVIGATION_KEYS if prompt.choices else _NAVIGATION_KEYS


def _get_label_keys(prompt: LabelPrompt) -> tuple[dict[str, LabelResponse], str]:
    """Return the label of each single key, and the instruction to show. A continuous scale has no keys.

    A scale is discrete if it has three to ten whole numbers within 0 to 10, so a scale of 0 to 1 is continuous.
    """
    criterion = prompt.criterion
    if prompt.choices:
        keys: dict[str, LabelResponse] = {choice[0].lower(): choice for choice in prompt.choices}
        return keys, "Which is better? " + ", ".join(f"{key} {choice}" for key, choice in keys.items())
    if criterion.kind is CriterionKind.PASS_FAIL:
        return _VERDICT_KEYS, "p pass, f fail"
    low, high = criterion.low, criterion.high
    if low % 1 == high % 1 == 0 and 0 <= low < high <= 10 and 2 <= high - low <= 9:
        instruction = f"{low:g} to {high:g}" + (" (0 for 10)" if high == 10 else "")
        return {str(score % 10): score for score in range(int(low), int(high) + 1)}, instruction
    return {}, f"a number from {low:.15g} to {high:.15g}, then Enter"


def _parse_line(line: str, prompt: LabelPrompt) -> LabelResponse | None:
    """Return the label or navigation command in `line`, or None if it is neither."""
    text, criterion = line.strip().lower(), prompt.criterion
    is_score = criterion.kind is CriterionKind.SCORE
    responses_by_key = _get_navigation_keys(prompt) | ({} if is_score else _get_label_keys(prompt)[0])
    if text in responses_by_key or text in responses_by_key.values():
        return responses_by_key.get(text, text)
    if not is_score:
        return None
    try:
        score = float(text.replace(",", "."))
    except ValueError:
        return None
    is_comma_ambiguous = re.match(THOUSANDS, text) and criterion.low <= score * 1000 <= criterion.high
    return score if criterion.low <= score <= criterion.high and not is_comma_ambiguous else None


def _print_row(prompt: LabelPrompt, fit_screen: bool) -> bool:
    """Print `prompt`, and return whether any field was truncated. With `fit_screen`, the longest fields are."""
    console = Console(stderr=True, highlight=False)
    fields = _wrap_fields(console, prompt)
    line_counts = [len(lines) for lines in fields.values()]
    max_lines = _choose_max_field_lines(line_counts, console.height) if fit_screen else sys.maxsize
    title = f"{prompt.labelled:,} of {prompt.rows:,} labelled | {prompt.criterion.name} | case {prompt.case_id}"
    # The trial could reveal the run, so it is shown only to someone who must look the answer up.
    if prompt.trial and not any(prompt.content.values()):
        title += f", trial {prompt.trial}"
    console.print(Text("\n" + escape_controls(title), "reverse"))
    for heading, lines in fields.items():
        visible_lines = lines if len(lines) <= max_lines else lines[: max_lines - 1]
        console.print(Text(escape_controls(heading), "bold"))
        print_note("\n".join(f"  {line}" for line in visible_lines))
        if len(visible_lines) < len(lines):
            console.print(Text(f"... {len(lines) - len(visible_lines):,} more lines: m shows them", "bold"))
    if not fields:
        print_note("The sheet has only ids: read this answer in your own tool, without looking at the judge's.")
    if prompt.label:
        print_note(f"Your label: {escape_controls(prompt.label)}")
    return any(line_count > max_lines for line_count in line_counts)


def _wrap_fields(console: Console, prompt: LabelPrompt) -> dict[str, list[str]]:
    """Return the lines under each heading of `prompt`. The two answers of a preference are one field of two columns."""
    width, texts = max(10, min(console.width, _MAX_TEXT_WIDTH) - 2), dict(prompt.content)
    answers = [texts.pop(name) for name in ANSWER_COLUMNS] if texts.keys() >= set(ANSWER_COLUMNS) else []
    fields = {heading: _wrap_text(console, text, width) for heading, text in texts.items()}
    if answers:
        column_width = (width - len(_COLUMN_SEPARATOR)) // 2
        rows = zip_longest(*(_wrap_text(console, text, column_width) for text in answers), fillvalue="")
        heading, *lines = (
            set_cell_size(left, column_width) + _COLUMN_SEPARATOR + right for left, right in [("A", "B"), *rows]
        )
        fields[f"  {heading}"] = lines
    return fields


def _wrap_text(console: Console, text: str, width: int) -> list[str]:
    escaped = "\n".join(escape_controls(line.expandtabs(4)) for line in re.split(r"\r?\n", text))
    return [line.plain.rstrip() for line in Text(escaped or "(empty)").wrap(console, width)]


def _choose_max_field_lines(line_counts: list[int], screen_height: int) -> int:
    """Return the most lines per field at which fields of `line_counts` and their headings fit the screen."""
    available_lines = screen_height - len(line_counts) - _RESERVED_LINES
    max_lines = screen_height
    while max_lines > _MIN_FIELD_LINES and sum(min(count, max_lines) for count in line_counts) > available_lines:
        max_lines -= 1
    return max_lines
