"""The entry point: it configures the process, runs one command, and turns every error into a message and exit code."""

import errno
import gc
import json
import os
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from oloproof.cli.exit_codes import ExitCode
from oloproof.errors import ForeignFileError, InputError, OloproofError, StoreError
from oloproof.safe_text import escape_controls, format_command

if TYPE_CHECKING:
    from oloproof.report.renderers.json_types import FailureJson


class _Failure(NamedTuple):
    message: str
    code: str
    exit_code: ExitCode


def main() -> NoReturn:
    # BLAS is never used, and starting its threads costs more than a small import does.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # With one arena, Polars reuses memory across threads where it would otherwise fault in new pages.
    # Any inherited value is replaced, since a parent that has loaded Polars passes on settings of its own.
    os.environ["_RJEM_MALLOC_CONF"] = "narenas:1,oversize_threshold:0,muzzy_decay_ms:0"
    gc.disable()  # One short command makes few cycles, and looking for them slows every import.
    for stream in (sys.stdout, sys.stderr):
        if stream is not None:
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")  # type: ignore[union-attr]
    exit_code = run(sys.argv[1:])
    with suppress(OSError, AttributeError):
        sys.stderr.flush()
    # Every file is already closed and synced; tearing down the libraries would only add time.
    os._exit(exit_code)


def run(arguments: list[str]) -> int:
    """Run the command in `arguments`, and return its exit code. An error never gives 0 or 1, which a gate uses."""
    try:
        return _invoke_command(arguments)
    except BaseException as error:
        if _is_broken_pipe(error):
            return int(ExitCode.BROKEN_PIPE)
        failure = _describe_failure(error, arguments)
        _print_failure(failure, as_json="--json" in arguments)
        return int(failure.exit_code)


def _invoke_command(arguments: list[str]) -> int:
    # These are imported under the handler of `run`, so that Ctrl-C during start-up prints no traceback.
    import typer

    from oloproof.cli.app import build_root_command

    command = build_root_command()
    try:
        with command.make_context("oloproof", list(arguments)) as context:
            exit_code = command.invoke(context) or ExitCode.SUCCESS
    except typer.Exit as exit_request:
        exit_code = exit_request.exit_code
    except typer.TyperException as error:
        raise InputError(_format_usage_error(error), code="usage_error") from None
    sys.stdout.flush()
    return int(exit_code)


def _format_usage_error(error: Exception) -> str:
    """Return Typer's message, and unless that is already a help page, the command that prints one."""
    lines = getattr(error, "format_message", error.__str__)().splitlines()
    message = "\n".join(map(escape_controls, lines))
    context = getattr(error, "ctx", None)
    return f"{message} See `{context.command_path} --help`." if context and len(lines) <= 1 else message


def _is_broken_pipe(error: BaseException) -> bool:
    if isinstance(error, BrokenPipeError):
        return True
    # Windows reports a write to a closed pipe as EINVAL. An invalid path, its other cause, comes with a file name.
    return sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename


def _describe_failure(error: BaseException, arguments: list[str]) -> _Failure:
    # Polars opens a part only when a query runs, by which time another command may have removed its run.
    if isinstance(error, FileNotFoundError) and (part := re.search(r"run_id=(run_\w+)", str(error))):
        from oloproof.store.removals import build_removed_error

        error = build_removed_error(part[1])
    if isinstance(error, ForeignFileError):
        return _Failure(_format_foreign_file_error(error, arguments), error.code, ExitCode.REFUSED)
    if isinstance(error, OloproofError):
        exit_code = ExitCode.SYSTEM_ERROR if isinstance(error, StoreError) else ExitCode.REFUSED
        return _Failure(str(error), error.code, exit_code)
    if isinstance(error, KeyboardInterrupt):
        message = "interrupted. The store holds all of this command or none of it."
        return _Failure(message, code="interrupted", exit_code=ExitCode.INTERRUPTED)
    if isinstance(error, OSError):
        location = f"{escape_controls(error.filename)}: " if error.filename else ""
        message = f"{location}{error.strerror or 'the system refused'}. Check the disk, then try again."
        return _Failure(message, code="system_error", exit_code=ExitCode.SYSTEM_ERROR)
    if isinstance(error, MemoryError):
        message = "out of memory. Split the file by criterion, or use a larger machine."
        return _Failure(message, code="out_of_memory", exit_code=ExitCode.SYSTEM_ERROR)
    # The exception's own text could quote a cell, so it is shown only on request.
    if os.environ.get("OLOPROOF_DEBUG"):
        sys.excepthook(type(error), error, error.__traceback__)
    message = (
        f"an internal error in oloproof ({type(error).__name__}). Set OLOPROOF_DEBUG=1 to see where, and report it."
    )
    return _Failure(message, code="internal_error", exit_code=ExitCode.SYSTEM_ERROR)


def _format_foreign_file_error(error: ForeignFileError, arguments: list[str]) -> str:
    """Return the message of `error`, for `scores import` with the user's own command and the missing flags."""
    if arguments[:2] != ["scores", "import"]:
        return str(error)
    options_end = arguments.index("--") if "--" in arguments else len(arguments)
    command = format_command(["oloproof", *arguments[:options_end], *error.flags, *arguments[options_end:]])
    return f"{error.cause} To read it:\n  {command}"


def _print_failure(failure: _Failure, as_json: bool) -> None:
    """Print `failure` to standard error, and with `as_json` also to standard output. Either may be closed or absent."""
    is_help_page = failure.message.startswith("Usage:")
    with suppress(OSError, AttributeError):
        print(failure.message if is_help_page else f"error: {failure.message}", file=sys.stderr)
    if as_json:
        document: FailureJson = {"error": {"code": failure.code, "message": failure.message}}
        with suppress(OSError, AttributeError):
            print(json.dumps(document), flush=True)
