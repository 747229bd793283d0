"""Mutated inputs give a result or an InputError, and never a crash, a hang or excessive memory use.

`make soak` runs each reader for ten minutes.
"""

import json
import operator
import random
import shutil
import time
from pathlib import Path

import pytest

import oloproof
from oloproof.io import json_lines
from oloproof.model.columns import TABLES, TOOLS
from tests.capped import RESERVED_BYTES, RESIDENT_BYTES, Capped
from tests.fuzz import targets
from tests.fuzz.mutations import mutate_bytes
from tests.project.harness_formats import HARNESSES
from tests.support import FIXTURES, SOAK, write_file

PLAIN = ["csv", "quoted csv", "jsonl", "gzip", "parquet", "sheet", "policy", "judges", "inspect.eval"]
PLAIN += ["table", "nested table", "workbook", *sorted(path.name for path in (FIXTURES / "exports").iterdir())]
FULL = [f"trials {kind}" for kind in ("csv", "jsonl", "parquet", "parts", "sheet", "policy")]
FULL += [f"table {kind}" for kind in ("csv", "jsonl", "json", "parquet", "workbook")]
FULL += [preset for preset in TABLES if preset != "table"] + ["no --from", "judges format 2"]
FULL += ["promptfoo json", "promptfoo jsonl", "deepeval json", "inspect json", "inspect eval", "braintrust jsonl"]
FULL += ["lm-eval samples", "lm-eval results"]
FULL += [f"{tool} {name}" for name, (tool, _, _) in HARNESSES.items()]
FULL += ["alpaca-eval json", "promptfoo select-best", "preferences", "classes"]


@pytest.fixture(scope="module")
def capped():
    with Capped() as call:
        yield call


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A directory with the files that the readers depend on, and each reader's valid input and function."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory := tmp_path_factory.mktemp("fuzz"))
        patch.delenv("OLOPROOF_STORE", raising=False)
        targets.prepare_store()
        return directory, targets.build_plain_targets() | targets.build_full_targets()


def test_covers_every_reader(prepared):
    assert sorted(prepared[1]) == sorted(PLAIN + FULL)
    assert {*TOOLS, *TABLES} <= {name.split()[0] for name in FULL}


@pytest.mark.parametrize("reader", PLAIN + FULL)
def test_survives_mutated_inputs(reader, prepared, capped):
    shutil.copytree(prepared[0], ".", dirs_exist_ok=True)
    valid_input, read = prepared[1][reader]
    write_file("input", valid_input)
    assert capped(targets.is_accepted, read) == (True, "")
    rng, failures, input_count, accepted_count = random.Random(f"{reader} {SOAK}"), {}, 0, 0
    deadline = time.monotonic() + SOAK
    max_input_count = 60 if reader in PLAIN else 4
    while time.monotonic() < deadline if SOAK else input_count < max_input_count:
        data, input_count = mutate_bytes(valid_input, rng), input_count + 1
        write_file("input", data)
        was_read, failure = capped(targets.is_accepted, read)
        accepted_count += bool(was_read)
        if failure and failure not in failures:
            failures[failure] = Path(write_file(f"failure-{len(failures)}", data)).resolve()
    print(f"{reader}: {input_count} inputs, {accepted_count} accepted")
    assert failures == {}


@pytest.mark.parametrize(
    ("call", "caps", "failure"),
    [
        ((operator.mul, b"x", RESIDENT_BYTES), {}, "over the cap on memory"),
        ((bytes, RESERVED_BYTES), {}, "MemoryError"),
        ((sum, range(10**15)), {"cpu_seconds": 0.1}, "died"),
        ((time.sleep, 600), {"wall_seconds": 0.1}, "died"),
    ],
    ids=["resident", "reserved", "spinning", "waiting"],
)
def test_enforces_resource_limits(call, caps, failure):
    with Capped() as capped:
        assert capped(*call, **caps)[1].startswith(failure)


@pytest.mark.parametrize("style", [{}, {"sort_keys": True, "separators": (",", ":")}], ids=["spaced", "sorted"])
def test_repairing_json_lines_matches_direct_scan(style, monkeypatch):
    def read_cases():
        try:
            return oloproof.cases(Path("input"), Path("input")).rows()
        except oloproof.InputError as error:
            return str(error)

    ids = ["a", "b", 7, 8, "c,d", 'e"', "é", " f ", '","score":1']
    rows = [{"case_id": case, "criterion": "m", "passed": True} for case in ids]
    rows += [
        {"case_id": case, "criterion": 's,"score":0', "score": score, "score_min": 0, "score_max": 5}
        for case, score in zip(ids, [0.5, 1, 1e-7, None, "2.5", 0.25, 5, 0, 3], strict=True)
    ]
    rows += [row | {"criterion": "t"} for row in rows[len(ids) :]]
    valid_input, rng = "\n\n".join(json.dumps(row, **style) for row in rows).encode(), random.Random(SOAK)
    for data in [valid_input, *(mutate_bytes(valid_input, rng) for _ in range(SOAK * 5 or 60))]:
        write_file("input", data)
        expected = read_cases()
        with monkeypatch.context() as patched:
            patched.setattr(json_lines._KeyRegistry, "build_ordered_pattern", lambda *_: "^$")
            assert read_cases() == expected
        assert data is not valid_input or len(expected) == len(rows)
