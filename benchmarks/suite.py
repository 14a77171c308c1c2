"""The rows of the benchmark: a model, and the inputs that it is timed on."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial

from benchmarks import inputs

PROMPT_TOKENS = 128

# "The f32 suite".
F32_GROUPS = ("vision", "text", "speech")
QUANTISED = "quantised"
UNQUANTISED = {"minilm_int8": "minilm", "resnet50_int8": "resnet50", "smollm2_int4": "smollm2"}

IMAGE_SIDES = {
    "resnet18": 224,
    "resnet50": 224,
    "mobilenetv2": 224,
    "efficientnet_b0": 224,
    "detector": 640,
    "unet": 256,
    "vit_base": 224,
}


@dataclass(frozen=True)
class Row:
    group: str
    model: str
    case: str
    make_inputs: Callable[[], inputs.Feed]
    has_real_inputs: bool = True

    @property
    def name(self) -> str:
        return f"{self.model}/{self.case}"

    @property
    def is_f32(self) -> bool:
        return self.group != QUANTISED

    def matches(self, pattern: str) -> bool:
        return any(fnmatch(label, pattern) for label in (self.group, self.model, self.name))


def _image_row(group: str, model: str, batch: int, side: int) -> Row:
    return Row(group, model, f"batch{batch}", partial(inputs.images, batch, side))


def _sentence_row(group: str, model: str, tokens: int) -> Row:
    return Row(group, model, f"1x{tokens}", partial(inputs.sentences, [tokens]))


def _decoder_rows(group: str, model: str) -> list[Row]:
    step = partial(inputs.decoder_step, model)
    return [
        Row(
            group,
            model,
            f"prefill{PROMPT_TOKENS}",
            partial(step, past=0, new=PROMPT_TOKENS),
            has_real_inputs=False,
        ),
        Row(
            group,
            model,
            "per_token",
            partial(step, past=PROMPT_TOKENS, new=1),
            has_real_inputs=False,
        ),
    ]


ROWS = [
    *(
        _image_row("vision", model, batch, side)
        for model, side in IMAGE_SIDES.items()
        for batch in (1, 8)
    ),
    _sentence_row("text", "minilm", 16),
    _sentence_row("text", "minilm", 128),
    Row("text", "minilm", "mixed32", partial(inputs.mixed_sentences, 32)),
    _sentence_row("text", "bert_base", 128),
    _sentence_row("text", "bert_base", 384),
    Row("speech", "whisper_tiny_encoder", "30s", inputs.speech),
    Row("speech", "piper", "phonemes48", partial(inputs.phonemes, 48)),
    *_decoder_rows("generation", "distilgpt2"),
    *_decoder_rows("generation", "smollm2"),
    _sentence_row(QUANTISED, "minilm_int8", 128),
    _image_row(QUANTISED, "resnet50_int8", 1, IMAGE_SIDES["resnet50"]),
    *_decoder_rows(QUANTISED, "smollm2_int4"),
    Row("tiny", "tiny_mlp", "batch1", partial(inputs.features, 1, 32), has_real_inputs=False),
    Row("tiny", "tiny_lstm", "1x8", partial(inputs.features, 1, 8, 16), has_real_inputs=False),
]
