"""The two answers of each case of a preference, as texts that do not reveal which is the candidate's."""

import re
from collections.abc import Sequence

import polars as pl

from oloproof.errors import InputError
from oloproof.files import PathLike
from oloproof.importers.content.fields import get_path_value
from oloproof.importers.content.records import CaseContent
from oloproof.importers.content.text_format import format_value
from oloproof.importers.content_reader import Texts, read_case_records
from oloproof.judges.preference_labels import ANSWER_COLUMNS
from oloproof.model.preference import BASELINE_ANSWER
from oloproof.model.run import RunImport
from oloproof.safe_text import quote_text

_SIDES = ("answer", BASELINE_ANSWER)
_SIDE_NAME = re.compile("baseline|candidate", re.IGNORECASE)
_MIN_CASES_FOR_CONSTANT = 3


def read_answer_pairs(
    samples: Sequence[tuple[RunImport, pl.DataFrame]], criterion: str, files: Sequence[PathLike], show: Sequence[str]
) -> Texts:
    """Return what `read_content` does, with the baseline's answer under `BASELINE_ANSWER`.

    If a case's repeats have different answers, those of its first judgment are returned.
    """
    rows = [_format_case(records, show) for records in read_case_records(samples, criterion, files, show)]
    texts = {name: [row.get(name, "") for row in rows] for name in ("question", "reference", *show, *_SIDES)}
    # Columns called `baseline` and `candidate` may hold the names of the two systems.
    is_constant = len(rows) >= _MIN_CASES_FOR_CONSTANT and all(len(set(texts[side])) == 1 for side in _SIDES)
    if is_constant or not all(any(texts[side]) for side in _SIDES):
        raise InputError(
            f"--with: the export does not hold both answers of the drawn cases under {quote_text(criterion)}. In a "
            "table, call their columns baseline_answer and candidate_answer and import it again, or leave --with out.",
            code="content_unavailable",
        )
    if _repeats_one_side(texts, "reference"):
        del texts["reference"]
    for path in show:
        if not any(texts[path]):
            raise InputError(
                f"--show {quote_text(path)}: no drawn case has anything there. Give a key of the case's record.",
                code="unknown_field",
            )
        if _SIDE_NAME.search(path) or _repeats_one_side(texts, path):
            raise InputError(
                f"--show {quote_text(path)}: can reveal which answer is the candidate's. Leave it out.",
                code="judge_field_shown",
            )
    return texts


def _format_case(records: Sequence[CaseContent], show: Sequence[str]) -> dict[str, str]:
    """Return the texts of one case by column name, from the `records` of its judgments."""
    rows = []
    for content in records:
        values = {path: get_path_value(content.record, path) for path in (*show, BASELINE_ANSWER)}
        values |= {"question": content.question, "reference": content.reference, "answer": content.answer}
        rows.append({name: format_value(value) for name, value in values.items()})
    shared_texts = {}
    for name in ("question", "reference", *show):
        distinct_texts = {row[name] for row in rows} - {""}
        if len(distinct_texts) > 1:
            raise InputError(
                f"--with: {quote_text(name)} differs between the judgments of one case, so it can reveal which answer "
                "is the candidate's. Leave it out of --show, or rename that column and import the file again.",
                code="judge_field_shown",
            )
        shared_texts[name] = min(distinct_texts, default="")
    return max(rows, key=lambda row: sum(bool(row[side]) for side in _SIDES), default={}) | shared_texts


def _repeats_one_side(texts: Texts, name: str) -> bool:
    """Return whether the column `name` contains the answer of exactly one side in every case."""
    matches = [all(answer in text for answer, text in zip(texts[side], texts[name], strict=True)) for side in _SIDES]
    return matches[0] != matches[1]


def shuffle_answers(texts: Texts, is_candidate_a: Sequence[bool]) -> Texts:
    """Return `texts` with the two answers of each case under `ANSWER_COLUMNS`, in the order of `is_candidate_a`."""
    rows = zip(*(texts[side] for side in _SIDES), is_candidate_a, strict=True)
    pairs = [(candidate, baseline) if is_first else (baseline, candidate) for candidate, baseline, is_first in rows]
    answers = {name: [pair[index] for pair in pairs] for index, name in enumerate(ANSWER_COLUMNS)}
    return {name: cells for name, cells in texts.items() if name not in _SIDES} | answers
