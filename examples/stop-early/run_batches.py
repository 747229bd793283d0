"""Score a simulated model in batches, until the gate decides."""

import random

import polars as pl

import oloproof

SUITE = [f"question-{number:04}" for number in range(5000)]


def score(ids: list[str], skill: float) -> pl.DataFrame:
    """Your eval goes here. This one is simulated: each question has a difficulty, and each model some luck."""
    passed = [random.Random(case).random() + random.Random(f"{case} {skill}").gauss(0, 0.2) < skill for case in ids]
    return pl.DataFrame({"case_id": ids, "criterion": "correct", "passed": passed})


if __name__ == "__main__":
    baseline = score(SUITE, skill=0.6)
    batches: list[pl.DataFrame] = []
    done = 0
    size: int | None = 100
    while size:
        ids = oloproof.sample(baseline, size=size)
        batches.append(score(ids[done:], skill=0.68))
        report = oloproof.compare(baseline, pl.concat(batches), policy="growing.yaml")
        done, size = len(ids), report.next_size
        print(f"After {done:,} cases: exit {report.exit_code}")
    print(report.to_text())
    raise SystemExit(report.exit_code)
