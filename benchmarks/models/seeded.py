"""Builds an architecture of the zoo, gives it weights that show errors, and exports it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

from benchmarks import inputs
from benchmarks.models import layers
from benchmarks.models.architectures import Architecture, Export
from benchmarks.models.export import Input, export

# Not the lengths that the rows use, so that those exercise the dynamic axes.
EXAMPLE_LENGTHS = {
    "batch": 2,
    "texts": 3,
    "tokens": 40,
    "height": 192,
    "width": 256,
    "samples": 8000,
}
CALIBRATION_BATCH = 8


def _transformer(name: str, **settings: Any) -> nn.Module:
    model_class = getattr(transformers, name)
    return model_class(model_class.config_class(**settings))


BUILDERS = {
    "timm": timm.create_model,
    "torchvision": torchvision.models.get_model,
    "transformers": _transformer,
    "layers": lambda name, **settings: getattr(layers, name)(**settings),
}


def write(path: Path, how: Export) -> None:
    torch.manual_seed(0)
    architecture = how.architecture
    model = BUILDERS[architecture.library](architecture.name, **architecture.settings).eval()

    def forward(*tensors: Tensor) -> list[Tensor]:
        if architecture.library == "transformers":
            result = model(**dict(zip(architecture.inputs, tensors, strict=True)))
        else:
            result = model(*tensors)
        # A detector lists its results by image, and optical flow by refinement.
        result = result[-1] if isinstance(result, list) else result
        if isinstance(result, Mapping):
            return [result[name] for name in architecture.outputs]
        return [result]

    with torch.no_grad():
        _draw_weights(model)
        if norms := [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]:
            # Uncalibrated, the activations fade or explode with depth.
            for norm in norms:
                norm.train().momentum = 1.0
            forward(*_calibration_batch(architecture))

    examples = inputs.by_name(architecture.inputs, EXAMPLE_LENGTHS)
    declared = [
        Input(
            name,
            torch.from_numpy(examples[name]),
            {axis: length for axis, length in enumerate(shape) if isinstance(length, str)},
        )
        for name, shape in architecture.inputs.items()
    ]
    export(model, declared, architecture.outputs, path, forward, how.dynamo, how.opset)


def _draw_weights(model: nn.Module) -> None:
    """The libraries start biases and whole branches at zero, where a wrong one would not show."""
    # Where nothing normalises, the weights have to make up for what each ReLU takes away.
    normalises = any("Norm" in type(layer).__name__ for layer in model.modules())
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear" if normalises else "relu")
    for name, weights in model.named_parameters():
        if name.endswith("bias"):
            weights.normal_(0.1, 0.1)
        elif weights.min() == weights.max():
            weights.uniform_(0.5, 1.0)


def _calibration_batch(architecture: Architecture) -> list[Tensor]:
    shapes = {name: (CALIBRATION_BATCH, *shape[1:]) for name, shape in architecture.inputs.items()}
    return list(map(torch.from_numpy, inputs.by_name(shapes, EXAMPLE_LENGTHS, seed=1).values()))
