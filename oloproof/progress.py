"""The current stage of a long command. The library only sets it; the CLI shows it on a terminal."""

from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

Result = TypeVar("Result")
current = "Working"


def set_stage(stage: str) -> None:
    global current
    current = stage


def wait_for_result(future: "Future[Result]") -> Result:
    """Return the result of `future` by polling. Once Polars is loaded, a wait with no timeout does not see Ctrl-C."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(0.05)
    return future.result()
