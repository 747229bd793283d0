"""Simulate a baseline and four candidate prompts on 400 cases that code checks. Only prompt-c is truly better."""

import random
from pathlib import Path

SEED = 2
GAINS = {"baseline": 0.0, "prompt-a": 0.0, "prompt-b": 0.0, "prompt-c": 0.12, "prompt-d": -0.03}

if __name__ == "__main__":
    rng = random.Random(SEED)
    ease = [rng.gauss(0.15, 0.3) for _ in range(400)]
    for name, gain in GAINS.items():
        verdicts = (str(typical + gain + rng.gauss(0, 0.15) > 0).lower() for typical in ease)
        rows = (f"task-{number:03},tests_pass,{verdict}\n" for number, verdict in enumerate(verdicts, 1))
        text = "case_id,criterion,passed\n" + "".join(rows)
        Path(__file__).with_name(f"{name}.csv").write_text(text, encoding="utf-8", newline="\n")
