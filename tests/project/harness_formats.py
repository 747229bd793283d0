"""Writers of simulated results of test runners and harnesses. `verdicts` has 1, 0, or None for a crash, by case."""

import json
from pathlib import Path

from tests.support import write_file

CANARY = "What is the SECRET answer?"


def build_junit_case(name, body="", class_name="tests.test_shop"):
    return f'<testcase classname="{class_name}" name="{name}" time="0.5">{body}</testcase>\n'


def build_junit_report(cases, attributes='name="pytest"'):
    return f'<?xml version="1.0"?>\n<testsuites><testsuite {attributes}>\n{"".join(cases)}</testsuite></testsuites>\n'


def write_junit(stem, verdicts, start=0):
    bodies = {1: "", 0: f'<failure message="{CANARY}"/>', None: f"<error>{CANARY}</error>"}
    cases = (build_junit_case(f"test_{index}", bodies[verdict]) for index, verdict in enumerate(verdicts, start))
    return write_file(f"{stem}.xml", build_junit_report(cases))


def write_swebench(stem, verdicts, start=0):
    report = {"total_instances": len(verdicts)}
    for key, expected in (("resolved_ids", 1), ("unresolved_ids", 0), ("error_ids", None)):
        report[key] = [f"shop__cart-{index}" for index, verdict in enumerate(verdicts, start) if verdict == expected]
    return write_file(f"{stem}.json", json.dumps(report))


def build_episode(task_id, verdict, trial=0):
    info = {"error": CANARY} if verdict is None else {"task": {"instruction": f"{CANARY} {task_id}"}}
    trajectory = [{"role": "user", "content": CANARY}]
    return {"task_id": task_id, "reward": float(verdict or 0), "info": info, "traj": trajectory, "trial": trial}


def write_tau_bench(stem, verdicts, start=0):
    return write_file(f"{stem}.json", json.dumps([build_episode(*pair) for pair in enumerate(verdicts, start)]))


def build_simulations(verdicts, start=0):
    simulations = [
        {"task_id": str(index), "trial": 0, "duration": 2.0, "agent_cost": 0.25}
        | {"termination_reason": "infrastructure_error" if verdict is None else "user_stop"}
        | {"reward_info": None if verdict is None else {"reward": float(verdict), "reward_basis": ["DB"]}}
        | {"messages": [{"role": "user", "content": CANARY}]}
        for index, verdict in enumerate(verdicts, start)
    ]
    tasks = [{"id": simulation["task_id"], "user_scenario": {"instructions": CANARY}} for simulation in simulations]
    return {"info": {"num_trials": 1, "user_info": {}}, "tasks": tasks, "simulations": simulations}


def write_tau2_bench(stem, verdicts, start=0):
    return write_file(f"{stem}.json", json.dumps(build_simulations(verdicts, start)))


def build_harbor_trial(task_name, rewards, exception=None):
    return {
        "task_name": task_name,
        "trial_name": f"{task_name}__a1",
        "task_checksum": task_name,
        "agent_info": {"name": "agent", "model_info": {"name": "model"}},
        "agent_result": {"n_input_tokens": 5, "n_output_tokens": 2, "cost_usd": 0.25},
        "agent_execution": {"started_at": "2027-01-04T10:00:00Z", "finished_at": "2027-01-04T10:00:02.500000Z"},
        "verifier_result": rewards and {"rewards": rewards},
        "exception_info": exception and {"exception_type": exception, "exception_message": CANARY},
    }


def write_harbor_job(stem, trials):
    for index, trial in enumerate(trials):
        Path(stem, f"trial-{index}").mkdir(parents=True, exist_ok=True)
        write_file(f"{stem}/trial-{index}/result.json", json.dumps(trial, indent=4))
    write_file(f"{stem}/result.json", json.dumps({"n_total_trials": len(trials)}))
    return stem


def write_harbor(stem, verdicts, start=0):
    outcomes = {1: [{"reward": 1}], 0: [{"reward": 0}, "AgentTimeoutError"], None: [None, "RuntimeError"]}
    trials = [build_harbor_trial(f"task-{index}", *outcomes[verdict]) for index, verdict in enumerate(verdicts, start)]
    return write_harbor_job(stem, trials)


def write_terminal_bench(stem, verdicts, start=0):
    results = [
        {"id": f"{stem}-{index}", "task_id": f"task-{index}", "instruction": CANARY}
        | {"is_resolved": None if verdict is None else bool(verdict)}
        | {"failure_mode": "unknown_agent_error" if verdict is None else "unset"}
        for index, verdict in enumerate(verdicts, start)
    ]
    return write_file(f"{stem}.json", json.dumps({"id": stem, "results": results}))


def build_helm_entry(instance_id, means, trial=0, split="test", perturbation=None):
    context = {"perturbation": {"name": perturbation, "robustness": True}} if perturbation else {}
    stats = [
        {"name": {"name": name, "split": split, **context}} | ({"count": 0} if mean is None else {"mean": mean})
        for name, mean in means.items()
    ]
    return {"instance_id": instance_id, **context, "train_trial_index": trial, "stats": stats}


def write_helm(stem, verdicts, start=0):
    entries = [
        build_helm_entry(f"id{index}", {"num_references": 4, "exact_match": verdict})
        for index, verdict in enumerate(verdicts, start)
    ]
    return write_file(f"{stem}.json", json.dumps(entries))


HARNESSES = {
    "junit": ("junit", "passed", write_junit),
    "swebench": ("swebench", "resolved", write_swebench),
    "tau-bench": ("tau-bench", "reward", write_tau_bench),
    "tau2-bench": ("tau-bench", "reward", write_tau2_bench),
    "harbor": ("harbor", "reward", write_harbor),
    "terminal-bench": ("harbor", "resolved", write_terminal_bench),
    "helm": ("helm", "exact_match", write_helm),
}
"""The value of --from, the criterion and the writer of each format."""
