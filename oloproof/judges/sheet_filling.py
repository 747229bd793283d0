"""Asking a person for a sheet's labels, one row at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from oloproof.errors import InputError
from oloproof.judges.criteria import resolve_sheet_criterion
from oloproof.judges.preference_labels import ANSWER_COLUMNS, NAMED_CHOICES, SHUFFLED_CHOICES
from oloproof.judges.sheet_editor import RowKey, SheetEditor, SheetRow
from oloproof.judges.spreadsheet_text import strip_apostrophe
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.safe_text import escape_controls, quote_text
from oloproof.store import references
from oloproof.store.directory import Store

LabelResponse = bool | float | str
"""A label (True or `pass`, False or `fail`, a score, or one of a prompt's `choices`), or `back`, `skip` or `quit`."""


@dataclass(frozen=True)
class LabelPrompt:
    """One row to label. Nothing in it identifies the run."""

    case_id: str
    trial: str
    criterion: Criterion
    content: dict[str, str]
    """The text under each heading, such as the question and the answer."""
    label: str
    """This person's earlier label on the row, or an empty string."""
    labelled: int
    """The number of the sheet's rows that have a label so far."""
    rows: int
    choices: tuple[str, ...] = ()
    """For a preference, the possible labels."""


@dataclass(frozen=True)
class FillResult:
    """The state of a sheet after filling, as numbers of rows."""

    rows: int
    labelled: int
    remaining: int
    """Rows that this person can still label."""
    anonymous: int
    """Rows with a label and an empty `labelled_by`."""
    conflicts: int
    """Labels that were not saved, because someone else changed the row first."""


def fill_sheet(
    sheet: SheetEditor, labeller: str, ask: Callable[[LabelPrompt], LabelResponse], store: Store
) -> FillResult:
    """Call `ask` for each row of `sheet` that `labeller` can label, and save each label at once.

    `store` is read only for the scale of a score.
    """
    _require_distinguishable_rows(sheet)
    resolve_criterion = cache(partial(_resolve_criterion, sheet, store))
    keys = sheet.order_rows()
    find_row = partial(_find_editable_row, sheet, keys, labeller)
    conflict_count = 0
    index = find_row(range(len(keys)), include_labelled=False)
    while index is not None:
        row = sheet.rows[keys[index]]
        criterion = resolve_criterion(row.fields["run_id"], row.fields["criterion"])
        prompt = _build_prompt(sheet, row, criterion)
        response = ask(prompt)
        later_indices = range(index + 1, len(keys))
        if response == "quit":
            break
        if response == "back":
            previous_index = find_row(range(index - 1, -1, -1), include_labelled=True)
            if previous_index is not None:
                index = previous_index
        elif response == "skip":
            index = find_row(later_indices, include_labelled=bool(row.label))
        else:
            column_name, label = _format_label(response, prompt)
            if not sheet.save_label(keys[index], column_name, label, labeller):
                conflict_count += 1
            index = find_row(later_indices, include_labelled=False)
    rows = sheet.rows.values()
    return FillResult(
        rows=len(rows),
        labelled=_count_labelled_rows(sheet),
        remaining=sum(row.is_editable_by(labeller) and not row.label for row in rows),
        anonymous=sum(bool(row.label) and not row.fields["labelled_by"] for row in rows),
        conflicts=conflict_count,
    )


def _find_editable_row(
    sheet: SheetEditor, keys: Sequence[RowKey], labeller: str, indices: range, include_labelled: bool
) -> int | None:
    """Return the first of `indices` into `keys` whose row `labeller` may edit, or None."""
    for index in indices:
        row = sheet.rows.get(keys[index])
        if row and row.is_editable_by(labeller) and (include_labelled or not row.label):
            return index
    return None


def _count_labelled_rows(sheet: SheetEditor) -> int:
    return sum(bool(row.label) for row in sheet.rows.values())


def _require_distinguishable_rows(sheet: SheetEditor) -> None:
    """Reject a sheet of two runs that shows no content: the labeller could not tell which answer a row is for."""
    rows = sheet.rows.values()
    has_content = any(text for row in rows for _, text in sheet.get_content(row))
    if len({row.fields["run_id"] for row in rows}) > 1 and not has_content:
        sheet.errors.stop(
            0,
            "has two runs and only ids, so nobody could tell which answer is meant without learning its run. "
            "Export it again with --with FILE for each run, or fill it in a spreadsheet.",
            code="sheet_without_content",
        )


def _resolve_criterion(sheet: SheetEditor, store: Store, run_reference: str, name: str) -> Criterion:
    """Return the criterion of a row. Only a score has a scale, so no other sheet needs a store."""
    if {"score", "passed"}.isdisjoint(sheet.column_names):
        return Criterion(strip_apostrophe(name), CriterionKind.PREFERENCE)
    if "score" not in sheet.column_names:
        return Criterion(strip_apostrophe(name), CriterionKind.PASS_FAIL)
    try:
        criterion = resolve_sheet_criterion(references.resolve_reference(store, run_reference).run, name)
    except InputError as error:
        raise InputError(
            f"{sheet.errors.name}: the scale of {quote_text(name)} comes from its stored run, but {error} "
            "Import the file that the sheet was drawn from, or give --store, or fill the sheet in a spreadsheet.",
            code="sheet_scale_unknown",
        ) from None
    if criterion.kind is CriterionKind.PASS_FAIL and "passed" not in sheet.column_names:
        sheet.errors.stop(
            0, f"has no 'passed' column for the verdict {quote_text(name)}. Add it.", code="missing_column"
        )
    if criterion.is_preference and "winner" not in sheet.column_names:
        sheet.errors.stop(
            0, f"has no 'winner' column for the preference {quote_text(name)}. Add it.", code="missing_column"
        )
    return criterion


def _build_prompt(sheet: SheetEditor, row: SheetRow, criterion: Criterion) -> LabelPrompt:
    texts_by_heading: dict[str, list[str]] = {}
    for heading, cell in sheet.get_content(row):
        texts_by_heading.setdefault(strip_apostrophe(heading), []).append(strip_apostrophe(cell))
    choices = SHUFFLED_CHOICES if set(ANSWER_COLUMNS) <= set(sheet.column_names) else NAMED_CHOICES
    return LabelPrompt(
        case_id=strip_apostrophe(row.fields["case_id"]),
        trial=strip_apostrophe(row.fields["trial"]),
        criterion=criterion,
        content={heading: "\n".join(texts) for heading, texts in texts_by_heading.items()},
        label=row.label,
        labelled=_count_labelled_rows(sheet),
        rows=len(sheet.rows),
        choices=choices if criterion.is_preference else (),
    )


def _format_label(response: LabelResponse, prompt: LabelPrompt) -> tuple[str, str]:
    """Return the name of the column that takes `response`, and the text of the cell."""
    criterion = prompt.criterion
    if criterion.is_preference:
        if response in prompt.choices:
            return "winner", str(response)
        expected = ", ".join(map(repr, prompt.choices))
    elif criterion.kind is CriterionKind.PASS_FAIL:
        if response in (True, "pass"):
            return "passed", "pass"
        if response in (False, "fail"):
            return "passed", "fail"
        expected = "True or False"
    else:
        is_boolean = isinstance(response, bool)
        if isinstance(response, int | float) and not is_boolean and criterion.low <= response <= criterion.high:
            return "score", repr(float(response)).removesuffix(".0")
        expected = f"a number from {criterion.low:.15g} to {criterion.high:.15g}"
    raise InputError(
        f"ask gave no label of {escape_controls(criterion.name)}. Return {expected}, 'back', 'skip' or 'quit'.",
        code="invalid_label",
    )
