"""The exit codes that the command line chooses itself. A gate's own are in `policy/gate.py`."""

from enum import IntEnum


class ExitCode(IntEnum):
    SUCCESS = 0
    REFUSED = 2
    """Bad usage or input, or a judge that is not validated."""
    SYSTEM_ERROR = 5
    """A failure of the disk, the memory or oloproof itself."""
    INTERRUPTED = 130
    BROKEN_PIPE = 141
