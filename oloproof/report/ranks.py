"""The public result of `rank`."""

from dataclasses import dataclass

from oloproof.report.messages import caveats
from oloproof.report.messages.ranks import build_headline, build_table, list_notes
from oloproof.report.rank_data import RankData
from oloproof.report.renderers.json_encoding import SCHEMA_VERSION, Document
from oloproof.report.renderers.markdown import escape_name
from oloproof.report.renderers.markdown_truncation import MarkdownBlock, fit_comment
from oloproof.report.renderers.terminal_layout import align_columns, wrap_sentences
from oloproof.safe_text import escape_controls


@dataclass(frozen=True)
class Ranks(RankData):
    """Runs in order, each with the range of ranks that it could truly have."""

    def to_dict(self) -> Document:
        """Return the document that `--json` prints."""
        direction = "max" if self.lower_is_better else "min"
        return {
            "schema": SCHEMA_VERSION,
            "criterion": self.criterion.name,
            "direction": direction if self.is_directed else None,
            "confidence_level": self.level,
            "guaranteed": caveats.is_guaranteed(self.one_pair),
            "cases": self.one_pair.summary.cases,
            "groups": self.one_pair.summary.groups,
            "runs": [
                {
                    "id": ranked.run.id,
                    "name": ranked.run.name,
                    "estimate": ranked.estimate,
                    "best_rank": ranked.best_rank,
                    "worst_rank": ranked.worst_rank,
                    "missing": ranked.missing,
                    "at_worst": ranked.at_worst,
                    "amounts": {amount.name: mean for amount, mean in ranked.amounts.items()},
                }
                for ranked in self.runs
            ],
        }

    def to_text(self) -> str:
        """Return the text that the command prints."""
        table = align_columns(build_table(self, escape_controls), indent="  ")
        notes = [line for note in list_notes(self, escape_controls) for line in wrap_sentences(note)]
        return "\n".join([build_headline(self, escape_controls), "", *table, "", *notes])

    def to_markdown(self) -> str:
        """Return a summary that fits in a comment on a pull request."""
        table = MarkdownBlock.from_table("Ranks", "ranked runs", build_table(self, escape_name))
        footer = f"<sub>oloproof: {' '.join(list_notes(self, escape_name))}</sub>"
        return fit_comment(build_headline(self, escape_name), [table], footer)

    def to_html(self) -> str:
        """Return a self-contained page."""
        from oloproof.report.renderers import rank_page  # Only HTML needs Jinja.

        return rank_page.render_ranks(self)

    def __str__(self) -> str:
        return self.to_text()
