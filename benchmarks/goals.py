"""What is timed for latency and for throughput, and who takes part."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import openvino

import ferrule
from benchmarks import runtimes
from benchmarks.runtimes import FERRULE, ONNX_RUNTIME, OPENVINO, Infer, Job
from benchmarks.timing import seconds_per_call, seconds_per_job


@dataclass(frozen=True)
class Runner:
    outputs: Infer
    # Takes the length of the turn.
    seconds_per_inference: Callable[[float], float]


@dataclass(frozen=True)
class Contender:
    runtime: str
    load: Callable[[Job], Runner]
    static_shapes: bool = False


@dataclass(frozen=True)
class Goal:
    title: str
    file_stem: str
    contenders: list[Contender]

    @property
    def runtimes(self) -> list[str]:
        return list(dict.fromkeys(contender.runtime for contender in self.contenders))

    def against(self, peers: Collection[str]) -> "Goal":
        entered = [each for each in self.contenders if each.runtime in (FERRULE, *peers)]
        return replace(self, contenders=entered)


def _call_runner(load: Callable[..., Infer], job: Job, **options: bool) -> Runner:
    infer = load(job, **options)
    return Runner(infer, partial(seconds_per_call, infer))


def _queue_runner(queue: Any, job: Job) -> Runner:
    """Drives either runtime's AsyncInferQueue. The callback takes a view of the first output."""
    # A callback that kept its request would make a cycle, which OpenVINO's queue never frees.
    latest: list[Any] = [None]

    def keep_first_output(request: Any, _: None) -> None:
        latest[0] = request.get_output_tensor(0).data

    def keep_all_outputs(request: Any, _: None) -> None:
        latest[0] = [array.copy() for array in request.results.values()]

    start_job = partial(queue.start_async, job.inputs, share_inputs=True)

    def outputs() -> Any:
        queue.set_callback(keep_all_outputs)
        # Every request runs, so that none does its first, slower inference while it is timed.
        for _ in range(len(queue)):
            start_job()
        queue.wait_all()
        queue.set_callback(keep_first_output)
        return latest[0]

    return Runner(outputs, partial(seconds_per_job, queue, start_job))


def _ferrule_queue(job: Job) -> Runner:
    compiled = runtimes.compile_with_ferrule(job, PERFORMANCE_HINT="THROUGHPUT")
    return _queue_runner(ferrule.AsyncInferQueue(compiled), job)


def _openvino_queue(job: Job, static_shapes: bool) -> Runner:
    compiled = runtimes.compile_with_openvino(job, "THROUGHPUT", static_shapes)
    return _queue_runner(openvino.AsyncInferQueue(compiled), job)


def _peer(runtime: str, load: Callable[..., Runner]) -> list[Contender]:
    # A peer is often faster once told the input shapes, so each enters twice and its better time
    # counts. Ferrule runs the file as it is.
    return [Contender(runtime, partial(load, static_shapes=on), on) for on in (False, True)]


GOALS = {
    "latency": Goal(
        "Latency: the time of one call",
        "results",
        [
            Contender(FERRULE, partial(_call_runner, runtimes.load_ferrule)),
            *_peer(ONNX_RUNTIME, partial(_call_runner, runtimes.load_onnxruntime)),
            *_peer(OPENVINO, partial(_call_runner, runtimes.load_openvino)),
        ],
    ),
    # ONNX Runtime has no queue.
    "throughput": Goal(
        "Throughput: the time per inference through a full AsyncInferQueue with a callback",
        "throughput",
        [Contender(FERRULE, _ferrule_queue), *_peer(OPENVINO, _openvino_queue)],
    ),
}
