"""Reading a sheet that is being filled in, and saving one label without changing any other row."""

import codecs
import csv
import hashlib
import io
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from oloproof import limits
from oloproof.errors import StoreError
from oloproof.files import PathLike, lock_path, read_text, translate_read_errors, write_atomically
from oloproof.io import header
from oloproof.io.csv_reader import find_header
from oloproof.io.error_collector import ErrorCollector
from oloproof.model.columns import LABEL_SHEET_COLUMNS
from oloproof.safe_text import escape_controls

RowKey = tuple[tuple[str, ...], int]
"""Identifies a row even after the file is sorted: the answer that it labels, and its index among duplicates."""


@dataclass(frozen=True)
class SheetRow:
    """One CSV record. `fields` has the stripped cell of each of `LABEL_SHEET_COLUMNS`, empty if it is absent."""

    line_indices: range
    cells: list[str]
    fields: dict[str, str]

    @property
    def label(self) -> str:
        return self.fields["passed"] or self.fields["score"] or self.fields["winner"]

    @property
    def answer_id(self) -> tuple[str, ...]:
        if self.fields["draw"]:
            return (self.fields["draw"],)
        return tuple(self.fields[name] for name in ("run_id", "criterion", "case_id", "trial"))

    def is_editable_by(self, labeller: str) -> bool:
        """Return whether the row has the name `labeller`, or neither a name nor a label."""
        return self.fields["labelled_by"] == labeller or not (self.fields["labelled_by"] or self.label)


class SheetEditor:
    """The sheet at `path` as it was last read. Rows that get no label are written back byte for byte."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.errors = ErrorCollector(escape_controls(path))
        self.column_names: list[str] = []
        self.rows: dict[RowKey, SheetRow] = {}
        self._lines: list[str] = []
        if self.path.exists() and not self.path.is_file():
            self.errors.stop(
                0, "is not a file that labels can be saved in. Give the sheet's path.", code="file_unreadable"
            )
        self._read_file()

    def _read_file(self) -> None:
        lines = list(io.StringIO(read_text(self.path, limits.SHEET_BYTES, only_utf8=True), newline=""))
        if lines and lines == self._lines:
            return
        self._lines = lines
        first_lines = lines[: limits.TITLE_ROWS + 1]
        header_index, self._separator, self._headings = find_header(first_lines, header.LABEL_SHEET, self.errors)
        header_line = header_index + 1
        header.match_columns(self._headings, header.LABEL_SHEET, header_line, self.errors)
        self.column_names = [header.normalize_column_name(heading) for heading in self._headings]
        if "labelled_by" not in self.column_names:
            self.errors.stop(
                header_line,
                "has no labelled_by column to say who labelled a row. Add an empty one.",
                code="missing_column",
            )
        self.rows = {}
        occurrences: Counter[tuple[str, ...]] = Counter()
        for row in self._parse_rows(header_index + 1):
            self.rows[row.answer_id, occurrences[row.answer_id]] = row
            occurrences[row.answer_id] += 1
        if not self.rows:
            self.errors.stop(0, "has no rows. Export the sheet again.", code="file_empty")

    def _parse_rows(self, first_index: int) -> list[SheetRow]:
        """Return the non-blank records from the line with index `first_index` on."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.SHEET_BYTES))
        reader = csv.reader(islice(self._lines, first_index, None), delimiter=self._separator, strict=True)
        rows, start_index = [], first_index
        try:
            for cells in reader:
                stop_index = first_index + reader.line_num
                if any(map(str.strip, cells)):
                    if len(cells) != len(self.column_names):
                        self.errors.stop(
                            start_index + 1,
                            "does not have one cell for each column. Correct it and save it again.",
                            code="wrong_cell_count",
                        )
                    cells_by_name = dict(zip(self.column_names, cells, strict=True))
                    fields = {name: cells_by_name.get(name, "").strip() for name in LABEL_SHEET_COLUMNS}
                    rows.append(SheetRow(range(start_index, stop_index), cells, fields))
                start_index = stop_index
        except csv.Error:
            self.errors.stop(start_index + 1, "has a stray quote. Correct it and save it again.", code="unclosed_quote")
        return rows

    def get_content(self, row: SheetRow) -> list[tuple[str, str]]:
        """Return the heading and cell of each column of `row` that is not in `LABEL_SHEET_COLUMNS`."""
        columns = zip(self.column_names, self._headings, row.cells, strict=True)
        return [
            (heading, cell) for name, heading, cell in columns if name not in LABEL_SHEET_COLUMNS and (name or cell)
        ]

    def order_rows(self) -> list[RowKey]:
        """Return the row keys in the sheet's order of cases, with each case's rows adjacent and shuffled."""
        keys_by_case: dict[tuple[str, str], list[RowKey]] = {}
        for key, row in self.rows.items():
            keys_by_case.setdefault((row.fields["criterion"], row.fields["case_id"]), []).append(key)

        def compute_shuffle_key(key: RowKey) -> bytes:
            return hashlib.sha256("\n".join(self.rows[key].answer_id).encode()).digest()

        return [key for keys in keys_by_case.values() for key in sorted(keys, key=compute_shuffle_key)]

    def save_label(self, key: RowKey, column_name: str, label: str, labeller: str) -> bool:
        """Write `label` and `labeller` into the row `key` of the file's current content.

        Return False, and write nothing, if that row was removed, claimed or labelled since it was last read.
        """
        expected_label = self.rows[key].label
        with lock_path(self.path):
            self._read_file()
            row = self.rows.get(key)
            if row is None or row.label != expected_label or not row.is_editable_by(labeller):
                return False
            if column_name not in self.column_names:
                return False
            updates = {column_name: label, "labelled_by": labeller}
            cells = [updates.get(name, cell) for name, cell in zip(self.column_names, row.cells, strict=True)]
            self._replace_row(row, cells)
            self._read_file()
        return True

    def _replace_row(self, row: SheetRow, cells: list[str]) -> None:
        last_line, record = self._lines[row.line_indices[-1]], io.StringIO()
        line_ending = last_line[len(last_line.rstrip("\r\n")) :]
        # A spreadsheet may split an unquoted cell at any separator, and run what follows as a formula.
        csv.writer(record, delimiter=self._separator, quoting=csv.QUOTE_ALL, lineterminator=line_ending).writerow(cells)
        lines_before, lines_after = self._lines[: row.line_indices.start], self._lines[row.line_indices.stop :]
        text = "".join([*lines_before, record.getvalue(), *lines_after])
        with translate_read_errors(self.path), self.path.open("rb") as file:
            has_bom = file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
        # Excel needs a byte order mark once a name brings in the first non-ASCII character.
        becomes_non_ascii = not text.isascii() and all(map(str.isascii, self._lines))
        try:
            write_atomically(self.path, text.encode("utf-8-sig" if has_bom or becomes_non_ascii else "utf-8"))
        except StoreError as error:
            raise type(error)(f"{error} Every answer but this last one is saved.", code=error.code) from None
