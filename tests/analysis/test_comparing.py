"""Known bugs of evaluation tools, the published results, and properties of any comparison."""

import json

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import oloproof
from tests.support import (
    HEADER,
    assert_near,
    build_score_rows,
    get_shared_path,
    write_file,
    write_policy,
    write_rows,
    write_score_file,
)


def compare_values(cli, before, after, rule="kind: superiority", **options):
    files = write_score_file("a.csv", before, **options), write_score_file("b.csv", after, **options)
    return cli("scores import --json --policy", write_policy(rule), *files)


@pytest.mark.parametrize(("n", "upper"), [(25, 0.1372), (5000, 0.000738)])
def test_a_rate_of_zero_has_an_error_bar(cli, n, upper):
    assert_near(cli("scores import --json", write_score_file("a.csv", [0] * n)).metrics["m"], 0, upper)


def test_constant_data_has_width(cli):
    comparison = compare_values(cli, [0.8] * 10, [0.8] * 10, "kind: equivalence, margin: 0.05", scale=(0, 1))
    assert comparison.difference["estimate"] == 0
    assert_near(comparison.difference, -0.3085, 0.3085)
    assert comparison.code == 3


def test_the_test_is_paired(cli):
    comparison = compare_values(cli, [1] * 50 + [0] * 50, [1] * 62 + [0] * 38)
    assert_near(comparison.difference, 0.0484, 0.2002)
    assert comparison.code == 0


def test_errored_rows_stay_in_the_denominator(cli):
    comparison = compare_values(cli, [1] * 50 + [0] * 50, [1] * 50 + [None] * 50)
    assert (comparison.difference["paired"], comparison.difference["missing"], comparison.code) == (50, 50, 3)
    assert_near(comparison.difference, -0.0362, 0.6017)


def test_nan_is_missing(cli):
    metric = cli("scores import --json", write_score_file("a.csv", [0.8, 0.9, "NaN"], scale=(0, 1))).metrics["m"]
    assert (metric["observed"], metric["missing"], metric["estimate"]) == (2, 1, pytest.approx(0.85))


def test_a_judge_outage_is_not_a_regression(cli):
    comparison = compare_values(cli, [1] * 20, [1] * 15 + [None] * 5)
    assert_near(comparison.difference, -0.4910, 0.1684)
    assert comparison.decisions == [("INSUFFICIENT_EVIDENCE", "interval_overlaps_zero")]


@pytest.mark.parametrize(
    ("after", "code", "expected_text"),
    [
        ("case_id,criterion,passed\nc1,m,\nc2,m,\n", 3, "all 20 are missing"),
        ("case_id,criterion,passed\n", 2, "no rows"),
        ("case_id,criterion,passed\nc1,other,true\n", 2, "'m' is not compared: it is missing from 'b'"),
    ],
)
def test_ci_is_not_green_when_every_case_errored(cli, after, code, expected_text):
    before = write_rows(
        "a.csv", [HEADER, *build_score_rows([4] * 20, scale=(1, 5), judge="j"), *build_score_rows([1], "other")]
    )
    result = cli(
        "scores import --policy", write_policy("kind: non_inferiority, margin: 3"), before, write_file("b.csv", after)
    )
    assert (result.code, expected_text in result.out + result.err) == (code, True), result


def test_paired_missing_and_excluded(cli):
    write_rows(
        "a.csv",
        [HEADER, *build_score_rows({"a": 1, "b": 1, "c": None, "d": 0}), *build_score_rows({"e": 1}, "only_before")],
    )
    write_rows(
        "b.csv",
        [HEADER, *build_score_rows({"a": 0, "b": 1, "c": 1, "f": 1}), *build_score_rows({"g": 1}, "only_after")],
    )
    result = cli("scores import a.csv b.csv --json")
    assert [result.difference[key] for key in ("paired", "missing", "excluded", "rose", "fell")] == [2, 3, 2, 0, 1]
    assert [result.metrics["m"][key] for key in ("observed", "missing", "excluded")] == [3, 1, 1]
    assert result.json["comparisons"][0]["not_compared"] == ["only_after", "only_before"]
    cases = cli("cases --baseline a --candidate b --format json").json
    assert [(row["case_id"], row["change"], row["missing"]) for row in cases] == [
        ("a", -1, None),
        ("b", 0, None),
        ("c", None, "baseline"),
        ("d", None, "candidate"),
        ("f", None, "baseline"),
    ]


def test_the_known_side_of_a_missing_case_is_kept():
    frames = [build_scores([0.5, 0.8]), build_scores([0.5, None])]
    summary = oloproof.compare(*frames).comparisons[0].differences[0].summary
    assert (*summary.floors.values, *summary.ceilings.values) == (-0.8, pytest.approx(0.2))


