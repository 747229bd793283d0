"""Pairwise preferences: the win rate, the judge's biases, and rules that are measured from one half."""

from pathlib import Path

import numpy as np
import pytest

import oloproof
from tests.support import assert_near, get_shared_path, read_stored_text, write_policy, write_rows

HEADER = ["id", "topic", "shown_first", "winner"]
FLAGS = ("--preference", "winner", "--shown-first", "shown_first")
SUPERIORITY, ALARM = "metric: winner, kind: superiority", "metric: winner, kind: no_regression"


def write_judgments(name, winners, orders=("baseline", "candidate")):
    """Each case is judged in each of `orders`. The winner `first` is whichever answer was shown first."""
    rows = (
        [f"c{index}", "ab"[index % 2], order, order if winner == "first" else winner]
        for index, winner in enumerate(winners)
        for order in orders
    )
    return write_rows(name, [HEADER, *rows])


def decide_rules(cli, path, *rules):
    return cli("scores", "import", path, *FLAGS, "--slice", "topic", "--policy", write_policy(*rules), "--json")


@pytest.mark.parametrize(
    ("judge", "rate", "bounds", "first", "consistency"),
    [("chatgpt", 0.522, (0.494, 0.551), 0.685, 0.591), ("gpt-4", 0.494, (0.460, 0.527), 0.539, 0.867)],
)
def test_llmbar_figures(cli, judge, rate, bounds, first, consistency):
    result = cli("scores", "import", get_shared_path(f"public-data/llmbar/{judge}.csv"), *FLAGS, "--json")
    metric = result.metrics["winner"]
    figures = metric["estimate"], metric["first_position_rate"], metric["order_consistency"]
    assert figures == pytest.approx((rate, first, consistency), abs=6e-4)
    assert_near(metric, *bounds)
    assert metric["kind"] == "preference"


def test_alpaca_eval_figures():
    path = get_shared_path("public-data/alpaca-eval/results.csv")
    report = oloproof.import_scores(
        path, preference="win", runs=["model"], lengths=("baseline_length", "candidate_length")
    )
    metrics = {run["name"].rpartition("_")[2]: run["metrics"][0] for run in report.to_dict()["runs"]}
    figures = [metrics[name][key] for name in ("verbose", "concise") for key in ("estimate", "length_balanced")]
    assert figures == pytest.approx([0.643, 0.556, 0.229, 0.427], abs=6e-4)
    assert "favours the longer answer" in report.to_text()


def test_orders_that_disagree_are_a_tie_and_the_bias_is_named(cli):
    path = write_judgments("a.csv", ["first"] * 40 + ["candidate"] * 6 + ["baseline"] * 4)
    metric = cli("scores", "import", path, *FLAGS, "--json").metrics["winner"]
    assert (metric["wins"], metric["ties"], metric["losses"]) == (6, 40, 4)
    assert (metric["estimate"], metric["first_position_rate"], metric["order_consistency"]) == pytest.approx(
        (0.52, 0.9, 0.2)
    )
    report = oloproof.import_scores(path, preference="winner")
    for output in (report.to_text(), report.to_markdown(), report.to_html()):
        assert "favours the answer that it sees first" in output
        assert "52.0% with the order balanced" in output


@pytest.mark.parametrize(
    ("winners", "rule", "expected"),
    [
        (["candidate"] * 45 + ["baseline"] * 15, SUPERIORITY, ("PASS", "difference_above_zero")),
        (["candidate"] * 15 + ["baseline"] * 45, SUPERIORITY, ("FAIL", "difference_below_zero")),
        (["candidate"] * 15 + ["baseline"] * 45, ALARM, ("FAIL", "regression_detected")),
        (["candidate"] * 29 + ["baseline"] * 31, ALARM, ("PASS", "no_regression_detected")),
        (["tie"] * 60, "metric: winner, kind: non_inferiority, margin: 0.05", ("PASS", "lower_bound_above_margin")),
        (["tie"] * 60, "metric: winner, min: 0.6", ("FAIL", "upper_bound_below_minimum")),
        (["candidate", "baseline"] * 30, ALARM, ("FAIL", "slice_regression_detected")),
        (["candidate"] * 30 + [""] * 30, SUPERIORITY, ("INSUFFICIENT_EVIDENCE", "interval_overlaps_zero")),
        (["tie"] * 30 + ["error: timeout"] * 30, ALARM, ("INSUFFICIENT_EVIDENCE", "missingness_exceeds_policy")),
    ],
)
def test_rules_are_measured_from_one_half(cli, winners, rule, expected):
    assert decide_rules(cli, write_judgments("a.csv", winners), rule).decisions == [expected]


