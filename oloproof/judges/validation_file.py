"""Reading and updating the judges file, which holds every count that a gate needs from a validation."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from oloproof import limits, strict_yaml
from oloproof.errors import InputError
from oloproof.files import PathLike, lock_path, read_text, write_atomically
from oloproof.model.criterion import Criterion
from oloproof.model.judge import HumanCounts, JudgeCounts
from oloproof.safe_text import escape_controls
from oloproof.store.schemas.judges_file import (
    FORMAT,
    READABLE_FORMATS,
    StoredCriterion,
    StoredEntry,
    StoredHumanCounts,
    StoredJudgeCounts,
)

DEFAULT_PATH = "oloproof-judges.yaml"
_HEADER_COMMENT = (
    "# Written by `oloproof evaluators validate`. Commit it; an entry that is edited by hand is refused.\n"
)
_CONFLICT_MARKER = r"(?m)^(<{7}|={7}|>{7}|\|{7})"


@dataclass(frozen=True)
class ValidationRecord:
    """The latest validation of the evaluator of `criterion`."""

    criterion: Criterion
    is_revoked: bool
    validated_by: str
    validated_at: str
    run_ids: tuple[str, ...]
    tools: tuple[str, ...]
    version_count: int
    """The number of versions of the judge that these labels have measured. A rubric can be overfitted to them."""
    label_digest: str | None
    """A digest of the labels that were counted. Format 1 has none."""
    judge_counts: JudgeCounts
    human_counts: tuple[HumanCounts, ...]
    """The labels' own result on each labelled run and on each pair of them."""

    @classmethod
    def from_entry(cls, entry: StoredEntry) -> "ValidationRecord":
        return cls(
            criterion=entry.criterion.to_model(),
            is_revoked=entry.status == "revoked",
            validated_by=entry.by,
            validated_at=entry.at,
            run_ids=tuple(entry.runs),
            tools=tuple(entry.tools),
            version_count=1 if entry.versions is msgspec.UNSET else entry.versions,
            label_digest=None if entry.labels is msgspec.UNSET else entry.labels,
            judge_counts=entry.counts.to_model(),
            human_counts=tuple(counts.to_model() for counts in entry.comparisons),
        )

    def to_entry(self) -> StoredEntry:
        return StoredEntry(
            id=self.criterion.evaluator_id,
            criterion=StoredCriterion.from_model(self.criterion),
            status="revoked" if self.is_revoked else "validated",
            by=self.validated_by,
            at=self.validated_at,
            runs=list(self.run_ids),
            tools=list(self.tools),
            versions=self.version_count,
            labels=self.label_digest,
            counts=StoredJudgeCounts.from_model(self.judge_counts),
            comparisons=[StoredHumanCounts.from_model(counts) for counts in self.human_counts],
        )


def load_records(path: PathLike | None) -> dict[str, ValidationRecord]:
    """Return the records by evaluator id. An explicit `path` must exist; the default file may be absent."""
    if path and not Path(path).exists():
        raise InputError(
            f"{escape_controls(path)}: there is no such judges file. Check the path of --judges.",
            code="file_unreadable",
        )
    return _to_records(_read_entries(Path(path or DEFAULT_PATH)))


@contextmanager
def update_records(path: Path) -> Iterator[dict[str, ValidationRecord]]:
    """Yield the records of `path` by evaluator id, and save any that the caller adds or replaces.

    The file is locked meanwhile, so concurrent validations do not overwrite each other. Every other entry is written
    back with the keys and the checksum that it had.
    """
    with lock_path(path):
        entries = _read_entries(path)
        original_records = _to_records(entries)
        records = dict(original_records)
        yield records
        changed_entries = {
            evaluator_id: record.to_entry()
            for evaluator_id, record in records.items()
            if record is not original_records.get(evaluator_id)
        }
        if changed_entries:
            entries |= changed_entries
            body = "".join(_format_entry(entries[evaluator_id]) for evaluator_id in sorted(entries))
            write_atomically(path, f"{_HEADER_COMMENT}format: {FORMAT}\nevaluators:\n{body}".encode())


