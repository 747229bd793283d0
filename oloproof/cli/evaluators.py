"""`evaluators list`, `evaluators validate` and `evaluators compare`."""

from typing import Annotated

from typer import Argument, Context, Option

import oloproof
from oloproof.cli import options, output, patterns
from oloproof.cli.exit_codes import ExitCode

_ThresholdPolicy = Annotated[
    str | None, Option("--policy", metavar="FILE", help="The thresholds. Default: release.yaml or oloproof.yaml.")
]


def list_evaluators(
    context: Context,
    policy: _ThresholdPolicy = None,
    as_json: options.Json = False,
    store: options.Store = None,
    judges: options.Judges = None,
) -> None:
    """List each evaluator with its status, labels and agreement."""
    from oloproof.report.renderers import json_document, judge_text

    with output.display_progress():
        statuses = oloproof.evaluators(policy=policy, store=options.resolve_store(context, store), judges=judges)
    if as_json:
        output.print_json(json_document.serialize_evaluators(statuses))
    else:
        print(judge_text.render_evaluators(statuses))


def validate_evaluator(
    context: Context,
    evaluator: Annotated[str, Argument(metavar="EVALUATOR_ID", help="An id, the start of one, or a criterion.")],
    by: Annotated[str, Option(metavar="NAME", help="Who answers for this validation.")],
    replace: Annotated[bool, Option("--replace", help="Replace a record that rests on more cases.")] = False,
    export_files: Annotated[
        list[str] | None,
        Option("--with", metavar="FILE", callback=patterns.expand_files, help="A labelled run's export, for --html."),
    ] = None,
    html: Annotated[str | None, Option(metavar="OUT", help="Also write a page with each disagreement.")] = None,
    policy: _ThresholdPolicy = None,
    as_json: options.Json = False,
    store: options.Store = None,
    judges: options.Judges = None,
) -> int:
    """Check a judge against its blind labels, and record the outcome."""
    store = options.resolve_store(context, store)
    with output.display_progress():
        validation = oloproof.validate(
            evaluator,
            by=by,
            replace=replace,
            with_files=export_files or (),
            html=html,
            policy=policy,
            store=store,
            judges=judges,
        )
    output.print_written_paths([html])
    output.print_result(validation, as_json)
    return ExitCode.SUCCESS if validation.validated else ExitCode.REFUSED


def compare_evaluators(
    context: Context,
    references: Annotated[list[str], Argument(metavar="EVALUATOR_ID...", help="The judge in use, then the others.")],
    policy: _ThresholdPolicy = None,
    as_json: options.Json = False,
    store: options.Store = None,
) -> None:
    """Tell whether another judge, or a new rubric, agrees less with people on the same labels."""
    with output.display_progress():
        comparison = oloproof.compare_evaluators(
            *references, policy=policy, store=options.resolve_store(context, store)
        )
    output.print_result(comparison, as_json)
