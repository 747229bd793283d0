"""How slices, groups and amounts appear in text, Markdown and HTML."""

import html
import re
from pathlib import Path
from unittest.mock import Mock

import polars as pl
import pytest
from markdown_it import MarkdownIt

import oloproof
from oloproof.analysis import intervals
from oloproof.model.criterion import Criterion, CriterionKind
from oloproof.model.estimate import Interval
from oloproof.report.number_format import NumberFormat
from tests.report.test_formats import HOSTILE_TEXTS
from tests.support import get_shared_path, write_policy, write_rows

INF = float("inf")


def build_frame(case_count, criterion="m", **columns):
    """Return a score frame of `case_count` cases. Each of `columns` is a constant, or a function of the index."""
    cells = {
        name: [value(index) if callable(value) else value for index in range(case_count)]
        for name, value in columns.items()
    }
    return pl.DataFrame({"case_id": [f"c{index}" for index in range(case_count)], "criterion": criterion, **cells})


def extract_text(page):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]+>", " ", page, flags=re.DOTALL)).split())


def render_markdown(report):
    return MarkdownIt("commonmark").enable("table").render(report.to_markdown())


def list_visible_texts(report):
    """Return the visible text of `report` in the terminal, in Markdown and in HTML, with whitespace collapsed."""
    return [" ".join(report.to_text().split()), extract_text(render_markdown(report)), extract_text(report.to_html())]


def assert_all_formats_contain(report, *phrases):
    assert [
        (index, phrase)
        for index, text in enumerate(list_visible_texts(report))
        for phrase in phrases
        if phrase not in text
    ] == []


def test_from_mixtral_to_mathstral_every_format_names_the_four_worse_subjects():
    runs = (
        pl.read_csv(get_shared_path(f"public-data/mmlu-pro/{name}.csv")).select(
            case_id=pl.col("id").cast(pl.String), criterion=pl.lit("correct"), passed="correct", slice_subject="subject"
        )
        for name in ("mixtral-8x7b-v0.1", "mathstral-7b")
    )
    for text in list_visible_texts(oloproof.compare(*runs)):
        table = text.partition("Significantly worse on correct: 4 of 14 slices by subject")[2]
        subjects = re.findall(r"(\w+) [-+][\d.]+ points \[\S+ \S+\] [\d,]+ cases", table)
        assert (subjects[0], sorted(subjects)) == ("history", ["health", "history", "other", "psychology"])
        assert "+2.1 points" in text


@pytest.mark.parametrize(
    ("rules", "expected_phrases"),
    [
        ((), ["Significantly lower on m: 1 of 2 slices by topic", "Significantly higher on m: 1 of 2"]),
        (("min: 0.1",), ["Significantly worse on m: 1 of 2 slices by topic topic change interval size (empty) -0.400"]),
        (("max: 0.9",), ["Significantly worse on m: 1 of 2 slices by topic topic change interval size up +0.400"]),
    ],
)
def test_words_follow_the_direction(rules, expected_phrases):
    columns = {"score_min": 0, "score_max": 1, "slice_topic": lambda index: "up" if index % 2 else None}
    runs = (
        build_frame(200, score=0.5, **columns),
        build_frame(200, score=lambda index: 0.9 if index % 2 else 0.1, **columns),
    )
    report = oloproof.compare(*runs, policy=write_policy(*rules) if rules else None)
    assert_all_formats_contain(report, *expected_phrases)
    assert ('class="worse"' in report.to_html()) == bool(rules)


def test_rules_on_slices_name_them(cli):
    columns = {"slice_topic": lambda index: "rare" if index < 3 else ("a", "b")[index % 2]}
    runs = (
        build_frame(203, passed=True, **columns),
        build_frame(203, passed=lambda index: index < 3 or index % 2 == 0, **columns),
    )
    rules = (
        "kind: non_inferiority, margin: 0.1, per: topic",
        "min: 0.5, where: {topic: b}",
        "min: 0.1, average_over: topic",
    )
    report = oloproof.import_scores(*runs, policy=write_policy(*rules, "max_failures: 0, per: topic"))
    assert_all_formats_contain(
        report,
        "in every slice by topic. It is met in 1 of 3. It fails in b (-100.0 points",
        "It may or may not be met in rare (+0.0 points",
        "m where topic is b is 0.0%",
        "m averaged over topic",
        "It fails in b (100 failures)",
    )
    commands = re.findall(r"Next: oloproof (cases .*)", report.to_text())
    assert [cli(command, "--format", "json").json[0]["slice_topic"] for command in commands] == ["b"] * 3


def test_groups_are_counted_and_the_default_for_unseen_ones_is_explained():
    columns = {"group": lambda index: f"g{index // 10}"}
    runs = (
        build_frame(100, passed=lambda index: index % 10 < 5, **columns),
        build_frame(100, passed=lambda index: index % 10 < 7, **columns),
    )
    rules = write_policy("kind: superiority")
    report = oloproof.compare(*runs, policy=rules)
    assert_all_formats_contain(
        report, "100 cases in 10 groups", "With unseen_groups: like_these", "makes it approximate"
    )
    assert re.search(r"About \d+ cases in \d+ groups in all", oloproof.plan(*runs, policy=rules).to_text())
    like_these_report = oloproof.compare(*runs, policy=write_policy("kind: superiority", unseen_groups="like_these"))
    assert_all_formats_contain(like_these_report, "(approximate)")
    assert [result.to_frame()["guaranteed"][0] for result in (report, like_these_report)] == [True, False]


