"""Steps before a model's inputs and after its outputs, which become part of the model."""

from ferrule._bindings import (
    ColorFormat,
    InputInfo,
    InputTensorInfo,
    ModelInfo,
    OutputInfo,
    OutputTensorInfo,
    PaddingMode,
    PostProcessSteps,
    PrePostProcessor,
    PreProcessSteps,
    ResizeAlgorithm,
)

InputModelInfo = OutputModelInfo = ModelInfo

__all__ = [
    "ColorFormat",
    "InputInfo",
    "InputModelInfo",
    "InputTensorInfo",
    "OutputInfo",
    "OutputModelInfo",
    "OutputTensorInfo",
    "PaddingMode",
    "PostProcessSteps",
    "PrePostProcessor",
    "PreProcessSteps",
    "ResizeAlgorithm",
]
