"""From a PyTorch module to an ONNX file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

OPSET = 18


@dataclass(frozen=True)
class Input:
    name: str
    # Dynamic axes need an example size above 1: the exporter takes 0 and 1 for constants.
    example: torch.Tensor
    dynamic_axes: dict[int, str]


Forward = Callable[..., torch.Tensor | Sequence[torch.Tensor]]


class _Positional(torch.nn.Module):
    """Gives any module the flat tensor interface that an ONNX graph has."""

    def __init__(self, model: torch.nn.Module, call: Forward) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor | Sequence[torch.Tensor]:
        return self.call(*tensors)


def export(
    model: torch.nn.Module,
    inputs: Sequence[Input],
    outputs: Sequence[str],
    path: Path,
    forward: Forward | None = None,
    dynamo: bool = True,
    opset: int = OPSET,
) -> None:
    """Writes `model` as one file. `forward` calls it, if it does not just take the inputs."""
    axes = {each.name: each.dynamic_axes for each in inputs}
    torch.onnx.export(
        _Positional(model, forward or model).eval(),
        tuple(each.example for each in inputs),
        path,
        input_names=[each.name for each in inputs],
        output_names=list(outputs),
        dynamo=dynamo,
        dynamic_shapes=(tuple(axes.values()),) if dynamo else None,
        dynamic_axes=None if dynamo else axes,
        opset_version=opset,
        external_data=False,
        verbose=False,
    )
