"""Writers of one run in every format that we read. A run maps each metric's name to a 0 or 1 for every case."""

import json

import polars as pl

from tests.project import harness_formats
from tests.support import write_file


def list_cases(run):
    """Return the id, the question and the value of each metric, for every case of `run`."""
    rows = zip(*run.values(), strict=True)
    return [
        (f"case-{index}", f"What is item {index}?", dict(zip(run, values, strict=True)))
        for index, values in enumerate(rows)
    ]


def write_json(stem, document):
    return write_file(f"{stem}.json", json.dumps(document))


def write_json_lines(stem, rows):
    return write_file(f"{stem}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def write_csv(stem, rows):
    return write_file(f"{stem}.csv", pl.DataFrame(rows).write_csv())


def build_table(run, convert):
    return [
        {"id": case, "question": question, **{name: convert(value) for name, value in values.items()}}
        for case, question, values in list_cases(run)
    ]


def write_parquet_table(stem, run):
    pl.DataFrame(build_table(run, float)).write_parquet(f"{stem}.parquet")
    return f"{stem}.parquet"


def write_workbook(stem, run):
    pl.DataFrame(build_table(run, lambda value: "NY"[value])).write_excel(f"{stem}.xlsx")
    return f"{stem}.xlsx"


def write_score_file(stem, run):
    return write_csv(
        stem,
        [
            {"case_id": case, "criterion": name, "score": value, "score_min": 0, "score_max": 1}
            for case, _, values in list_cases(run)
            for name, value in values.items()
        ],
    )


def write_promptfoo(stem, run):
    rows = []
    for index, (case, question, values) in enumerate(list_cases(run)):
        assertions = [{"type": "javascript", "value": "check(output)", "metric": name} for name in values]
        components = [
            {"pass": True, "score": value, "assertion": assertion}
            for assertion, value in zip(assertions, values.values(), strict=True)
        ]
        rows.append(
            {"testIdx": index, "promptIdx": 0, "provider": {"id": "echo"}, "prompt": {"label": "plain"}}
            | {
                "testCase": {"description": case, "vars": {"q": question}, "assert": assertions},
                "vars": {"q": question},
            }
            | {"success": True, "score": sum(values.values()) / len(values), "namedScores": values}
            | {"failureReason": 0, "gradingResult": {"pass": True, "componentResults": components}}
        )
    return write_json(stem, {"evalId": "e", "results": {"version": 3, "results": rows}, "config": {}})


def write_deepeval(stem, run):
    cases = [
        {"name": case, "input": question, "actualOutput": "So", "success": True}
        | {"metricsData": [{"name": name, "score": value, "evaluationModel": "j"} for name, value in values.items()]}
        for case, question, values in list_cases(run)
    ]
    return write_json(stem, {"testCases": cases, "conversationalTestCases": []})


def write_inspect(stem, run):
    samples = [
        {"id": case, "epoch": 1, "input": question, "target": "A"}
        | {"scores": {name: {"value": value} for name, value in values.items()}}
        for case, question, values in list_cases(run)
    ]
    header = {"task": "t", "model": "own", "dataset": {"samples": len(samples)}, "config": {}}
    return write_json(stem, {"version": 2, "status": "success", "eval": header, "samples": samples})


def write_lm_eval(stem, run):
    return write_json_lines(
        stem,
        [
            {"doc_id": index, "doc": {"id": case}, "doc_hash": f"{index:064x}", "target": "0", "filter": "none"}
            | {"filtered_resps": [], "metrics": list(values), **values}
            for index, (case, _, values) in enumerate(list_cases(run))
        ],
    )


def write_braintrust(stem, run):
    return write_json_lines(
        stem,
        [
            {"id": case, "_xact_id": "1", "root_span_id": case, "span_id": case, "span_attributes": {"type": "eval"}}
            | {"origin": {"id": case}, "input": question, "output": "So", "scores": values}
            for case, question, values in list_cases(run)
        ],
    )


def build_preset_writer(build_row, build_cells, write=write_json_lines):
    """Return a writer whose rows have the cells `build_row(case, question)` and `build_cells(name, value)`."""

    def write_run(stem, run):
        rows = []
        for case, question, values in list_cases(run):
            rows.append(build_row(case, question))
            for name, value in values.items():
                rows[-1] |= build_cells(name, value)
        return write(stem, rows)

    return write_run


def write_pydantic_evals(stem, run):
    cases = [
        {"name": case, "inputs": {"q": question}, "output": "So", "task_duration": 0.5, "assertions": {}}
        | {"scores": {name: {"value": value} for name, value in values.items()}}
        for case, question, values in list_cases(run)
    ]
    return write_json(stem, {"cases": cases, "failures": []})


def write_junit(stem, run):
    """The metric `passed` is the tests' own verdict, and any other is a property."""
    cases = []
    for case, _, values in list_cases(run):
        body = "" if values.pop("passed", 1) else "<failure/>"
        properties = "".join(f'<property name="{name}" value="{value}"/>' for name, value in values.items())
        cases.append(harness_formats.build_junit_case(case, f"<properties>{properties}</properties>{body}"))
    return write_file(f"{stem}.xml", harness_formats.build_junit_report(cases))


def write_harbor(stem, run):
    trials = [harness_formats.build_harbor_trial(case, values) for case, _, values in list_cases(run)]
    return harness_formats.write_harbor_job(stem, trials)


def write_helm(stem, run):
    return write_json(stem, [harness_formats.build_helm_entry(case, values) for case, _, values in list_cases(run)])


WRITERS = {
    "score file": write_score_file,
    "csv": lambda stem, run: write_csv(stem, build_table(run, int)),
    "json lines": lambda stem, run: write_json_lines(stem, build_table(run, bool)),
    "json": lambda stem, run: write_json(stem, build_table(run, lambda value: ["no", "yes"][value])),
    "parquet": write_parquet_table,
    "workbook": write_workbook,
    "promptfoo": write_promptfoo,
    "deepeval": write_deepeval,
    "inspect": write_inspect,
    "lm-eval": write_lm_eval,
    "braintrust": write_braintrust,
    "junit": write_junit,
    "harbor": write_harbor,
    "helm": write_helm,
    "pydantic-evals": write_pydantic_evals,
    "ragas": build_preset_writer(
        lambda _, question: {"user_input": question, "response": "So"}, lambda name, value: {name: value}, write_csv
    ),
    "mlflow": build_preset_writer(
        lambda case, question: {"trace_id": case, "request": question, "state": "OK"},
        lambda name, value: {f"{name}/value": value},
    ),
    "langsmith": build_preset_writer(
        lambda case, question: {"example_id": case, "inputs.question": question},
        lambda name, value: {f"feedback.{name}": value},
        write_csv,
    ),
    "azure": build_preset_writer(
        lambda _, question: {"inputs.query": question}, lambda name, value: {f"outputs.{name}.{name}": value}
    ),
    "phoenix": build_preset_writer(
        lambda _, question: {"input": question},
        lambda name, value: {f"{name}_execution_details": {"status": "COMPLETED"}, f"{name}_score": {"score": value}},
    ),
}
