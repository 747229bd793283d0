"""Behaviour that the importers of test runners and harnesses share."""

import codecs
import gzip
from pathlib import Path

import pytest

import oloproof
from tests.project.harness_formats import HARNESSES
from tests.support import read_stored_text, write_file

pytestmark = pytest.mark.parametrize("name", HARNESSES)
FILE_HARNESSES = set(HARNESSES) - {"harbor"}


def count_values(report, criterion):
    """Return the sum of the observed values and their count."""
    query = f"SELECT sum(value), count(value) FROM scores WHERE criterion = '{criterion}' AND run_id = '{{}}'"
    return oloproof.query(query.format(report.runs[-1].id)).rows()[0]


def test_harmful_changes_block(name):
    tool, _, write = HARNESSES[name]
    verdicts = [1] * 36 + [0] * 4
    oloproof.setup(write("main", verdicts))
    oloproof.record(write("main", verdicts))
    assert f"format: {tool}\n" in Path("oloproof.yaml").read_text()
    assert oloproof.check(write("first", verdicts[:20]), write("second", verdicts[20:], 20)).exit_code == 0
    changes = {"zeroed": [0] * 40, "crashed": [None] * 40, "half": [1, None] * 20, "cut": verdicts[:25]}
    for stem, changed in changes.items():
        report = oloproof.check(write(stem, changed))
        assert (stem, report.exit_code in (1, 3), "go ahead" in report.to_markdown()) == (stem, True, False)


def test_a_crash_is_missing_unless_errors_fail(name):
    tool, criterion, write = HARNESSES[name]
    path = write("run", [1, 1, 0, None])
    report = oloproof.import_scores(path)
    assert (report.runs[0].tool, count_values(report, criterion)) == (tool, (2, 3))
    # HELM's file does not say why a stat has no value.
    expected_count = 3 if tool == "helm" else 4
    assert count_values(oloproof.import_scores(path, errors="fail"), criterion) == (2, expected_count)


def test_content_is_shown_only_on_request_and_never_stored(cli, name):
    tool, _, write = HARNESSES[name]
    paths = write("before", [1, 1, 1]), write("after", [1, 0, None])
    result = cli("scores import --json --html plain.html", *paths)
    assert (result.code, "SECRET" in result.out + result.err + Path("plain.html").read_text()) == (0, False)
    shown = cli("cases --baseline before --candidate after --with", paths[1])
    assert shown.code == 0
    texts = shown.out
    assert ("SECRET" in texts, "secret" in read_stored_text().lower()) == (tool not in ("helm", "swebench"), False)


def test_a_resaved_file_gives_the_same_result_and_a_truncated_one_is_refused(cli, name):
    _, criterion, write = HARNESSES[name]
    path = write("run", [1, 1, 0, None])
    file = path if name in FILE_HARNESSES else f"{path}/trial-0/result.json"
    content = Path(file).read_bytes()
    for variant in (codecs.BOM_UTF8 + content, content.replace(b"\n", b"\r\n") + b"\r\n\r\n", gzip.compress(content)):
        write_file(file, variant)
        assert count_values(oloproof.import_scores(path), criterion) == (2, 3)
    for length in (0, len(content) * 3 // 4):
        write_file(file, content[:length])
        result = cli("scores import --json", path)
        assert (result.code, "SECRET" in result.out + result.err) == (2, False)
