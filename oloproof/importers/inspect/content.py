"""The question, answer and reference in Inspect's samples."""

from collections.abc import Iterable, Sequence
from string import ascii_uppercase
from typing import Any

from oloproof.importers.content.fields import Record, get_path_value
from oloproof.importers.content.records import CaseContent
from oloproof.ingest.record_batches import RecordSink

_JUDGE_PATHS = (
    "scores",
    "events",
    "events_data",
    "transcript",
    "attachments",
    "error",
    "error_retries",
    "invalidation",
)


class SampleSelector(RecordSink):
    """Keeps the samples with one of `ids`. It selects by id because an archive's summaries have a different order."""

    def __init__(self, ids: Iterable[str]) -> None:
        super().__init__(Record)
        self.samples: dict[str, dict[int, Record]] = {sample_id: {} for sample_id in ids}
        """By id and epoch."""

    def add_records(self, records: Sequence[Any], array_path: str = "") -> None:
        for sample in records:
            sample_id = str(sample.get("id"))
            if sample_id in self.samples:
                self.samples[sample_id][sample.get("epoch", 1)] = sample
        self.record_count += len(records)


def extract_content(sample: Record) -> CaseContent:
    choices = [f"{_format_choice_label(index)}) {choice}" for index, choice in enumerate(sample.get("choices") or ())]
    answer = (
        get_path_value(sample, "output.completion")
        or get_path_value(sample, "output.choices.0.message.content")
        or get_path_value(sample, "output.choices.0.message.tool_calls")
    )
    error = get_path_value(sample, "error.message") or sample.get("error")
    reasons: dict[str, Any] = {}
    for scorer, score in (sample.get("scores") or {}).items():
        value = get_path_value(score, "value")
        names = [scorer, *value] if isinstance(value, dict) else [scorer]
        reasons |= dict.fromkeys(names, get_path_value(score, "explanation"))
    question = [sample.get("input"), choices]
    return CaseContent(sample, question, answer, sample.get("target"), _JUDGE_PATHS, error, reasons)


def _format_choice_label(index: int) -> str:
    """Return Inspect's label for the choice at `index`: A to Z, then numbers from 1."""
    return ascii_uppercase[index] if index < len(ascii_uppercase) else str(index - len(ascii_uppercase) + 1)
