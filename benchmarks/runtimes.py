"""Each runtime, set up as well as it can be for one job."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import onnxruntime
import openvino

import ferrule
from benchmarks.inputs import Feed

FERRULE, ONNX_RUNTIME, OPENVINO = "Ferrule", "ONNX Runtime", "OpenVINO"
PEERS = (ONNX_RUNTIME, OPENVINO)
# In 16 bits. OpenVINO's default is bf16 where the CPU has it.
FERRULE_PERFORMANCE, OPENVINO_DEFAULT = "Ferrule, PERFORMANCE", "OpenVINO's default"
VERSIONS = {
    FERRULE: ferrule.__version__,
    ONNX_RUNTIME: onnxruntime.__version__,
    OPENVINO: openvino.__version__,
}

# Runs the model once, and returns its outputs in a form that can be indexed by position.
Infer = Callable[[], Any]
# The same, on the inputs that it is given.
Session = Callable[[Feed], Any]

# Contenders compile side by side, and share one reading of the file.
_READING = threading.Lock()


@dataclass(frozen=True)
class Job:
    model: Path
    inputs: Feed
    # None leaves each runtime its own default.
    threads: int | None
    is_f32: bool
    # Ferrule's. The peers always run on the CPU.
    device: str = "CPU"
    # Ferrule's. For OpenVINO's, see `hold_openvino_to_avx2`.
    instruction_set: str | None = None


def usable_processors() -> int:
    return len(os.sched_getaffinity(0))


def compile_with_ferrule(job: Job, **config: object) -> ferrule.CompiledModel:
    if job.instruction_set:
        config["CPU_INSTRUCTION_SET"] = job.instruction_set
    return ferrule.Core().compile_model(job.model, job.device, config | _thread_setting(job))


def load_ferrule(job: Job) -> Infer:
    return partial(compile_with_ferrule(job), job.inputs)


def open_onnxruntime(job: Job, static_shapes: bool = False) -> Session:
    options = onnxruntime.SessionOptions()
    # Its own default counts the cores outside the affinity mask too.
    options.intra_op_num_threads = job.threads or usable_processors()
    options.log_severity_level = 3  # Errors only.
    if static_shapes:
        for name, size in _named_dimensions(job).items():
            options.add_free_dimension_override_by_name(name, size)
    session = onnxruntime.InferenceSession(job.model, options, ["CPUExecutionProvider"])
    return partial(session.run, [output.name for output in session.get_outputs()])


def load_onnxruntime(job: Job) -> Infer:
    return partial(open_onnxruntime(job), job.inputs)


def hold_openvino_to_avx2() -> None:
    """For the whole process, and only before its first model. ONNX Runtime has no such setting.

    It binds only oneDNN. Normalisations, reductions and the products that go to MLAS escape it.
    """
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"


def openvino_default_precision() -> str:
    return str(openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name())


def compile_with_openvino(
    job: Job, hint: str, static_shapes: bool = False, default_precision: bool = False
) -> Any:
    with _READING:
        model = _read_with_openvino(job.model).clone()
    if static_shapes:
        model.reshape({name: list(array.shape) for name, array in job.inputs.items()})
    config = {"PERFORMANCE_HINT": hint}
    if not default_precision:
        config["INFERENCE_PRECISION_HINT"] = "f32"
        # On quantised models it may quantise activations too.
        config["EXECUTION_MODE_HINT"] = "ACCURACY" if job.is_f32 else "PERFORMANCE"
    return openvino.Core().compile_model(model, "CPU", config | _thread_setting(job))


def open_openvino(job: Job, **options: bool) -> Session:
    request = compile_with_openvino(job, "LATENCY", **options).create_infer_request()
    return partial(request.infer, share_inputs=True, share_outputs=True)


def load_openvino(job: Job) -> Infer:
    return partial(open_openvino(job), job.inputs)


def _thread_setting(job: Job) -> dict[str, int]:
    return {"INFERENCE_NUM_THREADS": job.threads} if job.threads else {}


@lru_cache(maxsize=1)
def _read_with_openvino(file: Path) -> Any:
    return openvino.Core().read_model(file)


@cache
def _declared_inputs(file: Path) -> dict[str, list[str]]:
    """The name of each axis, which may be empty."""
    ports = ferrule.Core().read_model(file).inputs
    return {port.any_name: [axis.name for axis in port.partial_shape] for port in ports}


def _named_dimensions(job: Job) -> dict[str, int]:
    return {
        axis: size
        for name, axes in _declared_inputs(job.model).items()
        for axis, size in zip(axes, job.inputs[name].shape, strict=True)
        if axis
    }
