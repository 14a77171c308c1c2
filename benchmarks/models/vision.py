"""Convolutional networks."""

from collections.abc import Callable
from pathlib import Path

import timm
import torch

from benchmarks.models.detector import Detector
from benchmarks.models.export import Input, export
from benchmarks.models.unet import UNet
from benchmarks.photos import photo_crops


def timm_classifier(source: str, path: Path) -> None:
    model = timm.create_model(f"hf-hub:{source}", pretrained=True)
    export(model, [Input("images", torch.zeros(2, 3, 224, 224), {0: "batch"})], ["logits"], path)


def detector(path: Path) -> None:
    _export_seeded(Detector, ["boxes", "scores"], path)


def unet(path: Path) -> None:
    _export_seeded(UNet, ["logits"], path)


def _export_seeded(
    architecture: Callable[[], torch.nn.Module], outputs: list[str], path: Path
) -> None:
    torch.manual_seed(0)
    model = architecture()
    photos = torch.from_numpy(photo_crops(8, 256, seed=1))
    # With uncalibrated batch norms the activations fade with depth, which would hide errors.
    torch.optim.swa_utils.update_bn([photos], model)
    export(model, [Input("images", photos, {0: "batch", 2: "height", 3: "width"})], outputs, path)
