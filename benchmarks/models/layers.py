"""Architectures that users build from PyTorch's and torchvision's parts."""

from itertools import pairwise
from typing import Any

from torch import Tensor, nn
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from benchmarks.models.architectures import VOCABULARY


class Tagger(nn.Module):
    """Two recurrent layers that score seventeen parts of speech for each word."""

    def __init__(self, cell: str, bidirectional: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, 128)
        self.cells = getattr(nn, cell)(128, 256, 2, batch_first=True, bidirectional=bidirectional)
        self.scores = nn.Linear(512 if bidirectional else 256, 17)

    def forward(self, words: Tensor) -> Tensor:
        states, _last = self.cells(self.embedding(words))
        return self.scores(states).log_softmax(-1)


def mask_rcnn(**settings: Any) -> nn.Module:
    """On ResNet-18. The ready-made one has ResNet-50, which amplifies rounding when seeded."""
    backbone = resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=nn.BatchNorm2d
    )
    return MaskRCNN(backbone, **settings)


def generator() -> nn.Module:
    """DCGAN's generator: transposed convolutions from a vector to a 64x64 picture."""
    layers = [nn.ConvTranspose2d(100, 512, 4)]
    for wide, narrow in pairwise([512, 256, 128, 64, 3]):
        layers += [nn.BatchNorm2d(wide), nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, 2, 1)]
    return nn.Sequential(*layers, nn.Tanh())
