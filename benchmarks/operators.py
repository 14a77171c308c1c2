"""One operator at a time beside ONNX Runtime, to find those that a model could be slow in."""

import argparse
import statistics
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import onnx

from benchmarks.accuracy import worst_error
from benchmarks.operator_cases import CASES, Case
from benchmarks.report import heading_lines, table_line
from benchmarks.runtimes import Job, load_ferrule, load_onnxruntime
from benchmarks.timing import seconds_per_call


def time_case(case: Case, rounds: int) -> float:
    """Prints its line, and returns its ratio."""
    model, feed = case.build()
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, file := Path(folder, "case.onnx"))
        job = Job(file, feed, threads=None, is_f32=True)
        ours, theirs = load_ferrule(job), load_onnxruntime(job)
    error = worst_error(ours(), theirs())
    pairs = [[seconds_per_call(call, 0.01) for call in (ours, theirs)] for _ in range(rounds)]
    own, peer = map(min, zip(*pairs, strict=True))
    cells = [f"{own * 1e6:.0f}", f"{peer * 1e6:.0f}", f"{peer / own:.2f}", f"{error:.0e}"]
    print(table_line([case.name, *cells]), flush=True)
    return float(peer / own)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.operators", description=__doc__)
    parser.add_argument("--only", default=["*"], nargs="+", metavar="PATTERN")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    print(heading_lines(["Case", "Ferrule, µs", "ONNX Runtime, µs", "Ratio", "Error"]))
    cases = [case for case in CASES if any(fnmatch(case.name, each) for each in options.only)]
    ratios = [time_case(case, options.rounds) for case in cases]
    print(
        f"\nThe geometric mean of {len(ratios)} is {statistics.geometric_mean(ratios):.2f}. "
        f"{sum(ratio < 1 for ratio in ratios)} are under 1, "
        f"and {sum(ratio < 0.5 for ratio in ratios)} under 0.5."
    )


if __name__ == "__main__":
    main()
