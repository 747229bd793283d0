"""The public results of comparisons, plans, label commands and validations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from oloproof.report.judge_data import ExportedSheetData, StoredLabelsData, ValidationData
from oloproof.report.renderers import json_document, judge_text, markdown, text
from oloproof.report.report_data import ReportData

if TYPE_CHECKING:
    import polars as pl


def _build_frame(rows: Sequence[Mapping[str, Any]]) -> "pl.DataFrame":
    import polars as pl  # A cached comparison does not load Polars.

    return pl.DataFrame(rows, infer_schema_length=None)


def _format_preformatted(plain_text: str) -> str:
    return f"<pre>{escape(plain_text)}</pre>"


@dataclass(frozen=True)
class Report(ReportData):
    """The result of an import, a comparison or a gate. A blocked gate is a result, not an error.

    Its fields and `exit_code` are those of `ReportData`; this class adds the output formats.
    """

    def __bool__(self) -> bool:
        """False if the gate blocks, so that `assert compare(...)` fails a test."""
        return self.exit_code == 0

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        return dict(json_document.serialize_report(self))

    def to_frame(self) -> "pl.DataFrame":
        """Return one row per candidate and criterion; for a single run, one row per criterion."""
        return _build_frame(json_document.serialize_report_rows(self))

    def decisions_frame(self) -> "pl.DataFrame":
        """Return one row per rule and candidate."""
        return _build_frame(json_document.serialize_decisions(self))

    def to_text(self, with_notes: bool = True) -> str:
        """Return the text that the command prints. `with_notes` adds what was left out or assumed in reading."""
        return text.render_report(self, with_notes)

    def to_markdown(self) -> str:
        """Return a summary that fits in a comment on a pull request."""
        return markdown.render_report(self)

    def to_html(self) -> str:
        """Return a self-contained page."""
        from oloproof.report.renderers import report_page  # Only HTML needs Jinja.

        return report_page.render_report(self)

    def to_junit(self) -> str:
        """Return JUnit XML with a test for each rule and candidate, which fails if the rule makes the gate block."""
        from oloproof.report.renderers import junit  # Only JUnit needs the XML library.

        return junit.render_report(self)

    def assert_passed(self) -> None:
        """Raise AssertionError if there is no gate, or with the blocking rules and worst cases if it blocks."""
        __tracebackhide__ = True
        if self.gate is None:
            raise AssertionError("Nothing was decided, so nothing passed: give policy= to gate on rules.")
        if not self:
            raise AssertionError(text.render_failure(self))

    def __str__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        style = "width:100%;height:40rem;border:0"
        return f'<iframe sandbox srcdoc="{escape(self.to_html())}" title="oloproof report" style="{style}"></iframe>'


@dataclass(frozen=True)
class Plan(Report):
    """A report in which each undecided rule has a sample size estimate."""

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `plan --json` prints."""
        return json_document.serialize_plan(self)

    def to_frame(self) -> "pl.DataFrame":
        """Return one row per rule and candidate."""
        return _build_frame(self.to_dict()["rules"])

    def to_text(self, with_notes: bool = True) -> str:
        """Return the text that `plan` prints."""
        return text.render_plan(self)

    def _repr_html_(self) -> str:
        return _format_preformatted(self.to_text())


@dataclass(frozen=True)
class Recording(Report):
    """The result of `record`: the runs that are now the newest with the baseline's `tag`."""

    tag: str = ""
    is_repeat: bool = False
    """Whether the baseline had this file with these tags already, so that nothing was added."""

    def to_text(self, with_notes: bool = True) -> str:
        return text.render_recording(self, self.tag, self.is_repeat)


@dataclass(frozen=True)
class ExportedSheet(ExportedSheetData):
    """The result of `export_labels`."""

    def to_text(self) -> str:
        return judge_text.render_exported_sheet(self)


@dataclass(frozen=True)
class StoredLabels(StoredLabelsData):
    """The result of `import_labels` or `copy_labels`."""

    def to_text(self) -> str:
        return judge_text.render_stored_labels(self)


@dataclass(frozen=True)
class Validation(ValidationData):
    """The result of `validate`. It is true if the judge met every threshold."""

    def __bool__(self) -> bool:
        return self.validated

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        return json_document.serialize_validation(self)

    def to_frame(self) -> "pl.DataFrame":
        """Return the intervals of the agreement and the bias, one row each."""
        document = self.to_dict()
        return _build_frame([{"measure": name, **document[name]} for name in ("agreement", "bias")])

    def to_text(self) -> str:
        """Return the text that the command prints."""
        return judge_text.render_validation(self)

    def to_html(self) -> str:
        """Return a self-contained page with each disagreement."""
        from oloproof.report.renderers import disagreement_page  # Only HTML needs Jinja.

        return disagreement_page.render_validation(self)

    def __str__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return _format_preformatted(self.to_text())