def test_a_case_that_changed_its_slice_gets_a_note():
    runs = (
        build_frame(30, passed=True, slice_topic=lambda index, boundary=boundary: "b" if index < boundary else "a")
        for boundary in (10, 12)
    )
    assert_all_formats_contain(oloproof.compare(*runs), "differ on the group or slice of 2 cases")


@pytest.mark.parametrize(
    ("is_change", "interval", "expected"),
    [
        (False, (0.0012345, 0.0011, 0.00131), "0.00123 s [0.00110, 0.00131]"),
        (False, (123456.7, 100000.2, 150000.2), "123,457 s [100,000, 150,001]"),
        (False, (2.0, 0, INF), "2.00 s [0.00, no limit]"),
        (True, (0.906, 0.7221, 1.128), "+90.6% [+72.2%, +112.8%]"),
        (True, (0.5, -1, INF), "+50.0% [-100.0%, no limit]"),
        (True, (None, INF, INF), "no estimate [up from 0]"),
    ],
)
def test_an_amount_has_its_unit_and_its_change_is_in_percent(is_change, interval, expected):
    assert (
        NumberFormat.from_criterion(Criterion("m", CriterionKind.AMOUNT, unit="s"), is_change).format_interval(
            Interval(*interval)
        )
        == expected
    )


def test_a_fall_in_an_amount_is_better_and_has_no_guarantee_and_no_judge(cli):
    runs = [build_frame(100, amount=lambda index, size=size: size * (1 + index % 2), unit="s") for size in (2.0, 1.0)]
    report = oloproof.import_scores(*runs, policy=write_policy("max: 1.5, quantile: 0.95", "kind: superiority"))
    assert_all_formats_contain(report, "-50.0%", "(approximate)", "3.00 s", "1.50 s", "95% of cases at or under 1.5 s")
    assert not any("judge" in text for text in list_visible_texts(report))
    assert "✓ better" in report.to_html()
    assert [decision["guaranteed"] for decision in report.to_dict()["decisions"]] == [True, False]
    assert report.to_frame().select("unit", "guaranteed").row(0) == ("s", False)
    assert "m 1.50 s" in cli("runs").out


@pytest.mark.parametrize("case_count", [2, 40])
@pytest.mark.parametrize(("before", "after"), [(0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0), (None, 1.0)])
def test_amounts_at_the_extremes_are_written_and_drawn(case_count, before, after):
    columns = {"unit": "s", "slice_topic": lambda index: ("a", "b")[index % 2]}
    runs = [build_frame(case_count, amount=value, **columns).cast({"amount": pl.Float64}) for value in (before, after)]
    rules = write_policy("kind: non_inferiority, margin: 10%")
    reports = (
        oloproof.compare(*runs, policy=rules),
        oloproof.import_scores(runs[0]),
        oloproof.plan(*runs, policy=rules),
    )
    for report in reports:
        assert not re.search(r"\b(inf|nan|None)\b", report.to_text() + report.to_html())


def test_a_batch_is_ranked_by_a_score_and_sets_it_beside_cost():
    runs = (
        pl.concat(
            [
                build_frame(40, "cost", amount=cost, unit="USD"),
                build_frame(40, "solved", passed=lambda index, pass_count=pass_count: index < pass_count),
            ],
            how="diagonal",
        )
        for cost, pass_count in ((2.0, 20), (1.0, 10), (3.0, 30))
    )
    report = oloproof.compare(*runs)
    assert (report.ranked_by, report.ranking) == ("solved", (2, 0, 1))
    assert re.search(
        "candidate-2 solved .*? ✓ better .*? cost 2.00 USD → 3.00 USD .*? ✗ worse", list_visible_texts(report)[2]
    )


def test_a_thousand_slices_give_a_small_page_and_few_intervals(monkeypatch):
    columns = {"slice_topic": lambda index: f"t{index % 1000}"}
    runs = (
        build_frame(30_000, passed=True, **columns),
        build_frame(30_000, passed=lambda index: index % 10 > 0, **columns),
    )
    report, build_estimate = oloproof.compare(*runs), Mock(wraps=intervals.build_estimate)
    monkeypatch.setattr(intervals, "build_estimate", build_estimate)
    assert "100 of 1,000 slices" in report.to_text()
    assert 0 < build_estimate.call_count <= 100
    assert_all_formats_contain(report, "and 40 more that --json lists")
    assert len(report.to_html()) < 60_000


@pytest.mark.parametrize("text", [value for value in HOSTILE_TEXTS if value.isprintable()] + ["a\u202eb"])
def test_slices_and_units_stay_text(cli, text):
    for name, amount in (("a.csv", 1), ("b.csv", 2)):
        rows = ([f"c{index}", "m", amount, text, text if index % 2 else "plain"] for index in range(40))
        write_rows(name, [["case_id", "criterion", "amount", "unit", "slice_topic"], *rows])
    quoted = text.encode("unicode_escape").decode()
    rules = "kind: non_inferiority, margin: 10%, per: topic", f'max: 1, quantile: 0.5, where: {{topic: "{quoted}"}}'
    report = oloproof.import_scores(Path("a.csv"), Path("b.csv"), policy=write_policy(*rules))
    assert_all_formats_contain(
        report, f"1.00 {quoted}", f"{quoted} +100.0%", f"topic is {quoted}", f"at or under 1 {quoted}"
    )
    assert not re.search("<(script|a|em)\\b|\u202e", render_markdown(report) + report.to_html())
    assert "\u202e" not in report.to_text() + cli("runs").out
