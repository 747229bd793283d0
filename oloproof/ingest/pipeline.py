"""From cells to a run: validate each row, validate the rows against each other, and write them as Parquet parts."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import polars as pl

from oloproof.engines import choose_engine
from oloproof.ingest import case_attributes
from oloproof.ingest.score_rows import ScoreRows, hash_columns, validate_rows
from oloproof.io import frames, header
from oloproof.io.error_collector import MAX_SHOWN_ERRORS, ErrorCollector
from oloproof.io.lazy_cells import LazyCells
from oloproof.model.run import Run
from oloproof.safe_text import quote_text
from oloproof.store import parts

col = pl.col


def read_run(run_id: str, cells: LazyCells, errors: ErrorCollector, may_end_in_totals: bool) -> Run:
    """Return the run that `cells` holds, or raise InputError. Its parts are not yet in any store.

    `errors` is the collector that the reader of `cells` was given. `may_end_in_totals` is as for `validate_rows`.
    """
    scores = validate_rows(cells, errors, may_end_in_totals)
    rows, columns = scores.rows, _order_columns(scores)
    case_attributes.validate_slices(rows, scores.label_lines, errors)

    key_names = ["case_id", "criterion", "trial"] if "trial" in columns else ["case_id", "criterion"]
    if _count_distinct(scores, key_names) < scores.row_count:
        _report_duplicates(rows, key_names, errors)
    case_count = _count_distinct(scores, ["case_id"])
    attribute_names = case_attributes.select_attribute_names(columns)
    if attribute_names and _count_distinct(scores, ["case_id", *attribute_names]) > case_count:
        rows = case_attributes.fill_attributes(rows, attribute_names, errors)
    _report_misspelled_criteria(scores, errors)
    errors.raise_any()

    run_parts = parts.write_parts(rows.select("case_id", "criterion", "value", *columns), columns)
    return Run(run_id, case_count, scores.criteria, run_parts, columns)


def validate_frame(frame: pl.DataFrame, origin: str) -> int:
    """Check each row of `frame`, which has the columns of a score file, and return the number of non-blank rows.

    Raise InputError, naming `origin`, if a row is invalid.
    """
    errors = ErrorCollector(origin)
    scores = validate_rows(frames.scan_cells(frame, header.SCORE_FILE, errors), errors, may_end_in_totals=False)
    errors.raise_any()
    return scores.row_count


def _order_columns(scores: ScoreRows) -> tuple[str, ...]:
    """Return the trial and attribute columns of `scores` in stored order, which decides how slices are numbered.

    They are sorted by the first part that fills them, then by name with `trial` first.
    """

    def find_first_part(name: str) -> int:
        first_line = scores.label_lines[name]
        if first_line <= parts.PART_ROWS:
            return 0
        row_index: int = scores.rows.select((col("line") < first_line).sum()).collect().item()
        return row_index // parts.PART_ROWS

    return tuple(sorted(scores.label_lines, key=lambda name: (find_first_part(name), name != "trial", name)))


def _count_distinct(scores: ScoreRows, names: Sequence[str]) -> int:
    """Count the distinct combinations of the columns `names` by a 64-bit hash.

    Sorting the hashes takes 8 bytes per row, and a quarter of the time of a group-by.
    """
    hash_column = scores.rows.select(hash_columns(names)).collect(engine=choose_engine(scores.row_count))
    hashes = np.sort(hash_column.to_series().to_numpy())
    return 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1]))


def _report_duplicates(rows: pl.LazyFrame, key_names: Sequence[str], errors: ErrorCollector) -> None:
    """Add an error for each row that repeats the columns `key_names` of an earlier row."""
    repeated_keys = (
        rows.group_by(key_names).agg(pl.len(), first_line=col("line").min()).filter(col("len") > 1).collect()
    )
    repeats = rows.join(repeated_keys.lazy(), on=key_names, nulls_equal=True).filter(col("line") > col("first_line"))
    for row in repeats.sort("line").head(MAX_SHOWN_ERRORS).collect().iter_rows(named=True):
        subject = f"the case {quote_text(row['case_id'])} under {quote_text(row['criterion'])}"
        remedy = "Keep one row per case: number repeats in a 'trial' column, or drop retries."
        if row.get("trial") is not None:
            subject = f"trial {quote_text(row['trial'], 20)} of {subject}"
            remedy = "Give each repeat its own trial, or drop retries."
        first_location = errors.format_location(row["first_line"])
        message = f"a second row for {subject}; the first is {first_location}. {remedy}"
        errors.add(row["line"], message, code="duplicate_row")
    errors.add_unlisted(int(repeated_keys["len"].sum()) - repeated_keys.height)


def _report_misspelled_criteria(scores: ScoreRows, errors: ErrorCollector) -> None:
    """Add an error for each criterion that differs from a more frequent one only in letter case, width or a final dot.

    A misspelled criterion would hide its rows from a rule. Two names that share a case are two criteria.
    """
    spellings: dict[str, list[str]] = {}
    for name in scores.criteria:
        spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), []).append(name)
    for names in spellings.values():
        if len(names) == 1:
            continue
        rows = scores.rows.select("case_id", col("criterion").cast(pl.String)).filter(col("criterion").is_in(names))
        row_counts = dict(rows.group_by("criterion").len().collect().iter_rows())
        usual_name = max(names, key=lambda name: row_counts.get(name, 0))
        shared_rows = rows.join(rows.filter(criterion=usual_name), on="case_id", how="semi")
        distinct_names = {usual_name, *shared_rows.select("criterion").unique().collect().to_series()}
        for name in names:
            if name not in distinct_names:
                errors.add(
                    scores.criterion_lines[name],
                    f"the criterion {quote_text(name)} looks like another spelling of {quote_text(usual_name)}. "
                    "Spell it one way, or give the two clearly different names.",
                    code="misspelled_criterion",
                )
