"""The flags that say how an input is read: one for each key of `ImportKeywords`, defined once for any command."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast

from typer import Option

from oloproof.cli import options
from oloproof.model.columns import TABLES, TOOLS

if TYPE_CHECKING:
    from oloproof.ingest.options import ImportKeywords

_Command = TypeVar("_Command", bound=Callable[..., object])


def _create_option(flag: str, metavar: str, help_text: str) -> object:
    return Annotated[str | None, Option(flag, metavar=metavar, help=help_text)]


def _create_repeatable_option(flag: str, metavar: str, help_text: str) -> object:
    return Annotated[list[str] | None, Option(flag, metavar=metavar, help=help_text)]


OPTIONS_BY_KEYWORD = {
    "from_tool": _create_option("--from", "TOOL", f"Read a table or a tool's export: {', '.join(TABLES + TOOLS)}."),
    "scales": _create_repeatable_option("--scale", "NAME=LOW:HIGH", "With --from: a metric's scale."),
    "judge": _create_option("--judge", "MODEL", "With --from: the judge, where none is stated."),
    "judge_version": _create_option(
        "--judge-version", "V", "With --from: the judges' version. Default: a digest of each rubric."
    ),
    "values": _create_repeatable_option("--value", "WORD=NUMBER", "With --from: what a scorer's own grade is worth."),
    "group": _create_option("--group", "FIELD", "With --from: what related cases share, such as a document."),
    "slices": _create_repeatable_option("--slice", "FIELD", "With --from: a category, such as a topic."),
    "amounts": _create_repeatable_option("--amount", "FIELD", "With --from: a time, cost or count of each case."),
    "ids": _create_repeatable_option("--id", "FIELD", "In a table: the case's id."),
    "inputs": _create_repeatable_option(
        "--input", "FIELD", "In a table with no id: the question. Only a digest is stored."
    ),
    "trial": _create_option("--trial", "FIELD", "In a table: what tells a case's rows apart."),
    "metrics": _create_repeatable_option("--metric", "FIELD", "In a table: a metric. Default: each column of scores."),
    "verdicts": _create_repeatable_option(
        "--verdict", "FIELD", "In a table: a metric whose 1 and 0 are pass and fail."
    ),
    "error": _create_option("--error", "FIELD", "In a table: filled in where a case errored."),
    "sheet": _create_option("--sheet", "NAME", "In a workbook: the sheet with the results."),
    "ignore": _create_repeatable_option("--ignore", "FIELD", "A column or criterion to leave out."),
    "runs": _create_repeatable_option("--run", "FIELD", "In a table of several runs: what tells them apart."),
    "rows": _create_option("--rows", "PATH", "In JSON: the nested list of rows, or an object keyed by id."),
    "errors": _create_option("--errors", "missing|fail", "What a crash of the system counts as. Default: missing."),
    "preference": _create_option("--preference", "FIELD", "In a table: which answer won: candidate, baseline or tie."),
    "shown_first": _create_option("--shown-first", "FIELD", "With --preference: which answer the judge saw first."),
    "lengths": Annotated[
        tuple[str, str] | None,
        Option("--lengths", metavar="BASELINE CANDIDATE", help="With --preference: the fields of the two lengths."),
    ],
    "expected": _create_option("--expected", "FIELD", "In a classifier's table: the true class."),
    "predicted": _create_option("--predicted", "FIELD", "With --expected: the predicted class."),
    "encoding": options.Encoding,
}
_DEFAULTS_BY_KEYWORD = {"encoding": "utf-8"}


def add_import_options(command: _Command) -> _Command:
    """Make Typer see `OPTIONS_BY_KEYWORD` in place of the `**import_flags` of `command`, which then receives them."""
    signature = inspect.signature(command)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "import_flags"]
    parameters += [
        inspect.Parameter(
            keyword, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS_BY_KEYWORD.get(keyword), annotation=annotation
        )
        for keyword, annotation in OPTIONS_BY_KEYWORD.items()
    ]
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def parse_import_flags(import_flags: dict[str, Any]) -> "ImportKeywords":
    """Convert the values that Typer collected for `OPTIONS_BY_KEYWORD` to the keywords of the Python API."""
    from oloproof.ingest.options import parse_scales, parse_values

    keywords = {keyword: value for keyword, value in import_flags.items() if value is not None}
    for keyword, parse in (("scales", parse_scales), ("values", parse_values)):
        if keyword in keywords:
            keywords[keyword] = parse(keywords[keyword])
    return cast("ImportKeywords", keywords)
