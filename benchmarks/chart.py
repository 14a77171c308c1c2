"""The results as a bar chart."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.goals import Goal
from benchmarks.machine import Machine
from benchmarks.results import RowResult
from benchmarks.runtimes import FERRULE, ONNX_RUNTIME, OPENVINO

COLOURS = {FERRULE: "#d55e00", ONNX_RUNTIME: "#0072b2", OPENVINO: "#999999"}
BAR_HEIGHT = 0.27


def write_chart(machine: Machine, goal: Goal, results: Sequence[RowResult], path: Path) -> None:
    figure = Figure(figsize=(9, 1.8 + 0.45 * len(results)), layout="constrained")
    axes = figure.subplots()
    positions = np.arange(len(results))
    for index, runtime in enumerate(goal.runtimes):
        offset = (index - (len(goal.runtimes) - 1) / 2) * BAR_HEIGHT
        lengths, labels = zip(*(_bar(result, runtime) for result in results), strict=True)
        bars = axes.barh(
            positions + offset, lengths, BAR_HEIGHT, color=COLOURS[runtime], label=runtime
        )
        axes.bar_label(bars, labels, padding=3, fontsize=7)
    axes.axvline(1, color="#cccccc", zorder=0)
    axes.set_yticks(positions, [result.name for result in results])
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.set_xlabel("Speed relative to the faster peer (longer is faster)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"{goal.title}.\n{machine}", fontsize=8)
    figure.legend(loc="outside lower center", ncols=len(goal.runtimes), frameon=False)
    figure.savefig(path, dpi=130)


def _bar(result: RowResult, runtime: str) -> tuple[float, str]:
    if runtime == FERRULE and result.ferrule_is_wrong:
        return 0, "wrong output"
    ratio = result.ratio(runtime)
    return (ratio, f"{ratio:.2f}") if ratio else (0, "cannot run")
