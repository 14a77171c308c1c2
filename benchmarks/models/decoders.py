"""Language models with a key-value cache, under the input and output names that Optimum uses."""

from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, DynamicCache

from benchmarks.models.export import Input, export


def with_cache(source: str, path: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)

    def step(tokens: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> list[Tensor]:
        cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
        result = model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return [result.logits, *_flatten(result.past_key_values)]

    def ones(length: int) -> Tensor:
        return torch.ones(2, length, dtype=torch.int64)

    with torch.no_grad():
        past = _flatten(model(ones(5), use_cache=True).past_key_values)
    entries = [f"{layer}.{kind}" for layer in range(len(past) // 2) for kind in ("key", "value")]
    inputs = [
        Input("input_ids", ones(3), {0: "batch", 1: "sequence"}),
        Input("attention_mask", ones(5 + 3), {0: "batch", 1: "total_sequence"}),
        Input("position_ids", ones(3), {0: "batch", 1: "sequence"}),
        *(
            Input(f"past_key_values.{entry}", example, {0: "batch", 2: "past_sequence"})
            for entry, example in zip(entries, past, strict=True)
        ),
    ]
    export(model, inputs, ["logits", *(f"present.{entry}" for entry in entries)], path, step)


def _flatten(cache: DynamicCache) -> list[Tensor]:
    return [tensor for keys, values, *_ in cache for tensor in (keys, values)]
