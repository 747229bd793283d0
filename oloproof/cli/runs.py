"""`runs`, `runs remove` and `history`."""

from typing import Annotated

from typer import Argument, Context, Option

import oloproof
from oloproof.cli import options, output


def list_runs(context: Context, as_json: options.Json = False, store: options.Store = None) -> None:
    """List the stored runs, newest first, or remove some."""
    if context.invoked_subcommand:
        return
    from oloproof.report import run_list

    runs = oloproof.runs(store=options.resolve_store(context, store))
    if as_json:
        output.print_json(run_list.serialize_runs(runs))
    else:
        print(run_list.render_runs(runs))


def remove_runs(
    context: Context,
    runs: Annotated[list[str] | None, Argument(metavar="[RUN]...")] = None,
    older_than: Annotated[float | None, Option(metavar="DAYS", help="Every run last imported before then.")] = None,
    with_labels: Annotated[bool, Option("--with-labels", help="Also runs that people labelled, labels too.")] = False,
    store: options.Store = None,
) -> None:
    """Remove runs from the store and its history, and free their files.

    Example: oloproof runs remove --older-than 90
    """
    store = options.resolve_store(context, store)
    with output.display_progress():
        result = oloproof.remove_runs(*(runs or ()), older_than=older_than, with_labels=with_labels, store=store)
    print(result.to_text())


def print_history(
    context: Context,
    criterion: Annotated[str | None, Option(metavar="NAME", help="Only this criterion.")] = None,
    tags: Annotated[list[str] | None, Option("--tag", metavar="KEY=VALUE", help="Only releases with this tag.")] = None,
    output_format: Annotated[options.TableFormat, Option("--format")] = "table",
    html: Annotated[str | None, Option(metavar="OUT", help="Also write a page with trend charts.")] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="The project file. Default: oloproof.yaml.")] = None,
    store: options.Store = None,
) -> None:
    """Show each criterion over the releases, and whether main has drifted.

    Example: oloproof history --tag branch=main --html history.html
    """
    store = options.resolve_store(context, store)
    with output.display_progress():
        history = oloproof.history(
            criterion=criterion, tags=options.parse_pairs("--tag", tags), html=html, config=config, store=store
        )
    output.print_written_paths([html])
    if output_format == "json":
        output.print_json(history.to_dicts())
    elif output_format == "csv":
        output.write_frame(history.to_frame(), output_format)
    else:
        print(history.to_text())
