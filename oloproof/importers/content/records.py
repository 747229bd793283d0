"""The types of `Importer.scan_content`, and a sink that keeps only the requested records of an export."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from oloproof.importers.content.fields import Record
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.record_batches import RecordSink


class ContentRequest(NamedTuple):
    """The `attempts` of `mapping`, which `Importer.scan` returned, that people will label under `criterion`."""

    mapping: ColumnMapping
    attempts: set[int]
    criterion: str
    needs_records: bool = True
    """If false, `CaseContent.record` may lack the fields that the other attributes do not come from."""


class CaseContent(NamedTuple):
    """One raw record and its main fields, which may be any JSON values."""

    record: Record
    question: Any
    answer: Any
    reference: Any
    judge_paths: Sequence[str] = ()
    """The paths in `record` that can hold a judge's verdict, score or reason. `*` is any list index."""
    error: Any = None
    reasons: Mapping[str, Any] = {}
    """The judge's reason, by the tool's name for each metric. A label sheet shows neither this nor `error`."""


ContentByAttempt = dict[int, list[CaseContent]]


class RecordSelector(RecordSink):
    """Keeps the records at `indices`, which are the `attempt` numbers that a `RecordBatchBuilder` assigns."""

    def __init__(self, indices: Collection[int], record_type: Any = Record) -> None:
        super().__init__(record_type)
        self._indices = indices
        self.records: dict[int, Record] = {}

    def add_records(self, records: Sequence[Any], array_path: str = "") -> None:
        for index, record in enumerate(records, self.record_count):
            if index in self._indices:
                self.records[index] = record
        self.record_count += len(records)
