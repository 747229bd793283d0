"""`cases` and `sample`."""

from typing import Annotated

from typer import Context, Option

import oloproof
from oloproof.cli import options, output, patterns
from oloproof.safe_text import escape_controls


def list_cases(
    context: Context,
    baseline: options.Baseline,
    candidate: Annotated[str, Option(metavar="RUN", callback=patterns.expand_run)],
    criterion: Annotated[str | None, Option(metavar="NAME", help="Only this criterion.")] = None,
    where: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Only this slice.")] = None,
    policy: Annotated[str | None, Option(metavar="FILE", help="Says where lower is better.")] = None,
    changed: Annotated[bool, Option("--changed", help="Leave out the cases that stayed the same.")] = False,
    limit: Annotated[int | None, Option(metavar="N", help="Only the first N.")] = None,
    with_files: options.WithFiles = None,
    output_format: Annotated[options.TableFormat, Option("--format")] = "table",
    store: options.Store = None,
) -> None:
    """List a comparison's cases, the worst first and missing ones last."""
    with output.display_progress():
        rows = oloproof.cases(
            baseline,
            candidate,
            criterion=criterion,
            where=options.parse_pairs("--where", where),
            policy=policy,
            changed=changed,
            limit=limit,
            with_files=with_files or (),
            store=options.resolve_store(context, store),
        )
    output.write_frame(rows, output_format)


def sample_cases(
    context: Context,
    run: options.Run,
    size: Annotated[int, Option(metavar="N", help="How many; the last group is finished. A larger N extends it.")],
    with_files: Annotated[
        list[str] | None, Option("--with", metavar="FILE", help="The run's export, to print the tool's own ids.")
    ] = None,
    store: options.Store = None,
) -> None:
    """Print the ids of the cases to run first, one a line, for a policy with growing: true."""
    with output.display_progress():
        case_ids = oloproof.sample(
            run, size=size, with_files=with_files or (), store=options.resolve_store(context, store)
        )
    print("\n".join(map(escape_controls, case_ids)))
