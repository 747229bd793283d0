"""A report arranged for reading. Text, Markdown, HTML and JUnit all lay out this one view model."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from oloproof.model.criterion import Criterion
from oloproof.model.judge import EvaluatorStatus
from oloproof.model.results import Decision
from oloproof.report import next_steps
from oloproof.report.headline import build_headline, rank_severity
from oloproof.report.messages import alarm, caveats, judge, names, patterns, waivers
from oloproof.report.number_format import Escape, NumberFormat, format_percent
from oloproof.report.report_data import ReportData
from oloproof.report.sections import Outcome, build_section
from oloproof.safe_text import format_count


class JudgeNote(NamedTuple):
    """Why one judge cannot decide its rules, and the commands that would change that."""

    text: str
    commands: list[str]


class JudgeCard(NamedTuple):
    """One evaluator: a sentence on its status, and one on each estimate by human labels."""

    status: EvaluatorStatus
    name: str
    summary: str
    human_estimates: list[str]


class PatternNote(NamedTuple):
    """A sentence on the pattern at `rank`, from 0, of the candidate at `run_index` in `ReportData.case_details`."""

    text: str
    run_index: int
    rank: int


def _merge_unmeasured(outcomes: list[Outcome]) -> list[Outcome]:
    """Return `outcomes` with one for all the rules that one cause, such as having no baseline, left unmeasured."""
    merged: dict[object, Outcome] = {}
    for index, outcome in enumerate(outcomes):
        is_measured = outcome.decision is None or outcome.decision.is_measured
        key = index if is_measured else (outcome.explanation, outcome.run_suffix)
        merged[key] = (
            replace(outcome, subject=f"{merged[key].subject}, {outcome.subject}") if key in merged else outcome
        )
    return list(merged.values())


class ReportView:
    """The sentences and tables of `report`, in which users' text has been passed through `escape`.

    Attributes:
        sections: One for each candidate, in ranked order, or one for the only run.
        blocking: The outcomes that make the gate block, the most severe first.
        warnings: The other outcomes that need attention, the most severe first.
        passing: The remaining outcomes.
    """

    def __init__(self, report: ReportData, escape: Escape) -> None:
        self.report = report
        self.escape = escape
        self.is_comparison = bool(report.comparisons)
        self.is_batch = report.is_batch
        name_counts = Counter(run.name for run in report.runs)
        self.run_names = [
            f"{escape(run.name)} ({run.id})" if name_counts[run.name] > 1 else escape(run.name) for run in report.runs
        ]
        self.sections = [
            build_section(report, position, self.run_names[position], escape) for position in self._order_sections()
        ]
        outcomes = [outcome for section in self.sections for outcome in section.outcomes]
        problems = sorted((outcome for outcome in outcomes if outcome.needs_attention), key=self._rank_outcome)
        self.blocking = _merge_unmeasured([outcome for outcome in problems if outcome.is_blocking])
        self.warnings = [outcome for outcome in problems if not outcome.is_blocking]
        self.passing = [outcome for outcome in outcomes if not outcome.needs_attention]

    def _order_sections(self) -> list[int]:
        if self.report.ranking:
            return [position for position in self.report.ranking if position != 0]
        return [comparison.position for comparison in self.report.comparisons] or [0]

    def _rank_outcome(self, outcome: Outcome) -> tuple[int, int]:
        assert outcome.decision is not None
        return rank_severity(self.report.policy, outcome.decision)

    @property
    def question(self) -> str:
        return "Is it real?" if self.is_comparison else "Is it good enough?"

    @cached_property
    def headline(self) -> str:
        return build_headline(self.report, self.sections, self.escape)

    @property
    def title(self) -> str:
        """Which runs are shown, starting in lower case."""
        if self.is_batch:
            candidates = format_count(len(self.sections), "candidate")
            if self.report.ranking:
                return f"{candidates} against the baseline '{self.run_names[0]}'"
            return f"{candidates}, each against its own baseline"
        if self.is_comparison:
            return f"the candidate '{self.run_names[1]}' against the baseline '{self.run_names[0]}'"
        return f"the run '{self.run_names[0]}'"

    @property
    def confidence_text(self) -> str:
        overall_level = format_percent(self.report.confidence_level)
        if not self.is_batch:
            return f"{overall_level} confidence intervals"
        candidate_level = format_percent(self.report.comparisons[0].confidence_level)
        return (
            f"{candidate_level} confidence intervals, for {overall_level} confidence over all "
            f"{len(self.sections)} candidates"
        )

    @property
    def gate_line(self) -> str:
        gate = self.report.gate
        return f"Gate: {gate.action} (exit {gate.exit_code})" if gate else ""

    @property
    def winners_text(self) -> str:
        gate = self.report.gate
        if gate is None or not self.is_batch:
            return ""
        winners = ", ".join(section.name for section in self.sections if section.position in gate.winners)
        quantifier = "one" if gate.require == "any" else "every"
        return f"The gate needs {quantifier} candidate to pass. Passing every rule: {winners or 'none'}."

    @property
    def not_applied_text(self) -> str:
        rule_ids = ", ".join(self.escape(rule.id) for rule in self.report.not_applied)
        return f"Not applied, because they compare two runs: {rule_ids}" if rule_ids else ""

    @property
    def section_notes(self) -> list[str]:
        return [
            f"{section.name}: {note}" if self.is_batch else note for section in self.sections for note in section.notes
        ]

    @property
    def waiver_notes(self) -> list[str]:
        """A sentence on each waiver that was used, has expired or matches nothing, not yet escaped."""
        return [waivers.describe_use(use, self.report.policy) for use in self.report.waivers]

    @cached_property
    def suggested_waivers(self) -> list[str]:
        """The YAML lines that would accept everything that blocks, not yet escaped; none if no waiver would."""
        report = self.report
        blocking = [decision for decision in report.decisions if decision.action == "BLOCK" and report.exit_code]
        return waivers.suggest_waivers(report.policy, blocking, max(run.cases for run in report.runs))

    @property
    def waiver_heading(self) -> str:
        policy = self.report.policy
        file_name = self.escape(policy.path or "the policy")
        if policy.waivers:
            return f"To accept this for now, add to the waivers in {file_name}:"
        return f"To accept this for now, make these the waivers in {file_name}:"

    @property
    def assumptions(self) -> list[str]:
        """What the intervals that are marked as approximate assume."""
        return caveats.list_assumptions(row.estimate for section in self.sections for row in section.all_rows)

    @cached_property
    def worst_cases(self) -> list[tuple[str, str]]:
        """The name of each measure of an unmet rule, and the sentence on its worst cases, without repeats."""
        entries: dict[tuple[str, str, str], tuple[str, str]] = {}
        for outcome in (*self.blocking, *self.warnings):
            decision = outcome.decision
            if decision is None or not outcome.worst_cases:
                continue
            causing_slices = alarm.find_causing_slices(decision)
            name = names.format_measure(causing_slices[0] if causing_slices else decision.estimate, self.escape)
            key = decision.rule.metric, outcome.run_suffix, outcome.worst_cases
            entries.setdefault(key, (name + outcome.run_suffix, outcome.worst_cases))
        return list(entries.values())

    @cached_property
    def patterns(self) -> list[PatternNote]:
        """What the failures of each candidate share."""
        notes = []
        for run_index, details in enumerate(self.report.case_details):
            prefix = f"{self.run_names[details.position]}: " if self.is_batch else ""
            for rank, pattern in enumerate(details.patterns):
                notes.append(PatternNote(prefix + patterns.describe_pattern(pattern, self.escape), run_index, rank))
        return notes

    @property
    def top_patterns(self) -> list[str]:
        return [note.text for note in self.patterns if note.rank == 0]

    @cached_property
    def judge_notes(self) -> list[JudgeNote]:
        """One note for each unvalidated judge that holds back a rule, with the command for its first criterion."""
        decisions_by_judge: dict[object, dict[Criterion, Decision]] = {}
        for decision in filter(judge.has_unvalidated_judge, self.report.decisions):
            criterion = decision.criterion
            key = criterion.is_judged, criterion.judge, self.report.get_judge_status(criterion).state
            decisions_by_judge.setdefault(key, {}).setdefault(criterion, decision)
        notes = []
        for decisions in decisions_by_judge.values():
            statuses = [self.report.get_judge_status(criterion) for criterion in decisions]
            commands = next_steps.suggest_judge_commands(self.report, statuses[0], next(iter(decisions.values())))
            notes.append(JudgeNote(judge.describe_unvalidated_judge(statuses, self.escape), commands))
        return notes

    @cached_property
    def judge_cards(self) -> list[JudgeCard]:
        human_estimates: dict[Criterion, list[str]] = {}
        for section in self.sections:
            for row in section.rows:
                if text := row.human_estimate_text:
                    sentence = f"{section.name}: {text}" if self.is_batch else text
                    human_estimates.setdefault(row.estimate.criterion, []).append(sentence)
        cards = []
        for status in self.report.judges:
            name = self.escape(status.criterion.name)
            if status.criterion.is_judged:
                name += f" (judge {self.escape(status.criterion.judge_description)})"
            summary = judge.describe_status(status, self.escape)
            cards.append(JudgeCard(status, name, summary, human_estimates.get(status.criterion, [])))
        return cards

    @cached_property
    def ranking_table(self) -> list[tuple[str, ...]]:
        """The header, then a row for each run in `report.ranking`."""
        report = self.report
        changes = {
            section.position: next(
                (row for row in section.rows if row.estimate.criterion.name == report.ranked_by), None
            )
            for section in self.sections
        }
        header = ("rank", "run", self.escape(report.ranked_by or ""), "difference", "interval")
        table: list[tuple[str, ...]] = [(*header, "gate") if report.gate else header]
        for rank, position in enumerate(report.ranking, 1):
            cells = [str(rank), self.run_names[position], self._format_ranked_mean(position)]
            if position == 0:
                cells += ["baseline", ""]
            elif change := changes[position]:
                cells += [change.estimate_text, change.bounds_text]
            else:
                cells += ["not compared", ""]
            if report.gate:
                cells.append(report.gate.actions[position] or "")
            table.append(tuple(cells))
        return table

    def _format_ranked_mean(self, position: int) -> str:
        for estimate in self.report.runs[position].metrics:
            if estimate.criterion.name == self.report.ranked_by:
                number_format = NumberFormat.from_criterion(estimate.criterion, escape=self.escape)
                return number_format.format_value(estimate.summary.mean)
        return ""
