"""The same models, on small and large inputs, through each interface beside the peers' own."""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import openvino

import ferrule
from benchmarks import inputs
from benchmarks.models import model_path
from benchmarks.models.architectures import EXPORTS
from benchmarks.provider import open_provider
from benchmarks.report import heading_lines, table_line
from benchmarks.runtimes import Job, Session, compile_with_ferrule, open_onnxruntime, open_openvino
from benchmarks.timing import seconds_per_call
from benchmarks.zoo import AXIS_LENGTHS

SECONDS = 0.2
PROGRAMS = Path(sys.executable).parent
# A small and a large case of each, at lengths that no other benchmark has.
LENGTHS = {
    "mobilenetv3_script13": [{"batch": 1}, {"batch": 24}],
    "deeplab_script11": [{"height": 72, "width": 96}, {"height": 720, "width": 960}],
    "deberta_script14": [{"texts": 1, "tokens": 9}, {"texts": 12, "tokens": 300}],
    "lstm_tagger_script13": [{"texts": 1, "tokens": 5}, {"texts": 40, "tokens": 150}],
}
# What `ferrule run` does, as a user of ONNX Runtime would write it.
PEER_RUN = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
numpy.savez(sys.argv[3], *session.run(None, dict(numpy.load(sys.argv[2]))))
"""

# Gives the seconds that one call takes.
Timer = Callable[[], float]


def output_of(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True, stderr=subprocess.STDOUT)


def build_loops(folder: Path) -> None:
    source, theirs = Path(__file__).with_name("call_loop.cpp"), Path(openvino.__file__).parent
    for name, headers, library in [
        ("FERRULE", source.parents[1], next(Path(ferrule.__file__).parent.glob("lib/libferrule*"))),
        ("OPENVINO", theirs, next(theirs.glob("libs/libopenvino.so*"))),
    ]:
        flags = [
            "-std=c++20",
            "-O1",
            f"-D{name}",
            f"-I{headers}/include",
            f"-Wl,-rpath,{library.parent}",
        ]
        output_of("c++", *flags, source, library, "-o", folder / name)


def time_loop(program: Path, job: Job) -> float:
    arguments: list[object] = []
    for index, array in enumerate(job.inputs.values()):
        array.tofile(file := program.with_name(f"{index}.bin"))
        arguments += [list(array.shape), file]
    return float(output_of(program, job.model, SECONDS, *arguments))


def time_bench(command: list[object], job: Job) -> float:
    shapes = ",".join(f"{name}{list(array.shape)}" for name, array in job.inputs.items())
    flags = ["-hint", "latency", "-infer_precision", "f32", "-niter", 15]
    report = output_of(*command, "-m", job.model, "-shape", shapes.replace(" ", ""), *flags)
    number, unit = re.findall(r"Median: +([\d.]+) (\w+)", report)[0]
    return float(number) * {"ms": 1e-3, "us": 1e-6}[unit]


def time_process(*command: object) -> float:
    start = time.perf_counter()
    output_of(*command)
    return time.perf_counter() - start


def contests(job: Job, folder: Path) -> dict[str, list[Timer]]:
    """By interface: Ferrule, and then its peers."""
    np.savez(given := folder / "in.npz", allow_pickle=False, **job.inputs)
    saved = folder / "out.npz"
    sessions: list[Session] = [
        compile_with_ferrule(job),
        open_provider(job),
        open_onnxruntime(job),
        open_openvino(job, static_shapes=True),
    ]
    for run in sessions:
        run(job.inputs)
    own, provided, onnxruntime, theirs = (
        partial(seconds_per_call, partial(run, job.inputs), SECONDS) for run in sessions
    )
    return {
        "C++": [partial(time_loop, folder / name, job) for name in ("FERRULE", "OPENVINO")],
        "Python": [own, onnxruntime, theirs],
        "Provider": [provided, onnxruntime],
        "`bench`": [
            partial(time_bench, [PROGRAMS / "ferrule", "bench"], job),
            partial(time_bench, [PROGRAMS / "benchmark_app"], job),
        ],
        "`run`": [
            partial(time_process, PROGRAMS / "ferrule", "run", job.model, given, "-o", saved),
            partial(time_process, sys.executable, "-c", PEER_RUN, job.model, given, saved),
        ],
    }


def result_cell(timers: list[Timer], rounds: int) -> str:
    readings = [[timer() for timer in timers] for _ in range(rounds)]
    own, *peers = map(statistics.median, zip(*readings, strict=True))
    return f"{own * 1e3:.3g} ({min(peers) / own:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    print(heading_lines(["Row", "C++", "Python", "Provider", "`bench`", "`run`"]))
    with tempfile.TemporaryDirectory() as scratch:
        build_loops(Path(scratch))
        for model, cases in LENGTHS.items():
            for lengths in cases:
                feed = inputs.by_name(EXPORTS[model].architecture.inputs, AXIS_LENGTHS | lengths)
                job = Job(model_path(model), feed, threads=None, is_f32=True)
                name = f"{model}/{'x'.join(map(str, next(iter(feed.values())).shape))}"
                cells = [
                    result_cell(each, rounds) for each in contests(job, Path(scratch)).values()
                ]
                print(table_line([name, *cells]), flush=True)


if __name__ == "__main__":
    main()
