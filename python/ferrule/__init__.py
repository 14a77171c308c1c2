"""Ferrule runs ONNX models: `ferrule.Core().compile_model("model.onnx", "CPU")(inputs)`."""

from ferrule._bindings import (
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
    Results,
    Tensor,
    Type,
    get_version,
)

__version__ = get_version()

__all__ = [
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
    "Results",
    "Tensor",
    "Type",
    "__version__",
    "get_version",
]
