"""`scores import`, `compare`, `gate` and `plan`."""

from typing import Annotated, Any

from typer import Argument, Context, Option

import oloproof
from oloproof.cli import options, output, patterns
from oloproof.cli.import_options import add_import_options, parse_import_flags
from oloproof.errors import InputError


@add_import_options
def import_scores(
    context: Context,
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...",
            callback=patterns.expand_files,
            help="The baseline, then each candidate; - is standard input.",
        ),
    ],
    policy: options.Policy = None,
    baseline: Annotated[
        str | None, Option(metavar="RUN", help="A stored run, such as branch=main. Every file is then a candidate.")
    ] = None,
    tags: Annotated[
        list[str] | None, Option("--tag", metavar="KEY=VALUE", help="A tag for the last file's import.")
    ] = None,
    tool: Annotated[str | None, Option(metavar="NAME", help="The tool that made the scores.")] = None,
    names: Annotated[
        list[str] | None, Option("--name", metavar="NAME", help="One per file. Default: the file's stem.")
    ] = None,
    merge: Annotated[bool, Option("--merge", help="The files are the shards of one run.")] = False,
    with_files: options.WithFiles = None,
    require: options.Require = "all",
    summary: options.Summary = None,
    as_json: options.Json = False,
    html: options.Html = None,
    junit: options.Junit = None,
    store: options.Store = None,
    judges: options.Judges = None,
    **import_flags: Any,
) -> int:
    """Store score files, and compare each later one with the first.

    Example: oloproof scores import before.csv after.csv --policy release.yaml
    """
    options.require_one_format(summary, as_json)
    with output.display_progress():
        report = oloproof.import_scores(
            *files,
            policy=policy,
            baseline=baseline,
            tags=options.parse_pairs("--tag", tags),
            names=names or (),
            tool=tool,
            merge=merge,
            with_files=with_files or (),
            require=require,
            html=html,
            junit=junit,
            store=options.resolve_store(context, store),
            judges=judges,
            **parse_import_flags(import_flags),
        )
    output.print_import_notes(report)
    output.print_report(report, summary, as_json, (html, junit))
    return report.exit_code


def compare_runs(
    context: Context,
    baseline: options.Baseline,
    candidates: Annotated[
        list[str], Option("--candidate", metavar="RUN", callback=patterns.expand_runs, help="Repeat it for a batch.")
    ],
    policy: options.Policy = None,
    with_files: options.WithFiles = None,
    require: options.Require = "all",
    summary: options.Summary = None,
    as_json: options.Json = False,
    html: options.Html = None,
    junit: options.Junit = None,
    store: options.Store = None,
    judges: options.Judges = None,
) -> int:
    """Compare stored runs with a baseline.

    Example: oloproof compare --baseline before --candidate after --policy release.yaml
    """
    options.require_one_format(summary, as_json)
    store = options.resolve_store(context, store)
    with output.display_progress():
        report = oloproof.compare(
            baseline,
            *candidates,
            policy=policy,
            with_files=with_files or (),
            require=require,
            html=html,
            junit=junit,
            store=store,
            judges=judges,
        )
    output.print_report(report, summary, as_json, (html, junit))
    return report.exit_code


def gate_run(
    context: Context,
    run: options.Run,
    policy: options.RequiredPolicy,
    summary: options.Summary = None,
    as_json: options.Json = False,
    html: options.Html = None,
    junit: options.Junit = None,
    store: options.Store = None,
    judges: options.Judges = None,
) -> int:
    """Apply a policy's run rules to one stored run.

    Example: oloproof gate latest --policy floor.yaml
    """
    options.require_one_format(summary, as_json)
    store = options.resolve_store(context, store)
    with output.display_progress():
        report = oloproof.gate(run, policy=policy, html=html, junit=junit, store=store, judges=judges)
    output.print_report(report, summary, as_json, (html, junit))
    return report.exit_code


def plan_sample_size(
    context: Context,
    policy: options.RequiredPolicy,
    run: Annotated[
        str | None, Argument(metavar="[RUN]", callback=patterns.expand_run, help="One run, for run rules alone.")
    ] = None,
    baseline: Annotated[str | None, Option(metavar="RUN", callback=patterns.expand_run)] = None,
    candidates: Annotated[list[str] | None, Option("--candidate", metavar="RUN", callback=patterns.expand_runs)] = None,
    power: Annotated[float, Option(help="The probability of settling each rule.")] = 0.8,
    as_json: options.Json = False,
    store: options.Store = None,
    judges: options.Judges = None,
) -> None:
    """Say how many cases, or trials, would settle each undecided rule."""
    if run and not baseline and not candidates:
        runs = [run]
    elif baseline and candidates and not run:
        runs = [baseline, *candidates]
    else:
        raise InputError("give either one RUN, or both --baseline and --candidate.", code="conflicting_options")
    store = options.resolve_store(context, store)
    with output.display_progress():
        plan = oloproof.plan(*runs, policy=policy, power=power, store=store, judges=judges)
    output.print_result(plan, as_json)
