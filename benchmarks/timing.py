"""Reading the clock fairly on a noisy machine."""

import math
import statistics
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

# Ten thousand times the cost of reading the clock.
SHORTEST_READING = 1e-3
POLLING_PERIOD = 1e-3
LONGEST_WAIT = 1.0


def _running_threads() -> int:
    states = []
    for thread in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # It has ended since.
            states.append((thread / "stat").read_text().rpartition(")")[2].split()[0])
    return states.count("R")


def wait_for_workers_to_sleep() -> None:
    """Returns once this process's other threads stop spinning, or after LONGEST_WAIT seconds."""
    deadline = time.perf_counter() + LONGEST_WAIT
    while _running_threads() > 1 and time.perf_counter() < deadline:
        time.sleep(POLLING_PERIOD)


def seconds_per_call(call: Callable[[], object], duration: float) -> float:
    """The median over about `duration` seconds of calls, and over at least one."""
    wait_for_workers_to_sleep()
    timer = timeit.Timer(call)
    deadline = time.perf_counter() + duration
    readings = [timer.timeit(1)]
    while time.perf_counter() + readings[-1] / 2 < deadline:
        calls = math.ceil(SHORTEST_READING / readings[-1])
        readings.append(timer.timeit(calls) / calls)
    return statistics.median(readings)


def seconds_per_job(queue: Any, start_job: Callable[[], None], duration: float) -> float:
    """From an empty AsyncInferQueue to an empty one, kept full for about `duration` seconds."""
    wait_for_workers_to_sleep()
    # Whole rounds of the requests give each stream the same number of jobs, so they end together.
    size, jobs = len(queue), 0
    start = time.perf_counter()
    while not jobs or time.perf_counter() < start + duration:
        for _ in range(size):
            start_job()
        jobs += size
    queue.wait_all()
    return (time.perf_counter() - start) / jobs
