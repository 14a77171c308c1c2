"""The results as text: a Markdown table for people and JSON for programs."""

import json
import statistics
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from benchmarks.goals import Goal
from benchmarks.machine import Machine
from benchmarks.results import RowResult

LEGEND = """\
Times are medians of the rounds, ± half their range. In brackets: the largest difference from
ONNX Runtime over the largest output value. "static" marks a peer that was faster with its input
shapes fixed. The ratio is the faster peer's time over Ferrule's: above 1, Ferrule is faster."""


def table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table_head(goal: Goal) -> str:
    headings = ("Row", "Weights", *goal.runtimes, "Ratio")
    return f"{goal.title}.\n\n{table_line(headings)}\n{table_line('---' for _ in headings)}"


def result_line(goal: Goal, result: RowResult) -> str:
    ratio = result.ratio()
    verdict = "wrong output" if result.ferrule_is_wrong else f"{ratio:.2f}" if ratio else "-"
    cells = (_runtime_cell(result, runtime) for runtime in goal.runtimes)
    return table_line([result.name, result.weights, *cells, verdict])


def summary(results: Sequence[RowResult]) -> str:
    ratios = [ratio for each in results if (ratio := each.ratio()) and not each.ferrule_is_wrong]
    coverage = f"Ferrule passed {len(ratios)} of {len(results)} rows"
    if not ratios:
        return f"{coverage}."
    slower = [each.name for each in results if (ratio := each.ratio()) and ratio < 1]
    return (
        f"{coverage}. Ratio: geometric mean {statistics.geometric_mean(ratios):.2f}, "
        f"lowest {min(ratios):.2f}, highest {max(ratios):.2f}. "
        f"Slower than a peer: {', '.join(slower) or 'none'}."
    )


def as_markdown(machine: Machine, goal: Goal, results: Sequence[RowResult]) -> str:
    table = "\n".join([table_head(goal), *(result_line(goal, result) for result in results)])
    return f"{machine}\n\n{table}\n\n{summary(results)}\n\n{LEGEND}\n"


def as_json(machine: Machine, goal: Goal, results: Sequence[RowResult]) -> str:
    rows = [{**asdict(result), "ratio": result.ratio()} for result in results]
    return (
        json.dumps({"machine": asdict(machine), "goal": goal.title, "rows": rows}, indent=2) + "\n"
    )


def _runtime_cell(result: RowResult, runtime: str) -> str:
    timing = result.fastest(runtime)
    if timing is None:
        reason = textwrap.shorten(result.failures[runtime], 120, placeholder=" ...")
        return "cannot run: " + reason.replace("|", r"\|")
    shapes = " static" if timing.static_shapes else ""
    return f"{_duration(timing.median)} ±{timing.spread:.0%}{shapes} ({timing.error:.0e})"


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"
