"""The time to write and to open a case browser of 10,000 cases, beside that of a plain import."""

import contextlib
import subprocess
import tempfile
import time

from tests.report.support_bot import build_rows, launch_browser, open_page, write_export
from tests.support import COMMAND

CASE_COUNT = 10_000
REPEATS = 3


def measure_import(*flags):
    """Return the shortest time of an import into an empty store."""
    durations = []
    for _ in range(REPEATS):
        command = [*COMMAND, "scores", "import", "a.json", "b.json", "--store", tempfile.mkdtemp(dir="."), *flags]
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        durations.append(time.perf_counter() - start)
    return min(durations)


def main():
    write_export("a", build_rows(CASE_COUNT))
    write_export("b", build_rows(CASE_COUNT, broken=range(0, 2000, 4)))
    print(f"Plain import: {measure_import():.2f} s")
    print(f"With the candidate's export: {measure_import('--html', 'r.html', '--with', 'b.json'):.2f} s")
    print(f"With both exports: {measure_import('--html', 'r.html', '--with', 'a.json', '--with', 'b.json'):.2f} s")
    with launch_browser() as browser, open_page(browser, "r.html") as page:
        print(f"Opening: {page.evaluate('performance.now()') / 1000:.2f} s")
        start = time.perf_counter()
        page.fill("#search", "kb-v2")
        print(f"First search: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        main()
