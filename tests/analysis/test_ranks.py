"""`rank`: its ranges against an oracle and `compare`, its screen against the interval, and what it refuses."""

from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import oloproof
from oloproof.analysis import rank_ranges
from oloproof.analysis.intervals import divide_level
from oloproof.analysis.trials import ScoreColumns
from oloproof.model.criterion import Criterion, CriterionKind
from tests import oracle
from tests.support import get_shared_path, write_policy, write_rows, write_score_file


def get_rank_ranges(ranking):
    return {run["name"]: (run["best_rank"], run["worst_rank"]) for run in ranking["runs"]}


def build_aligned_scores(values, groups=None, is_amount=False):
    """A row of `values` for each run, with NaN for a missing value."""
    results = []
    for row in values:
        frame = pl.DataFrame({"value": pl.Series(row, dtype=pl.Float64, nan_to_null=True)}).with_row_index("case_id")
        frame = frame if groups is None else frame.with_columns(group=pl.Series(groups, dtype=pl.UInt64))
        scale = (
            Criterion("m", CriterionKind.AMOUNT, high=frame["value"].max())
            if is_amount
            else Criterion("m", CriterionKind.SCORE)
        )
        results.append(rank_ranges.AlignedScores(frame, ScoreColumns(scale)))
    return results


@pytest.mark.parametrize(("group", "unseen"), [(False, "worst"), (True, "worst"), (True, "like_these")])
def test_ten_translators_match_the_oracle(cli, group, unseen):
    files = sorted(get_shared_path("public-data/wmt-news").glob("*.csv"))
    flags = "--from table --trial rater --scale penalty=0:50" + (" --group document" if group else "")
    assert cli(f"scores import {flags}", *files).code == 0
    rule = write_policy("metric: penalty, kind: superiority, direction: max", unseen_groups=unseen)
    report = cli(f"rank --criterion penalty --json --policy {rule}", *(file.stem for file in files)).json

    means = {
        file.stem: pl.read_csv(file).group_by("id", "document").agg(pl.mean("penalty")).sort("id") for file in files
    }
    expected, level = {name: [1, 10] for name in means}, 1 - 0.05 / 45
    for first, second in combinations(means, 2):
        rows = means[first].with_columns(means[second]["penalty"] - pl.col("penalty"))
        changes = rows["penalty"].to_numpy() * np.sign(rows["penalty"].mean())
        is_sure = oracle.compute_cdf(np.append(changes, -50), np.ones(changes.size + 1), 0) < (1 - level) / 2
        if group:
            totals = rows.group_by("document").agg(pl.sum("penalty"), pl.len()).sort("document")[:, 1:]
            if unseen == "worst":
                lower, upper = oracle.compute_grouped_interval(*totals, -50, 50, level)
            else:
                lower, upper = oracle.compute_half_sample_interval(*totals, level)
            is_sure = (lower > 0 or upper < 0) and (is_sure or unseen == "worst")
        better, worse = (first, second) if rows["penalty"].mean() > 0 else (second, first)
        expected[better][1] -= is_sure
        expected[worse][0] += is_sure
    assert get_rank_ranges(report) == {name: tuple(ends) for name, ends in expected.items()}
    assert [run["name"] for run in report["runs"]] == sorted(means, key=lambda name: means[name]["penalty"].mean())


