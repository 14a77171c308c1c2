"""Ferrule runs ONNX models: `ferrule.Core().compile_model("model.onnx", "CPU")(inputs)`."""

from ferrule import properties
from ferrule._bindings import (
    AsyncInferQueue,
    CompiledModel,
    Core,
    Dimension,
    Error,
    InferRequest,
    Metadata,
    Model,
    Operation,
    PartialShape,
    Port,
    ProfilingInfo,
    PropertyDescription,
    Results,
    RTMap,
    Tensor,
    Type,
    describe_properties,
    get_supported_operators,
    get_version,
    load_config,
)
from ferrule._command import bench

__version__ = get_version()

__all__ = [
    "AsyncInferQueue",
    "CompiledModel",
    "Core",
    "Dimension",
    "Error",
    "InferRequest",
    "Metadata",
    "Model",
    "Operation",
    "PartialShape",
    "Port",
    "ProfilingInfo",
    "PropertyDescription",
    "RTMap",
    "Results",
    "Tensor",
    "Type",
    "__version__",
    "bench",
    "describe_properties",
    "get_supported_operators",
    "get_version",
    "load_config",
    "properties",
]