@pytest.mark.parametrize("order", ["baseline", "candidate"])
@pytest.mark.parametrize("rule", [SUPERIORITY, ALARM, "metric: winner, min: 0.5", f"{SUPERIORITY}, per: topic"])
def test_a_pass_in_one_order_is_withheld(cli, rule, order):
    result = decide_rules(cli, write_judgments("a.csv", ["candidate"] * 60, [order]), rule)
    assert (result.code, result.decisions) == (3, [("INSUFFICIENT_EVIDENCE", "order_not_balanced")])


def test_a_lopsided_order_cannot_win(cli):
    orders = ["candidate"] * 180 + ["baseline"] * 20
    path = write_rows("a.csv", [HEADER, *([f"c{n}", "a", order, order] for n, order in enumerate(orders))])
    result = decide_rules(cli, path, SUPERIORITY, ALARM)
    assert result.metrics["winner"]["estimate"] == 0.5
    assert [state for state, _ in result.decisions] == ["INSUFFICIENT_EVIDENCE", "PASS"]


def test_a_change_between_runs_balances_the_orders_and_a_rank_needs_both(cli):
    orders = ["candidate"] * 180 + ["baseline"] * 20
    biased = write_rows("biased.csv", [HEADER, *([f"c{n}", "a", order, order] for n, order in enumerate(orders))])
    good = write_judgments("good.csv", ["candidate"] * 140 + ["baseline"] * 60)
    difference = cli("scores", "import", biased, good, *FLAGS, "--json").difference
    assert [difference[key] for key in ("before", "after", "estimate")] == pytest.approx([0.5, 0.7, 0.2])
    assert cli("rank biased good --criterion winner --json").error_code == "order_not_balanced"


@pytest.mark.parametrize(
    ("name", "value"),
    [("order", "candidate"), ("position", "baseline"), ("candidate_position", "first"), ("swapped", "false")],
)
def test_the_order_is_recognised_under_other_names(cli, name, value):
    path = write_rows("a.csv", [["id", name, "winner"], *([f"c{n}", value, "candidate"] for n in range(40))])
    result = cli("scores import --from table --json", path, "--policy", write_policy(SUPERIORITY))
    assert result.decisions == [("INSUFFICIENT_EVIDENCE", "order_not_balanced")]


def test_every_column_of_winners_is_gated(cli):
    def write_table(name, safety):
        rows = ([f"c{n}", order, "tie", safety] for n in range(40) for order in ("baseline", "candidate"))
        return write_rows(name, [["id", "shown_first", "winner", "safety_winner"], *rows])

    assert cli("setup", write_table("main.csv", "tie")).code == 0
    assert (cli("check", "main.csv").code, cli("check", write_table("a.csv", "baseline")).code) == (0, 3)


def test_a_slice_that_had_one_order_cannot_pass(cli):
    rows = ([f"c{n}", "ab"[n % 2], ["candidate", "baseline"][n % 2], "candidate"] for n in range(80))
    result = decide_rules(cli, write_rows("a.csv", [HEADER, *rows]), SUPERIORITY, f"{SUPERIORITY}, where: {{topic: a}}")
    assert result.decisions == [("PASS", "difference_above_zero"), ("INSUFFICIENT_EVIDENCE", "order_not_balanced")]


def test_a_dropped_order_is_missing(cli):
    rows = [[f"c{n}", "a", "candidate", "candidate"] for n in range(60)] + [["c0", "a", "baseline", "baseline"]]
    result = decide_rules(cli, write_rows("a.csv", [HEADER, *rows]), SUPERIORITY)
    assert (result.code, result.metrics["winner"]["missing_trials"]) == (3, 59)


