"""The contenders: each runtime, set up as well as it can be for one job."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import openvino

import ferrule
from benchmarks.inputs import Feed

FERRULE, ONNX_RUNTIME, OPENVINO = "Ferrule", "ONNX Runtime", "OpenVINO"
PEERS = (ONNX_RUNTIME, OPENVINO)
VERSIONS = {
    FERRULE: ferrule.__version__,
    ONNX_RUNTIME: onnxruntime.__version__,
    OPENVINO: openvino.__version__,
}

# Runs the model once, and returns its outputs in a form that can be indexed by position.
Infer = Callable[[], Any]


@dataclass(frozen=True)
class Job:
    model: Path
    inputs: Feed
    threads: int
    is_f32: bool


@dataclass(frozen=True)
class Contender:
    runtime: str
    load: Callable[[Job], Infer]
    static_shapes: bool = False


def compile_with_ferrule(job: Job, **config: object) -> ferrule.CompiledModel:
    config["INFERENCE_NUM_THREADS"] = job.threads
    return ferrule.Core().compile_model(str(job.model), "CPU", config)


def load_ferrule(job: Job) -> Infer:
    return partial(compile_with_ferrule(job), job.inputs)


def load_onnxruntime(job: Job, static_shapes: bool = False) -> Infer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.log_severity_level = 3  # Errors only.
    if static_shapes:
        for name, size in _named_dimensions(job).items():
            options.add_free_dimension_override_by_name(name, size)
    session = onnxruntime.InferenceSession(job.model, options, ["CPUExecutionProvider"])
    return partial(session.run, [output.name for output in session.get_outputs()], job.inputs)


def load_openvino(job: Job, static_shapes: bool = False) -> Infer:
    core = openvino.Core()
    model = core.read_model(job.model)
    if static_shapes:
        model.reshape({name: list(array.shape) for name, array in job.inputs.items()})
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        # Left alone it would pick bf16. On quantised models it may quantise activations too.
        "INFERENCE_PRECISION_HINT": "f32",
        "EXECUTION_MODE_HINT": "ACCURACY" if job.is_f32 else "PERFORMANCE",
    }
    request = core.compile_model(model, "CPU", config).create_infer_request()
    return partial(request.infer, job.inputs, share_inputs=True, share_outputs=True)


def _named_dimensions(job: Job) -> dict[str, int]:
    return {
        dimension.dim_param: size
        for declared in onnx.load(job.model).graph.input
        for dimension, size in zip(
            declared.type.tensor_type.shape.dim, job.inputs[declared.name].shape, strict=True
        )
        if dimension.dim_param
    }


# A peer is often faster once told the input shapes, so each enters twice and its better time
# counts. Ferrule runs the file as it is.
CONTENDERS = [
    Contender(FERRULE, load_ferrule),
    *(
        Contender(peer, partial(load, static_shapes=static), static)
        for peer, load in ((ONNX_RUNTIME, load_onnxruntime), (OPENVINO, load_openvino))
        for static in (False, True)
    ),
]
