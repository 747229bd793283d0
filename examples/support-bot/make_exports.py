"""Simulate a support bot on 48 questions: ten runs of main, a pull request that breaks three cases, and its fix."""

import csv
import random
from pathlib import Path

SEED = 3
MAIN_RUN_COUNT = 10
PRODUCTS = ("lamp", "desk", "chair", "kettle", "rug", "mirror", "sofa", "clock", "fan", "shelf", "vase", "bed")
TOPICS = {
    "shipping": ("When will my {} ship?", "Within 2 days."),
    "refunds": ("Can I return my {}?", "Within 30 days."),
    "warranty": ("Is my {} under warranty?", "For 2 years."),
    "billing": ("Can I pay for my {} later?", "In 3 payments."),
}
FLAKY_CASES = {"shipping-04", "shipping-09", "warranty-02", "billing-06", "billing-11"}
FLAKY_PASS_RATE = 0.6
FLAKY_ANSWERS = ("Please ask our staff.", "It depends.", "I am not sure.", "See our website.")
BROKEN_CASES = frozenset({"refunds-03", "refunds-07", "refunds-10"})
BROKEN_ANSWER = "No documents found."


def write_run(name: str, rng: random.Random, broken_cases: frozenset[str] = frozenset()) -> None:
    """Write `name`.csv, in which `broken_cases` fail and each of FLAKY_CASES passes with FLAKY_PASS_RATE."""
    with Path(__file__).with_name(f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["id", "question", "answer", "correct"])
        for topic, (question, expected_answer) in TOPICS.items():
            for number, product in enumerate(PRODUCTS, 1):
                case_id, answer = f"{topic}-{number:02}", expected_answer
                if case_id in broken_cases:
                    answer = BROKEN_ANSWER
                elif case_id in FLAKY_CASES and rng.random() >= FLAKY_PASS_RATE:
                    answer = rng.choice(FLAKY_ANSWERS)
                verdict = "pass" if answer == expected_answer else "fail"
                writer.writerow([case_id, question.format(product), answer, verdict])


if __name__ == "__main__":
    generator = random.Random(SEED)
    for run_number in range(1, MAIN_RUN_COUNT + 1):
        write_run(f"main-{run_number:02}", generator)
    write_run("pull-request", generator, BROKEN_CASES)
    write_run("fixed", generator)