def test_each_order_may_be_a_shard(cli):
    winners = ["first"] * 20 + ["candidate"] * 20
    shards = [write_judgments(f"{order}.csv", winners, [order]) for order in ("baseline", "candidate")]
    merged = cli("scores", "import", *shards, "--merge", *FLAGS, "--json").metrics
    assert merged == cli("scores", "import", write_judgments("a.csv", winners), *FLAGS, "--json").metrics


def test_the_weighted_interval_covers_the_balanced_rate():
    generator, wrong_count = np.random.default_rng(1), 0
    for _ in range(40):
        is_first = np.arange(60) < 48
        wins = generator.random(60) < np.where(is_first, 0.9, 0.2)
        rows = [
            {"id": f"c{n}", "shown_first": "candidate" if first else "baseline", "winner": int(win)}
            for n, (first, win) in enumerate(zip(is_first, wins, strict=True))
        ]
        policy = {"rules": [{"id": "r", "metric": "winner", "min": 0.5}]}
        interval = oloproof.gate(rows, policy=policy, preference="winner").decisions[0].interval
        wrong_count += not interval.lower <= 0.55 <= interval.upper
    assert wrong_count <= 2


def test_setup_and_check_need_no_flag_and_no_baseline(cli):
    even = write_judgments("even.csv", ["candidate", "candidate", "baseline", "baseline"] * 15)
    assert cli("setup", even).code == 0
    assert "winner: {kind: preference, better: higher}" in Path("oloproof.yaml").read_text()
    assert cli("check", even).code == 0
    worse = cli("check", write_judgments("worse.csv", ["baseline"] * 45 + ["candidate"] * 15), "--json")
    assert (worse.code, "regression_detected" in worse.decisions[0]) == (3, True)
    assert cli("record", write_judgments("won.csv", ["candidate"] * 60)).code == 0
    assert cli("check", even).code == 0
    assert cli("check", write_judgments("cut.csv", ["candidate"] * 20)).code == 3


def test_a_preference_declared_as_a_score_is_gated_on_its_change(cli):
    main = write_judgments("main.csv", ["candidate"] * 55 + ["baseline"] * 5)
    cli("setup", main)
    config = Path("oloproof.yaml")
    config.write_text(config.read_text().replace("kind: preference", "kind: score, scale: [0, 1]"))
    cli("record", main)
    worse = cli("check", write_judgments("a.csv", ["candidate"] * 35 + ["baseline"] * 25), "--json")
    assert (worse.code, "regression_detected" in worse.decisions[0]) == (3, True)


def test_words_need_values_and_answers_give_lengths(cli):
    rows = [
        ["id", "pick", "old", "new"],
        *([f"c{n}", "AB"[n % 2], "CANARY", "CANARY " * (n % 2 + 1)] for n in range(40)),
    ]
    arguments = ("scores", "import", write_rows("a.csv", rows), "--preference", "pick", "--lengths", "old", "new")
    assert "--lengths old new --value a=NUMBER --value b=NUMBER" in cli(*arguments).err
    metric = cli(*arguments, "--value", "a=0", "--value", "b=1", "--json").metrics["pick"]
    assert (metric["wins"], metric["losses"], metric["length_balanced"] is None) == (20, 20, False)
    assert "canary" not in read_stored_text()


def test_sql_has_each_judgment(cli):
    cli("scores", "import", write_judgments("a.csv", ["first"] * 3), *FLAGS)
    rows = oloproof.query("SELECT shown_first, avg(value), count(*) FROM preferences GROUP BY ALL ORDER BY ALL").rows()
    assert rows == [("baseline", 0, 3), ("candidate", 1, 3)]


@pytest.mark.parametrize(
    ("row", "rule", "code"),
    [
        (["x", "a", "", "tie"], ALARM, "invalid_preference"),
        (["x", "a", "baseline", "2"], ALARM, "ambiguous_input"),
        (["x", "a", "baseline", "tie"], "metric: winner, max_new_failures: 0", "rule_kind_mismatch"),
        (["x", "a", "baseline", "tie"], f"{ALARM}, margin: 0.5", "limit_off_scale"),
    ],
)
def test_refusals(cli, row, rule, code):
    assert decide_rules(cli, write_rows("a.csv", [HEADER, row]), rule).error_code == code
