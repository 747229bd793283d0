"""The public result of `history`."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from oloproof.report.history_data import EMPTY_MESSAGE, HISTORY_LEVEL, TABLE_HEADINGS, HistoryData, HistoryPoint
from oloproof.report.renderers.json_encoding import Document
from oloproof.report.renderers.terminal_layout import align_columns, wrap_sentences
from oloproof.safe_text import escape_controls

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class History(HistoryData):
    """Each criterion over the releases, oldest first, with 95% confidence intervals."""

    def to_dicts(self) -> list[Document]:
        """Return the rows of `--format json`. An infinite upper bound is None."""
        verdicts = {(item.release.imported_at, item.release.id, item.criterion.name): item for item in self.drifts}
        rows = []
        for point in self.points:
            verdict = verdicts.get((point.release.imported_at, point.release.id, point.criterion.name))
            rows.append(_serialize_point(point) | {"drift_detected": verdict.is_detected if verdict else None})
        return rows

    def to_frame(self) -> "pl.DataFrame":
        """Return the rows of `to_dicts`, with `tags` as a list of KEY=VALUE."""
        import polars as pl  # `oloproof history` does not load Polars.

        schema = pl.Schema(
            dict.fromkeys(("imported_at", "run_id", "name"), pl.String())
            | {"cases": pl.Int64()}
            | dict.fromkeys(("criterion", "kind", "unit"), pl.String())
            | dict.fromkeys(("estimate", "lower", "upper", "confidence_level"), pl.Float64())
            | {"evaluator": pl.String(), "judge_changed": pl.Boolean(), "tags": pl.List(pl.String)}
            | {"drift_detected": pl.Boolean()}
        )
        rows = [row | {"tags": [f"{key}={value}" for key, value in row["tags"].items()]} for row in self.to_dicts()]
        return pl.DataFrame(rows, schema)

    def to_text(self) -> str:
        """Return the text that the command prints: the verdicts on drift, then a table for each criterion."""
        tables = [_format_table(name, points) for name, points in self.by_criterion.items()]
        verdicts = ["\n".join(wrap_sentences(verdict.text)) for verdict in self.drifts]
        return "\n\n".join([*verdicts, *tables]) or EMPTY_MESSAGE

    def to_html(self) -> str:
        """Return a self-contained page with a chart for each criterion."""
        from oloproof.report.renderers import history_page  # Only HTML needs Jinja.

        return history_page.render_history(self)

    def __str__(self) -> str:
        return self.to_text()


def _serialize_point(point: HistoryPoint) -> Document:
    release, criterion, interval = point.release, point.criterion, point.interval
    return {
        "imported_at": release.imported_at.isoformat() if release.imported_at else None,
        "run_id": release.id,
        "name": release.name,
        "cases": release.cases,
        "criterion": criterion.name,
        "kind": str(criterion.kind),
        "unit": criterion.unit,
        "estimate": interval.estimate,
        "lower": interval.lower,
        "upper": interval.upper if math.isfinite(interval.upper) else None,
        "confidence_level": HISTORY_LEVEL,
        "evaluator": criterion.evaluator_id,
        "judge_changed": point.judge_changed,
        "tags": dict(release.tags),
    }


def _format_table(criterion_name: str, points: list[HistoryPoint]) -> str:
    header, *rows = align_columns([TABLE_HEADINGS, *(point.cells for point in points)], indent="  ")
    lines = [escape_controls(criterion_name), header]
    for point, row in zip(points, rows, strict=True):
        if point.judge_changed:
            lines.append(f"  -- {point.change_warning}")
        lines.append(row)
    return "\n".join(lines)
