"""What is timed for latency and for throughput, and who takes part."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import openvino

import ferrule
from benchmarks import runtimes
from benchmarks.inputs import Feed
from benchmarks.runtimes import (
    FERRULE,
    FERRULE_PERFORMANCE,
    ONNX_RUNTIME,
    OPENVINO,
    OPENVINO_DEFAULT,
    Job,
    Session,
)
from benchmarks.timing import seconds_per_call, seconds_per_job


@dataclass(frozen=True)
class Runner:
    # Takes the length of the turn. Every request runs at least once.
    seconds_per_inference: Callable[[float], float]
    latest_outputs: Callable[[], Any]


@dataclass(frozen=True)
class Contender:
    runtime: str
    # Unless the shapes are static, the result serves all the rows of a model.
    compile: Callable[[Job], Any]
    static_shapes: bool = False


@dataclass(frozen=True)
class Goal:
    title: str
    # Takes what a contender has compiled.
    make_runner: Callable[[Any, Feed], Runner]
    contenders: list[Contender]


def _call_runner(session: Session, inputs: Feed) -> Runner:
    latest = None

    def call() -> None:
        nonlocal latest
        latest = session(inputs)

    return Runner(partial(seconds_per_call, call), lambda: latest)


def _queue_runner(queue: Any, inputs: Feed) -> Runner:
    """Drives either runtime's AsyncInferQueue. The callback takes a view of the first output."""
    # A callback that kept its request would make a cycle, which OpenVINO's queue never frees.
    queue.set_callback(lambda request, _: request.get_output_tensor(0).data)
    start_job = partial(queue.start_async, inputs, share_inputs=True)
    return Runner(
        partial(seconds_per_job, queue, start_job), lambda: list(queue[0].results.values())
    )


def _ferrule_queue(job: Job, **config: object) -> Any:
    compiled = runtimes.compile_with_ferrule(job, PERFORMANCE_HINT="THROUGHPUT", **config)
    return ferrule.AsyncInferQueue(compiled)


def _openvino_queue(job: Job, **options: bool) -> Any:
    return openvino.AsyncInferQueue(runtimes.compile_with_openvino(job, "THROUGHPUT", **options))


def _ferrule(open_model: Callable[..., Any]) -> list[Contender]:
    return [
        Contender(FERRULE, open_model),
        Contender(FERRULE_PERFORMANCE, partial(open_model, EXECUTION_MODE_HINT="PERFORMANCE")),
    ]


def _peer(runtime: str, open_model: Callable[..., Any]) -> list[Contender]:
    # A peer is often faster once told the input shapes, so each enters twice and its better time
    # counts. Ferrule runs the file as it is.
    return [Contender(runtime, partial(open_model, static_shapes=on), on) for on in (False, True)]


def _openvino(open_model: Callable[..., Any]) -> list[Contender]:
    return [
        *_peer(OPENVINO, open_model),
        *_peer(OPENVINO_DEFAULT, partial(open_model, default_precision=True)),
    ]


GOALS = {
    "latency": Goal(
        "Latency: the time of one call",
        _call_runner,
        [
            *_ferrule(runtimes.compile_with_ferrule),
            *_peer(ONNX_RUNTIME, runtimes.open_onnxruntime),
            *_openvino(runtimes.open_openvino),
        ],
    ),
    # ONNX Runtime has no queue.
    "throughput": Goal(
        "Throughput: the time per inference through a full AsyncInferQueue with a callback",
        _queue_runner,
        [*_ferrule(_ferrule_queue), *_openvino(_openvino_queue)],
    ),
}
