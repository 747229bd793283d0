"""The list of stored runs, and the results of a removal and of a copy. Loads neither NumPy nor Polars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from oloproof.model.run import RunImport
from oloproof.report.number_format import NumberFormat
from oloproof.report.renderers.json_encoding import SCHEMA_VERSION, Document
from oloproof.report.renderers.terminal_layout import align_columns
from oloproof.safe_text import escape_controls, format_count

if TYPE_CHECKING:
    from oloproof.store.transfer import CopyCounts

_MAX_LISTED_MEANS = 3


@dataclass(frozen=True)
class RemovalResult:
    """The result of `remove_runs`."""

    runs: tuple[RunImport, ...]
    """The runs that were removed."""
    kept: tuple[RunImport, ...]
    """The runs that are old enough to be removed, but have labels."""
    labelled: tuple[str, ...]
    """The ids of the removed runs that had labels."""
    imports: tuple[RunImport, ...] = ()
    """The removed imports whose scores stay in the store, because another import has them."""

    def to_text(self) -> str:
        lines = []
        if self.runs or not self.imports:
            lines += [f"Removed {format_count(len(self.runs), 'run')}.", *self._format_runs(self.runs)]
        if self.imports:
            imports = format_count(len(self.imports), "import")
            lines.append(f"Removed {imports} whose scores stay, since another import has them.")
            lines += self._format_runs(self.imports)
        if self.kept:
            runs = format_count(len(self.kept), "run")
            lines.append(f"Kept {runs} with people's labels, which --with-labels would remove.")
            lines += self._format_runs(self.kept)
        return "\n".join(lines)

    def _format_runs(self, runs: Sequence[RunImport]) -> list[str]:
        rows = [(run.id, run.name, "(labelled)" if run.id in self.labelled else "", run.tagged) for run in runs]
        return align_columns(rows, indent="  ")


@dataclass(frozen=True)
class TransferResult:
    """The result of `pull_store` or `push_store`, which copied from `source` to `target`."""

    source: str
    target: str
    counts: "CopyCounts"

    def to_text(self) -> str:
        counts = self.counts
        if not counts.source_record_count:
            return f"{self.source} holds no store yet, so nothing was copied."
        if not counts.files:
            return f"{self.target} already has all of {self.source}."
        copied = f"{format_count(counts.runs, 'run')} and {format_count(counts.records, 'record')}"
        text = f"Copied {copied}, in {format_count(counts.files, 'file')}, from {self.source} to {self.target}."
        if counts.removals:
            text += f" That includes {format_count(counts.removals, 'removal')}, whose runs are no longer listed there."
        return text


def format_import_time(run: RunImport) -> str:
    """Return the time of the import in UTC, to the minute."""
    return f"{run.imported_at:%Y-%m-%d %H:%M}" if run.imported_at else ""


def render_runs(runs: Sequence[RunImport]) -> str:
    if not runs:
        return "There are no runs yet. Add one with `oloproof scores import FILE`."
    has_tags = any(run.tags for run in runs)
    rows = [("id", "name", "tool", "imported (UTC)", "cases", "gate", "means", "tags" if has_tags else "")]
    for run in runs:
        imported_at, means = format_import_time(run), _format_means(run)
        rows.append(
            (run.id, run.name, run.tool or "-", imported_at, str(run.cases), run.gate or "-", means, run.tagged)
        )
    return "\n".join(align_columns(rows))


def _format_means(run: RunImport) -> str:
    items = []
    for name, mean in list(run.means.items())[:_MAX_LISTED_MEANS]:
        value = "-" if mean is None else NumberFormat.from_criterion(run.run.criteria[name]).format_value(mean)
        items.append(f"{escape_controls(name)} {value}")
    if len(run.means) > _MAX_LISTED_MEANS:
        items.append(f"{len(run.means) - _MAX_LISTED_MEANS} more")
    return ", ".join(items)


def serialize_runs(runs: Sequence[RunImport]) -> Document:
    run_documents = [
        {
            "id": run.id,
            "name": run.name,
            "tool": run.tool,
            "imported_at": run.imported_at.isoformat() if run.imported_at else None,
            "tags": dict(run.tags),
            "cases": run.cases,
            "means": dict(run.means),
            "gate": run.gate,
        }
        for run in runs
    ]
    return {"schema": SCHEMA_VERSION, "runs": run_documents}
