"""The table in an `.xlsx` workbook as text cells, without the titles and blank rows around it."""

import logging
import re
import zipfile
import zlib
from typing import TYPE_CHECKING, NamedTuple
from xml.etree import ElementTree

import polars as pl

from oloproof import limits
from oloproof.errors import InputError, suggest_name
from oloproof.io.excel_size import require_within_limits
from oloproof.io.excel_styles import SheetStyles
from oloproof.io.header_detection import SAMPLE_ROWS, detect_sheet_header, has_id_column
from oloproof.io.lazy_cells import TABLE_LINE
from oloproof.io.source import OLE_MAGIC, ZIP_MAGIC, Source
from oloproof.safe_text import quote_text

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_MAX_LISTED_SHEETS = 20
_UNREADABLE_CELL = re.compile(r"#(SPILL!|CALC!|FIELD!|BLOCKED!|CONNECT!|BUSY!|UNKNOWN!|PYTHON!)")
_READ_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    EOFError,
    KeyError,
    RuntimeError,
    ValueError,
    OSError,
    pl.exceptions.PanicException,
)
# Without a handler, the library's warnings about a sheet's declared size would be printed to standard error.
logging.getLogger("calamine").addHandler(logging.NullHandler())


class AmbiguousSheetError(InputError):
    """A workbook has several sheets that could hold the results, and none was named."""


class Sheet(NamedTuple):
    """The table in the sheet `name`. `has_siblings` is whether the workbook has other sheets.

    `rows` has each row's number as `TABLE_LINE`, and a String column for each header. Blank and error cells are null.
    """

    name: str
    has_siblings: bool
    rows: pl.DataFrame
    merged_columns: tuple[str, ...] = ()
    """The headers of the columns in which a merged cell spans several rows."""


def is_workbook(source: Source) -> bool:
    """Return whether `source` starts as a workbook does, even an old or damaged one, and not as an Inspect log does."""
    head = source.read_head(4096)
    return head.startswith((ZIP_MAGIC, OLE_MAGIC)) and not re.search(rb"_journal/|samples/|header\.json", head)


def read_sheet(source: Source, sheet: str | None) -> Sheet:
    """Return the table in the sheet called `sheet`, or with None, in the only sheet that could hold it."""
    (sheet_name, has_siblings, cells, _), styles = _load_cells(source, sheet)
    header_line, names = _find_header(cells)
    if not names:
        raise InputError(
            f"{source.name}: the sheet {quote_text(sheet_name)} has no header in its first {limits.TITLE_ROWS} rows. "
            "Name the columns in one row, above the cases.",
            code="missing_header",
        )
    if len(set(names.values())) < len(names) or TABLE_LINE in names.values():
        raise InputError(
            f"{source.name}:{header_line}: two columns have the same name. Rename one of them.", code="duplicate_column"
        )
    is_data_row = (pl.col(TABLE_LINE) > header_line) & pl.any_horizontal(pl.col(*names).is_not_null())
    formatted_cells = styles.format_numbers(cells)
    shown_cells = styles.fill_merged_cells(formatted_cells, header_line)
    merged_columns = tuple(
        name for column, name in names.items() if not shown_cells[column].equals(formatted_cells[column])
    )
    rows = shown_cells.filter(cells.select(is_data_row).to_series())
    named_columns = (pl.col(column).alias(name) for column, name in names.items())
    return Sheet(sheet_name, has_siblings, rows.select(TABLE_LINE, *named_columns), merged_columns)


