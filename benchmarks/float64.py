"""Runs a model in float64, on the `onnx` package's evaluator. Ferrule has no part in it."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from torch.nn import functional

from benchmarks.inputs import Feed


class _OnPyTorch(OpRun):
    """For the operators that the evaluator computes in f32, or one element at a time."""

    def _run(self, *arrays: Any, **attributes: Any) -> tuple[Any]:
        given = {name: value for name, value in attributes.items() if value is not None}
        return (
            self.compute(*(torch.from_numpy(array.copy()) for array in arrays), **given).numpy(),
        )

    def compute(self, *tensors: Any, **attributes: Any) -> Any:
        raise NotImplementedError


def _window(attributes: dict[str, Any]) -> dict[str, Any]:
    """ONNX's strides, dilations and pads, as PyTorch takes them."""
    pads = attributes.get("pads", [0, 0])
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    if before != after or attributes["auto_pad"] != "NOTSET":
        raise NotImplementedError(f"the padding of {attributes}")
    strides, dilations = (attributes.get(name, [1]) for name in ("strides", "dilations"))
    return {"stride": strides, "dilation": dilations, "padding": before}


class Conv(_OnPyTorch):
    def compute(self, *tensors: Any, **attributes: Any) -> Any:
        convolve = getattr(functional, f"conv{tensors[0].ndim - 2}d")
        return convolve(*tensors, groups=attributes["group"], **_window(attributes))


class ConvTranspose(_OnPyTorch):
    def compute(self, *tensors: Any, **attributes: Any) -> Any:
        convolve = getattr(functional, f"conv_transpose{tensors[0].ndim - 2}d")
        return convolve(*tensors, groups=attributes["group"], **_window(attributes))


class MaxPool(_OnPyTorch):
    def compute(self, *tensors: Any, **attributes: Any) -> Any:
        return functional.max_pool2d(*tensors, attributes["kernel_shape"], **_window(attributes))


class LayerNormalization(_OnPyTorch):
    def compute(self, *tensors: Any, **attributes: Any) -> Any:
        x, *weights = tensors
        axes = x.shape[attributes["axis"] :]
        return functional.layer_norm(x, axes, *weights, eps=float(attributes["epsilon"]))


class Erf(_OnPyTorch):
    def compute(self, *tensors: Any, **attributes: Any) -> Any:
        return torch.erf(*tensors)


def _widen(array: Any) -> Any:
    return array.astype(np.float64) if array.dtype == np.float32 else array


def _widen_constants_and_casts(graph: onnx.GraphProto) -> None:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in [*graph.initializer, *(attribute.t for attribute in attributes)]:
        if tensor.data_type == TensorProto.FLOAT:
            wide = _widen(numpy_helper.to_array(tensor))
            tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))
    for attribute in attributes:
        if attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.DOUBLE


def evaluate(file: Path, inputs: Feed) -> list[Any]:
    graph = (model := onnx.load(file)).graph
    _widen_constants_and_casts(graph)
    evaluator = ReferenceEvaluator(model, new_ops=[*_OnPyTorch.__subclasses__()])
    feed = {name: _widen(array) for name, array in inputs.items()}
    values: Any = evaluator.run(None, feed, intermediate=True)
    if narrow := [name for name in values if name and values[name].dtype == np.float32]:
        raise NotImplementedError(f"{file.name} still computes these in f32: {narrow}")
    return [values[output.name] for output in graph.output]
