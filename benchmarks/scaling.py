"""Time and memory at ten times the usual batch, image or sequence, beside the peers'."""

import argparse
import statistics
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import inputs
from benchmarks.accuracy import worst_error
from benchmarks.inputs import Feed
from benchmarks.models import in_fresh_process, model_path
from benchmarks.models.architectures import EXPORTS
from benchmarks.report import heading_lines, table_line
from benchmarks.runtimes import (
    FERRULE,
    ONNX_RUNTIME,
    OPENVINO,
    Job,
    Session,
    compile_with_ferrule,
    open_onnxruntime,
    open_openvino,
)
from benchmarks.startup_child import peak_bytes_so_far
from benchmarks.timing import seconds_per_call
from benchmarks.zoo import AXIS_LENGTHS

OPENERS: dict[str, Callable[[Job], Session]] = {
    FERRULE: compile_with_ferrule,
    ONNX_RUNTIME: open_onnxruntime,
    OPENVINO: open_openvino,
}


class Growth(NamedTuple):
    model: str
    what: str
    make_inputs: Callable[[int], Feed]
    usual: int
    large: int


def _in_zoo(model: str, what: str, axes: str, usual: int, large: int) -> Growth:
    def make_inputs(length: int) -> Feed:
        lengths = AXIS_LENGTHS | dict.fromkeys(axes.split(), length)
        return inputs.by_name(EXPORTS[model].architecture.inputs, lengths)

    return Growth(model, what, make_inputs, usual, large)


def _sentences(count: int, tokens: int) -> Feed:
    return inputs.sentences([tokens] * count)


GROWTHS = [
    Growth("resnet50", "batch", partial(inputs.images, side=224), 1, 10),
    Growth("mobilenetv2", "batch", partial(inputs.images, side=224), 8, 80),
    Growth("resnet50_int8", "batch", partial(inputs.images, side=224), 4, 40),
    Growth("minilm", "batch", partial(_sentences, tokens=128), 8, 80),
    Growth("minilm_int8", "batch", partial(_sentences, tokens=128), 8, 80),
    _in_zoo("swin_script17", "batch", "batch", 2, 20),
    Growth("xgboost", "records", partial(inputs.records, "xgboost"), 10_000, 100_000),
    Growth("ocr_v4_detector", "side", lambda side: inputs.printed_page(1, side, side), 640, 2016),
    _in_zoo("squeezenet_script10", "side", "height width", 224, 2240),
    _in_zoo("deeplab_script11", "side", "height width", 224, 2240),
    Growth("minilm", "tokens", partial(_sentences, 1), 50, 500),
    Growth("smollm2", "tokens", partial(inputs.decoder_step, "smollm2", 0), 128, 1280),
    Growth("smollm2", "context", partial(inputs.decoder_step, "smollm2", new=1), 128, 1280),
    _in_zoo("modernbert_dynamo20", "tokens", "tokens", 256, 2560),
    _in_zoo("deberta_script14", "tokens", "tokens", 50, 500),
    _in_zoo("lstm_tagger_script13", "tokens", "tokens", 64, 640),
    _in_zoo("wav2vec2_script14", "samples", "samples", 48_000, 480_000),
]


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    first_output: Any


def _measure(runtime: str, jobs: list[Job], rounds: int) -> list[Cost]:
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from what is resident.
    before, costs = peak_bytes_so_far(), []
    run = OPENERS[runtime](jobs[0])
    for job in jobs:
        call = partial(run, job.inputs)
        sample = call()[0].flat[:100_000]
        seconds = statistics.median(seconds_per_call(call, 0.1) for _ in range(rounds))
        costs.append(Cost(seconds, peak_bytes_so_far() - before, sample))
    return costs


def _flops(job: Job) -> int:
    request = compile_with_ferrule(job, PERF_COUNT=True).create_infer_request()
    request.infer(job.inputs)
    return sum(step.flops for step in request.profiling_info)


def growth_line(growth: Growth, rounds: int) -> str:
    file, is_f32 = model_path(growth.model), "int8" not in growth.model
    jobs = [Job(file, growth.make_inputs(n), None, is_f32) for n in (growth.usual, growth.large)]
    costs: dict[str, list[Cost]] = {}
    for runtime in OPENERS:
        if (runtime, growth.model) != (OPENVINO, "xgboost"):  # It has no tree ensembles.
            costs[runtime] = in_fresh_process(_measure, runtime, jobs, rounds)
    expected = costs[ONNX_RUNTIME][1].first_output
    usual, large = costs.pop(FERRULE)
    peers = [each[1] for each in costs.values()]
    # A tree ensemble has no arithmetic to count.
    work = (_flops(jobs[1]) or growth.large) / (_flops(jobs[0]) or growth.usual)
    cells = [
        f"{growth.model}, {growth.what} {growth.usual} to {growth.large}",
        f"{work:.1f}",
        f"{large.seconds / usual.seconds:.1f}",
        f"{large.seconds * 1e3:.3g} ({worst_error([large.first_output], [expected]):.0e})",
        f"{min(peer.seconds for peer in peers) / large.seconds:.2f}",
        f"{usual.peak_bytes / 1e6:.0f} to {large.peak_bytes / 1e6:.0f}",
        f"{min(peer.peak_bytes for peer in peers) / 1e6:.0f}",
    ]
    return table_line(cells)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="models, with wildcards")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    headings = "Growth|Work, times|Time, times|Large, ms|Ratio|Memory, MB|The leaner peer's, MB"
    print(heading_lines(headings.split("|")))
    for growth in GROWTHS:
        if fnmatch(growth.model, options.only):
            print(growth_line(growth, options.rounds), flush=True)


if __name__ == "__main__":
    main()
