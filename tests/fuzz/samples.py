"""Small inputs that use every field that an importer reads, so that a mutation can reach any of them."""

import json

import polars as pl

from tests.support import FIXTURES

CASES = [(f"c{n // 2}", n % 2 + 1, [1, 0, 1, 1, 0, 0, 1, 0][n]) for n in range(8)]
"""The id, trial and score of each row."""
FIELDS = {"group": "doc", "slices": ["about.topic"], "amounts": ["steps"]}

POLICY = b"""version: 1
confidence_level: 0.9
block_on: [FAIL, missing_could_change_outcome]
warn_on: [INSUFFICIENT_EVIDENCE]
unseen_groups: like_these
max_suite_change: 0.1
growing: false
deterministic: [ok]
families: [{id: f, rules: [a, b], correction: holm}]
rules:
  - {id: a, metric: ok, kind: no_regression, margin: 0.1, max_missing_fraction: 0.5, warn_only: true}
  - {id: b, metric: ok, min: 0.5, trials: pass^2, where: {topic: law}, min_support: 1}
  - {id: c, metric: ok, max_new_failures: 1, trials: pass@2}
  - {id: d, metric: tone, kind: superiority, per: topic, direction: min}
  - {id: e, metric: tone, kind: equivalence, margin: 1, average_over: topic}
  - {id: g, metric: wait, kind: non_inferiority, margin: 10%}
  - {id: h, metric: wait, max: 2.5, quantile: 0.95}
"""


def encode_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def build_metadata(case):
    return {"doc": f"d{int(case[1]) // 2}", "about": {"topic": ["law", "tax"][int(case[1]) % 2]}, "steps": 3}


def build_structured_scores():
    """Return a score file with trials, groups, slices and amounts."""
    return pl.DataFrame(
        {"case_id": case, "trial": trial, "group": build_metadata(case)["doc"]}
        | {"slice_topic": build_metadata(case)["about"]["topic"], **cells}
        for case, trial, score in CASES
        for cells in (
            {"criterion": "ok", "passed": bool(score)},
            {"criterion": "tone", "score": score + trial, "score_min": 1, "score_max": 5, "judge": "j"},
            {"criterion": "wait", "amount": trial / 4, "unit": "s"},
        )
    )


def build_table_rows():
    return [
        {"id": case, "trial": trial, "question": f'Why, "{case}"?', "answer": "So", "expected": "Thus"}
        | {"Tone (1-5)": score + trial, "ok": ["fail", "pass"][score], "scores": {"f1": score / 2}}
        | {"latency_ms": 40, "error": "broke" if (case, trial) == ("c3", 2) else None, **build_metadata(case)}
        for case, trial, score in CASES
    ]


def build_preset_rows():
    """Return the rows of each tool's table. A cell's object is a Python literal in CSV, as pandas writes it."""

    def build_row(tool, case, score):
        question = f"Why {case}?"
        return {
            "ragas": {"user_input": question, "retrieved_contexts": ["x"], "response": "So", "f(mode=f1)": score},
            "mlflow": {"trace_id": "t", "tags": {"case_id": case}, "request": {"q": question}, "response": "So"}
            | {"state": "OK", "execution_duration": 40, "m/value": ["no", "yes"][score], "m/rationale": "x"},
            "langsmith": {"example_id": case, "inputs.question": question, "outputs.answer": "So", "error": None}
            | {"feedback.m": score, "execution_time": 0.5},
            "phoenix": {"input": question, "output": "So", "m_execution_details": {"status": "COMPLETED"}}
            | {"m_score": {"score": score, "direction": "maximize", "explanation": "x"}},
            "azure": {"inputs.query": question, "inputs.response": "So", "outputs.m.m": score, "outputs.m.gpt_m": score}
            | {"outputs.m.m_result": ["fail", "pass"][score], "outputs.m.m_threshold": 1, "outputs.latency": 2},
            "pydantic-evals": {"name": case, "inputs": {"q": question}, "output": "So", "task_duration": 0.5}
            | {"scores": {"m": {"value": score}}, "assertions": {"ok": {"value": True}}, "metrics": {"calls": 2}},
        }[tool]

    tools = ("ragas", "mlflow", "langsmith", "phoenix", "azure", "pydantic-evals")
    return {tool: [build_row(tool, case, score) for case, _, score in CASES] for tool in tools}