PUBLISHED = [
    ("cruxeval/claude-3-5-sonnet-20240620", "cruxeval/claude-3-5-sonnet-20241022", 800, 0, 0.0073, 0.0556, 0),
    ("cruxeval/gpt-4o-2024-05-13", "cruxeval/gpt-4o-2024-08-06", 800, 0, -0.0132, 0.0309, 3),
    ("wildbench/gpt-3.5-turbo-0125", "wildbench/reka-flash-20240226", 1022, 2, 0.0035, 0.2304, 0),
    ("wildbench/gemma-2b-it", "wildbench/gemma-7b-it", 1021, 3, 0.6446, 0.8918, 0),
    ("nq301/instructgpt-zeroshot", "nq301/instructgpt-fewshot", 300, 1, -0.1478, -0.0356, 1),
]


@pytest.mark.parametrize(("before", "after", "paired", "missing", "lower", "upper", "code"), PUBLISHED)
def test_published_pairs(cli, before, after, paired, missing, lower, upper, code):
    metric = {"c": "correct", "w": "wb_score", "n": "correct_davinci"}[before[0]]
    files = (get_shared_path(f"public-data/{name}.csv") for name in (before, after))
    result = cli("scores import --json --policy", write_policy(f"metric: {metric}, kind: superiority"), *files)
    assert (result.difference["paired"], result.difference["missing"], result.code) == (paired, missing, code)
    assert_near(result.difference, lower, upper)


def test_each_run_has_its_published_mean(cli):
    checked = 0
    for source in json.loads(get_shared_path("public-data/expected.json").read_text()).values():
        for figure in source.get("figures", ()) if isinstance(source, dict) else ():
            if figure["statistic"] in ("mean", "percent_passed_of_rows") and ".labels" not in figure["file"]:
                metric = cli("scores import --json", get_shared_path("public-data") / figure["file"]).metrics[
                    figure["criterion"]
                ]
                of_rows = 100 * metric["observed"] / (metric["observed"] + metric["missing"])
                mean = metric["estimate"] * (1 if figure["statistic"] == "mean" else of_rows)
                assert mean == pytest.approx(
                    figure["published" if figure["reproduced"] else "computed"], abs=figure["tolerance"]
                )
                checked += 1
    assert checked >= 40


def test_the_cases_of_the_sonnet_update(cli):
    cli("scores import", *(get_shared_path(f"public-data/{name}.csv") for name in PUBLISHED[0][:2]))
    changes = [row["change"] for row in cli("cases --baseline latest~1 --candidate latest --format json").json]
    assert changes == [-1] * 31 + [0] * 713 + [1] * 56


def build_scores(values):
    ids = [f"c{n}" for n in range(len(values))]
    score = pl.Series(values, dtype=pl.Float64)
    return pl.DataFrame({"case_id": ids, "criterion": "m", "score": score, "score_min": 0, "score_max": 1})


def get_last_difference(before, after):
    return oloproof.compare(before, after).comparisons[0].differences[-1]


VALUE = st.one_of(st.none(), st.sampled_from([0.0, 0.5, 1.0]), st.floats(0, 1), st.floats(0, 1))
PAIRS = st.one_of(*(st.lists(st.tuples(VALUE, VALUE), min_size=size, max_size=size + 30) for size in (1, 90)))


@given(PAIRS, st.integers(0, 99))
@example([(0.0, 0.5), (None, None), (0.0, 0.0)], 0)
def test_row_order_format_and_other_criteria_change_nothing(tmp_path, pairs, seed):
    before, after = (build_scores(list(side)) for side in zip(*pairs, strict=True))
    wider = (pl.concat([side, side.with_columns(criterion=pl.lit("a"))]) for side in (before, after))
    shuffled = [side.sample(fraction=1, shuffle=True, seed=seed + n) for n, side in enumerate(wider)]
    shuffled[0].write_csv(tmp_path / "a.csv")
    shuffled[1].write_ndjson(tmp_path / "b.jsonl")
    assert get_last_difference(tmp_path / "a.csv", tmp_path / "b.jsonl") == get_last_difference(before, after)


@given(PAIRS)
def test_swapping_the_files_mirrors_the_answer(pairs):
    before, after = (build_scores(list(side)) for side in zip(*pairs, strict=True))
    one, other = get_last_difference(before, after), get_last_difference(after, before)
    assert (one.interval.lower, one.interval.upper) == (-other.interval.upper, -other.interval.lower)
    one, other = one.summary.change, other.summary.change
    assert (one.rose, one.fell) == (other.fell, other.rose)


@given(PAIRS, st.integers(0, 10_000))
def test_blanking_a_score_never_tightens_a_bound(pairs, index):
    before, after = (list(side) for side in zip(*pairs, strict=True))
    whole = get_last_difference(build_scores(before), build_scores(after)).interval
    after[index % len(after)] = None
    blanked = get_last_difference(build_scores(before), build_scores(after)).interval
    error = 0.02 * (whole.upper - whole.lower)
    assert blanked.lower <= whole.lower + error
    assert blanked.upper >= whole.upper - error
