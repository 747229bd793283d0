"""For each reader: a valid input, and the function that reads it from the file `input`."""

import gzip
import io
import json
import shutil
from functools import partial
from pathlib import Path

import polars as pl

import oloproof
from tests.fuzz import pairwise_samples, samples
from tests.project import harness_formats
from tests.support import (
    FIXTURES,
    HEADER,
    build_inspect_archive,
    build_score_rows,
    write_file,
    write_rows,
    write_score_file,
)

OLD = FIXTURES / "format-1"


def is_accepted(read):
    """Call `read` on the file `input`, and return whether the input was accepted."""
    shutil.rmtree("fuzzed", ignore_errors=True)
    try:
        read("input")
    except oloproof.InputError as error:
        str(error).encode()
        return False
    return True


def import_scores(path, **options):
    report = oloproof.import_scores(path, store="fuzzed", **options)
    report.to_text().encode()
    return report


def import_with_content(path, **options):
    """Import `path`, then export a label sheet with its content, which requires a file with the same bytes."""
    criteria = import_scores(path, **options).runs[-1].run.criteria
    Path("drawn.csv").unlink(missing_ok=True)
    name = min(criteria, key=lambda name: criteria[name].is_amount)
    oloproof.export_labels("latest", criterion=name, sample=9, out="drawn.csv", with_files=path, store="fuzzed")


def import_with_texts(path, **options):
    """Import `path` and read the text of its cases, which a harness may have too little of for a label sheet."""
    oloproof.import_scores(path, with_files=path, store="fuzzed", **options).to_html().encode()


def build_harness_targets():
    """Return a target for each format of a test runner or a harness, named for its value of --from."""
    contents = {
        f"{tool} {name}": Path(write("sample", [1, 0, None])).read_bytes()
        for name, (tool, _, write) in harness_formats.HARNESSES.items()
        if name not in ("harbor", "junit")
    }
    contents["harbor harbor"] = json.dumps(harness_formats.build_harbor_trial("a", {"reward": 1})).encode()
    contents["junit junit"] = (FIXTURES / "harnesses/pytest.xml").read_bytes()
    return {name: (data, partial(import_with_texts, from_tool=name.split()[0])) for name, data in contents.items()}


def import_lm_eval_results(path):
    Path("run").mkdir(exist_ok=True)
    write_file("run/samples_a.jsonl", samples.encode_json_lines(samples.build_lm_eval_output()[0]))
    shutil.copy(path, "run/results_1.json")
    import_with_content("run", from_tool="lm-eval")


def import_parts(path):
    Path("parts").mkdir(exist_ok=True)
    samples.build_structured_scores().tail(12).write_parquet("parts/part-0.parquet")
    shutil.copy(path, "parts/part-1.parquet")
    Path("parts/_SUCCESS").touch()
    import_scores("parts")


def compare_scores(path):
    report = oloproof.import_scores("structured.csv", path, policy=write_file("p.yaml", samples.POLICY), store="fuzzed")
    return report.to_text(), report.to_dict()


def apply_format_1_policy(path):
    oloproof.compare(OLD / "before.csv", OLD / "after.csv", policy=path).to_text()


def apply_policy(path):
    report = oloproof.compare("structured", "structured", policy=path)
    return report.to_text(), report.to_dict(), report.to_junit()


def read_judges_file(path):
    oloproof.evaluators(judges=path)


def import_labels(path):
    shutil.rmtree(".oloproof/labels", ignore_errors=True)
    oloproof.import_labels(path)


def fill_sheet(path):
    answers = iter([3, "back", 4, "skip", 1])
    oloproof.fill_labels(path, by="x", ask=lambda _: next(answers, "quit"))
    import_labels(path)


def capture_bytes(write_to):
    buffer = io.BytesIO()
    write_to(buffer)
    return buffer.getvalue()


def flatten_rows(rows):
    return pl.DataFrame(
        [{key: str(cell) if isinstance(cell, dict | list) else cell for key, cell in row.items()} for row in rows]
    )


def prepare_store():
    """Write the runs and sheets that the targets of labels, policies and comparisons rely on."""
    rows = [HEADER, *build_score_rows([1, 0, None] * 3, judge="j"), *build_score_rows([0.5, 3, None], "s", (0, 5))]
    samples.build_structured_scores().write_csv("structured.csv")
    for path in (write_rows("good.csv", rows), "structured.csv"):
        oloproof.import_scores(path)
    oloproof.export_labels("good", criterion="m", sample=6, out="sheet.csv")
    oloproof.export_labels("structured", criterion="tone", sample=4, out="trials.csv")
    graded = {f"c{n}": n % 2 for n in range(40)}
    oloproof.import_scores(write_score_file("graded.csv", graded, criterion="g", judge="j"))
    human_labels = pl.DataFrame({"case_id": list(graded), "criterion": "g", "passed": list(graded.values())})
    oloproof.import_labels(human_labels, run="graded", random_sample=True)
    oloproof.validate("g", by="x", judges="judges.yaml")