def build_promptfoo_export():
    first = json.loads((FIXTURES / "exports/promptfoo.jsonl").read_text().splitlines()[0])
    checks = [*first["testCase"]["assert"], {"type": "equals", "value": "{{q}}", "threshold": 0.5}]
    rows = [
        first
        | {"testIdx": index, "score": score, "success": bool(score), "namedScores": {"Helpfulness": score}}
        | {"latencyMs": 40, "cost": 0.5, "response": {"output": "So", "cached": False, "tokenUsage": {"total": 7}}}
        | {"testCase": first["testCase"] | {"description": case, "assert": checks, "metadata": build_metadata(case)}}
        for index, (case, _, score) in enumerate(CASES[:4])
    ]
    rows[0]["testCase"]["metadata"]["conversationId"] = "chat"
    return {"results": {"version": 3, "results": rows}, "config": {"defaultTest": {"vars": {}}}} | {
        "runtimeOptions": {"repeat": 2}
    }


def build_deepeval_export():
    def build_test_case(case, score):
        metric = {"name": "Tone", "threshold": 0.5, "success": bool(score), "score": score, "evaluationModel": "j"}
        usage = {"completionTime": 1, "tokenCost": 0.5, "inputTokenCount": 5, "outputTokenCount": 2}
        return {
            "name": case,
            "metricsData": [metric],
            "metadata": build_metadata(case),
            "tags": ["kind:a", "hard"],
            **usage,
        }

    content = {"input": "Why?", "actualOutput": "So", "expectedOutput": "Thus"}
    turns = {"scenario": "Ask", "turns": [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "So"}]}
    return {
        "testCases": [build_test_case(case, score) | content for case, _, score in CASES[:4]],
        "conversationalTestCases": [build_test_case(case, score) | turns for case, _, score in CASES[4:]],
    }


def build_inspect_log():
    usage = {"total_tokens": 10, "total_cost": 0.5}
    events = [{"event": "model", "model": "own", "output": {"usage": usage}}]
    events += [{"event": "span_begin", "type": "scorers", "working_start": 2}]
    samples = [
        {"id": case, "epoch": trial, "input": f"Why {case}?", "choices": ["a", "b"], "target": "A"}
        | {"output": {"choices": [{"message": {"content": "So"}}]}, "metadata": build_metadata(case), "events": events}
        | {"scores": {"m": {"value": "IC"[score]}, "n": {"value": {"a": score}}}}
        | {"working_time": 5, "model_usage": {"own": usage}}
        for case, trial, score in CASES[:4]
    ]
    scorer = {"name": "m", "options": {"model": "j"}, "metrics": [{"name": "stderr", "options": {"cluster": "doc"}}]}
    header = {"model": "own", "dataset": {"samples": 2, "sample_ids": ["c0", "c1"]}, "scorers": [scorer, {"name": "n"}]}
    reduced = [{"scorer": "m", "reducer": "max", "samples": [{"sample_id": f"c{n}", "value": 1} for n in range(2)]}]
    config = {"epochs": 2, "epochs_reducer": ["mean", "max"]}
    return {"status": "success", "eval": header | {"config": config}, "samples": samples, "reductions": reduced}


def build_lm_eval_output():
    """Return the samples of a task, and the results file of its run."""
    samples = [
        {
            "doc_id": index,
            "doc": {"id": case, **build_metadata(case)},
            "doc_hash": case,
            "filter": "none",
            "target": "0",
        }
        | {"arguments": {f"gen_args_{n}": {"arg_0": "Why?", "arg_1": f" {n}"} for n in range(2)}}
        | {"resps": [[["-1.5", "False"]], [["-2", "False"]]], "metrics": ["acc"], "acc": score}
        for index, (case, _, score) in enumerate(CASES[::2])
    ]
    config = {"metric_list": [{"metric": "acc", "aggregation": "mean"}], "filter_list": [{"name": "none"}]}
    return samples, {
        "results": {name: {"acc,none": 0.75} for name in ("all", "a")},
        "group_subtasks": {"all": ["a"], "a": []},
        "configs": {"a": config | {"process_results": "x", "repeats": 1}},
        "higher_is_better": {"a": {"acc": True}},
        "n-samples": {"a": {"original": 4, "effective": 4}},
    }


def build_braintrust_events():
    return [
        {"id": f"{index}{span['span_attributes']['type']}", "_xact_id": "1", "root_span_id": f"{index}", **span}
        for index, (case, _, score) in enumerate(CASES[:4])
        for span in (
            {"span_attributes": {"type": "eval"}, "origin": {"id": case}, "input": "Why?", "output": "So"}
            | {"metadata": build_metadata(case), "tags": ["kind:a"], "scores": {"m": score}},
            *(
                {"span_attributes": {"name": kind, "type": kind}, "span_parents": [f"{index}"]}
                | {"metrics": {"start": 0, "end": 2, "tokens": 7, "estimated_cost": 0.5}}
                for kind in ("task", "llm")
            ),
        )
    ]
