"""The outputs that a row's are held against. They are computed once, and cached."""

import hashlib
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from benchmarks.accuracy import rms_error, worst_error
from benchmarks.cache import cached
from benchmarks.inputs import Feed
from benchmarks.machine import cpu_name
from benchmarks.models import in_fresh_process, model_path
from benchmarks.runtimes import ONNX_RUNTIME, VERSIONS, Job, load_onnxruntime
from benchmarks.suite import F32_GROUPS, UNQUANTISED, Row

ROUNDED_BY_LEAVE = {"smollm2_int4"}


@dataclass(frozen=True)
class Reference:
    expected: list[Any]
    of_onnxruntime: list[Any]
    in_float64: list[Any] | None = None
    unquantised: list[Any] | None = None

    @staticmethod
    def of(row: Row, inputs: Feed) -> "Reference":
        expected, theirs = (
            expected_outputs(row.model, inputs),
            _onnxruntime_outputs(row.model, inputs),
        )
        if row.model in UNQUANTISED:
            original = _onnxruntime_outputs(UNQUANTISED[row.model], inputs)
            return Reference(expected, theirs, unquantised=original)
        # The evaluator keeps every intermediate value, which for a batch takes gigabytes.
        if row.group in F32_GROUPS and len(expected[0]) == 1:
            evaluate = partial(in_fresh_process, _evaluate_in_float64)
            return Reference(
                expected, theirs, _cached_outputs(row.model, inputs, "float64", evaluate)
            )
        return Reference(expected, theirs)

    def distance(self, outputs: Any) -> float | None:
        """From the run in float64 or from the unquantised model, if the row has either."""
        if self.in_float64 is not None:
            widened = [outputs[index].astype(np.float64) for index in range(len(self.expected))]
            return worst_error(widened, self.in_float64)
        # Quantisation adds noise everywhere, and its single largest value is a matter of chance.
        return None if self.unquantised is None else rms_error(outputs[0], self.unquantised[0])


def _evaluate_in_float64(file: Path, inputs: Feed) -> list[Any]:
    # Imported here so that PyTorch stays out of the process that is timed.
    from benchmarks import float64

    return float64.evaluate(file, inputs)


def expected_outputs(model: str, inputs: Feed) -> list[Any]:
    """ONNX Runtime's, without the leave that a 4-bit file gives it to round its activations.

    With that it is percents from what the operator defines, and so no measure of others.
    """
    if model not in ROUNDED_BY_LEAVE:
        return _onnxruntime_outputs(model, inputs)

    def run_exactly(file: Path, inputs: Feed) -> Any:
        exact = onnx.load(file)
        for node in exact.graph.node:
            for attribute in node.attribute:
                if attribute.name == "accuracy_level":
                    attribute.i = 0
        return onnxruntime.InferenceSession(exact.SerializeToString()).run(None, inputs)

    return _cached_outputs(model, inputs, f"{VERSIONS[ONNX_RUNTIME]}, exact", run_exactly)


def _onnxruntime_outputs(model: str, inputs: Feed) -> list[Any]:
    def run(file: Path, inputs: Feed) -> Any:
        return load_onnxruntime(Job(file, inputs, threads=None, is_f32=True))()

    return _cached_outputs(model, inputs, f"{VERSIONS[ONNX_RUNTIME]} on {cpu_name()}", run)


def _cached_outputs(
    model: str, inputs: Feed, maker: str, run: Callable[[Path, Feed], Any]
) -> list[Any]:
    file = model_path(model)
    digest = hashlib.sha256(f"{maker} {file.stat().st_mtime_ns}".encode())
    for name, array in inputs.items():
        digest.update(f"{name} {array.shape}".encode() + array.tobytes())
    path = cached(
        f"references/{model}_{digest.hexdigest()[:16]}.pickle",
        lambda draft: draft.write_bytes(pickle.dumps(run(file, inputs))),
    )
    return list(pickle.loads(path.read_bytes()))
