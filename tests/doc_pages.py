"""Run the `console` and `python` blocks of a page of the manual, in order, in the current directory.

`$ command  # exit N` states an exit code other than 0, and `...` in the output stands for any text.
A block after `<!-- file: NAME -->` is saved under that name. `<!-- shared: PATH -->` copies outside data in.
"""

import doctest
import os
import re
import shutil
import sys
from pathlib import Path

from tests.support import get_shared_path, run_process

STEP = re.compile(r"<!-- shared: (\S+) -->|(?:<!-- file: (\S+) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)


def run_console(block, directory):
    """Run each command of `block` in `directory`, check its result, and return the final working directory."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, _, expected_output = step.partition("\n")
        if command.startswith("cd "):
            directory /= command.removeprefix("cd ")
            continue
        result = run_process(command, command=["bash", "-c"], cwd=directory, env=environment)
        stated = re.search(r"# exit (\d)$", command)
        assert result.code == int(stated[1] if stated else 0), (command, result.err)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert not expected_output.strip() or doctest.OutputChecker().check_output(
            expected_output, result.out or result.err, flags
        ), result.out
    return directory


def run_page(page):
    directory, names = Path(), {}
    for data, file, language, block in STEP.findall(page.read_text()):
        if data:
            shutil.copytree(get_shared_path(data), directory, dirs_exist_ok=True, copy_function=shutil.copyfile)
            directory.chmod(0o755)
        elif file:
            (directory / file).write_text(block)
        elif language == "console":
            directory = run_console(block, directory)
        elif language == "python":
            exec(block, names)
