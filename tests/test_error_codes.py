"""Every error that the source raises has a code, and docs/errors.md lists exactly those codes."""

import ast
import pickle
import re
from functools import cache

from oloproof import errors
from tests.support import ROOT

ERROR_CLASSES = {"OloproofError", "InputError", "PolicyError", "StoreError", "ReadOnlyError"}


@cache
def list_calls():
    return [
        (path, node)
        for directory in ("oloproof", "recipes")
        for path in (ROOT / directory).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call)
    ]


def test_every_error_is_constructed_with_a_code():
    constructions = [
        (path, call) for path, call in list_calls() if ast.unparse(call.func).split(".")[-1] in ERROR_CLASSES
    ]
    assert len(constructions) > 100
    assert [f"{path}:{call.lineno}" for path, call in constructions if len(call.args + call.keywords) < 2] == []


def test_the_documented_codes_are_those_in_the_source():
    arguments = [keyword.value for _, call in list_calls() for keyword in call.keywords if keyword.arg == "code"]
    codes = {argument.value for argument in arguments if isinstance(argument, ast.Constant)}
    assert set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)) == codes


def test_an_error_keeps_its_code_between_processes():
    for error in (errors.InputError("No.", code="file_empty"), errors.ForeignFileError("No.", ["--from", "table"])):
        copy = pickle.loads(pickle.dumps(error))
        assert (copy.code, str(copy)) == (error.code, str(error))
