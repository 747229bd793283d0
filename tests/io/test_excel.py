"""Reading the table in a workbook: sheets, titles, cell types and limits."""

import re
import zipfile
from contextlib import contextmanager

import pytest
import xlsxwriter

from oloproof import limits
from oloproof.errors import InputError
from oloproof.io import excel
from oloproof.io.source import open_source

RESULTS = [["Case ID", "Tone", "Resolved?"], ["a", 4, "Pass"], ["b", 2, "Fail"]]
RUBRIC = [["Rating", "Meaning"], [1, "useless"], [5, "excellent"]]


def write_workbook(directory, **sheets):
    with xlsxwriter.Workbook(directory / "book.xlsx") as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                for column, value in enumerate(row):
                    if value in ("#DIV/0!", "#N/A", "#REF!"):
                        sheet.write_formula(number, column, "=1/0", None, value)
                    else:
                        sheet.write(number, column, value)
            if name == "Hidden":
                sheet.hide()
    return directory / "book.xlsx"


@contextmanager
def expect_error(code, match):
    with pytest.raises(InputError, match=match) as raised:
        yield
    assert raised.value.code == code


def read_workbook(path, sheet=None):
    with open_source(path) as source:
        assert excel.is_workbook(source)
        return excel.read_sheet(source, sheet).rows.to_dict(as_series=False)


def test_reads_values_as_text_with_row_numbers(tmp_path):
    rows = [
        [],
        [None, "Review"],
        [],
        [None, " Ticket ", "Help\nscore", "Ok"],
        [None, 7, 1 / 3, True],
        [None, " "],
        [None, "007", "#DIV/0!", " Pass\xa0"],
        [None, 123456789012345, 1e-12, "#N/A"],
        [None, "1.10", "n/a", False],
        [None, "NA", 2.0, "None"],
    ]
    assert read_workbook(write_workbook(tmp_path, Results=rows)) == {
        "__line": [5, 7, 8, 9, 10],
        "Ticket": ["7", "007", "123456789012345", "1.10", "NA"],
        "Help score": [str(1 / 3), None, "1e-12", "n/a", "2"],
        "Ok": ["true", "Pass", None, "false", "None"],
    }


def test_unescapes_text(tmp_path):
    texts = ["two\r\nlines", "a_x000D_b"]
    assert (
        read_workbook(write_workbook(tmp_path, Results=[["Question", "Tone"], *([text, 1] for text in texts)]))[
            "Question"
        ]
        == texts
    )


@pytest.mark.parametrize("title", [[["Review"]], [["Model", "small"], []], [["Model", "small"], ["Week", 3], []]])
@pytest.mark.parametrize("name", ["id", "Ticket"])
def test_skips_titles_above_header(tmp_path, title, name):
    table = read_workbook(write_workbook(tmp_path, Results=[*title, [name, "Tone", "Ok"], *RESULTS[1:]]))
    assert (table[name], table["__line"][0]) == (["a", "b"], len(title) + 2)


def test_chooses_sheet_with_results(tmp_path):
    path = write_workbook(tmp_path, Cover=[["Read me"]], Empty=[], Rubric=RUBRIC, Hidden=RESULTS[:2], Results=RESULTS)
    assert read_workbook(path)["Case ID"] == ["a", "b"]


def test_asks_for_sheet_when_ambiguous(tmp_path):
    path = write_workbook(tmp_path, Before=RESULTS, After=RESULTS[:2])
    with expect_error("ambiguous_input", r"Before.*After.*--sheet"):
        read_workbook(path)
    with expect_error("unknown_sheet", r"has no sheet .*Did you mean .After"):
        read_workbook(path, "Aftr")
    assert read_workbook(path, "after")["Case ID"] == ["a"]


