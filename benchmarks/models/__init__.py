"""The suite's ONNX files: where each one's weights come from, and how the file is made."""

import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.cache import cached


@dataclass(frozen=True)
class Recipe:
    # "module:function" in this package, called with the source, if any, and the path to write.
    # It is named rather than imported so that PyTorch stays out of the process that is timed.
    writer: str
    # The Hugging Face repository or file that holds the weights, or the model to quantise.
    # Without one, the weights are seeded.
    source: str | None = None

    @property
    def weights(self) -> str:
        return "seeded" if self.source is None else "real"

    def write(self, path: Path) -> None:
        writer = pkgutil.resolve_name(f"{__name__}.{self.writer}")
        if self.source is None:
            writer(path)
        else:
            writer(self.source, path)


RECIPES = {
    "resnet18": Recipe("vision:timm_classifier", "timm/resnet18.a1_in1k"),
    "resnet50": Recipe("vision:timm_classifier", "timm/resnet50.a1_in1k"),
    "mobilenetv2": Recipe("vision:timm_classifier", "timm/mobilenetv2_100.ra_in1k"),
    "efficientnet_b0": Recipe("vision:timm_classifier", "timm/efficientnet_b0.ra_in1k"),
    "detector": Recipe("vision:detector"),
    "unet": Recipe("vision:unet"),
    "vit_base": Recipe("encoders:vit", "google/vit-base-patch16-224"),
    "minilm": Recipe("published:download", "Xenova/all-MiniLM-L6-v2/onnx/model.onnx"),
    "bert_base": Recipe("encoders:bert", "google-bert/bert-base-uncased"),
    "whisper_tiny_encoder": Recipe("encoders:whisper", "openai/whisper-tiny"),
    "piper": Recipe(
        "published:download",
        "rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    ),
    "distilgpt2": Recipe("decoders:with_cache", "distilbert/distilgpt2"),
    "smollm2": Recipe("decoders:with_cache", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "minilm_int8": Recipe(
        "published:download", "Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"
    ),
    "resnet50_int8": Recipe("quantised:static_int8", "resnet50"),
    "smollm2_int4": Recipe("quantised:four_bit_weights", "smollm2"),
    "tiny_mlp": Recipe("tiny:mlp"),
    "tiny_lstm": Recipe("tiny:lstm"),
}


def model_path(name: str) -> Path:
    """The model's cached ONNX file, fetched or exported on first use."""
    return cached(f"models/{name}.onnx", partial(_write_in_fresh_process, RECIPES[name]))


def _write_in_fresh_process(recipe: Recipe, path: Path) -> None:
    print(f"Making {path.name}", flush=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(recipe.write, path).result()
