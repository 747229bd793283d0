"""Simulated inputs: shuffled rows, ids of 23 characters, six-decimal scores, and a judge on every row."""

from pathlib import Path

import numpy as np
import polars as pl

from tests.support import HEADER

PROSE = "The quick answer to this question runs to about one line of ordinary English text. "


def build_scores(cases, side, criteria=2):
    """Even criteria are scores, and odd ones verdicts. Side 0 is the baseline."""
    shared, run_rng = np.random.default_rng(cases), np.random.default_rng([cases, side])
    ids = "case-" + pl.Series(shared.integers(10**17, 10**18, cases)).cast(pl.String)
    ease, blocks = shared.beta(6, 2, cases), []
    for number in range(criteria):
        score = np.clip(ease + bool(side) * 0.1 / cases**0.5 + run_rng.normal(0, 0.1, cases), 0, 1).round(6)
        cells = {"passed": score > 0.7} if number % 2 else {"score": score, "score_min": 0, "score_max": 1}
        blocks.append(pl.DataFrame({"case_id": ids, "criterion": f"faithfulness_{number}", **cells}))
    rows = pl.concat(blocks, how="diagonal").with_columns(judge=pl.lit("judge-model"), judge_version=pl.lit("2026-10"))
    return rows.select(HEADER).sample(fraction=1, shuffle=True, seed=side)


def create_once(name, write):
    if not Path(name).exists():
        write("partial")
        Path("partial").rename(name)
    return name


def create_score_files(cases, suffix="csv", criteria=2, sides=2):
    write = {"csv": pl.DataFrame.write_csv, "jsonl": pl.DataFrame.write_ndjson, "parquet": pl.DataFrame.write_parquet}
    return [
        create_once(
            f"{cases}x{criteria}-{side}.{suffix}",
            lambda out, side=side: write[suffix](build_scores(cases, side, criteria), out),
        )
        for side in range(sides)
    ]


def create_shaped_files(cases, shape):
    """Two files with as many rows as the flat ones of `cases`, and one more thing about them."""
    number = pl.col("case_id").str.tail(9).cast(pl.Int64)
    is_score = pl.col("score").is_not_null()
    columns = {
        "groups": [
            pl.format("conversation-{}", number % max(cases // 10, 1)).alias("group"),
            pl.format("topic-{}", number // 1000 % 20).alias("slice_topic"),
        ],
        "trials": [
            pl.format("case-{}", (pl.col("case_id").rank("dense") - 1) // 5).str.pad_end(23, "x").alias("case_id"),
            ((pl.col("case_id").rank("dense") - 1) % 5).alias("trial"),
        ],
        "amounts": [
            (pl.col("score") * 3).exp().round(3).alias("amount"),
            pl.when(is_score).then(pl.lit("s")).alias("unit"),
            pl.when(~is_score).then(pl.col("score", "score_min", "score_max", "judge", "judge_version")),
        ],
    }[shape]
    return [
        create_once(
            f"{cases}-{shape}-{side}.csv",
            lambda out, side=side: build_scores(cases, side).with_columns(columns).write_csv(out),
        )
        for side in range(2)
    ]


def create_tables(cases):
    """The scores of `files`, as tables with a question and a column for each metric."""

    def write_output(out, side):
        scores = build_scores(cases, side).drop_nulls("score")
        metrics = {"faithfulness_0": "score", "faithfulness_1": pl.col("score") > 0.7}
        scores.select(id="case_id", question=pl.lit(PROSE), **metrics).write_csv(out)

    return [
        create_once(f"table-{cases}-{side}.csv", lambda out, side=side: write_output(out, side)) for side in range(2)
    ]


def create_workbooks(paths):
    def write_output(out, path):
        with Path(out).open("wb") as file:
            pl.read_csv(path).write_excel(file)

    return [create_once(f"{path}.xlsx", lambda out, path=path: write_output(out, path)) for path in paths]


def create_part_directories(cases):
    """The scores of `files`, in eight parts each, as Spark writes them."""

    def write_output(out, side):
        Path(out).mkdir()
        for number, rows in enumerate(build_scores(cases, side).iter_slices(-(-cases // 4))):
            rows.write_parquet(Path(out, f"part-{number:05}.snappy.parquet"), compression="snappy")
        Path(out, "_SUCCESS").touch()

    return [create_once(f"parts-{cases}-{side}", lambda out, side=side: write_output(out, side)) for side in range(2)]


def rewrite_files(paths, suffix, change):
    return [
        create_once(f"{path}.{suffix}", lambda out, p=path: Path(out).write_bytes(change(Path(p).read_bytes())))
        for path in paths
    ]


def create_policy(name="policy.yaml", level=0.95, kind="superiority", growing=False):
    rules = "".join(f"  - {{id: r{n}, kind: {kind}, metric: faithfulness_{n}}}\n" for n in range(2))
    keys = f"confidence_level: {level}\nrequire_validated_evaluators: false\n" + "growing: true\n" * growing
    Path(name).write_text(f"version: 1\n{keys}rules:\n{rules}")
    return name
