"""Transformer encoders for text, images and speech."""

from pathlib import Path

import torch
from transformers import AutoModel, AutoModelForImageClassification

from benchmarks.models.export import Input, export


def bert(source: str, path: Path) -> None:
    inputs = [
        Input(name, torch.ones(2, 16, dtype=torch.int64), {0: "batch", 1: "sequence"})
        for name in ("input_ids", "attention_mask", "token_type_ids")
    ]
    export(AutoModel.from_pretrained(source), inputs, ["last_hidden_state", "pooler_output"], path)


def vit(source: str, path: Path) -> None:
    images = Input("images", torch.zeros(2, 3, 224, 224), {0: "batch"})
    export(AutoModelForImageClassification.from_pretrained(source), [images], ["logits"], path)


def whisper(source: str, path: Path) -> None:
    features = Input("input_features", torch.zeros(2, 80, 3000), {0: "batch"})
    export(AutoModel.from_pretrained(source).encoder, [features], ["last_hidden_state"], path)
