"""Looking as cases arrive, and stopping when the answer is known."""

import re

import numpy as np
import polars as pl
import pytest
from scipy import optimize

import oloproof
from oloproof.analysis.intervals import compute_interval
from tests.support import assert_near, build_summary, read_rows, summarize_values, write_policy, write_score_file

PASS, FAIL, OPEN = "PASS", "FAIL", "INSUFFICIENT_EVIDENCE"


@pytest.mark.parametrize(("counts", "ends"), [((21, 13, 116), (-0.0718, 0.1826)), ((120, 40, 840), (0.0404, 0.1225))])
def test_the_exact_values(counts, ends):
    interval = compute_interval(build_summary(np.repeat([1, -1, 0], counts), -1, 1), 0.95, "growing")
    assert (interval.lower, interval.upper) == pytest.approx(ends, abs=1e-4)


@pytest.mark.parametrize("sizes", [[1] * 300, [4] * 80, [1, 2, 3, 9] * 20, [1, 2, 3, 9] * 100])
def test_each_end_is_that_of_betting_group_by_group(sizes):
    group = np.repeat(np.arange(len(sizes)), sizes)
    values = np.random.default_rng(60).normal(0.1, 0.3, group.size).clip(-1, 1)

    def get_lower_bound(item):
        def compute_wealth(mean):
            stakes = (np.bincount(group, item) - mean * np.array(sizes)) / (max(sizes) * (mean + 1))
            return np.average([np.prod(1 + 0.9 * 0.6**k * stakes) for k in range(14)], weights=0.75 ** np.arange(14))

        return optimize.brentq(lambda mean: compute_wealth(mean) - 40, item.mean() - 0.4, item.mean())

    assert_near(
        compute_interval(summarize_values(values, -1, 1, group), 0.95, "growing"),
        get_lower_bound(values),
        -get_lower_bound(-values),
    )


def test_an_unchanged_suite_rarely_passes_at_any_look():
    suites = np.random.default_rng(61).choice([-1, 0, 1], (150, 1000), p=[0.1, 0.8, 0.1])
    passed = [
        any(
            compute_interval(build_summary(suite[:n], -1, 1), 0.95, "growing").lower > 0
            for n in range(50, 1001, 50)
            if suite[:n].sum() > 5
        )
        for suite in suites
    ]
    assert np.mean(passed) <= 0.025


def build_run(values, **columns):
    cases = {"case_id": [f"c{n}" for n in range(len(values))], "criterion": "m"}
    return pl.DataFrame(cases | {"passed": np.asarray(values, float)} | columns)


def select_first_cases(before, after, size):
    return after.filter(pl.col("case_id").is_in(oloproof.sample(before, size=size)))


def compare_growing(rule, before, after, **keys):
    return oloproof.compare(before, after, policy=write_policy(rule, growing="true", **keys))


BEFORE, AFTER = (build_run(draws) for draws in np.random.default_rng(62).random((2, 3000)) < [[0.5], [0.62]])


