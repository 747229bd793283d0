"""What a worksheet shows beyond its cells' values: percent, currency, unit and duration formats, and merged cells."""

import re
import zipfile
from pathlib import PurePosixPath
from xml.etree import ElementTree

import numpy as np
import polars as pl

from oloproof.io.cell_parsing import UNIT_SPELLINGS
from oloproof.io.lazy_cells import TABLE_LINE
from oloproof.io.source import Source

col = pl.col
_BUILTIN_FORMATS = {"9": "0%", "10": "0.00%", "21": "h:mm:ss", "45": "mm:ss", "46": "[h]:mm:ss", "47": "mm:ss.0"}
_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_CURRENCY_SYMBOL = re.compile(r"(?<![\[A-Z_])[$€£¥]")
"""`[$` only opens a locale code, `R$` is another currency, and `_` pads with the width of the next character."""
_CELL_REFERENCE = r"""\sr\s*=\s*["'](?<column>[A-Z]{1,3})(?<row>\d{1,7})["']"""
_STYLE_INDEX = r"""\ss\s*=\s*["'](\d+)["']"""
_MERGED_RANGE = re.compile(r"""mergeCell\s+ref\s*=\s*["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})""")
_CELL_ELEMENT = r"<(?:\w+:)?c\s[^>]*>(?:\s*<(?:\w+:)?f\b[^>]*>(?:[^<]*</(?:\w+:)?f>)?)?(?:\s*<(?:\w+:)?v>[^<]*)?"
_NON_NUMERIC_TYPE = r"""^[^>]*\st\s*=\s*["'][^n]"""
_DURATION_FORMAT = re.compile(r"(?i)(\[?h+\]?:)?\[?m+\]?:ss(\.0+)?|\[h+\]:mm|\[(m+|s+)\](\.0+)?")
_UNIT_FORMAT = re.compile(r"[#0,.]*[#0]((?:\s|\\.|\"[^\"]*\")+)")
_SECONDS_PER_DAY = 86_400
_SIGNIFICANT_DIGITS = 15


class SheetStyles:
    """The styles of the sheet `sheet_name`, which fastexcel does not report.

    Its methods take the sheet's cells: `TABLE_LINE`, and a String column for each column index from 0, named by it.
    """

    def __init__(self, source: Source, sheet_name: str) -> None:
        with zipfile.ZipFile(source.file) as archive:
            members = {PurePosixPath(name.lower().replace("\\", "/")).name: name for name in archive.namelist()}

            def parse_member(file_name: str) -> ElementTree.Element:
                return ElementTree.fromstring(archive.read(members[file_name]))

            file_name = _find_sheet_file(parse_member("workbook.xml"), parse_member("workbook.xml.rels"), sheet_name)
            self._xml = archive.read(members[file_name]).decode(errors="replace")
            self._formats = _list_number_formats(parse_member("styles.xml")) if "styles.xml" in members else []

    def format_numbers(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Return `cells` with the percent sign, currency or unit that each number shows. No digit is rounded off."""
        displays = {
            str(index): display for index, code in enumerate(self._formats) if (display := _parse_number_format(code))
        }
        if not displays:
            return cells
        tags: pl.Series = pl.Series([self._xml]).str.extract_all(_CELL_ELEMENT)[0]
        styled_cells = tags.str.extract_groups(_CELL_REFERENCE).struct.unnest()
        styled_cells = styled_cells.with_columns(col("row").cast(pl.UInt32), style=tags.str.extract(_STYLE_INDEX))
        # The library returns a duration as a date, so its number is read from the cell's element.
        numbers = tags.str.extract(r"v>([^<]+)$").cast(pl.Float64, strict=False)
        styled_cells = styled_cells.with_columns(number=numbers.set(tags.str.contains(_NON_NUMERIC_TYPE), None))
        styled_cells = styled_cells.filter(col("style").is_in(list(displays))).drop_nulls(["column", "row"])
        for (letters, style), references in styled_cells.group_by("column", "style"):
            name = _to_column_name(letters)
            if name in cells:
                template, factor = displays[style]
                stored_number = col(TABLE_LINE).replace_strict(references["row"], references["number"], default=None)
                number = pl.coalesce(stored_number, col(name).cast(pl.Float64, strict=False)) * factor
                if factor == _SECONDS_PER_DAY:
                    number = number.round(6)
                digits = number.round_sig_figs(_SIGNIFICANT_DIGITS).cast(pl.String).str.strip_suffix(".0")
                shown = pl.when(col(TABLE_LINE).is_in(references["row"].implode())).then(pl.format(template, digits))
                cells = cells.with_columns(pl.coalesce(shown, name).alias(name))
        return cells

    def fill_merged_cells(self, cells: pl.DataFrame, header_line: int) -> pl.DataFrame:
        """Return `cells` with the value of each merged range below `header_line` on every row of its first column."""
        source_indexes: dict[str, np.ndarray] = {}
        for letters, first_line, last_line in _MERGED_RANGE.findall(self._xml):
            name, first_index = _to_column_name(letters), int(first_line) - 1
            if name in cells and first_index >= header_line:
                if name not in source_indexes:
                    source_indexes[name] = np.arange(cells.height)
                source_indexes[name][first_index : int(last_line)] = first_index
        return cells.with_columns(cells[name].gather(indexes) for name, indexes in source_indexes.items())


def _find_sheet_file(workbook: ElementTree.Element, relationships: ElementTree.Element, sheet_name: str) -> str:
    """Return the file name, in lower case, of the sheet `sheet_name`. Raise KeyError if the workbook lacks it."""
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    relationship_ids = {
        sheet.get("name"): value
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        for attribute, value in sheet.items()
        if attribute.endswith("}id")
    }
    return PurePosixPath(targets[relationship_ids[sheet_name]].lower()).name


def _list_number_formats(styles: ElementTree.Element) -> list[str]:
    """Return the format code of each cell style, by its index."""
    codes = _BUILTIN_FORMATS | {
        element.get("numFmtId", ""): element.get("formatCode", "") for element in styles.iterfind("{*}numFmts/*")
    }
    return [codes.get(element.get("numFmtId", ""), "") for element in styles.iterfind("{*}cellXfs/*")]


def _parse_number_format(code: str) -> tuple[str, int] | None:
    """Return the template and the factor with which `code` shows a number, or None if it adds no symbol."""
    positive_code = code.partition(";")[0]
    if "%" in _FORMAT_LITERAL.sub("", positive_code):
        return "{}%", 100
    if "%" in positive_code.replace("_%", ""):
        return "{}%", 1
    if _DURATION_FORMAT.fullmatch(positive_code):
        return "{} s", _SECONDS_PER_DAY
    unit_match = _UNIT_FORMAT.fullmatch(positive_code)
    if unit_match and (unit := UNIT_SPELLINGS.get(re.sub(r'[\s"\\]', "", unit_match[1]).lower())):
        return f"{{}} {unit}", 1
    symbol_match = _CURRENCY_SYMBOL.search(positive_code)
    return (symbol_match[0] + "{}", 1) if symbol_match else None


def _to_column_name(letters: str) -> str:
    return str(parse_column_letters(letters) - 1)


def parse_column_letters(letters: str) -> int:
    """Return the number, from 1, of the column that a cell reference calls `letters`."""
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
