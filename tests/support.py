"""The builders and lookups that the tests share."""

import csv
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

from oloproof.analysis import clusters
from oloproof.analysis.bounds import BoundedValue
from oloproof.analysis.estimators import choose_cap
from oloproof.analysis.value_arrays import ValueArrays
from oloproof.model.summary import SampleSummary
from oloproof.stats.frequency_tables import build_table

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
HEADER = ["case_id", "criterion", "score", "passed", "score_min", "score_max", "judge", "judge_version"]
COMMAND = [sys.executable, "-m", "oloproof"]
SOAK = int(os.environ.get("OLOPROOF_SOAK") or 0)
"""Set by `make soak`: the seconds of fuzzing for each parser."""


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def error_code(self):
        """The code of the error, for a command that was run with `--json`."""
        return self.json["error"]["code"]

    @property
    def difference(self):
        return self.json["comparisons"][0]["differences"][0]

    @property
    def metrics(self):
        return {metric["criterion"]: metric for metric in self.json["runs"][0]["metrics"]}

    @property
    def decisions(self):
        return [(decision["state"], *decision["reasons"]) for decision in self.json["decisions"]]


def get_shared_path(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is not here")
    return path


def run_process(*arguments, command=COMMAND, **options):
    completed = subprocess.run([*command, *map(str, arguments)], capture_output=True, timeout=120, **options)
    result = CommandResult(completed.returncode, completed.stdout.decode(), completed.stderr.decode())
    assert "Traceback" not in result.err, result.err
    return result


def write_file(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def write_rows(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    return name


def read_rows(name):
    with Path(name).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def build_score_rows(values, criterion="m", scale=None, judge="", version=""):
    """Scores if there is a scale, else verdicts. `values` is a list, or a dict by case id."""
    by_id = values if isinstance(values, dict) else {f"c{n}": value for n, value in enumerate(values, 1)}
    if scale:
        return [[case, criterion, value, "", *scale, judge, version] for case, value in by_id.items()]
    word = {None: "", 1: "true", 0: "false"}
    return [[case, criterion, "", word[value], "", "", judge, version] for case, value in by_id.items()]


def write_score_file(name, values, **options):
    return write_rows(name, [HEADER, *build_score_rows(values, **options)])


def write_trial_file(name, cases, **options):
    """`cases` has a list of values for each case."""
    rows = (
        [*row, trial]
        for n, values in enumerate(cases, 1)
        for trial, value in enumerate(values, 1)
        for row in build_score_rows({f"c{n}": value}, **options)
    )
    return write_rows(name, [[*HEADER, "trial"], *rows])


def write_policy(*rules, name="p.yaml", **keys):
    """Each rule is the inside of a YAML mapping; `id` and `metric` are filled in."""
    keys = {"require_validated_evaluators": "false", **keys}
    lines = [f"{key}: {value}" for key, value in keys.items()]
    for number, rule in enumerate(rules, 1):
        lines += ["rules:"] * (number == 1)
        lines.append(f"  - {{id: r{number}, {'' if 'metric:' in rule else 'metric: m, '}{rule}}}")
    return write_file(name, "\n".join(lines) + "\n")


def build_summary(values, low, high, floors=(), ceilings=()):
    known, mean = build_table(values)
    gaps = [build_table(side)[0] for side in (floors, ceilings)]
    return SampleSummary(low, high, len(values), len(floors), mean, known, *gaps, len(floors))


def assert_near(actual, lower, upper, share=0.02):
    """Each end is within `share` of the exact interval's width."""
    bounds = (actual["lower"], actual["upper"]) if isinstance(actual, dict) else (actual.lower, actual.upper)
    assert bounds == pytest.approx((lower, upper), abs=share * (upper - lower))


def fill_sheet(sheet, label, out=None):
    """Simulate people: `label(row)` gives each row's cell."""
    rows = read_rows(sheet)
    column = "passed" if "passed" in rows[0] else "score"
    return write_rows(out or sheet, [list(rows[0]), *((row | {column: label(row)}).values() for row in rows)])


def build_inspect_archive(log):
    buffer = io.BytesIO()
    write_inspect_archive(buffer, log)
    return buffer.getvalue()


def write_inspect_archive(file, log):
    """An Inspect log as the members of an `.eval` file."""
    shortened = []
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, sample in enumerate(log["samples"]):
            archive.writestr(zipfile.ZipInfo(f"samples/{number}.json"), json.dumps(sample), zipfile.ZIP_DEFLATED)
            shortened.append(json.dumps(sample | {"input": sample["input"][:12]}))
        archive.writestr(zipfile.ZipInfo("summaries.json"), f"[{', '.join(shortened)}]")
        archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(log | {"samples": None}))


def read_stored_text(store=".oloproof"):
    """The text of every stored value, in lower case."""
    files = [path for path in Path(store).rglob("*") if path.is_file()]
    texts = (pl.read_parquet(path).write_csv() if path.suffix == ".parquet" else path.read_text() for path in files)
    return "".join(texts).lower()


def summarize_values(values, low, high, groups=None):
    """Return the summary of one value per case, NaN where it is missing."""
    rows = pl.DataFrame({"value": pl.Series(values, dtype=pl.Float64, nan_to_null=True)}).with_row_index("key")
    rows = rows if groups is None else rows.with_columns(group=pl.Series(groups, dtype=pl.UInt32))
    return clusters.summarize_bounded(
        ValueArrays.from_rows(rows, BoundedValue.from_value(pl.col("value"), low, high)), low, high
    )


def summarize_amount_change(before, after, cap=None):
    cap = choose_cap(max(*before, *after), cap)
    sides = [BoundedValue.from_value(pl.col(side), 0, cap) for side in ("before", "after")]
    values = ValueArrays.from_rows(pl.DataFrame({"before": before, "after": after}), sides[1] - sides[0], sides[0])
    return clusters.summarize_amounts(values, cap)


def load_public_scores(name, metrics, **columns):
    """A wide table of the public data as a score file. `metrics` has each one's other cells."""
    table = pl.read_csv(get_shared_path(f"public-data/{name}.csv"), schema_overrides={"id": pl.String})
    rows = (
        table.select(
            case_id="id",
            criterion=pl.lit(metric),
            **columns,
            **{key: pl.col(metric) if cell is None else pl.lit(cell) for key, cell in cells.items()},
        )
        for metric, cells in metrics.items()
    )
    return pl.concat(rows, how="diagonal_relaxed")