def build_plain_targets():
    """Return the targets without optional features: score files, sheets, policies, and minimal tables and exports."""
    frame, table = pl.read_csv("good.csv"), partial(import_scores, from_tool="table")
    judgments = b"".join(b"c%d,baseline,tie,5,7\nc%d,candidate,candidate,5,7\n" % (n, n) for n in range(4))
    predictions = b"".join(b"c%d,spam,spam\nd%d,ham,spam\n" % (n, n) for n in range(4))
    wide = pl.DataFrame(
        {"id": ["a", "b", "c"], "question": ['Why, "then"?'] * 3, "tone": [0.5, None, 1], "ok": ["pass", "fail", None]}
    )
    policy = (OLD / "release.yaml").read_bytes() + b"families: [{id: f, rules: [more-pass]}]\nwarn_on: [FAIL]\n"
    targets = {
        "table": (wide.write_csv().encode(), table),
        "preferences": (b"id,shown_first,winner,baseline_length,candidate_length\n" + judgments, table),
        "classes": (b"id,label,prediction\n" + predictions, partial(table, expected="label", predicted="prediction")),
        "nested table": (wide.with_columns(more=pl.struct("tone", "ok")).write_ndjson().encode(), table),
        "workbook": (capture_bytes(wide.write_excel), table),
        "csv": (Path("good.csv").read_bytes(), import_scores),
        "quoted csv": (frame.write_csv(separator=";", quote_style="always").encode(), import_scores),
        "jsonl": (frame.write_ndjson().encode(), import_scores),
        "gzip": (gzip.compress(frame.write_csv().encode(), mtime=0), import_scores),
        "parquet": (capture_bytes(frame.write_parquet), import_scores),
        "sheet": (Path("sheet.csv").read_bytes().replace(b",,,d", b",pass,x,d"), import_labels),
        "policy": (policy, apply_format_1_policy),
        "judges": ((OLD / "oloproof-judges.yaml").read_bytes(), read_judges_file),
    }
    for path in (FIXTURES / "exports").iterdir():
        targets[path.name] = path.read_bytes(), partial(import_scores, from_tool=path.stem)
    targets["inspect.eval"] = build_inspect_archive(json.loads(targets["inspect.json"][0])), targets["inspect.json"][1]
    return targets


def build_full_targets():
    """Return the targets with trials, groups, slices and amounts. Tables and exports are also given to `--with`."""
    frame, rows, presets = samples.build_structured_scores(), samples.build_table_rows(), samples.build_preset_rows()
    tables = {
        "csv": capture_bytes(flatten_rows(rows).write_csv),
        "jsonl": samples.encode_json_lines(rows),
        "json": json.dumps(rows).encode(),
        "parquet": capture_bytes(pl.DataFrame(rows).write_parquet),
        "workbook": capture_bytes(flatten_rows(rows).write_excel),
    }
    exports = {
        **{f"table {kind}": data for kind, data in tables.items()},
        "promptfoo json": samples.encode_json_lines([samples.build_promptfoo_export()]),
        "promptfoo jsonl": samples.encode_json_lines(samples.build_promptfoo_export()["results"]["results"]),
        "deepeval json": samples.encode_json_lines([samples.build_deepeval_export()]),
        "inspect json": samples.encode_json_lines([samples.build_inspect_log()]),
        "inspect eval": build_inspect_archive(samples.build_inspect_log()),
        "lm-eval samples": samples.encode_json_lines(samples.build_lm_eval_output()[0]),
        "braintrust jsonl": samples.encode_json_lines(samples.build_braintrust_events()),
    }
    targets = {
        name: (data, partial(import_with_content, from_tool=name.split()[0], **samples.FIELDS))
        for name, data in exports.items()
    }
    documents = {
        "azure": {"rows": presets["azure"], "metrics": {}},
        "pydantic-evals": {"cases": presets["pydantic-evals"], "failures": [{"name": "c9", "inputs": {"q": "How?"}}]},
    }
    for tool, rows in presets.items():
        data = (
            samples.encode_json_lines([documents[tool]])
            if tool in documents
            else capture_bytes(flatten_rows(rows).write_csv)
        )
        targets[tool] = data, partial(import_with_content, from_tool=tool)
    targets |= build_harness_targets()
    return targets | {
        "lm-eval results": (samples.encode_json_lines(samples.build_lm_eval_output()[1:]), import_lm_eval_results),
        "alpaca-eval json": (pairwise_samples.encode_annotations(), partial(import_with_content, **samples.FIELDS)),
        "promptfoo select-best": (pairwise_samples.encode_selections(), import_with_content),
        "no --from": (tables["csv"], import_without_from),
        "trials csv": (capture_bytes(frame.write_csv), compare_scores),
        "trials jsonl": (capture_bytes(frame.write_ndjson), import_scores),
        "trials parquet": (capture_bytes(frame.write_parquet), import_scores),
        "trials parts": (capture_bytes(frame.head(12).write_parquet), import_parts),
        "trials sheet": (Path("trials.csv").read_bytes(), fill_sheet),
        "trials policy": (samples.POLICY, apply_policy),
        "judges format 2": (Path("judges.yaml").read_bytes(), read_judges_file),
    }


def import_without_from(path):
    """Import a table without --from, which parses it in order to suggest the flags."""
    try:
        import_scores(path)
    except oloproof.InputError as error:
        if "--from table" not in str(error):
            raise
