"""Times Ferrule beside ONNX Runtime and OpenVINO, and checks their outputs."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import ferrule
from benchmarks import report
from benchmarks.chart import write_chart
from benchmarks.compare import compare
from benchmarks.goals import GOALS
from benchmarks.machine import Machine, measure_machine
from benchmarks.models import model_path
from benchmarks.profiling import format_profile, measure_steps
from benchmarks.runtimes import Job, usable_processors
from benchmarks.suite import ROWS, Row


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, found {text}")
    return int(text)


def row_pattern(pattern: str) -> str:
    if not any(row.matches(pattern) for row in ROWS):
        names = ", ".join(row.name for row in ROWS)
        raise argparse.ArgumentTypeError(f"no row matches '{pattern}'. The rows are: {names}")
    return pattern


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument(
        "--only",
        nargs="+",
        type=row_pattern,
        default=["*"],
        metavar="PATTERN",
        help="groups, models or rows, with wildcards: text resnet50 minilm/1x128 '*/batch1'",
    )
    parser.add_argument(
        "--goal", choices=GOALS, default="latency", help="one call at a time, or a full queue"
    )
    parser.add_argument("--rounds", type=positive_integer, default=5, help="turns per contender")
    parser.add_argument("--seconds", type=float, default=0.2, help="length of one turn")
    parser.add_argument(
        "--threads",
        type=positive_integer,
        help="threads for every runtime; with none, each chooses its own",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).with_name("results"),
        help="folder for the table, the JSON and the chart",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--export-only", action="store_true", help="make the model files and stop")
    mode.add_argument("--profile", action="store_true", help="print Ferrule's time step by step")
    return parser.parse_args()


def job_for(row: Row, options: argparse.Namespace) -> Job:
    return Job(model_path(row.model), row.make_inputs(), options.threads, row.is_f32)


def print_profiles(rows: Sequence[Row], machine: Machine, options: argparse.Namespace) -> None:
    for row in rows:
        print(f"{row.name}\n")
        try:
            steps = measure_steps(job_for(row, options), options.rounds * options.seconds)
        except ferrule.Error as refusal:
            print(f"cannot run: {refusal}\n")
        else:
            print(f"{format_profile(steps, machine)}\n", flush=True)


def run_comparison(rows: Sequence[Row], machine: Machine, options: argparse.Namespace) -> None:
    options.out.mkdir(parents=True, exist_ok=True)
    goal = GOALS[options.goal]
    print(report.table_head(goal))
    results = []
    for row in rows:
        results.append(compare(row, job_for(row, options), goal, options.rounds, options.seconds))
        print(report.result_line(goal, results[-1]), flush=True)

    stem = options.out / goal.file_stem
    stem.with_suffix(".md").write_text(report.as_markdown(machine, goal, results), "utf-8")
    stem.with_suffix(".json").write_text(report.as_json(machine, goal, results))
    write_chart(machine, goal, results, stem.with_suffix(".png"))
    print(f"\n{report.summary(results)}\n\n{report.LEGEND}\n\nWritten to {options.out}")

    if wrong := [result.name for result in results if result.ferrule_is_wrong]:
        sys.exit(f"Ferrule's error is too large on: {', '.join(wrong)}")


def main() -> None:
    options = parse_options()
    rows = [row for row in ROWS if any(map(row.matches, options.only))]
    # Every file is made before any timing starts.
    files = dict.fromkeys(model_path(row.model) for row in rows)
    if options.export_only:
        print(*files, sep="\n")
        return
    machine = measure_machine(options.threads or usable_processors())
    print(f"{machine}\n")
    if options.profile:
        print_profiles(rows, machine, options)
    else:
        run_comparison(rows, machine, options)


if __name__ == "__main__":
    main()
