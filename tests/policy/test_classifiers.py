"""A classifier's table: accuracy by class, and rules on precision, recall, F1 and macro-F1."""

from pathlib import Path

import polars as pl
import pytest

import oloproof
from tests.support import assert_near, get_shared_path, read_stored_text, write_policy, write_rows

FLAGS = ("--expected", "label", "--predicted", "prediction")
LABELS = ["spam"] * 30 + ["ham"] * 170


def write_predictions(name, predictions, labels=LABELS, **columns):
    rows = zip(range(len(labels)), labels, predictions, *columns.values(), strict=True)
    return write_rows(name, [["id", "label", "prediction", *columns], *([f"c{n}", *cells] for n, *cells in rows)])


def decide_change(cli, predictions, rule):
    paths = write_predictions("a.csv", LABELS), write_predictions("b.csv", predictions)
    return cli("scores", "import", *paths, *FLAGS, "--policy", write_policy(f"metric: accuracy, {rule}"), "--json")


def test_nq301_figures():
    scores, labels = (pl.read_csv(get_shared_path(f"public-data/nq301/fid{name}.csv")) for name in ("", ".labels"))
    as_class = pl.when("passed").then(pl.lit("right")).otherwise(pl.lit("wrong"))
    labels = labels.filter(criterion="correct_gpt4").select("case_id", label=as_class)
    runs = (
        scores.filter(criterion=name).select("case_id", prediction=as_class).join(labels, on="case_id")
        for name in ("exact_match", "correct_gpt4")
    )
    document = oloproof.compare(*runs, expected="label", predicted="prediction").to_dict()
    level = document["runs"][1]["metrics"][0]["classes"][1]["f1"]
    change = document["comparisons"][0]["differences"][0]["classes"][1]["f1"]
    assert (level["estimate"], level["lower"], level["upper"]) == pytest.approx((0.8267, 0.7646, 0.8769), abs=6e-5)
    assert change["estimate"] == pytest.approx(0.0662, abs=6e-5)
    assert_near(change, 0.0105, 0.1211)


def test_one_run_has_each_statistic_and_the_confusion_matrix(cli):
    predictions = ["Spam."] * 20 + ["ham"] * 8 + ["I cannot say, CANARY", ""] + ["spam"] * 5 + ["HAM"] * 165
    path = write_predictions("a.csv", predictions)
    metric = cli("scores", "import", path, *FLAGS, "--json").metrics["accuracy"]
    spam = metric["classes"][1]
    assert (metric["estimate"], metric["missing"], spam["class"], spam["cases"]) == (185 / 199, 1, "spam", 30)
    assert [spam[name]["estimate"] for name in ("precision", "recall", "f1")] == pytest.approx([0.8, 20 / 29, 40 / 54])
    assert metric["macro_f1"]["estimate"] == pytest.approx((40 / 54 + 330 / 343) / 2)
    row = {cell["predicted"]: cell["cases"] for cell in metric["confusion"] if cell["expected"] == "spam"}
    assert row == {"spam": 20, "ham": 8, "(other)": 1, None: 1}
    assert "canary" not in read_stored_text()
    query = "SELECT count(*) FROM predictions WHERE expected = 'ham' AND predicted = 'spam'"
    assert oloproof.query(query).item() == 5
    report = oloproof.import_scores(path, expected="label", predicted="prediction")
    assert all("Confusion matrix" in output for output in (report.to_text(), report.to_markdown(), report.to_html()))


@pytest.mark.parametrize(
    ("header", "words"),
    [(["label", "prediction"], ["0", "1"]), (["y_true", "y_pred"], ["true", "false"]), (["actual", "predicted"], "ab")],
)
def test_setup_recognises_the_pair_and_a_fall_in_accuracy_blocks(cli, header, words):
    def write_table(name, wrong_count):
        rows = ([f"c{n}", words[n % 2], words[(n + (n < wrong_count)) % 2]] for n in range(100))
        return write_rows(name, [["id", *header], *rows])

    assert cli("setup", write_table("main.csv", 14)).code == 0
    assert f"expected: {header[0]}" in Path("oloproof.yaml").read_text()
    assert (cli("record", "main.csv").code, cli("check", write_table("same.csv", 15)).code) == (0, 0)
    assert cli("check", write_table("worse.csv", 72)).code == 1


