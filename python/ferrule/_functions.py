"""What OpenVINO offers as functions of its module."""

import os
from collections.abc import Mapping
from typing import Any

from ferrule._bindings import CompiledModel, Core, Model


def compile_model(
    model: Model | str | os.PathLike[str],
    device_name: str = "AUTO",
    config: Mapping[Any, object] | None = None,
) -> CompiledModel:
    """Compiles with a Core of its own."""
    return Core().compile_model(model, device_name, config)


def convert_model(input_model: str | os.PathLike[str]) -> Model:
    """Reads an ONNX file, which needs no converting."""
    return Core().read_model(input_model)
