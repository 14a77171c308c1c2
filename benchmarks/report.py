"""The results as text: Markdown tables for people and JSON for programs."""

import json
import math
import statistics
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from benchmarks.accuracy import float64_bound
from benchmarks.comparisons import Comparison
from benchmarks.machine import Machine
from benchmarks.results import RowResult
from benchmarks.runtimes import FERRULE, ONNX_RUNTIME, OPENVINO
from benchmarks.suite import F32_GROUPS, QUANTISED

LEGEND = """\
Times are in milliseconds: medians of the rounds, ± half their range. "s" marks a peer that was
faster with static input shapes. In brackets: the largest difference from ONNX Runtime in f32, over
the largest output value. A ratio is a peer's time over Ferrule's: above 1, Ferrule is faster.
† Seeded weights. ‡ Made-up inputs."""

SUMMARISED_GROUPS = {"The f32 suite": F32_GROUPS, "The quantised group": [QUANTISED]}


def table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table_head(comparison: Comparison) -> str:
    quotient = ["Quotient of the errors"] if comparison.error_rival else []
    return heading_lines(["Row", *comparison.columns, *comparison.ratios, *quotient])


def result_line(comparison: Comparison, result: RowResult) -> str:
    marks = "†" * (not result.real_weights) + "‡" * (not result.real_inputs)
    cells = [f"{result.name} {marks}".strip()]
    cells += [_time_cell(result, runtimes) for runtimes in comparison.columns.values()]
    for rivals in comparison.ratios.values():
        ratio = result.ratio([comparison.subject], rivals)
        cells.append("wrong output" if comparison.subject in result.wrong else _figure(ratio))
    if comparison.error_rival:
        cells.append(_figure(_error_quotient(comparison, result)))
    return table_line(cells)


def summary(comparison: Comparison, results: Sequence[RowResult]) -> str:
    sets = {
        label: members
        for label, groups in SUMMARISED_GROUPS.items()
        if (members := [result for result in results if result.group in groups])
    }
    if list(results) not in sets.values():
        sets["All rows"] = list(results)
    lines = [
        f"- {label}. {heading}: {_mean_ratio(comparison.subject, rivals, members)}."
        for label, members in sets.items()
        for heading, rivals in comparison.ratios.items()
    ]
    if quotients := {
        result.name: quotient
        for result in results
        if result.real_weights and result.real_inputs
        if (quotient := _error_quotient(comparison, result)) is not None
    }:
        worst = max(quotients, key=quotients.__getitem__)
        lines.append(
            "- With real weights and inputs, the largest quotient of the errors is "
            f"{quotients[worst]:.2f} ({worst})."
        )
    return "\n".join(lines)


def comparison_section(comparison: Comparison, results: Sequence[RowResult]) -> str:
    lines = [table_head(comparison), *(result_line(comparison, result) for result in results)]
    return "\n\n".join([f"## {comparison.title}", "\n".join(lines), summary(comparison, results)])


def distance_sections(results: Sequence[RowResult]) -> list[str]:
    """How far the outputs are from those in float64, and from the unquantised models'."""
    in_f32, quantised = [], []
    for result in results:
        if (theirs := result.onnxruntime_distance) is None:
            continue
        ours, openvino = (_distance(result, runtime) for runtime in (FERRULE, OPENVINO))
        cells = [result.name, *(_error(each, 2) for each in (ours, theirs, openvino))]
        if result.group == QUANTISED:
            quantised.append(table_line([*cells, _figure(ours and ours / theirs)]))
        else:
            verdict = "no" if misses_float64_bound(result) else "yes"
            in_f32.append(table_line([*cells, _error(float64_bound(theirs), 2), verdict]))

    def section(title: str, note: str, headings: list[str], lines: list[str]) -> list[str]:
        head = heading_lines(["Row", FERRULE, ONNX_RUNTIME, OPENVINO, *headings])
        return [f"## {title}\n\n{note}\n\n" + "\n".join([head, *lines])] if lines else []

    return section(
        "Accuracy in f32",
        "The largest difference from a run in float64, over the largest output value.",
        ["Bound", "Within it"],
        in_f32,
    ) + section(
        "Accuracy of the quantised models",
        "The first output's difference from the unquantised model's, over that output, in RMS.",
        [f"{FERRULE} over {ONNX_RUNTIME}"],
        quantised,
    )


def misses_float64_bound(result: RowResult) -> bool:
    if result.group == QUANTISED or result.onnxruntime_distance is None:
        return False
    distance = _distance(result, FERRULE)
    return distance is None or distance > float64_bound(result.onnxruntime_distance)


def as_json(machine: Machine, title: str, results: Sequence[RowResult]) -> str:
    rows = list(map(asdict, results))
    return json.dumps({"machine": asdict(machine), "title": title, "rows": rows}, indent=2) + "\n"


def heading_lines(headings: Sequence[str]) -> str:
    return f"{table_line(headings)}\n{table_line('---' for _ in headings)}"


def _mean_ratio(subject: str, rivals: Sequence[str], results: Sequence[RowResult]) -> str:
    ratios = {each.name: ratio for each in results if (ratio := each.ratio([subject], rivals))}
    if not ratios:
        return "no row has one"
    lowest = min(ratios, key=ratios.__getitem__)
    return (
        f"geometric mean {statistics.geometric_mean(ratios.values()):.2f} "
        f"over {len(ratios)} of {len(results)} rows, lowest {ratios[lowest]:.2f} ({lowest})"
    )


def _error_quotient(comparison: Comparison, result: RowResult) -> float | None:
    own = result.fastest(comparison.subject)
    rival = result.fastest(comparison.error_rival) if comparison.error_rival else None
    # An infinite error is an output of another shape, and says nothing of precision.
    return own.error / rival.error if own and rival and 0 < rival.error < math.inf else None


def _distance(result: RowResult, runtime: str) -> float | None:
    timing = result.fastest(runtime)
    return timing.distance if timing else None


def _time_cell(result: RowResult, runtimes: Sequence[str]) -> str:
    timing = result.fastest(*runtimes)
    if timing is None:
        reason = textwrap.shorten(result.failures[runtimes[0]], 120, placeholder=" ...")
        return "cannot run: " + reason.replace("|", r"\|")
    milliseconds = timing.median * 1e3
    decimals = max(0, 2 - math.floor(math.log10(milliseconds)))
    return (
        f"{milliseconds:.{decimals}f} ±{timing.spread:.0%}"
        + (" s" if timing.static_shapes else "")
        + (f" ({_error(timing.error, 1)})" if timing.error else "")
    )


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _error(value: float | None, digits: int) -> str:
    if value == math.inf:
        return "another shape, or NaN"
    return "-" if value is None else f"{value:.{digits - 1}e}".replace("e-0", "e-")
