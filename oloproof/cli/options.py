"""The options that several commands share, and their parsing."""

from typing import Annotated, Literal

from typer import Argument, Context, Option

from oloproof.cli import patterns
from oloproof.errors import InputError
from oloproof.safe_text import quote_text

TableFormat = Literal["table", "csv", "json"]

_POLICY_OPTION = Option("--policy", metavar="FILE", help="The rules to decide, in YAML.")
Policy = Annotated[str | None, _POLICY_OPTION]
RequiredPolicy = Annotated[str, _POLICY_OPTION]
Store = Annotated[str | None, Option(metavar="DIR", help="The store. Default: OLOPROOF_STORE, or .oloproof.")]
Judges = Annotated[str | None, Option(metavar="FILE", help="The judges file. Default: oloproof-judges.yaml.")]
Summary = Annotated[Literal["markdown"] | None, Option(help="Print only a block for a pull request.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Html = Annotated[str | None, Option(metavar="OUT", help="Also write a self-contained report.")]
Junit = Annotated[str | None, Option(metavar="OUT", help="Also write JUnit XML, with one test for each rule.")]
WithFiles = Annotated[
    list[str] | None,
    Option("--with", metavar="FILE", callback=patterns.expand_files, help="A run's export, to show its cases' text."),
]
Require = Annotated[Literal["all", "any"], Option(help="Whether all candidates must pass, or any one.")]
Encoding = Annotated[str, Option(metavar="NAME", help="The encoding of a file that is not UTF-8.")]
Run = Annotated[str, Argument(metavar="RUN", callback=patterns.expand_run)]
Baseline = Annotated[
    str,
    Option(
        metavar="RUN",
        callback=patterns.expand_run,
        help="An id or its start (run_...), a name, KEY=VALUE, latest or latest~N.",
    ),
]


def resolve_store(context: Context, store: str | None) -> str | None:
    """Return `store`, the command's own `--store`, or else that of the nearest enclosing group."""
    parent = context.parent
    while not store and parent is not None:
        store, parent = parent.params.get("store"), parent.parent
    return store


def parse_pairs(flag: str, arguments: list[str] | None) -> dict[str, str]:
    """Return the `NAME=VALUE` `arguments` of the repeatable option `flag` as a dict."""
    pairs: dict[str, str] = {}
    for argument in arguments or ():
        name, separator, value = argument.partition("=")
        if not separator or pairs.get(name, value) != value:
            raise InputError(
                f"{flag} {quote_text(argument)}: give it as NAME=VALUE, with one value for each name.",
                code="invalid_argument",
            )
        pairs[name] = value
    return pairs


def require_one_format(summary: str | None, as_json: bool) -> None:
    if summary and as_json:
        raise InputError("--summary and --json are two output formats. Give one of them.", code="conflicting_options")
