"""Writing a label sheet as CSV or as a workbook. No file that may hold labels is ever replaced."""

import io
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from oloproof.errors import InputError
from oloproof.files import translate_read_errors
from oloproof.importers.content.fields import MAIN_FIELDS
from oloproof.io.header import normalize_column_name
from oloproof.judges.preference_labels import ANSWER_COLUMNS, NAMED_CHOICES, SHUFFLED_CHOICES
from oloproof.judges.spreadsheet_text import escape_cell, escape_cell_controls
from oloproof.model.columns import LABEL_SHEET_COLUMNS
from oloproof.model.criterion import Criterion
from oloproof.safe_text import escape_controls

RESERVED_COLUMNS = {*LABEL_SHEET_COLUMNS, *MAIN_FIELDS, *ANSWER_COLUMNS}
PAGE_SIGNATURE = b'<meta name="generator" content="oloproof label sheet">'

_ID_COLUMNS = {"run_id", "criterion", "case_id", "draw"}
_MAX_CHOICES = 11
_COLUMN_WIDTHS = {"case_id": 18, "trial": 6, "passed": 10, "score": 10, "winner": 10, "labelled_by": 16, "note": 30}
_CONTENT_WIDTH = 55


@dataclass(frozen=True)
class LabelSheet:
    """The `rows` that one person labels under `criterion`, with their text not yet escaped for any format."""

    rows: pl.DataFrame
    criterion: Criterion
    is_binary: bool
    """Whether a label is pass or fail: for a verdict, and for a score that is only ever at the ends of its scale."""
    labeller: str | None = None

    @property
    def label_column(self) -> str:
        return next(name for name in ("passed", "score", "winner") if name in self.rows)

    @property
    def content_columns(self) -> list[str]:
        return [name for name in self.rows.columns if name not in LABEL_SHEET_COLUMNS]

    @property
    def choices(self) -> list[str]:
        """The labels to offer; none if the scale is not a few whole numbers."""
        low, high = self.criterion.low, self.criterion.high
        if self.criterion.is_preference:
            return list(SHUFFLED_CHOICES if ANSWER_COLUMNS[0] in self.rows else NAMED_CHOICES)
        if self.is_binary:
            return ["yes", "no"] if self.criterion.is_plain_boolean else ["pass", "fail"]
        is_rating = low.is_integer() and high.is_integer() and 1 < high - low < _MAX_CHOICES
        return [str(value) for value in range(int(low), int(high) + 1)] if is_rating else []


def escape_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with every heading and cell escaped, so that a spreadsheet that opens them as CSV changes none."""
    headings = pl.select(escape_cell(pl.lit(pl.Series(rows.columns, dtype=pl.String)))).to_series()
    return rows.select(escape_cell(pl.nth(index)).alias(heading) for index, heading in enumerate(headings))


def encode_csv(sheet: LabelSheet) -> bytes:
    return _encode_rows(escape_rows(sheet.rows))


def encode_workbook(sheet: LabelSheet) -> bytes:
    """Return a workbook in which every cell is text, and the label's column accepts only valid labels."""
    import xlsxwriter

    rows = sheet.rows.select(pl.exclude("draw"), pl.lit(None, pl.String).alias("note"), "draw")
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        workbook.set_properties({"created": datetime(2000, 1, 1)})  # The same draw then gives the same bytes.
        worksheet, heading_style = workbook.add_worksheet("labels"), workbook.add_format({"bold": True})
        text_style = workbook.add_format({"text_wrap": True, "valign": "top", "num_format": "@"})
        label_style = workbook.add_format({"valign": "top", "bg_color": "#FFF8DC"})
        for index, column in enumerate(rows):
            style = label_style if column.name == sheet.label_column else text_style
            is_hidden = column.name in ("run_id", "criterion", "draw")
            worksheet.set_column(
                index, index, _COLUMN_WIDTHS.get(column.name, _CONTENT_WIDTH), style, {"hidden": is_hidden}
            )
            worksheet.write_string(0, index, column.name, heading_style)
            for row_index, cell in enumerate(pl.select(escape_cell_controls(pl.lit(column))).to_series(), 1):
                if cell is not None:
                    worksheet.write_string(row_index, index, cell, style)
        label_index, low, high = rows.columns.index(sheet.label_column), sheet.criterion.low, sheet.criterion.high
        number_range = {"validate": "decimal", "criteria": "between", "minimum": low, "maximum": high}
        validation = {"validate": "list", "source": sheet.choices} if sheet.choices else number_range
        worksheet.data_validation(1, label_index, rows.height, label_index, validation)
        worksheet.freeze_panes(1, 0)
    return buffer.getvalue()


def require_replaceable(path: Path, new_data: bytes) -> None:
    """Raise InputError unless writing `new_data` to `path` loses nobody's work. A page holds no labels."""
    with translate_read_errors(path):
        old_data = path.read_bytes() if path.is_file() else b""
    if old_data != new_data and PAGE_SIGNATURE not in old_data[:4096] and not _is_unfilled_sheet(old_data):
        raise InputError(
            f"{escape_controls(path)}: already exists and may hold labels. Choose another --out, or delete it.",
            code="output_exists",
        )


def _encode_rows(sheet: pl.DataFrame) -> bytes:
    # Spreadsheets may also split at semicolons and tabs, and Excel needs a byte order mark to read UTF-8.
    has_content = not set(sheet.columns) <= set(LABEL_SHEET_COLUMNS)
    needs_quotes = has_content or any(column.str.contains("[;\t]").any() for column in sheet)
    text = sheet.write_csv(quote_style="non_numeric" if needs_quotes else "necessary")
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _is_unfilled_sheet(data: bytes) -> bool:
    """Return whether `data` is empty or an unedited exported sheet, so that replacing it loses nobody's work."""
    try:
        sheet = pl.read_csv(data, infer_schema=False)
    except (pl.exceptions.PolarsError, OSError):
        return not data
    filled_columns = {name for name in sheet.columns if sheet[name].count()}
    other_columns = filled_columns - {*_ID_COLUMNS, "trial", *MAIN_FIELDS, *ANSWER_COLUMNS}
    has_labels = any(normalize_column_name(name) in RESERVED_COLUMNS for name in other_columns)
    if has_labels or not filled_columns >= _ID_COLUMNS:
        return False
    if not other_columns:
        return True
    # Any other column is a field from --show, or else someone's notes, in which case another program saved the file.
    return sheet.columns[-2:] == ["labelled_by", "draw"] and _encode_rows(sheet) == data