def _to_records(entries: dict[str, StoredEntry]) -> dict[str, ValidationRecord]:
    return {evaluator_id: ValidationRecord.from_entry(entry) for evaluator_id, entry in entries.items()}


def _read_entries(path: Path) -> dict[str, StoredEntry]:
    """Return the entries of `path` by evaluator id, after verifying their checksums. A missing file has none."""
    if not path.exists():
        return {}
    document = _read_document(path)
    entries = {}
    for mapping in document["evaluators"]:
        if not isinstance(mapping, strict_yaml.YamlMapping):
            raise _build_damage_error(path, document.lines["evaluators"], "an entry is not a mapping")
        try:
            entry = StoredEntry.from_yaml({key: value for key, value in mapping.items() if key != "checksum"})
        except msgspec.ValidationError:
            raise _build_damage_error(path, mapping.line, "this entry is incomplete") from None
        if mapping.get("checksum") != entry.compute_checksum() or entry.id in entries:
            raise _build_damage_error(path, mapping.line, "this entry was changed or repeated after it was written")
        entries[entry.id] = entry
    return entries


def _read_document(path: Path) -> strict_yaml.YamlMapping:
    """Parse `path`, and require a readable `format` and a list of `evaluators`."""
    text = read_text(path, limits.JUDGES_BYTES)
    if conflict := re.search(_CONFLICT_MARKER, text):
        line = text.count("\n", 0, conflict.start()) + 1
        raise InputError(
            f"{escape_controls(path)}, line {line}: has a merge conflict. Keep both sides, and delete the marker "
            "lines. If both sides are inside one evaluator's entry, keep one of them, and validate that evaluator "
            "again.",
            code="merge_conflict",
        )
    document = strict_yaml.parse_yaml(text, path)
    if isinstance(document, strict_yaml.YamlMapping):
        version = str(document.get("format"))
        if version.isdecimal() and len(version) < 10 and int(version) > FORMAT:
            raise InputError(
                f"{escape_controls(path)}: has format {version}, which is a newer format than this oloproof reads. "
                "Upgrade oloproof.",
                code="newer_format",
            )
        if version in map(str, READABLE_FORMATS) and isinstance(document.get("evaluators"), list):
            return document
    raise _build_damage_error(path, 1, "it lacks its format or its evaluators")


def _build_damage_error(path: Path, line: int, cause: str) -> InputError:
    return InputError(
        f"{escape_controls(path)}, line {line}: the judges file is damaged: {cause}. "
        "Restore it from version control, or delete it and validate again.",
        code="file_damaged",
    )


def _format_entry(entry: StoredEntry) -> str:
    """Return `entry` as four lines of YAML, laid out for Git's line-based merge.

    No line of one entry can equal a line of another, and the first and last lines never change. Changes to different
    entries therefore merge cleanly, and two new entries at one position give one conflict, resolved by keeping both.
    """
    mapping = _to_integers(msgspec.to_builtins(entry)) | {"checksum": entry.compute_checksum()}
    keys = list(mapping)
    status_index, counts_index = keys.index("status"), keys.index("counts")

    def format_keys(line_keys: list[str]) -> str:
        pairs = {key: mapping[key] for key in line_keys}
        text = yaml.safe_dump(pairs, default_flow_style=True, sort_keys=False, width=1 << 30)
        return text.removeprefix("{").removesuffix("}\n")

    return (
        f"- {{{format_keys(keys[:status_index])},\n"
        f"    {format_keys(keys[status_index:counts_index])},  # {entry.id}\n"
        f"    {format_keys(keys[counts_index:])}\n"
        f"  }}  # {entry.id}\n"
    )


def _to_integers(value: Any) -> Any:
    """Replace each whole float in `value` by an int, which reads better. -0.0 stays, since it affects the checksum."""
    if isinstance(value, dict):
        return {key: _to_integers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_integers(item) for item in value]
    if isinstance(value, float) and repr(value).endswith(".0") and repr(value) != "-0.0":
        return int(value)
    return value
