"""Simulate a support assistant on 150 questions, before and after a prompt change.

Nothing here is real: a seeded generator plays the assistant, the judge and the people.

    python make_exports.py                 write before.csv, after.csv and simulated-labels.csv
    python make_exports.py --fill SHEET    fill in a sheet from `oloproof labels export` with simulated labels
"""

import argparse
import csv
import hashlib
import random
from collections.abc import Iterable, Sequence
from pathlib import Path

SEED = 1
CASES = 150
PASS_MARK = 0.7
JUDGE = "simulated-judge", "1"
HEADER = "case_id", "criterion", "score", "passed", "score_min", "score_max", "judge", "judge_version"
HERE = Path(__file__).parent


def write(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def on_scale(value: float) -> float:
    return round(min(1.0, max(0.0, value)), 2)


def simulate() -> None:
    rng = random.Random(SEED)
    ease = [rng.gauss(0.72, 0.14) for _ in range(CASES)]
    labels: list[Sequence[object]] = [("run_id", "case_id", "criterion", "score", "passed", "labelled_by")]
    for name, gain in (("before", 0.0), ("after", 0.02)):
        scores: list[Sequence[object]] = [HEADER]
        people: list[tuple[object, ...]] = []
        for number, typical in enumerate(ease, 1):
            case, quality = f"question-{number:03}", typical + gain + rng.gauss(0, 0.14)
            judged, labelled = (on_scale(quality + rng.gauss(0, 0.035)) for _ in range(2))
            scores.append((case, "faithfulness", judged, "", 0, 1, *JUDGE))
            scores.append((case, "faithfulness_passed", "", str(judged >= PASS_MARK).lower(), "", "", *JUDGE))
            people.append((case, "faithfulness", labelled, ""))
            people.append((case, "faithfulness_passed", "", "pass" if labelled >= PASS_MARK else "fail"))
        write(HERE / f"{name}.csv", scores)
        run_id = "run_" + hashlib.sha256((HERE / f"{name}.csv").read_bytes()).hexdigest()[:16]
        labels += [(run_id, *row, "simulated") for row in people]
    write(HERE / "simulated-labels.csv", labels)


def fill(sheet: Path) -> None:
    with (HERE / "simulated-labels.csv").open(encoding="utf-8") as file:
        labels = {(row["run_id"], row["case_id"], row["criterion"]): row for row in csv.DictReader(file)}
    with sheet.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    filled = [row | labels[row["run_id"], row["case_id"], row["criterion"]] for row in rows]
    write(sheet, [list(rows[0]), *([row[column] for column in rows[0]] for row in filled)])
    print(f"Filled {len(rows)} rows with simulated labels.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fill", metavar="SHEET", type=Path)
    sheet = parser.parse_args().fill
    fill(sheet) if sheet else simulate()
