"""The Python API: frames as input, frozen results, and errors."""

import dataclasses
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import oloproof
from tests.support import write_policy

FRAME = pl.DataFrame({"Case ID": [1, 2, 3], "criterion": "m", "passed": [True, False, None]})


@pytest.mark.parametrize("convert", [pl.DataFrame.lazy, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas])
def test_frames_need_no_store_and_nothing_is_printed(convert, capfd):
    report = oloproof.compare(FRAME, convert(FRAME), policy=write_policy("kind: superiority"))
    assert report.to_frame().select("paired", "missing", "estimate").row(0) == (2, 1, 0)
    assert report.exit_code == 3
    assert oloproof.cases(FRAME, convert(FRAME))["missing"].to_list() == [None, None, "both"]
    assert (Path(".oloproof").exists(), *capfd.readouterr()) == (False, "", "")


def test_the_api_and_the_cli_give_the_same_result(cli, example):
    report = oloproof.compare("before", "after", policy="release.yaml")
    command = "compare --baseline before --candidate after --policy release.yaml"
    assert (report.to_dict(), str(report) + "\n") == (cli(command, "--json").json, cli(command).out)
    assert "Is it real?" in report._repr_html_()
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.gate = None


def test_an_imported_frame_is_reused():
    assert [oloproof.import_scores(FRAME).runs[0].reused for _ in range(2)] == [False, True]
    assert not oloproof.import_scores(FRAME.head(2)).runs[0].reused


@pytest.mark.parametrize(
    ("invalid_input", "code", "detail"),
    [
        (FRAME.with_columns(answer=pl.lit("x")), "unknown_column", "'answer'"),
        (pl.concat([FRAME, FRAME]), "duplicate_row", "the candidate frame, row 4"),
        (FRAME.with_columns(passed=[1]), "invalid_column_type", "List"),
        (FRAME.clear(), "file_empty", "the candidate frame"),
        (pd.DataFrame({"case_id": [1, "a"], "criterion": "m", "passed": True}), "invalid_column_type", "mixed types"),
        ([1, 2], "invalid_argument", "list"),
        (pd.Series([1, 2]), "invalid_argument", "Series"),
    ],
)
def test_invalid_input_raises_an_oloproof_error(invalid_input, code, detail):
    with pytest.raises(oloproof.OloproofError, match=detail) as raised:
        oloproof.compare(FRAME, invalid_input)
    assert raised.value.code == code


def test_every_public_name_loads_and_is_documented():
    manual = "".join((Path(__file__).parents[2] / "docs" / page).read_text() for page in ("api.md", "python.md"))
    assert [name for name in oloproof.__all__ if getattr(oloproof, name).__name__ not in manual] == []
