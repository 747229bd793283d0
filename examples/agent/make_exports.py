"""Simulate a support agent on 180 scenarios of two tasks each, with three trials of every task.

The new model is better overall, but breaks refunds, and costs about a third more.
"""

import random
from pathlib import Path

SEED = 1
SCENARIOS = 180
GAINS = {"accounts": 0.9, "billing": 1.1, "orders": 1.0, "refunds": -2.2, "shipping": 1.2}
HEADER = "case_id,trial,group,slice_topic,criterion,passed,amount,unit"

if __name__ == "__main__":
    rng = random.Random(SEED)
    scenarios = [(rng.gauss(0.4, 0.5), rng.lognormvariate(0, 0.3)) for _ in range(SCENARIOS)]
    for name, is_new in (("before", False), ("after", True)):
        lines = [HEADER]
        for number, (ease, length) in enumerate(scenarios, 1):
            topic = list(GAINS)[number % len(GAINS)]
            for task, trial in ((task, trial) for task in "ab" for trial in (1, 2, 3)):
                case = f"s{number:03}{task},{trial},s{number:03},{topic}"
                solved = ease + is_new * GAINS[topic] + rng.gauss(0, 0.8) > 0
                cost = (0.04 if is_new else 0.03) * length * rng.lognormvariate(0, 0.2)
                seconds = (9 if is_new else 11) * length * rng.lognormvariate(0, 0.2)
                lines += [f"{case},solved,{str(solved).lower()},,", f"{case},cost,,{cost:.4f},USD"]
                lines.append(f"{case},latency,,{seconds:.1f},s")
        Path(__file__).with_name(f"{name}.csv").write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")