def test_a_sample_is_blind_extends_and_is_the_order_of_label_sheets(cli):
    cli(
        "scores import",
        write_score_file("a.csv", [1, 0] * 50),
        write_score_file("b.csv", {f"c{n}": 0 for n in range(100, 0, -1)}),
    )
    ten = cli("sample a --size 10").out.split()
    assert ten == cli("sample b --size 25").out.split()[:10] != sorted(ten)
    cli("labels export a --criterion m --sample 10 --out s.csv")
    assert ten == [row["case_id"] for row in read_rows("s.csv")]
    assert (len(cli("sample a --size 1000").out.split()), cli("sample a --size 0").code) == (100, 2)
    assert len(oloproof.sample(build_run([1] * 100, group=np.arange(100) // 10), size=15)) == 20


def test_the_loop_stops_early_and_says_what_it_saved():
    size, looks = 50, []
    while size:
        looks.append(compare_growing("kind: superiority", BEFORE, select_first_cases(BEFORE, AFTER, size)))
        size = looks[-1].next_size
    ran = looks[-1].decisions[0].summary.cases
    assert ([look.exit_code for look in looks[-2:]], ran < 1000) == ([3, 0], True)
    assert f"saves running {3000 - ran:,}" in " ".join(looks[-1].to_text().split())


def test_an_open_answer_says_how_many_more_and_prints_the_command(cli):
    oloproof.import_scores(BEFORE, select_first_cases(BEFORE, AFTER, 100))
    command = "compare --baseline baseline --candidate candidate --policy " + write_policy(
        "kind: superiority", growing="true"
    )
    outputs, (planned,) = cli(command).out, cli(command.replace("compare", "plan"), "--json").json["rules"]
    assert f"About {planned['stopping_point'] - 100:,} more cases" in " ".join(outputs.split())
    assert len(cli(outputs.split("Next: oloproof ")[1].splitlines()[0]).out.split()) == 200 < planned["stopping_point"]
    assert [cli(command, "--json").difference[key] for key in ("paired", "missing", "not_run")] == [100, 0, 2900]


@pytest.mark.parametrize(
    ("rule", "ran", "size"),
    [("kind: superiority", 30, 60), ("kind: superiority", 200, 221), ("kind: no_regression", 50, 100)],
)
def test_the_printed_size_is_next_size(rule, ran, size):
    oloproof.import_scores(BEFORE, select_first_cases(BEFORE, AFTER, ran))
    decision = compare_growing(rule, "baseline", "candidate")
    assert (decision.next_size, f"--size {size}\n" in decision.to_text()) == (size, True)


@pytest.mark.parametrize("gained", [0, 1])
def test_only_a_late_look_says_that_the_suite_will_not_do(gained):
    def render_text(ran):
        is_gained = (1 - pl.col("passed")).cum_sum() <= gained
        after = select_first_cases(BEFORE, BEFORE, ran).with_columns(
            passed=pl.when(is_gained).then(1.0).otherwise("passed")
        )
        return " ".join(compare_growing("kind: superiority", BEFORE, after).to_text().split())

    early, late = render_text(1000), render_text(2000)
    assert ("too early to say" in early, "too early to say" in late) == (True, False)
    assert [bool(re.search("No number of cases|has only", side)) for side in (early, late)] == [False, True]


def test_plan_gives_the_stopping_point_beside_the_fixed_size():
    before, after = (build_run(np.repeat(side, [21, 13, 116])) for side in ([0, 1, 1], [1, 0, 1]))
    plan = oloproof.plan(before, after, policy=write_policy("kind: superiority"))
    stop = plan.decisions[0].sample_size.stopping_point
    assert f"expect to stop at about {stop:,} cases" in " ".join(plan.to_text().split())
    for share, passes in ((0.9, False), (1.1, True)):
        changes = np.repeat([1, -1, 0], (np.array([21, 13, 116]) * share * stop / 150).round().astype(int))
        assert (compute_interval(build_summary(changes, -1, 1), 0.95, "growing").lower > 0) == passes


@pytest.mark.parametrize("rule", ["kind: superiority", "min: 0.7"])
def test_a_candidate_that_holds_only_its_good_cases_cannot_pass(rule):
    unchanged = BEFORE.with_columns(pl.col("passed").reverse())
    decision = compare_growing(
        rule, BEFORE, select_first_cases(BEFORE, unchanged, 600).filter(passed=1), max_suite_change=0.6
    ).decisions[0]
    assert (decision.state, decision.summary.missing > 250) == (OPEN, True)


def test_trials_and_groups_grow_a_whole_group_at_a_time():
    before, after = (
        pl.concat(build_run([int(n % 4 < k) for n in range(900)], group=np.arange(900) // 3, trial=t) for t in range(2))
        for k in (1, 3)
    )
    ran = select_first_cases(before, after, 150)
    evidence = compare_growing("kind: superiority", before, ran).decisions[0].summary
    assert (evidence.groups, evidence.not_run, compare_growing("kind: superiority", before, ran).exit_code) == (
        50,
        750,
        0,
    )
    cut = ran.filter(pl.col("case_id") != oloproof.sample(before, size=150)[-1])
    assert compare_growing("kind: superiority", before, cut).decisions[0].summary.missing == 1


@pytest.mark.parametrize(
    "rule", ["kind: no_regression", "max_new_failures: 900", "kind: superiority, average_over: topic"]
)
def test_rules_with_no_such_interval_wait_for_the_whole_suite(rule):
    before, after = (side.with_columns(slice_topic=pl.int_range(3000) % 2) for side in (BEFORE, AFTER))
    early = compare_growing(rule, before, select_first_cases(before, after, 2000), warn_on=f"[{OPEN}]")
    assert (early.decisions[0].reasons, early.exit_code, early.next_size) == (("suite_not_finished",), 3, 3000)
    assert "waits for the 1,000 cases not run yet" in " ".join(early.to_text().split())
    assert compare_growing(rule, before, after).exit_code == 0


def test_a_count_that_is_past_its_limit_need_not_wait():
    decision = compare_growing("max_failures: 5", BEFORE, select_first_cases(BEFORE, AFTER, 50))
    assert (decision.decisions[0].state, decision.next_size) == (FAIL, None)


@pytest.mark.parametrize("scope", ["per: topic", "where: {topic: rare}"])
def test_a_slice_that_has_not_been_reached_does_not_pass(scope):
    last = oloproof.sample(BEFORE, size=3000)[-1]
    topic = pl.when(case_id=last).then(pl.lit("rare")).otherwise(pl.lit("usual"))
    before, after = (side.with_columns(slice_topic=topic) for side in (BEFORE, AFTER))
    decision = compare_growing(f"kind: superiority, {scope}", before, select_first_cases(before, after, 2000))
    assert (decision.decisions[0].state, decision.next_size) == (OPEN, 3000)
