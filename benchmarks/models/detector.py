"""An anchor-free YOLO-style detector of the "nano" size, with box decoding in the graph."""

import torch
from torch import Tensor, nn

CLASSES = 80
DISTANCE_BINS = 16


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.SiLU(),
    )


def _two_convolutions(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(_convolution(inputs, outputs, 3), _convolution(outputs, outputs, 3))


def _join_upsampled(coarse: Tensor, fine: Tensor) -> Tensor:
    return torch.cat([nn.functional.interpolate(coarse, scale_factor=2.0), fine], 1)


class CrossStage(nn.Module):
    """Sends half of the channels through a chain of blocks, and merges every intermediate."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.residual = residual
        self.enter = _convolution(inputs, outputs, 1)
        self.blocks = nn.ModuleList(_two_convolutions(half, half) for _ in range(depth))
        self.merge = _convolution((2 + depth) * half, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        parts = list(self.enter(features).chunk(2, 1))
        for block in self.blocks:
            result = block(parts[-1])
            parts.append(parts[-1] + result if self.residual else result)
        merged: Tensor = self.merge(torch.cat(parts, 1))
        return merged


class PoolingPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter = _convolution(width, width // 2, 1)
        self.merge = _convolution(2 * width, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        levels = [self.enter(features)]
        for _ in range(3):
            levels.append(nn.functional.max_pool2d(levels[-1], 5, stride=1, padding=2))
        merged: Tensor = self.merge(torch.cat(levels, 1))
        return merged


class Head(nn.Module):
    """For each cell of one feature map: a box's corners in pixels, then the class scores."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.sides, self.classes = (
            nn.Sequential(_two_convolutions(width, outputs), nn.Conv2d(outputs, outputs, 1))
            for outputs in (4 * DISTANCE_BINS, CLASSES)
        )

    def forward(self, features: Tensor) -> Tensor:
        rows, columns = (torch.arange(size) + 0.5 for size in features.shape[2:])
        centres = torch.stack(torch.meshgrid(columns, rows, indexing="xy")).flatten(1)
        likelihoods = self.sides(features).flatten(2).unflatten(1, (4, DISTANCE_BINS)).softmax(2)
        distances = (likelihoods * torch.arange(float(DISTANCE_BINS))[:, None]).sum(2)
        before, after = distances.chunk(2, 1)
        corners = torch.cat([centres - before, centres + after], 1) * self.stride
        return torch.cat([corners, self.classes(features).flatten(2).sigmoid()], 1)


def _halving_stage(inputs: int, depth: int) -> nn.Sequential:
    outputs = 2 * inputs
    return nn.Sequential(
        _convolution(inputs, outputs, 3, stride=2),
        CrossStage(outputs, outputs, depth, residual=True),
    )


class Detector(nn.Module):
    """A backbone, a top-down and a bottom-up path, and three heads. Numbers are strides."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone8 = nn.Sequential(
            _convolution(3, 16, 3, stride=2), _halving_stage(16, 1), _halving_stage(32, 2)
        )
        self.backbone16 = _halving_stage(64, 2)
        self.backbone32 = nn.Sequential(_halving_stage(128, 1), PoolingPyramid(256))
        self.top_down16 = CrossStage(256 + 128, 128)
        self.top_down8 = CrossStage(128 + 64, 64)
        self.halve8 = _convolution(64, 64, 3, stride=2)
        self.bottom_up16 = CrossStage(64 + 128, 128)
        self.halve16 = _convolution(128, 128, 3, stride=2)
        self.bottom_up32 = CrossStage(128 + 256, 256)
        self.head8, self.head16, self.head32 = Head(64, 8), Head(128, 16), Head(256, 32)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        fine = self.backbone8(images)
        middle = self.backbone16(fine)
        coarse = self.backbone32(middle)
        middle = self.top_down16(_join_upsampled(coarse, middle))
        fine = self.top_down8(_join_upsampled(middle, fine))
        middle = self.bottom_up16(torch.cat([self.halve8(fine), middle], 1))
        coarse = self.bottom_up32(torch.cat([self.halve16(middle), coarse], 1))
        cells = torch.cat([self.head8(fine), self.head16(middle), self.head32(coarse)], 2)
        # In one output, coordinates in the hundreds would hide errors in the scores.
        return cells[:, :4], cells[:, 4:]