@pytest.mark.parametrize(
    ("rows", "code", "cause"),
    [
        ([], "missing_header", "has no header"),
        ([["id", "Tone", "Tone "], ["a", 1, 2]], "duplicate_column", "1: two columns have the same name"),
        (
            {0: RESULTS[0], 1_000_000: [None] * 900 + ["stray"]},
            "limit_exceeded",
            "row 1,000,001 and column 901, over the limit",
        ),
        ([["id", "x" * 32_000]] * 9000, "limit_exceeded", "unpacks to over the limit"),
    ],
    ids=["empty", "repeated", "stray cell", "shared text"],
)
def test_rejects_unreadable_sheet(tmp_path, rows, code, cause):
    with expect_error(code, cause):
        read_workbook(write_workbook(tmp_path, Results=rows))


def test_limits_unpacked_size(tmp_path, monkeypatch):
    path = write_workbook(tmp_path, Results=RESULTS)
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", path.stat().st_size + 1)
    with expect_error("limit_exceeded", "unpacks to over the limit"):
        read_workbook(path)


def test_reads_cells_without_references(tmp_path):
    path = write_workbook(tmp_path, Results=RESULTS)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "bare.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb' r="\w+"', b"", old.read(name)))
    assert read_workbook(tmp_path / "bare.xlsx") == read_workbook(path)


@pytest.mark.parametrize(
    ("old", "new", "code", "cause"),
    [
        (rb'uniqueCount="\d+', b'uniqueCount="1000000000', "file_damaged", "is damaged"),
        (b'r="A2"', b'r = "A90000000"', "limit_exceeded", "over the limit"),
    ],
)
def test_checks_declared_size_before_allocating(tmp_path, old, new, code, cause):
    with zipfile.ZipFile(write_workbook(tmp_path, Results=RESULTS)) as good, zipfile.ZipFile("bad.xlsx", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, re.sub(old, new, good.read(name)))
    with expect_error(code, cause):
        read_workbook(tmp_path / "bad.xlsx")


def test_rejects_old_and_damaged_files(tmp_path):
    path = write_workbook(tmp_path, Results=RESULTS)
    intact = path.read_bytes()
    for content, code, cause in [
        (b"\xd0\xcf\x11\xe0" + bytes(600), "wrong_format", "old .xls"),
        (intact[:2000], "file_damaged", "is damaged"),
        (intact[:100] + bytes(50) + intact[150:], "file_damaged", "is damaged"),
        (intact.replace(b"xl/workbook.xml", b"xl/document.xml"), "file_damaged", "is damaged"),
    ]:
        path.write_bytes(content)
        with expect_error(code, cause):
            read_workbook(path)


@pytest.mark.parametrize(
    ("number_format", "value", "expected"),
    [
        (9, 0.9, "90%"),
        ("0.0%", 0.5712, "57.12%"),
        ("0%", 0.07, "7%"),
        ('0"%"', 85, "85%"),
        ("$0.000", 0.012, "$0.012"),
        ("#,##0.00\\ [$€-407]", 2.5, "€2.5"),
        ("[$-409]0.00", 2.5, "2.5"),
        ("0%", "n/a", "n/a"),
    ],
)
def test_reads_number_with_its_symbol(tmp_path, number_format, value, expected):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
        workbook.add_worksheet("Empty")
        sheet = workbook.add_worksheet()
        sheet.write_row("C3", ["id", "m"])
        sheet.write_row("C4", ["a", 0.5])
        sheet.write("C5", "b")
        sheet.write("D5", value, workbook.add_format({"num_format": number_format}))
    assert read_workbook(tmp_path / "book.xlsx")["m"] == ["0.5", expected]


def test_fills_merged_cells_below_header(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.merge_range("B2:D3", "Review")
        sheet.write_row("B4", ["id", "chat", "m"])
        sheet.write_column("B5", "abcde")
        sheet.write_column("D5", [1, 0, 1, 0, 1])
        sheet.merge_range("C5:C6", "x")
        sheet.merge_range("C8:C12", "y")
    assert read_workbook(tmp_path / "book.xlsx")["chat"] == ["x", "x", None, "y", "y"]
