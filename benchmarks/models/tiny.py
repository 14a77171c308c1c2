"""Models so small that the cost of a call is nearly all overhead."""

from pathlib import Path

import torch
from torch import nn

from benchmarks.models.export import Input, export


def mlp(path: Path) -> None:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 10))
    export(model, [Input("features", torch.zeros(2, 32), {0: "batch"})], ["logits"], path)


def lstm(path: Path) -> None:
    torch.manual_seed(0)
    model = nn.LSTM(16, 32, batch_first=True)
    features = Input("features", torch.zeros(2, 8, 16), {0: "batch", 1: "sequence"})
    export(model, [features], ["states"], path, lambda sequence: model(sequence)[0])
