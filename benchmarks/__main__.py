"""Times Ferrule beside ONNX Runtime and OpenVINO, and checks their outputs."""

import argparse
import sys
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import ferrule
from benchmarks import suite, zoo
from benchmarks.changing_shapes import SWEEPS, check_changing_shapes
from benchmarks.checks import check_outputs, check_tokens, run_checks
from benchmarks.compare import Contest
from benchmarks.comparisons import COMPARISONS, DEFAULT
from benchmarks.generation import GENERATIONS
from benchmarks.goals import GOALS
from benchmarks.machine import Machine, measure_machine
from benchmarks.models import model_path
from benchmarks.profiling import format_profile, measure_steps
from benchmarks.record import Record
from benchmarks.references import Reference
from benchmarks.runtimes import (
    ONNX_RUNTIME,
    OPENVINO,
    OPENVINO_DEFAULT,
    Job,
    hold_openvino_to_avx2,
    openvino_default_precision,
    usable_processors,
)
from benchmarks.suite import Row

SETS = {
    "suite": suite.ROWS,
    "f32": [row for row in suite.ROWS if row.group in suite.F32_GROUPS],
    "untuned": [row for row in zoo.ROWS if row.model in zoo.UNTUNED],
    "zoo": zoo.ROWS,
    "all": [*suite.ROWS, *zoo.ROWS],
}
PEERS = {"onnxruntime": {ONNX_RUNTIME}, "openvino": {OPENVINO, OPENVINO_DEFAULT}}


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
    parser.add_argument(
        "--also",
        nargs="+",
        choices=[name for name in COMPARISONS if name != DEFAULT],
        default=[],
        help="more tables, from the same rounds",
    )
    parser.add_argument(
        "--avx2",
        action="store_true",
        help="hold Ferrule and OpenVINO to AVX2, and leave out ONNX Runtime, which cannot be held",
    )
    parser.add_argument("--device", default="CPU", help="Ferrule's; the peers stay on the CPU")
    parser.add_argument("--rounds", type=positive_integer, default=5, help="turns per contender")
    parser.add_argument("--seconds", type=float, default=0.1, help="length of one turn")
    parser.add_argument(
        "--threads",
        type=positive_integer,
        help="threads for every runtime; with none, each chooses its own",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).with_name("results"),
        help="folder for the tables, the JSON and the charts",
    )
    parser.add_argument(
        "--provider",
        action="store_true",
        help="time Ferrule through ONNX Runtime beside its own interface; or --check that",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--export-only", action="store_true", help="make the cached files and stop")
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
    if options.avx2:
        options.peers = ["openvino"]
    if options.goal == "throughput" and "openvino" not in options.peers:
        parser.error("of the peers, only openvino has a queue")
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
    file, instruction_set = model_path(row.model), "AVX2" if options.avx2 else None
    return Job(
        file, row.make_inputs(), options.threads, row.is_f32, options.device, instruction_set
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


def file_stem(options: argparse.Namespace) -> str:
    """Such as f32_latency_threads1, so that runs of different kinds keep their files."""
    parts = ["selection" if options.only else options.set, options.goal]
    parts += [f"threads{options.threads}"] if options.threads else []
    return "_".join([*parts, "avx2"] if options.avx2 else parts)


def describe_run(options: argparse.Namespace) -> str:
    sentences = [f"{GOALS[options.goal].title}."]
    if options.avx2:
        sentences.append("Held to AVX2, which ONNX Runtime cannot be, and OpenVINO only in oneDNN.")
    if "performance" in options.also:
        sentences.append(f"{OPENVINO_DEFAULT} is {openvino_default_precision()} here.")
    return " ".join(sentences)


def run_comparison(rows: Sequence[Row], machine: Machine, options: argparse.Namespace) -> list[str]:
    """Returns the names of the rows that Ferrule refused or got wrong."""
    goal = GOALS[options.goal]
    absent = {runtime for peer in PEERS if peer not in options.peers for runtime in PEERS[peer]}
    present = {contender.runtime for contender in goal.contenders} - absent
    comparisons = {name: COMPARISONS[name].among(present) for name in (DEFAULT, *options.also)}

    contest = Contest(goal, options.rounds, options.seconds)
    record = Record(machine, describe_run(options), comparisons, options.out / file_stem(options))
    record.begin()
    for row in rows:
        tables = [each for each in comparisons.values() if row.is_f32 or each.takes_quantised]
        entered = [
            contender
            for contender in goal.contenders
            if any(contender.runtime in table.runtimes for table in tables)
        ]
        record.add(contest.run(row, job_for(row, options), entered))
    record.finish()
    return record.failed_rows()


def check_generations(models: Collection[str]) -> list[str]:
    return run_checks(
        (f"{task.decoder}/greedy", partial(check_tokens, task))
        for task in GENERATIONS
        if task.decoder in models
    )


def run_provider(rows: Sequence[Row], options: argparse.Namespace) -> list[str]:
    from benchmarks import provider  # Only this needs the provider's package.

    jobs = ((row, job_for(row, options)) for row in rows)
    if options.check:
        return run_checks(
            (row.name, partial(provider.check_provider, row, job)) for row, job in jobs
        )
    return provider.time_provider(jobs, options.rounds, options.seconds)


def run(rows: Sequence[Row], options: argparse.Namespace) -> list[str]:
    """Does what the options ask, and returns the names of the checks that failed."""
    # Every file is made before any timing starts.
    files = {row.model: model_path(row.model) for row in rows}
    if options.export_only:
        for row in rows:
            Reference.of(row, row.make_inputs())
        print(*files.values(), sep="\n")
        return []
    if options.provider:
        return run_provider(rows, options)
    if options.check:
        checks = ((row.name, partial(check_outputs, row, job_for(row, options))) for row in rows)
        return run_checks(checks) + check_generations(files)

    machine = measure_machine(options.threads or usable_processors(), options.avx2)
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
    if options.avx2:
        hold_openvino_to_avx2()
    if failed := run(select_rows(options), options):
        sys.exit(f"Ferrule refused or got wrong: {', '.join(failed)}")


if __name__ == "__main__":
    main()
