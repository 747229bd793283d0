"""The tree of commands. A command function's docstring is its help text.

Building every command takes longer than a small comparison, so each is imported and built when it is first asked for.
"""

import inspect
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import oloproof
from oloproof.cli import options

_SECTIONS = {
    "Every day": ("setup", "record", "check"),
    "Look closer": ("cases", "history", "runs", "query"),
    "Compare any runs": ("scores", "compare", "gate", "rank", "plan", "sample", "policy"),
    "Check a judge": ("labels", "evaluators"),
    "Other": ("store", "init"),
}
_FUNCTIONS = {
    "setup": "project.set_up_project",
    "record": "project.record_run",
    "check": "project.check_run",
    "cases": "cases.list_cases",
    "history": "runs.print_history",
    "runs": "runs.list_runs",
    "runs remove": "runs.remove_runs",
    "query": "query.run_query",
    "scores import": "compare.import_scores",
    "compare": "compare.compare_runs",
    "gate": "compare.gate_run",
    "rank": "rank.rank_runs",
    "plan": "compare.plan_sample_size",
    "sample": "cases.sample_cases",
    "policy draft": "policy.draft_policy",
    "labels export": "labels.export_labels",
    "labels fill": "labels.fill_labels",
    "labels import": "labels.import_labels",
    "labels copy": "labels.copy_labels",
    "evaluators list": "evaluators.list_evaluators",
    "evaluators validate": "evaluators.validate_evaluator",
    "evaluators compare": "evaluators.compare_evaluators",
    "store pull": "store.pull_store",
    "store push": "store.push_store",
    "init": "init.init_example",
}
"""The module of this package, and the function in it, of each command."""
_GROUP_HELP = {
    "scores": "Import exported scores.",
    "policy": "Write a policy.",
    "labels": "Draw a blind sample, and import people's labels.",
    "evaluators": "List, validate and compare judges.",
    "store": "Copy runs to and from a shared store.",
}


def _load_function(words: str) -> Any:
    module_name, function_name = _FUNCTIONS[words].split(".")
    return getattr(import_module(f"oloproof.cli.{module_name}"), function_name)


def _create_app(help_text: str | None, needs_command: bool, cls: type[TyperGroup] | None = None) -> typer.Typer:
    return typer.Typer(
        help=help_text, cls=cls, no_args_is_help=needs_command, add_completion=False, rich_markup_mode=None
    )


@cache
def _build_command(name: str) -> Any:
    """Return the command, or the group of commands, `name`."""
    app = _create_app(_GROUP_HELP.get(name) or inspect.getdoc(_load_function(name)), needs_command=name in _GROUP_HELP)
    members = [words for words in _FUNCTIONS if words.startswith(f"{name} ")]
    if not members:
        epilog = import_module("oloproof.cli.query").describe_named_queries() if name == "query" else None
        app.command(name, epilog=epilog)(_load_function(name))
        return typer.main.get_command(app)
    if name in _FUNCTIONS:
        app.callback(invoke_without_command=True)(_load_function(name))
    for words in members:
        app.command(words.removeprefix(f"{name} "))(_load_function(words))
    return typer.main.get_group(app)


class _RootGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for names in _SECTIONS.values() for name in names]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in self.list_commands(ctx):
            return _build_command(cmd_name)
        self.commands = {name: _build_command(name) for name in self.list_commands(ctx)}  # Typer suggests one of these.
        return None

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for heading, names in _SECTIONS.items():
            summaries = (_GROUP_HELP.get(name) or _load_function(name).__doc__.partition("\n")[0] for name in names)
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), text) for name, text in zip(names, summaries, strict=True)])

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Put the commands first."""
        self.format_commands(ctx, formatter)
        with formatter.section("Options"):
            formatter.write_dl([param.get_help_record(ctx) for param in self.get_params(ctx)])


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"oloproof {oloproof.__version__}")
        raise typer.Exit


def _accept_root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    store: options.Store = None,
) -> None:
    """Declare the options that may come before the command."""


@cache
def build_root_command() -> TyperGroup:
    app = _create_app(
        "Is the change in your eval score real, and can the judge that measured it be trusted?\n\n"
        "Start with: oloproof setup RESULTS. To try an example first: oloproof init --example support-bot demo",
        needs_command=True,
        cls=_RootGroup,
    )
    app.callback()(_accept_root_options)
    return typer.main.get_group(app)