def _load_cells(source: Source, sheet: str | None) -> tuple[Sheet, SheetStyles]:
    """Return the chosen sheet with all of its cells, and its styles. Translate the library's errors."""
    import fastexcel

    if source.read_head() == OLE_MAGIC:
        raise InputError(
            f"{source.name}: is an old .xls workbook, or has a password. Save it as .xlsx, without one.",
            code="wrong_format",
        )
    try:
        require_within_limits(source)
        workbook = fastexcel.read_excel(source.read_head(source.size))
        if not workbook.sheet_names:
            raise zipfile.BadZipFile
        sheet_name = _choose_sheet(workbook, sheet, source.name)
        cells = _read_all_cells(workbook, sheet_name)
        return Sheet(sheet_name, len(workbook.sheet_names) > 1, cells), SheetStyles(source, sheet_name)
    except (fastexcel.FastExcelError, *_READ_ERRORS) as error:
        if cell_match := _UNREADABLE_CELL.search(str(error)):
            raise InputError(
                f"{source.name}: has a cell with the error {cell_match[0]}, which cannot be read. Correct or clear "
                "that cell, or save the sheet as CSV.",
                code="spreadsheet_error",
            ) from None
        raise InputError(
            f"{source.name}: is damaged, or is not an .xlsx workbook. Open it, and save it again as .xlsx or CSV.",
            code="file_damaged",
        ) from None


def _choose_sheet(workbook: "ExcelReader", sheet: str | None, origin: str) -> str:
    """Return `sheet` if it is given, or else the only visible sheet with a table, or the only one with an id column."""
    sheet_names = workbook.sheet_names
    if sheet is not None:
        matches = [name for name in sheet_names if name.strip().casefold() == sheet.strip().casefold()]
        if not matches:
            raise InputError(
                f"{origin}: has no sheet {quote_text(sheet)}. {suggest_name(sheet, sheet_names)}", code="unknown_sheet"
            )
        return sheet if sheet in matches else matches[0]
    if len(sheet_names) == 1:
        return sheet_names[0]
    headers = {name: _read_visible_header(workbook, name) for name in sheet_names}
    table_sheets = [name for name in sheet_names if headers[name]]
    candidates = [name for name in table_sheets if has_id_column(headers[name])] or table_sheets
    if len(candidates) != 1:
        quoted_names = ", ".join(map(quote_text, (candidates or sheet_names)[:_MAX_LISTED_SHEETS]))
        raise AmbiguousSheetError(
            f"{origin}: has several sheets: {quoted_names}. Name the one with the results, with --sheet.",
            code="ambiguous_input",
        )
    return candidates[0]


def _read_visible_header(workbook: "ExcelReader", sheet_name: str) -> list[str]:
    """Return the column names in the sheet `sheet_name`, or none if it is hidden or has no header."""
    sheet = workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, n_rows=SAMPLE_ROWS, dtypes="string")
    if not sheet.height or sheet.visible != "visible":
        return []
    _, names = _find_header(_strip_cells(sheet.to_polars()).with_row_index(TABLE_LINE, offset=1))
    return list(names.values())


def _read_all_cells(workbook: "ExcelReader", sheet_name: str) -> pl.DataFrame:
    sheet = workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes="string")
    if not sheet.height:
        return pl.DataFrame({TABLE_LINE: []})
    # The library rounds a number to nine decimals when it converts it to text, so such cells are read again as floats.
    numbers = workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    exact_columns = (
        pl.when(pl.col(column.name).cast(pl.Float64, strict=False) != column)
        .then(column.cast(pl.String))
        .otherwise(pl.col(column.name))
        for column in numbers
    )
    cells = _strip_cells(sheet.to_polars()).select(exact_columns)
    cells.columns = [str(column.absolute_index) for column in sheet.selected_columns]
    return cells.with_row_index(TABLE_LINE, offset=1)


def _strip_cells(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.select(pl.all().str.strip_chars().replace("", None))


def _find_header(cells: pl.DataFrame) -> tuple[int, dict[str, str]]:
    """Return the row number of the header in `cells` and the name that it gives each column, or 0 and no names."""
    rows = [
        {column: " ".join(text.split()) for column, text in row.items() if text}
        for row in cells.head(SAMPLE_ROWS).drop(TABLE_LINE).iter_rows(named=True)
    ]
    header_index = detect_sheet_header([list(row.values()) for row in rows])
    return (0, {}) if header_index is None else (header_index + 1, rows[header_index])
