"""Where Ferrule's time goes on one row, and how near each step comes to the machine's limits."""

import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.machine import Machine
from benchmarks.runtimes import Job, compile_with_ferrule

FEWEST_RUNS = 5
HEADINGS = f"{'ms':>9} {'time':>6} {'GFLOP/s':>8} {'limit':>6} {'GB/s':>7} {'limit':>6}"


@dataclass(frozen=True)
class Step:
    label: str
    kernel: str
    seconds: float
    flops: float
    bytes: float


def measure_steps(job: Job, duration: float) -> list[Step]:
    """Each step, with its median time over about `duration` seconds of runs."""
    request = compile_with_ferrule(job, PERF_COUNT=True).create_infer_request()
    request.infer(job.inputs)  # The first run also plans, and packs the weights.
    runs: list[list[float]] = []
    deadline = time.perf_counter() + duration
    while len(runs) < FEWEST_RUNS or time.perf_counter() < deadline:
        request.infer(job.inputs)
        runs.append([step.seconds for step in request.profiling_info])
    return [
        Step(
            f"{step.node_type} {step.node_name}",
            step.exec_type,
            statistics.median(times),
            step.flops,
            step.bytes,
        )
        for step, *times in zip(request.profiling_info, *runs, strict=True)
    ]


def format_profile(steps: Sequence[Step], machine: Machine) -> str:
    """A table by step, then by kernel.

    A share can pass 100%: data may come from a cache, and a kernel may save multiplications.
    """
    total = _combined("all", steps)
    kernel_width = max(len(step.kernel) for step in [*steps, total])

    def line(step: Step) -> str:
        per_second = 1 / step.seconds if step.seconds else 0
        flops, traffic = step.flops * per_second, step.bytes * per_second
        return (
            f"{step.seconds * 1e3:9.3f} {step.seconds / total.seconds:6.1%} "
            f"{flops / 1e9:8.1f} {flops / machine.flops_per_second:6.0%} "
            f"{traffic / 1e9:7.1f} {traffic / machine.bytes_per_second:6.0%}  "
            f"{step.kernel:{kernel_width}}  {step.label}"
        )

    by_kernel = defaultdict(list)
    for step in steps:
        by_kernel[step.kernel].append(step)
    kernels = [_combined(kernel, members) for kernel, members in by_kernel.items()]
    kernels.sort(key=lambda kernel: kernel.seconds, reverse=True)
    return "\n\n".join(
        "\n".join([f"{HEADINGS}  {title}", *map(line, entries)])
        for title, entries in (("by step", steps), ("by kernel", [*kernels, total]))
    )


def _combined(kernel: str, steps: Sequence[Step]) -> Step:
    return Step(
        f"x{len(steps)}",
        kernel,
        sum(step.seconds for step in steps),
        sum(step.flops for step in steps),
        sum(step.bytes for step in steps),
    )
