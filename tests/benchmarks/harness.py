"""Whole processes, interleaved, with medians and peak memory. Everything is kept under `.bench/`."""

import os
import shutil
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / ".bench"
OURS = str(Path(sys.executable).with_name("oloproof"))


class Job(NamedTuple):
    """`prepare` runs before each timing, and is not timed."""

    command: list
    prepare: Callable[[], object] = lambda: None
    codes: tuple[int, ...] = (0, 1, 3)


class Timing(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def create_environment(name, *requirements):
    """The `bin` directory of a peer's own environment. pip compiles its bytecode."""
    directory = WORK / "environments" / name
    if not (directory / "ready").exists():
        venv.create(directory, clear=True, with_pip=True)
        subprocess.run([directory / "bin/pip", "install", "--quiet", *requirements], check=True)
        (directory / "ready").touch()
    return directory / "bin"


def build_peer_command(name, requirement, command=None):
    """Another project's command, in its own environment and with no network."""
    return ["unshare", "--map-root-user", "--net", create_environment(name, requirement) / (command or name)]


def build_published_command():
    return build_peer_command("published", "oloproof==0.1.0a20", "oloproof")


def enter_work_directory():
    WORK.mkdir(exist_ok=True)
    os.chdir(WORK)
    subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "oloproof"], check=True)


def clear_store():
    shutil.rmtree(".oloproof", ignore_errors=True)
    Path("oloproof-judges.yaml").unlink(missing_ok=True)


def measure_job(job):
    job.prepare()
    # A forked child would count this process's memory as its own, so a small one starts it and reports.
    meter = "import os,sys,subprocess as s,time;t=time.perf_counter();p=s.Popen(sys.argv[1:],stdout=s.DEVNULL);"
    meter += "_,c,u=os.wait4(p.pid,0);print(time.perf_counter()-t,u.ru_maxrss/1024,os.waitstatus_to_exitcode(c))"
    completed = subprocess.run(
        [sys.executable, "-S", "-c", meter, *map(str, job.command)], capture_output=True, text=True
    )
    seconds, mebibytes, code = map(float, completed.stdout.split())
    if code not in job.codes:
        raise RuntimeError(f"{job.command} exited {code}: {completed.stderr[-2000:]}")
    return Timing(seconds, mebibytes)


def measure_jobs(jobs, rounds=5, timeout=60):
    """Each job's medians. After `timeout` seconds it stops at three rounds."""
    timings, began = [[] for _ in jobs], time.monotonic()
    for round_index in range(rounds):
        if round_index >= 3 and time.monotonic() - began > timeout:
            break
        for job_timings, job in zip(timings, jobs, strict=True):
            job_timings.append(measure_job(job))
    return [Timing(*map(statistics.median, zip(*job_timings, strict=True))) for job_timings in timings]


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_comparison(
    work, our_job, beside, peer_job, faster=None, at_most=None, rounds=7, gibibytes=None, is_leaner=False
):
    our_result, peer_result = measure_jobs([our_job, peer_job], rounds)
    ratio = our_result.seconds / peer_result.seconds
    comparison_text = f"{1 / ratio:.1f}× faster" if faster else f"{ratio:.2f}× the time"
    is_met = ratio <= (1 / faster if faster else at_most)
    target = f"{faster}× faster" if faster else f"at most {at_most}×"
    if gibibytes:
        is_met, target = is_met and our_result.mebibytes <= 1024 * gibibytes, f"{target}, in {gibibytes} GiB"
    if is_leaner:
        is_met, target = is_met and our_result.mebibytes < peer_result.mebibytes, f"{target}, in less memory"
    print_row(
        work, our_result, f"{beside}: {peer_result}", comparison_text, target + ("" if is_met else ", **missed**")
    )