@pytest.mark.parametrize(
    ("predictions", "rule", "expected"),
    [
        (["ham"] * 200, "kind: no_regression", ("FAIL", "regression_detected")),
        (["ham"] * 200, "kind: no_regression, statistic: f1, class: spam", ("FAIL", "regression_detected")),
        (
            ["spam"] * 60 + LABELS[60:],
            "min: 0.9, statistic: precision, class: Spam",
            ("FAIL", "upper_bound_below_minimum"),
        ),
        (
            ["spam"] * 60 + LABELS[60:],
            "min: 0.85, statistic: recall, class: spam",
            ("PASS", "lower_bound_meets_minimum"),
        ),
        (LABELS, "kind: non_inferiority, margin: 0.1, statistic: macro_f1", ("PASS", "lower_bound_above_margin")),
        (
            LABELS,
            "kind: non_inferiority, margin: 0.01, statistic: f1, class: spam",
            ("INSUFFICIENT_EVIDENCE", "interval_overlaps_margin"),
        ),
        (
            [""] * 15 + LABELS[15:],
            "min: 0.5, statistic: recall, class: spam",
            ("INSUFFICIENT_EVIDENCE", "interval_overlaps_threshold"),
        ),
        (
            LABELS[:185] + [""] * 15,
            "kind: no_regression, statistic: precision, class: spam",
            ("INSUFFICIENT_EVIDENCE", "missing_could_hide_regression"),
        ),
    ],
)
def test_rules_on_statistics(cli, predictions, rule, expected):
    assert decide_change(cli, predictions, rule).decisions == [expected]


def test_a_prediction_of_a_class_that_its_shard_lacks_still_counts(cli):
    rows = [[f"c{n}", label, "spam"] for n, label in enumerate(LABELS)]
    header = ["id", "label", "prediction"]
    shards = write_rows("a.csv", [header, *rows[:31]]), write_rows("b.csv", [header, ["x", "ham", "ham"], *rows[31:]])
    metric = cli("scores", "import", *shards, "--merge", *FLAGS, "--json").metrics["accuracy"]
    assert metric["classes"][1]["precision"]["estimate"] == pytest.approx(30 / 200)


def test_cases_take_their_trials_in_rotation(cli):
    rows = ([f"c{n}", trial, "ab"[n < 20], "ab"[(n < 20) == trial]] for n in range(40) for trial in (0, 1))
    path = write_rows("a.csv", [["id", "trial", "label", "prediction"], *rows])
    metric = cli("scores", "import", path, *FLAGS, "--json").metrics["accuracy"]
    assert sum(cell["cases"] for cell in metric["confusion"]) == 40
    assert sum(cell["cases"] for cell in metric["confusion"] if cell["expected"] == cell["predicted"]) == 20


def test_a_crash_is_missing_unless_it_counts_as_a_failure(cli):
    path = write_predictions("a.csv", LABELS, error=["timeout"] * 10 + [""] * 190)
    recalls = [
        cli("scores", "import", path, *FLAGS, "--errors", errors, "--json").metrics["accuracy"]["classes"][1]["recall"]
        for errors in ("missing", "fail")
    ]
    assert [recall["estimate"] for recall in recalls] == pytest.approx([1, 2 / 3])
    assert recalls[0]["lower"] == recalls[1]["lower"]


def test_crashes_that_count_as_failures_lower_precision_too(cli):
    paths = (
        write_predictions(name, LABELS, error=[""] * (200 - count) + ["timeout"] * count)
        for name, count in (("a.csv", 0), ("b.csv", 60))
    )
    policy = write_policy("metric: accuracy, kind: no_regression, statistic: precision, class: spam")
    result = cli("scores", "import", *paths, *FLAGS, "--errors", "fail", "--policy", policy, "--json")
    assert result.decisions == [("FAIL", "regression_detected")]


def test_a_label_in_another_spelling_is_not_an_edit(cli):
    respelled = write_predictions("b.csv", ["ham"] * 15 + LABELS[15:], ["SPAM"] * 15 + LABELS[15:])
    difference = cli("scores", "import", write_predictions("a.csv", LABELS), respelled, *FLAGS, "--json").difference
    assert (difference["edited"], difference["fell"]) == (0, 15)


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("min: 0.5, statistic: f1", "missing_policy_key"),
        ("min: 0.5, statistic: macro_f1, class: spam", "conflicting_policy_keys"),
        ("min: 0.5, statistic: f1, class: spam, per: class", "conflicting_policy_keys"),
        ("min: 0.5, statistic: f1, class: spma", "unknown_class"),
    ],
)
def test_a_rule_that_does_not_fit_is_refused(cli, rule, code):
    assert decide_change(cli, LABELS, rule).error_code == code


def test_a_statistic_is_refused_on_groups(cli):
    path = write_predictions("a.csv", LABELS, document=[f"d{n // 4}" for n in range(200)])
    policy = write_policy("metric: accuracy, min: 0.5, statistic: macro_f1")
    result = cli("scores", "import", path, *FLAGS, "--group", "document", "--policy", policy, "--json")
    assert result.error_code == "rule_kind_mismatch"


@pytest.mark.parametrize(
    ("labels", "predictions", "code"),
    [
        (["0", "1"] * 10, ["0.13", "0.92"] * 10, "invalid_class"),
        (["a", "b"] * 10, ["0", "1"] * 10, "invalid_class"),
        (["What is it, CANARY?", "b"] * 10, ["b"] * 20, "slice_holds_content"),
    ],
)
def test_columns_that_hold_no_classes_are_refused(cli, labels, predictions, code):
    result = cli("scores", "import", write_predictions("a.csv", predictions, labels), *FLAGS, "--json")
    assert (result.error_code, "CANARY" in result.out) == (code, False)
