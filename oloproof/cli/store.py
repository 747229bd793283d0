"""`store pull` and `store push`."""

from typing import Annotated

from typer import Argument, Context

import oloproof
from oloproof.cli import options

_Url = Annotated[str, Argument(metavar="URL", help="A directory, or s3://, gs:// or az://BUCKET/PREFIX.")]


def pull_store(context: Context, url: _Url, store: options.Store = None) -> None:
    """Copy from a shared store what this one lacks.

    Example: oloproof store pull s3://evals/support-bot
    """
    print(oloproof.pull_store(url, store=options.resolve_store(context, store)).to_text())


def push_store(context: Context, url: _Url, store: options.Store = None) -> None:
    """Copy to a shared store what it lacks.

    Example: oloproof store push s3://evals/support-bot
    """
    print(oloproof.push_store(url, store=options.resolve_store(context, store)).to_text())
