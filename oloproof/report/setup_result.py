"""The result of `setup`."""

from dataclasses import dataclass

from oloproof.model.run import RunImport
from oloproof.policy.policy_file import Policy
from oloproof.report.messages.names import join_names
from oloproof.report.number_format import NumberFormat
from oloproof.report.renderers.terminal_layout import align_columns, wrap_sentences
from oloproof.safe_text import escape_controls, format_count


@dataclass(frozen=True)
class Setup:
    """The project file that was written, as a `policy`, and the first `run` of the results as that file reads it."""

    policy: Policy
    run: RunImport

    @property
    def text(self) -> str:
        """The content of the project file."""
        return self.policy.text or ""

    def to_text(self) -> str:
        """Return the text that the command prints."""
        path, rows = escape_controls(self.policy.path), [("criterion", "mean", "missing", "better")]
        for mean in self.run.metrics:
            value = NumberFormat.from_criterion(mean.criterion).format_value(mean.summary.mean)
            name, better = escape_controls(mean.criterion.name), self.policy.get_better(mean.criterion)
            rows.append((name, value, f"{mean.summary.missing:,}", better))
        lines = [
            f"Wrote {path}: review it, and commit it.",
            "",
            f"It reads {format_count(self.run.cases, 'case')} in {self.run.origin}:",
            *align_columns(rows, "  "),
            *(line for note in self.run.notes for line in wrap_sentences(f"Note: {note}", indent="  ")),
            "",
        ]
        if undirected_names := [name for name, _, _, better in rows if better == "unknown"]:
            lines.append(f"In {path}, say which way is better for {join_names(undirected_names)}.")
        return "\n".join([*lines, "Next: `oloproof record FILE` on main, and `oloproof check FILE` on a pull request."])

    def __str__(self) -> str:
        return self.to_text()
