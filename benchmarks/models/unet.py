"""A four-level U-Net with padded convolutions and batch norms (7.8 million weights)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

WIDTHS = (32, 64, 128, 256, 512)
CLASSES = 2


def _two_convolutions(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, outputs):
        layers += [
            nn.Conv2d(width, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        descent = list(pairwise(WIDTHS))
        ascent = list(pairwise(reversed(WIDTHS)))
        self.stem = _two_convolutions(3, WIDTHS[0])
        self.encoders = nn.ModuleList(_two_convolutions(*widths) for widths in descent)
        self.upsamplers = nn.ModuleList(nn.ConvTranspose2d(*widths, 2, 2) for widths in ascent)
        self.decoders = nn.ModuleList(_two_convolutions(*widths) for widths in ascent)
        self.classifier = nn.Conv2d(WIDTHS[0], CLASSES, 1)

    def forward(self, images: Tensor) -> Tensor:
        features = self.stem(images)
        skipped = []
        for encode in self.encoders:
            skipped.append(features)
            features = encode(nn.functional.max_pool2d(features, 2))
        for upsample, decode in zip(self.upsamplers, self.decoders, strict=True):
            features = decode(torch.cat([skipped.pop(), upsample(features)], 1))
        logits: Tensor = self.classifier(features)
        return logits
