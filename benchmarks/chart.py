"""A comparison as a bar chart."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.comparisons import Comparison
from benchmarks.results import RowResult

# By column.
COLOURS = ("#d55e00", "#0072b2", "#999999", "#009e73")
GROUP_HEIGHT = 0.81


def write_chart(
    caption: str, comparison: Comparison, results: Sequence[RowResult], path: Path
) -> None:
    figure = Figure(figsize=(9, 1.8 + 0.45 * len(results)), layout="constrained")
    axes = figure.subplots()
    columns, positions = comparison.columns, np.arange(len(results))
    rivals = next(iter(comparison.ratios.values()))
    height = GROUP_HEIGHT / len(columns)
    for index, (heading, runtimes) in enumerate(columns.items()):
        offset = (index - (len(columns) - 1) / 2) * height
        lengths, labels = zip(*(_bar(each, runtimes, rivals) for each in results), strict=True)
        bars = axes.barh(positions + offset, lengths, height, color=COLOURS[index], label=heading)
        axes.bar_label(bars, labels, padding=3, fontsize=7)
    axes.axvline(1, color="#cccccc", zorder=0)
    axes.set_yticks(positions, [result.name for result in results])
    axes.set_ylim(len(results) - 0.5, -0.5)
    baseline = rivals[0] if len(rivals) == 1 else "the faster peer"
    axes.set_xlabel(f"Speed relative to {baseline} (longer is faster)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"{comparison.title}. {caption}", fontsize=8)
    figure.legend(loc="outside lower center", ncols=len(columns), frameon=False)
    figure.savefig(path, dpi=130)


def _bar(result: RowResult, runtimes: Sequence[str], rivals: Sequence[str]) -> tuple[float, str]:
    if ratio := result.ratio(runtimes, rivals):
        return ratio, f"{ratio:.2f}"
    return 0, "wrong output" if runtimes[0] in result.wrong else "cannot run"