def iter_screen_results(seed):
    """The screen's answer and the interval's, for each ordered pair of some runs of a random shape."""
    rng = np.random.default_rng(seed)
    count, is_amount = int(rng.choice([12, 40, 200, 2000])), seed % 4 == 3
    base = rng.lognormal(0, rng.choice([0.3, 2]), count) if is_amount else rng.beta(2, 2, count)
    moved = rng.random((4, count)) < rng.choice([0.1, 1])
    shifts = moved * (rng.normal(0, 0.2, (4, count)) + np.arange(4)[:, None] * rng.uniform(0.3, 3) / count**0.5)
    values = base * np.exp(shifts) if is_amount else (base + shifts).clip(0, 1).round(rng.choice([0, 1, 6]))
    values[rng.random(values.shape) < rng.choice([0, 0, 0.005])] = np.nan
    groups = (rng.random(count) ** 2 * count / 3).astype(int) if seed % 3 == 0 else None
    sides, method = build_aligned_scores(values, groups, is_amount), ("worst", "like_these")[seed // 4 % 2]
    level = divide_level(0.95, int(rng.choice([1, 45, 1225])))
    screen = rank_ranges.PairScreen(sides, level, method, None)
    for first, second in combinations(range(4), 2):
        interval = rank_ranges.estimate_pair_change(sides[first], sides[second], level, method).interval
        yield screen.is_above(second, first), interval.lower > 0
        yield screen.is_above(first, second), interval.upper < 0


def test_the_screen_never_contradicts_the_interval():
    answers = [answers_by_run for seed in range(24) for answers_by_run in iter_screen_results(seed)]
    assert {run_answers for run_answers in answers if run_answers[0] is not None} == {(True, True), (False, False)}
    assert sum(screen is None for screen, _ in answers) < len(answers) / 3


def measure_simultaneous_coverage(rates, repeats, cases=200):
    """How often no pair is put in an order that is untrue, which makes every range hold."""
    rng, rates, rank_counts = np.random.default_rng(17), np.array(rates), 0
    for _ in range(repeats):
        sides = build_aligned_scores((rng.random((rates.size, cases)) < rates[:, None]).astype(float))
        rank_counts += all(
            rates[upper] > rates[lower] for upper, lower in rank_ranges.find_significant_pairs(sides, 0.95, "worst")
        )
    return rank_counts / repeats


@pytest.mark.parametrize("rates", [[0.6] * 5, [0.4, 0.4, 0.41, 0.6, 0.6]])
def test_all_ranges_hold_together(rates):
    assert measure_simultaneous_coverage(rates, 200) >= 0.95


def test_a_pair_has_the_interval_of_compare():
    rng, frames = np.random.default_rng(1), []
    for run in range(2):
        rows = pl.DataFrame({"id": np.arange(300) // 3, "try": np.arange(300) % 3, "doc": np.arange(300) // 21})
        frames.append(rows.with_columns(m=rng.random(300), seconds=rng.lognormal(run, 1, 300))[run * 4 :])
    oloproof.import_scores(
        *frames, names=["a", "b"], from_tool="table", trial="try", group="doc", amounts=["seconds"], metrics=["m"]
    )
    for difference in oloproof.compare("a", "b").comparisons[0].differences:
        ranking = oloproof.rank("a", "b", criterion=difference.criterion.name)
        assert ranking.one_pair.interval == difference.interval
        assert ("(approximate)" in ranking.to_text()) == difference.criterion.is_amount


def test_leaving_cases_out_gains_nothing(cli):
    write_score_file("whole.csv", [1] * 60 + [0] * 40)
    write_score_file("picked.csv", [1] * 50)
    write_score_file("poor.csv", [1] * 10 + [0] * 40)
    cli("scores import whole.csv picked.csv poor.csv")
    ranking = cli("rank picked poor whole --criterion m --json").json
    assert [(run["name"], run["estimate"], run["at_worst"], run["missing"]) for run in ranking["runs"]] == [
        ("whole", 0.6, 0.6, 0),
        ("picked", 1.0, 0.5, 50),
        ("poor", 0.2, 0.1, 50),
    ]
    assert get_rank_ranges(ranking)["picked"] == (1, 3)
    assert cli("rank picked poor whole --criterion m").out.startswith("These cases cannot tell")


def test_the_answer_comes_first_and_follows_the_direction(cli):
    for name, value in (("low", 0.1), ("high", 0.9)):
        cli("scores import", write_score_file(f"{name}.csv", [value] * 40, scale=(0, 1)))
    assert cli("rank low high --criterion m").out.startswith("high is the highest on m, ahead of every other run")
    rule = write_policy("kind: superiority, direction: max")
    assert cli(f"rank low high --criterion m --policy {rule}").out.startswith("low is the best on m")


@pytest.mark.parametrize(
    ("words", "error_code"),
    [
        ("a --criterion m", "invalid_argument"),
        ("a b a --criterion m", "duplicate_run"),
        ("a b --criterion n", "unknown_criterion"),
        ("a b judged --criterion m", "criterion_mismatch"),
        ("a b apart --criterion m", "no_shared_case"),
    ],
)
def test_refusals(cli, words, error_code):
    files = (
        write_score_file("a.csv", [1, 0]),
        write_score_file("b.csv", [1, 1]),
        write_score_file("apart.csv", {"x": 1}),
    )
    for file in (*files, write_score_file("judged.csv", [0, 0], judge="other")):
        cli("scores import", file)
    result = cli(f"rank {words} --json")
    assert (result.code, result.error_code) == (2, error_code)


def test_names_stay_text_and_cost_is_drawn(cli):
    for index, name in enumerate(("<img src=x>|", "plain")):
        write_rows("t.csv", [["id", "ok", "cost"], *([f"c{n}", n % 4 > index, 2 - index] for n in range(40))])
        assert cli("scores import t.csv --from table --amount cost --name", name).code == 0
    block = cli("rank latest latest~1 --criterion ok --summary markdown --html r.html").out
    page = Path("r.html").read_text(encoding="utf-8")
    assert "&lt;img src=x&gt;\\|" in block
    assert "<img" not in page + block
    assert "ok against cost" in page


def test_a_growing_policy_is_refused():
    runs = [pl.DataFrame({"case_id": ["a", "b"], "criterion": "m", "passed": [True, last]}) for last in (True, False)]
    with pytest.raises(oloproof.InputError, match="Rank finished runs"):
        oloproof.rank(*runs, criterion="m", policy=write_policy("metric: m, min: 0.5", growing="true"))
