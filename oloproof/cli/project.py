"""`setup`, `record` and `check`."""

from typing import Annotated, Any

from typer import Argument, Context, Option

import oloproof
from oloproof.cli import options, output, patterns
from oloproof.cli.import_options import add_import_options, parse_import_flags

_Files = Annotated[
    list[str],
    Argument(
        metavar="FILE...", callback=patterns.expand_files, help="One run's results; several files are its shards."
    ),
]
_Config = Annotated[str, Option(metavar="FILE", help="The project file.")]
_DEFAULT_CONFIG = "oloproof.yaml"


@add_import_options
def set_up_project(
    files: _Files,
    critical: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A slice in which no case may newly fail.")
    ] = None,
    config: _Config = _DEFAULT_CONFIG,
    **import_flags: Any,
) -> None:
    """Write oloproof.yaml from your results, once, for review.

    Example: oloproof setup results.json --critical category=safety
    """
    values_by_slice: dict[str, list[str]] = {}
    for argument in dict.fromkeys(critical or ()):
        for name, value in options.parse_pairs("--critical", [argument]).items():
            values_by_slice.setdefault(name, []).append(value)
    with output.display_progress():
        result = oloproof.setup(*files, critical=values_by_slice, config=config, **parse_import_flags(import_flags))
    print(result.to_text())


def record_run(
    context: Context,
    files: _Files,
    tags: Annotated[
        list[str] | None, Option("--tag", metavar="KEY=VALUE", help="A further tag, such as the commit.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Even if it is incomplete, or of an older commit.")] = False,
    as_json: options.Json = False,
    config: _Config = _DEFAULT_CONFIG,
    store: options.Store = None,
) -> None:
    """Add main's results to the baseline.

    Example: oloproof record results.json --tag commit=1a2b3c
    """
    store = options.resolve_store(context, store)
    with output.display_progress():
        result = oloproof.record(
            *files, tags=options.parse_pairs("--tag", tags), force=force, config=config, store=store
        )
    output.print_result(result, as_json)


def check_run(
    context: Context,
    files: _Files,
    baseline: Annotated[str | None, Option(metavar="RUN", help="A stored run, in place of main's.")] = None,
    with_files: options.WithFiles = None,
    summary: options.Summary = None,
    as_json: options.Json = False,
    html: options.Html = None,
    junit: options.Junit = None,
    config: _Config = _DEFAULT_CONFIG,
    store: options.Store = None,
    judges: options.Judges = None,
) -> int:
    """Gate a pull request's results against the baseline.

    Example: oloproof check results.json --summary markdown
    """
    options.require_one_format(summary, as_json)
    store = options.resolve_store(context, store)
    with output.display_progress():
        report = oloproof.check(
            *files,
            baseline=baseline,
            with_files=with_files or (),
            html=html,
            junit=junit,
            config=config,
            store=store,
            judges=judges,
        )
    output.print_report(report, summary, as_json, (html, junit), with_notes=True)
    return report.exit_code
