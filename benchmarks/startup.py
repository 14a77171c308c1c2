"""From a new Core to the first result, in fresh processes: `python -m benchmarks.startup`."""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import ferrule
from benchmarks import cache
from benchmarks.accuracy import F32_LIMIT, QUANTISED_LIMIT, is_acceptable, worst_error
from benchmarks.machine import cpu_name
from benchmarks.models import model_path
from benchmarks.references import expected_outputs
from benchmarks.report import heading_lines, table_line
from benchmarks.runtimes import VERSIONS, Job, usable_processors
from benchmarks.startup_child import WAYS, Start, Task
from benchmarks.suite import ROWS, Row

BATCHED_CASES = ("batch8", "mixed32")
OWN_WAYS = [name for name, way in WAYS.items() if way.module == "ferrule"]
MEGABYTE = 1e6

LEGEND = """\
Medians of the rounds. Imports are left out of the times, and the files are in the page cache. A
ratio is the best peer's figure over Ferrule's. Memory is the peak resident size beyond that of the
interpreter with NumPy and the inputs, so it includes the runtime's own libraries; in brackets is
that of the whole process."""

IMPORT_AND_CORE = """\
import time, numpy
began = time.perf_counter()
import ferrule
ferrule.Core()
print(time.perf_counter() - began)"""


@dataclass
class Starts:
    """Those of one way on one row."""

    rounds: list[Start] = field(default_factory=list)
    # Why it does not count.
    fault: str = ""

    def median(self, figure: Callable[[Start], float]) -> float | None:
        return None if self.fault else statistics.median(map(figure, self.rounds))


@dataclass
class RowStarts:
    name: str
    weight_bytes: int
    by_way: dict[str, Starts]


def run_python(*arguments: str) -> str:
    # OpenBLAS's threads would spin on the other cores for the first tenth of a second.
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, *arguments]
    root = Path(__file__).parents[1]
    return subprocess.check_output(
        command, cwd=root, env=environment, text=True, stderr=subprocess.PIPE
    )


def start_in_child(task: Task) -> Start:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "task.pickle").write_bytes(pickle.dumps(task))
        run_python("-m", "benchmarks.startup_child", folder)
        return Start(*pickle.loads(Path(folder, "start.pickle").read_bytes()))


def measure(row: Row, ways: Sequence[str], threads: int, rounds: int) -> RowStarts:
    job = Job(model_path(row.model), row.make_inputs(), threads, row.is_f32)
    expected = expected_outputs(row.model, job.inputs)
    weight_bytes = ferrule.Core().read_model(job.model).weight_bytes
    by_way = {way: Starts() for way in ways}

    def is_right(way: str, error: float) -> bool:
        if way in OWN_WAYS:
            return is_acceptable(error, job, expected)
        return error <= (F32_LIMIT if row.is_f32 else QUANTISED_LIMIT)

    def take_turn(way: str, scratch: str, writes: bool) -> None:
        starts, folder = by_way[way], Path(scratch, str(ways.index(way)))
        folder.mkdir(exist_ok=True)
        task = Task(way, str(job.model), job.inputs, threads, row.is_f32, str(folder), writes)
        try:
            start = start_in_child(task)
        except subprocess.CalledProcessError as failure:
            print(f"{way} failed on {row.name}:\n{failure.stderr}", file=sys.stderr)
            starts.fault = "failed"
            return
        if not is_right(way, error := worst_error(start.outputs, expected)):
            starts.fault = f"wrong by {error:.0e}"
        if not writes:
            starts.rounds.append(start._replace(outputs=[]))

    # Beside the models, since /tmp may be in memory.
    with tempfile.TemporaryDirectory(dir=cache.FOLDER) as scratch:
        for way in ways:
            if WAYS[way].is_warm:
                take_turn(way, scratch, writes=True)
        os.sync()
        for way in [*ways] * rounds:
            if not by_way[way].fault:
                take_turn(way, scratch, writes=False)
    return RowStarts(row.name, weight_bytes, by_way)


def _milliseconds(start: Start) -> float:
    return start.seconds * 1e3


def _added_megabytes(start: Start) -> float:
    return (start.peak_bytes - start.bytes_before) / MEGABYTE


def _time_cell(starts: Starts) -> str:
    return f"{starts.median(_milliseconds):.1f}"


def _memory_cell(starts: Starts) -> str:
    whole = starts.median(lambda start: start.peak_bytes / MEGABYTE)
    return f"{starts.median(_added_megabytes):.0f} ({whole:.0f})"


def table(
    results: Sequence[RowStarts],
    is_warm: bool,
    figure: Callable[[Start], float],
    cell: Callable[[Starts], str],
) -> str:
    own, *peers = (way for way in results[0].by_way if WAYS[way].is_warm == is_warm)
    headings = ["Row", "Weights, MB", own, *peers, "Ratio"]
    lines, ratios = [heading_lines(headings)], {}
    for result in results:
        columns = [result.by_way[way] for way in (own, *peers)]
        ours, *theirs = (starts.median(figure) for starts in columns)
        if ours and (best := min(filter(None, theirs), default=None)):
            ratios[result.name] = best / ours
        cells = (starts.fault or cell(starts) for starts in columns)
        ratio = f"{ratios[result.name]:.2f}" if result.name in ratios else "-"
        weights = f"{result.weight_bytes / MEGABYTE:.0f}"
        lines.append(table_line([result.name, weights, *cells, ratio]))
    if ratios:
        lowest = min(ratios, key=ratios.__getitem__)
        lines.append(
            f"\nGeometric mean {statistics.geometric_mean(ratios.values()):.2f} over {len(ratios)} "
            f"of {len(results)} rows, lowest {ratios[lowest]:.2f} ({lowest})."
        )
    return "\n".join(lines)


def report(results: Sequence[RowStarts]) -> str:
    sections = [
        f"## {title}, {'with' if is_warm else 'without'} a cache, {unit}\n\n"
        + table(results, is_warm, figure, cell)
        for title, unit, figure, cell in (
            ("Time to the first result", "ms", _milliseconds, _time_cell),
            ("Peak memory", "MB", _added_megabytes, _memory_cell),
        )
        for is_warm in (False, True)
    ]
    return "\n\n".join([*sections, LEGEND])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["*"], help="groups, models or rows")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=usable_processors())
    parser.add_argument("--no-peers", action="store_true", help="time Ferrule alone")
    options = parser.parse_args()
    rows = [
        row for row in ROWS if row.case not in BATCHED_CASES and any(map(row.matches, options.only))
    ]
    if not rows or options.rounds < 1:
        parser.error("--only must match a row with a batch of 1, and --rounds be at least 1")

    versions = ", ".join(f"{name} {version}" for name, version in VERSIONS.items())
    print(f"{cpu_name()}, threads: {options.threads}. {versions}.\n", flush=True)
    ways, results = OWN_WAYS if options.no_peers else list(WAYS), []
    for row in rows:
        print(row.name, file=sys.stderr)
        results.append(measure(row, ways, options.threads, options.rounds))
    print(report(results))
    imports = [float(run_python("-c", IMPORT_AND_CORE)) for _ in range(options.rounds)]
    print(f"\n`import ferrule` and a Core take {statistics.median(imports) * 1e3:.1f} ms.")
    if wrong := [each.name for each in results if any(each.by_way[way].fault for way in OWN_WAYS)]:
        raise SystemExit(f"Ferrule failed, or gave a wrong output, on {', '.join(wrong)}")


if __name__ == "__main__":
    main()
