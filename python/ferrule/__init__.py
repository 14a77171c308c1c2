"""Ferrule runs ONNX models: `ferrule.Core().compile_model("model.onnx", "CPU")(inputs)`."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ferrule._bindings import (
    AsyncInferQueue,
    Cancelled,
    CompiledModel,
    Core,
    DeviceFailure,
    Dimension,
    Error,
    InferRequest,
    Layout,
    Metadata,
    Model,
    Operation,
    PartialShape,
    Port,
    PortNode,
    ProfilingInfo,
    PropertyDescription,
    Results,
    RTMap,
    Tensor,
    Type,
    VariableState,
    Version,
    describe_properties,
    get_batch,
    get_supported_operators,
    get_version,
    load_config,
    set_batch,
)
from ferrule._command import bench
from ferrule._functions import compile_model, convert_model
from ferrule._notes import OVAny
from ferrule._shape import Shape

if TYPE_CHECKING:
    from ferrule import layout_helpers, preprocess, properties

__version__ = get_version()

# OpenVINO's names.
Output = ConstOutput = Port
Node = Operation
Strides = Coordinate = Shape
# No tensor has this type. As a precision, it leaves the model's own.
Type.dynamic = Type.undefined = "dynamic"  # type: ignore[attr-defined]


def stand_in_for_openvino() -> None:
    """From now on, `import openvino` and its submodules give Ferrule, in this process."""
    from ferrule._stand_in import install

    install()


def __getattr__(name: str) -> ModuleType:
    if name in ("layout_helpers", "preprocess", "properties"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "AsyncInferQueue",
    "Cancelled",
    "CompiledModel",
    "ConstOutput",
    "Coordinate",
    "Core",
    "DeviceFailure",
    "Dimension",
    "Error",
    "InferRequest",
    "Layout",
    "Metadata",
    "Model",
    "Node",
    "OVAny",
    "Operation",
    "Output",
    "PartialShape",
    "Port",
    "PortNode",
    "ProfilingInfo",
    "PropertyDescription",
    "RTMap",
    "Results",
    "Shape",
    "Strides",
    "Tensor",
    "Type",
    "VariableState",
    "Version",
    "__version__",
    "bench",
    "compile_model",
    "convert_model",
    "describe_properties",
    "get_batch",
    "get_supported_operators",
    "get_version",
    "layout_helpers",
    "load_config",
    "preprocess",
    "properties",
    "set_batch",
    "stand_in_for_openvino",
]
