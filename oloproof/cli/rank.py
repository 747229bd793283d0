"""`rank`."""

from typing import Annotated

from typer import Argument, Context, Option

import oloproof
from oloproof.cli import options, output, patterns


def rank_runs(
    context: Context,
    runs: Annotated[list[str], Argument(metavar="RUN...", callback=patterns.expand_runs)],
    criterion: Annotated[str, Option(metavar="NAME", help="What to rank on.")],
    policy: Annotated[str | None, Option(metavar="FILE", help="Says the level, and where lower is better.")] = None,
    summary: options.Summary = None,
    as_json: options.Json = False,
    html: options.Html = None,
    store: options.Store = None,
) -> None:
    """Order runs, each with the ranks that it could truly have.

    Example: oloproof rank model-a model-b model-c --criterion accuracy
    """
    options.require_one_format(summary, as_json)
    store = options.resolve_store(context, store)
    with output.display_progress():
        ranks = oloproof.rank(*runs, criterion=criterion, policy=policy, html=html, store=store)
    output.print_written_paths([html])
    if summary:
        print(ranks.to_markdown())
    else:
        output.print_result(ranks, as_json)
