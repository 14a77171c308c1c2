"""Reading the clock fairly on a noisy machine."""

import math
import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any

# Ten thousand times the cost of reading the clock.
SHORTEST_READING = 1e-3
# Several scheduler ticks, so that another thread's CPU time has been counted.
IDLE_WINDOW = 0.02
LONGEST_WAIT = 1.0
# So that the streams which idle at the end of a window are a small part of it.
FEWEST_JOBS_PER_REQUEST = 8


def wait_for_workers_to_sleep() -> None:
    """Returns once this process's threads stop spinning, or after LONGEST_WAIT seconds."""
    for _ in range(round(LONGEST_WAIT / IDLE_WINDOW)):
        before = time.process_time()
        time.sleep(IDLE_WINDOW)
        if time.process_time() - before < IDLE_WINDOW / 10:
            return


def seconds_per_call(call: Callable[[], object], duration: float) -> float:
    """The median over about `duration` seconds of calls, and over at least one."""
    wait_for_workers_to_sleep()
    timer = timeit.Timer(call)
    deadline = time.perf_counter() + duration
    readings = [timer.timeit(1)]
    while time.perf_counter() < deadline:
        calls = math.ceil(SHORTEST_READING / readings[-1])
        readings.append(timer.timeit(calls) / calls)
    return statistics.median(readings)


def seconds_per_job(queue: Any, start_job: Callable[[], None], duration: float) -> float:
    """From an empty AsyncInferQueue to an empty one, kept full for about `duration` seconds."""
    wait_for_workers_to_sleep()
    # Whole rounds of the requests give each stream the same number of jobs.
    size, jobs = len(queue), 0
    start = time.perf_counter()
    while jobs < FEWEST_JOBS_PER_REQUEST * size or time.perf_counter() < start + duration:
        for _ in range(size):
            start_job()
        jobs += size
    queue.wait_all()
    return (time.perf_counter() - start) / jobs
