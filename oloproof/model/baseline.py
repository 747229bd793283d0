"""A baseline of several runs."""

from dataclasses import dataclass

from oloproof.model.case_history import HistorySpec
from oloproof.model.criterion import Criterion
from oloproof.model.run import RunImport


@dataclass(frozen=True)
class Baseline:
    """Main's `imports`, the oldest first, of which the last `recent_count` say which cases are stable.

    Drift is measured from `reference`, or if that is None, from the oldest `recent_count` of `imports`.
    """

    imports: tuple[RunImport, ...]
    recent_count: int
    reference: tuple[RunImport, ...] | None = None
    is_candidate_on_main: bool = False
    """Whether the candidate is main's own newest run, and so is itself a merge that may have drifted."""

    def select_runs(self, criterion: Criterion) -> HistorySpec:
        """Return the runs that scored `criterion` since its evaluator last changed. An outage is no change."""
        imports = [self.imports[-1]]
        for imported in reversed(self.imports[:-1]):
            if _has_values(imported, criterion):
                if imported.run.criteria[criterion.name] != criterion:
                    break
                imports.insert(0, imported)
        reference = []
        if self.reference is not None:
            reference = [run for run in self.reference if run.run.criteria.get(criterion.name) == criterion]
        elif len(imports) + self.is_candidate_on_main > self.recent_count:
            reference = imports[: self.recent_count]
        reference = [run for run in reference if _has_values(run, criterion)]
        return HistorySpec(
            run_ids=tuple(imported.id for imported in imports),
            labels=tuple(map(get_merge_label, imports)),
            recent_count=self.recent_count,
            reference_ids=tuple(run.id for run in reference),
            earlier_ids=tuple(run.id for run in _list_earlier_runs(imports, reference, self.recent_count)),
        )


def _list_earlier_runs(imports: list[RunImport], reference: list[RunImport], run_count: int) -> list[RunImport]:
    """Return the last of `imports` before `reference`, as many as bring it up to `run_count` runs."""
    times = [imported.imported_at for imported in imports]
    if not 0 < len(reference) < run_count or reference[0].imported_at not in times:
        return []
    return imports[: times.index(reference[0].imported_at)][len(reference) - run_count :]


def _has_values(imported: RunImport, criterion: Criterion) -> bool:
    return imported.means.get(criterion.name) is not None


def get_merge_label(imported: RunImport) -> str:
    """Return the tags of `imported` after the first, which is the baseline's own, or else its id."""
    return " ".join(f"{key}={value}" for key, value in list(imported.tags.items())[1:]) or imported.id
