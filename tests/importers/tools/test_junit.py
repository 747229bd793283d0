"""JUnit XML, on reports that pytest, Vitest and Maven Surefire wrote."""

import shutil
from pathlib import Path

import pytest

import oloproof
from oloproof import limits
from tests.importers.tools.exports import read_exports
from tests.project.harness_formats import build_junit_case, build_junit_report, write_junit
from tests.support import FIXTURES, read_stored_text, write_file

REPORTS = FIXTURES / "harnesses"


def read_verdicts(path, **fields):
    rows = read_exports("junit", path, **fields)[0].frame.filter(criterion="passed")
    return {case.partition("::")[2]: passed for case, passed in rows.select("case_id", "passed").iter_rows()}


def test_pytest_reruns_and_teardown_errors_are_one_result():
    verdicts = read_verdicts(REPORTS / "pytest.xml")
    expected = dict.fromkeys(["test_p[1]", "test_flaky", "test_xp", "test_m"], True)
    expected |= dict.fromkeys(["test_p[b]", "test_always", "test_both", "test_sub"], False)
    expected |= dict.fromkeys(["test_xf", "test_sk", "test_up", "test_down"])
    assert ({name: verdicts[name] for name in expected}, len(verdicts)) == (expected, 13)
    assert "SECRET" not in str(verdicts)
    verdicts = read_verdicts(REPORTS / "pytest.xml", errors="fail")
    assert [verdicts[name] for name in ("test_up", "test_down", "test_sk")] == [False, False, None]


def test_numeric_properties_are_criteria_and_others_can_be_slices():
    rows = read_exports("junit", REPORTS / "pytest.xml", slices=("note", "suite"))[0].frame
    assert set(rows["criterion"]) == {"passed", "similarity", "ok", "latency"}
    assert rows.filter(criterion="similarity")["score", "slice_note"].rows() == [(0.5, "hi")] * 3
    assert set(rows["slice_suite"]) == {"test_a", "test_a.TestC"}


def test_vitest_retries_and_shared_names():
    verdicts = read_verdicts(REPORTS / "vitest.xml")
    names = ["adds an item", "same", "n 1", "n 2", "flaky", "always", "sk", "td"]
    assert [verdicts[f"cart > {name}"] for name in names] == [True, False, True, False, True, False, None, None]


def test_reports_in_subdirectories_are_read():
    Path("reports/module").mkdir(parents=True)
    write_junit("reports/a", [1, 1])
    write_junit("reports/module/b", [0], start=2)
    assert oloproof.import_scores("reports").runs[0].cases == 3


def test_a_surefire_directory_is_one_run():
    verdicts = read_verdicts(REPORTS / "surefire")
    names = ["ok", "flaky", "always", "err", "sk", "p[c]"]
    assert [verdicts[name] for name in names] == [True, True, False, None, None, True]
    rows = read_exports("junit", REPORTS / "surefire")[0].frame
    assert (set(rows["criterion"]), set(rows["slice_suite"])) == ({"passed", "latency"}, {"shop.ATest", "shop.CTest"})


@pytest.mark.parametrize(
    "name", ["pytest-collection-error", "pytest-interrupted", "vitest-hook-error", "surefire-setup-error"]
)
def test_a_suite_that_failed_outside_its_tests_is_refused(cli, name):
    assert cli("scores import --json", REPORTS / f"{name}.xml").error_code == "incomplete_export"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('<!DOCTYPE testsuite [<!ENTITY a "b">]><testsuite><testcase name="&a;"/></testsuite>', "wrong_format"),
        ("<testsuite>" + "<a>" * limits.XML_DEPTH, "limit_exceeded"),
        ("<testsuites/>", "no_cases"),
        ('<?xml version="1.0" encoding="unknown"?><testsuite/>', "invalid_encoding"),
        (build_junit_report([build_junit_case("a")], 'errors="1"'), "incomplete_export"),
        (build_junit_report([build_junit_case("a"), "<error/>"]), "incomplete_export"),
    ],
)
def test_an_unsafe_or_incomplete_report_is_refused(cli, text, code):
    assert cli("scores import --json", write_file("report.xml", text)).error_code == code


def test_utf16_is_detected():
    text = Path(write_junit("run", [1, 0])).read_text()
    assert oloproof.import_scores(write_file("run.xml", text.encode("utf-16"))).runs[0].run.cases == 2


@pytest.mark.parametrize("body", ["<failure/>", "<error/>", "<skipped/>"])
def test_one_test_that_no_longer_passes_blocks(body):
    cases = [build_junit_case(f"test_{index}", "<skipped/>" * (index < 20)) for index in range(100)]
    cases[:5] = [case.replace("test_shop", "test_windows") for case in cases[:5]]
    main = write_file("main.xml", build_junit_report(cases))
    oloproof.setup(main)
    oloproof.record(main)
    assert oloproof.check(write_file("same.xml", build_junit_report(cases[::-1]))).exit_code == 0
    change = write_file("change.xml", build_junit_report([*cases[:-1], build_junit_case("test_99", body)]))
    assert oloproof.check(change).exit_code == (3 if body == "<skipped/>" else 1)
    unskipped = [build_junit_case("test_19", "<failure/>") if '"test_19"' in case else case for case in cases]
    assert oloproof.check(write_file("unskipped.xml", build_junit_report(unskipped))).exit_code == 3


def test_a_report_that_a_crashed_fork_did_not_write_blocks():
    Path("main").mkdir()
    for suite, count in (("large", 60), ("small", 2)):
        cases = [build_junit_case(f"test_{index}", class_name=suite) for index in range(count)]
        write_file(f"main/TEST-{suite}.xml", build_junit_report(cases, f'name="{suite}"'))
    oloproof.setup("main")
    oloproof.record("main")
    shutil.copytree("main", "change", ignore=shutil.ignore_patterns("*small*"))
    assert oloproof.check("change").exit_code == 3


@pytest.mark.parametrize("name", ["answers(String)[1] CANARY my card", "Answers(&quot;CANARY my card&quot;, 2)"])
def test_text_parameters_of_other_runners_are_not_stored(cli, name):
    path = write_file("a.xml", f'<testsuite name="A"><testcase classname="A" name="{name}"/></testsuite>')
    assert cli("scores import", path).code == 0
    assert "canary" not in read_stored_text()
