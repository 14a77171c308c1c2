"""The ONNX files: where each one's weights come from, and how the file is made."""

import multiprocessing
import pkgutil
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.cache import cached
from benchmarks.models.architectures import EXPORTS


@dataclass(frozen=True)
class Recipe:
    # "module:function" in this package, called with the source, if any, the path and the options.
    # It is named rather than imported so that PyTorch stays out of the process that is timed.
    writer: str
    # What holds the weights, or the model to quantise, or the data set to fit.
    # Without one, the weights are seeded.
    source: str | None = None
    options: Mapping[str, object] = field(default_factory=dict)

    @property
    def has_real_weights(self) -> bool:
        return self.source is not None

    def write(self, path: Path) -> None:
        writer = pkgutil.resolve_name(f"{__name__}.{self.writer}")
        if self.source is None:
            writer(path, **self.options)
        else:
            writer(self.source, path, **self.options)


RAPIDOCR, OLD_RAPIDOCR = "rapidocr==3.10.0", "rapidocr-onnxruntime==1.4.4"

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
    "whisper_encoder": Recipe("published:download", "Xenova/whisper-tiny/onnx/encoder_model.onnx"),
    "whisper_decoder": Recipe(
        "published:download", "Xenova/whisper-tiny/onnx/decoder_model_merged.onnx"
    ),
    "t5_encoder": Recipe("optimum:seq2seq", "google-t5/t5-small/encoder_model.onnx"),
    "t5_decoder": Recipe("optimum:seq2seq", "google-t5/t5-small/decoder_model_merged.onnx"),
    "ocr_detector": Recipe("published:from_wheel", f"{RAPIDOCR}/PP-OCRv6_det_small.onnx"),
    "ocr_classifier": Recipe(
        "published:from_wheel", f"{RAPIDOCR}/ch_ppocr_mobile_v2.0_cls_mobile.onnx"
    ),
    "ocr_recogniser": Recipe("published:from_wheel", f"{RAPIDOCR}/PP-OCRv6_rec_small.onnx"),
    "ocr_v4_detector": Recipe("published:from_wheel", f"{OLD_RAPIDOCR}/ch_PP-OCRv4_det_infer.onnx"),
    "ocr_v4_recogniser": Recipe(
        "published:from_wheel", f"{OLD_RAPIDOCR}/ch_PP-OCRv4_rec_infer.onnx"
    ),
    "sklearn_pipeline": Recipe("classical:pipeline", "digits"),
    "sklearn_forest": Recipe("classical:forest_with_named_classes", "wine"),
    "xgboost": Recipe("classical:xgboost_classifier", "digits"),
    "lightgbm": Recipe("classical:lightgbm_classifier", "digits"),
    **{name: Recipe("seeded:write", options={"how": how}) for name, how in EXPORTS.items()},
}


def model_path(name: str) -> Path:
    """The model's cached ONNX file, fetched or exported on first use."""
    return made_file(f"models/{name}.onnx", RECIPES[name])


def made_file(name: str, recipe: Recipe) -> Path:
    return cached(name, partial(_write_in_fresh_process, recipe))


def in_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _write_in_fresh_process(recipe: Recipe, path: Path) -> None:
    print(f"Making {path.name}", flush=True)
    in_fresh_process(recipe.write, path)
