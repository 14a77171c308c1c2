"""Times Ferrule beside ONNX Runtime and OpenVINO, and checks their outputs."""

import argparse
import sys
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import ferrule
from benchmarks import report, suite, zoo
from benchmarks.changing_shapes import SWEEPS, check_changing_shapes
from benchmarks.chart import write_chart
from benchmarks.checks import check_outputs, check_tokens, run_checks
from benchmarks.compare import compare
from benchmarks.generation import GENERATIONS
from benchmarks.goals import GOALS
from benchmarks.machine import Machine, measure_machine
from benchmarks.models import model_path
from benchmarks.profiling import format_profile, measure_steps
from benchmarks.runtimes import FERRULE, ONNX_RUNTIME, OPENVINO, Job, usable_processors
from benchmarks.suite import Row

SETS = {"suite": suite.ROWS, "zoo": zoo.ROWS, "all": [*suite.ROWS, *zoo.ROWS]}
PEERS = {"onnxruntime": ONNX_RUNTIME, "openvino": OPENVINO}


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, found {text}")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument(
        "--set",
        choices=SETS,
        help="the rows; with none, the suite, or all for --only, --check and --changing-shapes",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        metavar="PATTERN",
        help="groups, models or rows, with wildcards: text resnet50 minilm/1x128 '*/batch1'",
    )
    parser.add_argument(
        "--goal", choices=GOALS, default="latency", help="one call at a time, or a full queue"
    )
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, default=list(PEERS), help="the runtimes to time too"
    )
    parser.add_argument("--device", default="CPU", help="Ferrule's; the peers stay on the CPU")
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
    mode.add_argument("--check", action="store_true", help="check Ferrule's outputs; time nothing")
    mode.add_argument(
        "--changing-shapes",
        action="store_true",
        help=f"time new input shapes against repeated ones, on {' and '.join(SWEEPS)}",
    )
    options = parser.parse_args()
    if options.set is None:
        options.set = "all" if options.only or options.check or options.changing_shapes else "suite"
    return options


def select_rows(options: argparse.Namespace) -> list[Row]:
    rows = [row for row in SETS[options.set] if row.model in SWEEPS or not options.changing_shapes]
    patterns = options.only or ["*"]
    for pattern in patterns:
        if not any(row.matches(pattern) for row in rows):
            names = ", ".join(row.name for row in rows)
            sys.exit(f"No row matches '{pattern}'. The rows are: {names}")
    return [row for row in rows if any(map(row.matches, patterns))]


def job_for(row: Row, options: argparse.Namespace) -> Job:
    return Job(
        model_path(row.model), row.make_inputs(), options.threads, row.is_f32, options.device
    )


def print_profiles(rows: Sequence[Row], machine: Machine, options: argparse.Namespace) -> None:
    for row in rows:
        print(f"{row.name}\n")
        try:
            steps = measure_steps(job_for(row, options), options.rounds * options.seconds)
        except ferrule.Error as refusal:
            print(f"cannot run: {refusal}\n")
        else:
            print(f"{format_profile(steps, machine)}\n", flush=True)


def run_comparison(rows: Sequence[Row], machine: Machine, options: argparse.Namespace) -> list[str]:
    """Returns the names of the rows that Ferrule refused or got wrong."""
    options.out.mkdir(parents=True, exist_ok=True)
    goal = GOALS[options.goal].against([PEERS[peer] for peer in options.peers])
    print(report.table_head(goal))
    results = []
    for row in rows:
        results.append(compare(row, job_for(row, options), goal, options.rounds, options.seconds))
        print(report.result_line(goal, results[-1]), flush=True)

    stem = options.out / (f"zoo_{goal.file_stem}" if options.set == "zoo" else goal.file_stem)
    stem.with_suffix(".md").write_text(report.as_markdown(machine, goal, results), "utf-8")
    stem.with_suffix(".json").write_text(report.as_json(machine, goal, results))
    write_chart(machine, goal, results, stem.with_suffix(".png"))
    print(f"\n{report.summary(results)}\n\n{report.LEGEND}\n\nWritten to {options.out}")
    return [each.name for each in results if each.ferrule_is_wrong or FERRULE in each.failures]


def check_generations(models: Collection[str]) -> list[str]:
    return run_checks(
        (f"{task.decoder}/greedy", partial(check_tokens, task))
        for task in GENERATIONS
        if task.decoder in models
    )


def run(rows: Sequence[Row], options: argparse.Namespace) -> list[str]:
    """Does what the options ask, and returns the names of the checks that failed."""
    # Every file is made before any timing starts.
    files = {row.model: model_path(row.model) for row in rows}
    if options.export_only:
        print(*files.values(), sep="\n")
        return []
    if options.check:
        checks = ((row.name, partial(check_outputs, job_for(row, options))) for row in rows)
        return run_checks(checks) + check_generations(files)

    machine = measure_machine(options.threads or usable_processors())
    print(f"{machine}\n")
    if options.profile:
        print_profiles(rows, machine, options)
        return []
    if options.changing_shapes:
        return run_checks(
            (model, partial(check_changing_shapes, model, options.threads, options.rounds))
            for model in files
        )
    return run_comparison(rows, machine, options) + check_generations(files)


def main() -> None:
    options = parse_options()
    if failed := run(select_rows(options), options):
        sys.exit(f"Ferrule refused or got wrong: {', '.join(failed)}")


if __name__ == "__main__":
    main()
