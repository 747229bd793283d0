"""The facts of a report, with no rendering. `results` adds the `to_*` methods."""

from dataclasses import dataclass, field

from oloproof.model.case_content import CaseDetails
from oloproof.model.criterion import Criterion
from oloproof.model.judge import EvaluatorStatus
from oloproof.model.results import Comparison, Decision, Gate
from oloproof.model.rule import Rule
from oloproof.model.run import RunImport
from oloproof.model.store_paths import StorePaths
from oloproof.model.waiver import WaiverUse
from oloproof.policy import stopping
from oloproof.policy.policy_file import Policy
from oloproof.report.messages.names import join_names
from oloproof.safe_text import escape_controls, quote_text


@dataclass(frozen=True)
class ReportData:
    """The runs of one command, with their comparisons and decisions. A `position` is an index into `runs`."""

    runs: tuple[RunImport, ...]
    """Each run, with its `id`, `name`, `cases` and `metrics`."""
    comparisons: tuple[Comparison, ...]
    """One for each candidate, with its `baseline`, `candidate` and `differences`."""
    judges: tuple[EvaluatorStatus, ...]
    """The validation status of each criterion's judge."""
    decisions: tuple[Decision, ...]
    """One for each rule and candidate, with its `rule`, `state`, `reasons`, `action` and `interval`."""
    gate: Gate | None
    """None if there were no rules."""
    policy: Policy = field(repr=False)
    ranked_by: str | None
    """The name of the criterion by which `ranking` is ordered."""
    ranking: tuple[int, ...]
    """For several candidates with one baseline, each run's position: the best first, or if undirected, the highest."""
    paths: StorePaths
    is_stored: bool
    """Whether the runs are in a store, so that a later command can refer to them."""
    notes: tuple[str, ...] = ()
    """What the command left out or assumed. `list_notes` adds the notes of each run."""
    waivers: tuple[WaiverUse, ...] = ()
    """Each waiver of the project file, with its `status`."""
    case_details: tuple[CaseDetails, ...] = field(default=(), repr=False)
    """The cases of each candidate with their text. It is empty without `--with`."""

    @property
    def exit_code(self) -> int:
        """The exit code of the command: 0 unless the gate blocks."""
        return self.gate.exit_code if self.gate else 0

    @property
    def next_size(self) -> int | None:
        """In a growing suite, the size to give `sample` next; None once more cases cannot change the gate."""
        return stopping.get_next_suite_size(self.decisions)

    @property
    def confidence_level(self) -> float:
        """The simultaneous confidence level over all candidates."""
        return self.policy.thresholds.level

    @property
    def not_applied(self) -> tuple[Rule, ...]:
        """The comparison rules of the policy, if there was no baseline to apply them to."""
        decided_ids = {decision.rule.id for decision in self.decisions}
        return tuple(rule for rule in self.policy.rules if rule.id not in decided_ids)

    @property
    def is_batch(self) -> bool:
        """Whether there are several candidates."""
        return len(self.comparisons) > 1

    def list_notes(self) -> list[str]:
        """Return `notes`, then what was left out or assumed in reading. A note that some runs lack names its runs."""
        names_by_note: dict[str, list[str]] = {}
        for run in self.runs:
            for note in run.notes:
                names_by_note.setdefault(note, []).append(escape_controls(run.name))
        notes = [
            note if len(run_names) == len(self.runs) else f"In {join_names(run_names)}: {note}"
            for note, run_names in names_by_note.items()
        ]
        if undeclared_names := self.policy.list_undeclared(self.runs[-1].run):
            notes.append(
                f"Not gated, because {escape_controls(self.policy.path or 'the policy')} does not declare it: "
                f"{', '.join(map(quote_text, undeclared_names))}. Add it to 'criteria' with a rule, or ignore it."
            )
        return [*self.notes, *notes]

    def find_comparison(self, position: int) -> Comparison | None:
        """Return the comparison whose candidate is at `position`, or None if that run has no baseline."""
        return next((comparison for comparison in self.comparisons if comparison.position == position), None)

    def get_judge_status(self, criterion: Criterion) -> EvaluatorStatus:
        return next(status for status in self.judges if status.criterion == criterion)
