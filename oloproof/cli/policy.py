"""`policy draft`."""

from typing import Annotated

from typer import Argument, Context

import oloproof
from oloproof.cli import options, output


def draft_policy(context: Context, run: Annotated[str, Argument(metavar="RUN")], store: options.Store = None) -> None:
    """Print a policy that is useful as it is: an alarm on everything that the run measures.

    Example: oloproof policy draft latest > policy.yaml
    """
    with output.display_progress():
        policy_text = oloproof.draft_policy(run, store=options.resolve_store(context, store))
    print(policy_text, end="")
