"""Times a command, and watches the memory of all its processes (Linux only)."""

import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    peak_bytes: int
    status: int


def run(command, *, check=True, **options):
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            peak = max(peak, memory_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
    if check and process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(time.perf_counter() - started, peak, process.returncode)


def memory_bytes(pid):
    """The proportional set size of a process and its children, so shared pages count once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        own = sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return own + sum(
            memory_bytes(child) for each in lists for child in each.read_text().split()
        )
    except OSError:
        return 0


def median_seconds(action, times=5):
    def once():
        started = time.perf_counter()
        action()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(times))


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)
