"""Drawing, filling and importing a sheet of simulated labels, and constants that the judges' tests share."""

from pathlib import Path

import pytest

import oloproof
from tests.support import fill_sheet

JUDGES_FILE = Path("oloproof-judges.yaml")
UNDECIDED, REVIEW = "INSUFFICIENT_EVIDENCE", "MANUAL_REVIEW"
VALIDATION_REQUIRED = {"require_validated_evaluators": "true"}


def get_case_index(row):
    """Return 0 for a sheet's row of the case `c1`, and so on."""
    return int(row["case_id"][1:]) - 1


def label_sample(cli, runs, sample_size, get_label, *import_flags):
    """Export `s.csv` for `runs`, fill each row with `get_label(row)`, import it, and return the import's output."""
    Path("s.csv").unlink(missing_ok=True)
    assert cli(f"labels export {runs} --criterion m --sample {sample_size} --out s.csv").code == 0
    result = cli("labels import", fill_sheet("s.csv", get_label), *import_flags)
    assert result.code == 0, result.err
    return result.out


def unwrap_output(result):
    """Return the standard output of a command as one line."""
    return " ".join(result.out.split())


def capture_error(function, *arguments, **keywords):
    """Call `function`, and return the InputError that it must raise."""
    with pytest.raises(oloproof.InputError) as raised:
        function(*arguments, **keywords)
    return raised.value
