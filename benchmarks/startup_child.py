"""One start of one runtime, in a process that has nothing else but NumPy.

`python -m benchmarks.startup_child FOLDER` reads a `Task` from there, and leaves a `Start`.
"""

import importlib
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Task(NamedTuple):
    way: str
    model: str
    inputs: dict[str, np.ndarray[Any, Any]]
    threads: int
    is_f32: bool
    # Where a warm way keeps its files, and whether this is the start that writes them.
    folder: str
    writes: bool


class Start(NamedTuple):
    seconds: float
    # The most that has been resident: before the runtime was imported, and at the first result.
    bytes_before: int
    peak_bytes: int
    outputs: list[Any]


def _ferrule(ferrule: Any, task: Task, **config: object) -> Any:
    config["INFERENCE_NUM_THREADS"] = task.threads
    compiled = ferrule.Core().compile_model(task.model, "CPU", config)
    return compiled(task.inputs), compiled


def _openvino(openvino: Any, task: Task, **config: object) -> Any:
    config |= {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": task.threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "EXECUTION_MODE_HINT": "ACCURACY" if task.is_f32 else "PERFORMANCE",
    }
    core = openvino.Core()
    request = core.compile_model(task.model, "CPU", config).create_infer_request()
    return request.infer(task.inputs, share_inputs=True, share_outputs=True), request, core


def _onnxruntime(onnxruntime: Any, task: Task, file: str = "", **entries: str) -> Any:
    """With a `file`, it saves the optimised model under that name, or loads it from there."""
    options, model = onnxruntime.SessionOptions(), task.model
    options.intra_op_num_threads = task.threads
    options.log_severity_level = 3  # Errors only.
    if file and task.writes:
        options.optimized_model_filepath = f"{task.folder}/{file}"
    elif file:
        model = f"{task.folder}/{file}"
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for key, value in entries.items():
        options.add_session_config_entry(f"session.{key}", value)
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return session.run(None, task.inputs), session


def _onnxruntime_prepacked(onnxruntime: Any, task: Task) -> Any:
    saving = {
        "optimized_model_external_initializers_file_name": "weights.bin",
        "save_external_prepacked_constant_initializers": "1",
    }
    return _onnxruntime(onnxruntime, task, "model.onnx", **(saving if task.writes else {}))


def _onnxruntime_mapped(onnxruntime: Any, task: Task) -> Any:
    loading = {"use_memory_mapped_ort_model": "1", "use_ort_model_bytes_for_initializers": "1"}
    return _onnxruntime(onnxruntime, task, "model.ort", **({} if task.writes else loading))


class Way(NamedTuple):
    module: str
    is_warm: bool
    # Gives the outputs, and then all that it has made, so that freeing that is not timed.
    run: Callable[[Any, Task], Any]


WAYS = {
    "Ferrule": Way("ferrule", False, _ferrule),
    "ONNX Runtime": Way("onnxruntime", False, _onnxruntime),
    "OpenVINO": Way("openvino", False, _openvino),
    "Ferrule, cached": Way("ferrule", True, lambda m, t: _ferrule(m, t, CACHE_DIR=t.folder)),
    "ONNX Runtime, prepacked": Way("onnxruntime", True, _onnxruntime_prepacked),
    "ONNX Runtime, .ort": Way("onnxruntime", True, _onnxruntime_mapped),
    "OpenVINO, cached": Way("openvino", True, lambda m, t: _openvino(m, t, CACHE_DIR=t.folder)),
}


def peak_bytes_so_far() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def start(task: Task) -> Start:
    way, bytes_before = WAYS[task.way], peak_bytes_so_far()
    module = importlib.import_module(way.module)
    began = time.perf_counter()
    outputs, *_kept = way.run(module, task)
    ended, peak_bytes = time.perf_counter(), peak_bytes_so_far()
    arrays = [np.array(outputs[index]) for index in range(len(outputs))]
    return Start(ended - began, bytes_before, peak_bytes, arrays)


def main(folder: str) -> None:
    with Path(folder, "task.pickle").open("rb") as file:
        result = start(pickle.load(file))
    Path(folder, "start.pickle").write_bytes(pickle.dumps(tuple(result)))


if __name__ == "__main__":
    main(sys.argv[1])
