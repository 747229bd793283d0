"""Tools' exports: their time beside `json.load`, and their memory. Harnesses' results: their time beside a score file.

`python -m tests.benchmarks.readers` prints the last table alone.
"""

import resource
import statistics
import subprocess
import sys

from tests.benchmarks import exports
from tests.benchmarks.harness import (
    OURS,
    Job,
    clear_store,
    enter_work_directory,
    measure_job,
    measure_jobs,
    print_heading,
    print_row,
)
from tests.importers.tools.exports import read_exports
from tests.project.harness_formats import HARNESSES

_PARSE = "import json,sys; f=open(sys.argv[1]); json.load(f) if f.name.endswith('n') else list(map(json.loads, f))"


def _build_import_job(tool, path, *options):
    return Job([OURS, "scores", "import", path, "--from", tool.split()[0], *options], clear_store)


def _format_result(text, is_met):
    return text if is_met else f"**{text}**"


def print_readers_table():
    print_heading(
        "One export", "150 cases", "100,000 cases", "1,000,000 cases", "`json.load` of those", "× `json.load`"
    )
    for tool in exports.TOOLS:
        jobs = [_build_import_job(tool, exports.create_export(tool, cases)) for cases in (150, 100_000, 10**6)]
        *measurements, parsed = measure_jobs(
            [*jobs, Job([sys.executable, "-c", _PARSE, exports.create_export(tool.split()[0], 10**6)])], 3
        )
        ratio = measurements[-1].seconds / parsed.seconds
        seconds = (f"{measurement.seconds:.2f} s" for measurement in measurements)
        print_row(
            tool, *seconds, parsed, _format_result(f"{ratio:.2f}×", ratio <= (1 if "eval" in tool.split()[1:] else 0.5))
        )


def print_memory_table():
    """An export may take its own size in memory, plus 200 MiB."""
    print_heading("One export of 400 MB", "Command line", "With trials and groups", "The same from Python")
    for tool in exports.TOOLS:
        path = exports.create_sized_export(tool, 400e6, trials=4)
        call = f"import oloproof; oloproof.import_scores('{path}', from_tool='{tool.split()[0]}', group='chat')"
        jobs = [
            _build_import_job(tool, exports.create_sized_export(tool, 400e6)),
            _build_import_job(tool, path, "--group", "chat"),
            Job([sys.executable, "-c", call], clear_store),
        ]
        timings = [measure_job(job) for job in jobs]
        print_row(tool, *(_format_result(str(timing), timing.mebibytes <= 400e6 / 2**20 + 200) for timing in timings))


def _measure_cpu_seconds(path):
    """Return the user and system time of one process that imports `path` into an empty store."""
    clear_store()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "oloproof", "scores", "import", path], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def print_harness_table(rounds=3):
    """A harness's results may take twice the CPU time of a score file with the rows that they give."""
    print_heading("CPU time, and its ratio to a score file's", "200 cases", "100,000 cases")
    for name, (tool, _, write) in HARNESSES.items():
        cells = []
        for case_count in (200, 100_000):
            path = write(f"{name}-{case_count}", [int(index % 10 > 0) for index in range(case_count)])
            read_exports(tool, path)[0].frame.write_csv("rows.csv")
            timings = [(_measure_cpu_seconds(path), _measure_cpu_seconds("rows.csv")) for _ in range(rounds)]
            seconds, score_file_seconds = map(statistics.median, zip(*timings, strict=True))
            ratio = seconds / score_file_seconds
            cells.append(_format_result(f"{seconds:.2f} s, {ratio:.2f}×", ratio <= 2))
        print_row(name, *cells)


if __name__ == "__main__":
    enter_work_directory()
    print_harness_table(*map(int, sys.argv[1:]))
