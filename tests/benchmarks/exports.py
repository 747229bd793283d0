"""Simulated exports of any size: two metrics, the content that each tool keeps beside them, and one bare NaN."""

import json
import math
import random
from collections.abc import Iterator
from pathlib import Path

from tests.benchmarks.data import PROSE, create_once
from tests.support import write_inspect_archive


def create_export(tool, cases, trials=1):
    """With `trials`, as many rows are that many rounds over fewer cases, in conversations of five."""
    suffix, build = _EXPORTS[tool]

    def rows():
        draw = random.Random(0).random
        for n in range(cases):
            score = math.nan if n == cases // 2 else round(draw(), 6)
            trial, case = divmod(n, -(-cases // trials))
            more = {"epoch": trial + 1, "metadata": {"chat": f"chat-{case // 5}"}} if trials > 1 else {}
            yield f"case-{case:018}", f"{PROSE}{case}", score, float(draw() < 0.8), more

    def write_output(out):
        with Path(out).open("wb" if suffix == "eval" else "w") as file:
            if suffix == "eval":
                write_inspect_archive(file, build(rows))
            else:
                lines = (json.dumps(record) + "\n" for record in build(rows))
                file.writelines(lines if suffix == "jsonl" else _iter_json_chunks(build(rows)))

    return create_once(f"{tool.split()[0]}-{cases}{f'x{trials}' * (trials > 1)}.{suffix}", write_output)


def create_sized_export(tool, size, trials=1):
    """An export of about `size` bytes."""
    return create_export(tool, round(size / Path(create_export(tool, 10_000, trials)).stat().st_size * 10_000), trials)


def _iter_json_chunks(value):
    """What `json.dumps` gives, with an iterator as an array that is never held."""
    if isinstance(value, dict):
        for index, (key, item) in enumerate(value.items()):
            yield f"{', ' if index else '{'}{json.dumps(key)}: "
            yield from _iter_json_chunks(item)
        yield "}"
    elif isinstance(value, Iterator):
        yield from (f"{', ' if index else '['}{json.dumps(item)}" for index, item in enumerate(value))
        yield "]"
    else:
        yield json.dumps(value)


def _build_deepeval(rows):
    def build_metric(name, score):
        fixed = {"threshold": 0.5, "reason": PROSE, "strictMode": False, "flaky": False, "evaluationModel": "judge"}
        return {"name": name, "score": score, "success": score > 0.5, **fixed}

    text = {"actualOutput": PROSE, "expectedOutput": PROSE, "success": True, "runDuration": 0.1, "order": 0}
    return {
        "testCases": (
            {"name": c, "input": q, "metricsData": [build_metric("A", a), build_metric("B", b)], **text, **more}
            for c, q, a, b, more in rows()
        )
    }


def _build_promptfoo(rows):
    asserts = [{"type": "llm-rubric", "value": PROSE, "metric": "a"}, {"type": "contains", "value": "x", "metric": "b"}]
    usage = dict.fromkeys(("total", "prompt", "completion", "cached", "numRequests"), 1)
    components = [{"pass": True, "score": 1, "reason": PROSE, "assertion": assertion} for assertion in asserts]
    fixed = {
        "promptIdx": 0,
        "success": True,
        "failureReason": 0,
        "provider": {"id": "m"},
        "response": {"output": PROSE},
    }
    fixed |= {"gradingResult": {"pass": True, "tokensUsed": usage, "componentResults": components}, "tokenUsage": usage}
    results = (
        {
            "score": a,
            "namedScores": {"a": a, "b": b},
            "vars": {"q": q},
            "prompt": {"raw": q, "label": "p"},
            **fixed,
            **more,
        }
        | {"testCase": {"description": c, "vars": {"q": q}, "assert": asserts, "options": {"provider": "judge"}}}
        for c, q, a, b, more in rows()
    )
    return {"evalId": "e", "results": {"version": 3, "results": results}}


def _build_inspect(rows):
    messages = [{"id": "m", "role": role, "content": PROSE} for role in ("user", "assistant")]
    samples = (
        {"id": c, "epoch": 1, "input": q, "target": PROSE, "messages": messages, "total_time": 0.1, **more}
        | {"scores": {"a": {"value": a, "explanation": PROSE}, "b": {"value": "C" if b else "I", "answer": PROSE}}}
        for c, q, a, b, more in rows()
    )
    ids = list({c: None for c, *_ in rows()})
    dataset = {"samples": len(ids), "sample_ids": ids}
    return {"version": 2, "status": "success", "eval": {"dataset": dataset}, "samples": samples}


def _build_lm_eval(rows):
    fixed = {"target": PROSE, "resps": [[PROSE]], "filtered_resps": [PROSE], "filter": "none", "metrics": ["a", "b"]}
    return (
        {
            "doc_id": 0,
            "doc": {"id": c, "question": q, **more.get("metadata", {})},
            "arguments": {"gen_args_0": {"arg_0": q}},
            "a": a,
            "b": b,
            **fixed,
        }
        | dict.fromkeys(("doc_hash", "prompt_hash", "target_hash"), (c[::-1] * 3)[:64])
        for c, q, a, b, more in rows()
    )


def _build_braintrust(rows):
    for c, q, a, b, more in rows():
        name, c = c, f"{c}{more.get('epoch', '')}"
        span = {"root_span_id": c, "_xact_id": "1000", "input": q, "metrics": {"start": 1.5, "end": 2.5}}
        yield {"id": c, "origin": {"id": name}, "output": PROSE, "span_attributes": {"type": "eval"}, **span, **more}
        for name, score in (("a", a), ("b", b)):
            yield {
                "id": c + name,
                "span_parents": [c],
                "scores": {name: score},
                "span_attributes": {"type": "score"},
                **span,
            }


_EXPORTS = {
    "deepeval": ("json", _build_deepeval),
    "promptfoo": ("json", _build_promptfoo),
    "inspect": ("json", _build_inspect),
    "inspect .eval": ("eval", _build_inspect),
    "lm-eval": ("jsonl", _build_lm_eval),
    "braintrust": ("jsonl", _build_braintrust),
}
TOOLS = tuple(_EXPORTS)
