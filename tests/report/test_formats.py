"""Snapshots of the output, number formatting, escaping, and the HTML page."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.estimate import Interval
from oloproof.report.number_format import NumberFormat
from tests.report.support_bot import launch_browser, open_page
from tests.support import HEADER, build_score_rows, write_file, write_policy, write_rows, write_score_file

HOSTILE_TEXTS = [
    "<script>alert(1)</script>",
    "a|b",
    "[x](y) *z* `c` _d_",
    "\x1b[31mred\x9b\u202e",
    "two\nlines",
    "@team #1",
]


@pytest.mark.parametrize("format_flags", ["", "--summary markdown"])
@pytest.mark.parametrize("policy_path", ["release.yaml", "statistics-only.yaml"])
def test_the_example(cli, example, snapshot, format_flags, policy_path):
    result = cli(f"scores import before.csv after.csv --policy {policy_path} {format_flags}")
    output = re.sub(r"About [\d,]+ cases in all \([\d,]+", "About N cases in all (M", result.out)
    assert (result.code, output) == (3, snapshot)


def test_the_json_document(cli, example, snapshot):
    result = cli("scores import before.csv after.csv --policy release.yaml --json")
    assert re.sub(r"-?\d\.\d{6,}", lambda number: f"{float(number[0]):.2f}", result.out) == snapshot


@pytest.mark.parametrize(
    ("kind", "is_change", "thresholds", "interval", "expected"),
    [
        (CriterionKind.SCORE, True, (), (0.0234, -0.0121, 0.0561), "+0.023 [-0.013, +0.057]"),
        (CriterionKind.PASS_FAIL, True, (), (0.0533, -0.0297, 0.1363), "+5.3 points [-3.0, +13.7]"),
        (CriterionKind.SCORE, True, (), (0.02, 0.00004, 0.04), "+0.02000 [+0.00004, +0.04000]"),
        (CriterionKind.PASS_FAIL, False, (0.9,), (0.93, 0.90002, 0.95), "93.000% [90.002%, 95.000%]"),
        (CriterionKind.SCORE, True, (), (-0.00001, -0.1, 0.1), "+0.000 [-0.100, +0.100]"),
        (CriterionKind.PASS_FAIL, False, (), (None, 0, 1), "no estimate [0.0%, 100.0%]"),
    ],
)
def test_bounds_round_outward_and_show_their_side(kind, is_change, thresholds, interval, expected):
    assert (
        NumberFormat.from_criterion(Criterion("m", kind), is_change, thresholds).format_interval(Interval(*interval))
        == expected
    )


@pytest.fixture(params=HOSTILE_TEXTS)
def hostile_import(request):
    """Return a hostile text, and a command in which it is the id, criterion, judge, rule and run name."""
    text = request.param
    for name, value in (("a.csv", 1), ("b.csv", 0)):
        write_rows(name, [HEADER, *build_score_rows({text: value, "c": 1}, text, judge=text)])
    quoted = text.encode("unicode_escape").decode()
    write_file("p.yaml", f'rules: [{{id: "{quoted}", metric: "{quoted}", kind: superiority}}]')
    return text, ["scores import a.csv b.csv --policy p.yaml --html r.html --name", text, "--name", "b"]


def test_control_characters_never_reach_the_terminal(cli, hostile_import):
    text, command = hostile_import
    results = [cli(*command), cli(*command, "--json"), cli("runs"), cli("evaluators list")]
    results += [
        cli("cases --baseline latest~1 --candidate b --format", output_format)
        for output_format in ("table", "csv", "json")
    ]
    assert [result.code for result in results] == [3, 3, 0, 0, 0, 0, 0]
    assert not re.search("[\x1b\x9b\u202e]|two\nlines", "".join(result.out + result.err for result in results))
    assert results[-1].json[0]["case_id"] == results[1].difference["criterion"] == text


def test_text_stays_text_in_markdown_and_html(cli, hostile_import):
    _, command = hostile_import
    markdown = cli(*command, "--summary", "markdown").out
    page = MarkdownIt("commonmark").enable("table").render(markdown)
    list_tags, table_tags = {"ul", "li"}, {"table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", page)) <= {"h3", "strong", "p", "sub", "code"} | list_tags | table_tags
    assert page.count("<td>") == 6
    assert "@team" not in re.sub(r"<code>.*?</code>", "", page)
    assert "<script" not in Path("r.html").read_text()


def test_a_comparison_draws_margins_and_the_thresholds_of_run_rules(cli):
    rules = write_policy("kind: non_inferiority, margin: 0.1", "min: 0.6")
    cli(
        "scores import --html r.html --policy",
        rules,
        write_score_file("a.csv", [1, 0]),
        write_score_file("b.csv", [1, 1]),
    )
    assert re.findall(r"Dashed line: (.*?), for (r\d)", Path("r.html").read_text()) == [
        ("-10 points", "r1"),
        ("60%", "r2"),
    ]


def test_the_report_does_not_grow_with_the_cases(cli):
    sizes = []
    for case_count in (200, 50_000):
        files = (
            write_score_file(name, [(index * step % 997) / 997 for index in range(case_count)], scale=(0, 1))
            for name, step in (("a.csv", 3), ("b.csv", 7))
        )
        cli("scores import --html r.html", *files)
        sizes.append(Path("r.html").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0] < 100_000


def test_html_never_overwrites_an_input_and_a_bad_path_stores_nothing(cli):
    for output_path in ("a.csv", "absent/r.html"):
        result = cli("scores import --json --html", output_path, write_score_file("a.csv", [1]))
        assert (result.code, result.error_code == "output_exists") == (2, output_path == "a.csv")
    assert (Path("a.csv").read_text().startswith("case_id"), Path(".oloproof").exists()) == (True, False)


def test_in_a_browser_the_page_makes_no_request_and_logs_no_error(cli, example):
    cli("labels import simulated-labels.csv")
    cli("evaluators validate faithfulness_passed --by x")
    cli("gate after --html one.html --policy", write_policy("metric: faithfulness, min: 0.5"))
    cli("compare --baseline before --candidate after --policy release.yaml --html two.html")
    cli("compare --baseline before --candidate after --candidate before --policy release.yaml --html batch.html")
    with launch_browser() as browser:
        for name, gate in (("one", "ALLOW"), ("two", "BLOCK"), ("batch", "BLOCK")):
            with open_page(browser, f"{name}.html", width=360) as page:
                assert f"Gate: {gate}" in page.inner_text("header")
                assert "It catches" in page.inner_text("body")
                assert page.evaluate("document.documentElement.scrollWidth") <= 360
