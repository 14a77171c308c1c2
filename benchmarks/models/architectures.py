"""The zoo's seeded architectures, chosen for the variety of their operators.

Transformers are cut to two layers and a small vocabulary: more would add no new operator.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

VOCABULARY = 2000

# A named axis is dynamic. The name of an input says what fills it: see `inputs.by_name`.
Shapes = Mapping[str, tuple[int | str, ...]]
Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Architecture:
    # The library, and its name for the model.
    library: str
    name: str
    inputs: Shapes
    outputs: tuple[str, ...]
    settings: Settings


def _timm(name: str, inputs: Shapes, **settings: Any) -> Architecture:
    return Architecture("timm", name, inputs, ("logits",), settings)


def _torchvision(
    name: str, inputs: Shapes, outputs: str = "logits", **settings: Any
) -> Architecture:
    return Architecture("torchvision", name, inputs, tuple(outputs.split()), settings)


def _transformers(
    name: str, inputs: Shapes, outputs: str = "last_hidden_state", **settings: Any
) -> Architecture:
    return Architecture("transformers", name, inputs, tuple(outputs.split()), settings)


def _layers(name: str, inputs: Shapes, outputs: str, **settings: Any) -> Architecture:
    return Architecture("layers", name, inputs, tuple(outputs.split()), settings)


PHOTOS: Shapes = {"images": ("batch", 3, 224, 224)}
ANY_PHOTOS: Shapes = {"images": ("batch", 3, "height", "width")}
ONE_PHOTO: Shapes = {"images": (1, 3, 320, 320)}
FRAME_PAIR: Shapes = {"images": (1, 3, 128, 128), "next_images": (1, 3, 128, 128)}
PIXELS: Shapes = {"pixel_values": ("batch", 3, 224, 224)}
WORDS: Shapes = {"input_ids": ("texts", "tokens")}
TEXT: Shapes = {**WORDS, "attention_mask": ("texts", "tokens")}
# In opset 23 the exporter gives RotaryEmbedding the angles of one text, whatever the batch.
ONE_TEXT: Shapes = dict.fromkeys(TEXT, (1, "tokens"))

TRANSFORMER: Settings = {
    "num_hidden_layers": 2,
    "hidden_size": 256,
    "num_attention_heads": 4,
    "intermediate_size": 1024,
}
ENCODER: Settings = {**TRANSFORMER, "vocab_size": VOCABULARY, "pad_token_id": 0}
DECODER: Settings = {**ENCODER, "use_cache": False}
ENCODER_DECODER: Settings = {"d_model": 256, "encoder_layers": 2, "decoder_layers": 2}
# Few boxes, so that no two scores are near enough for rounding to change their order.
R_CNN = {
    "num_classes": 5,
    "rpn_post_nms_top_n_test": 20,
    "box_detections_per_img": 8,
}

# Each with its opset.
BY_TORCHSCRIPT = {
    "squeezenet": (10, _torchvision("squeezenet1_1", ANY_PHOTOS)),
    "googlenet": (11, _torchvision("googlenet", PHOTOS, aux_logits=False, init_weights=False)),
    "shufflenet": (11, _torchvision("shufflenet_v2_x1_0", ANY_PHOTOS)),
    "densenet": (13, _torchvision("densenet121", PHOTOS)),
    "mobilenetv3": (13, _torchvision("mobilenet_v3_large", ANY_PHOTOS)),
    "res2net": (13, _timm("res2net50_26w_4s", PHOTOS, layers=[1, 2, 2, 1])),
    "ghostnet": (14, _timm("ghostnetv2_100", PHOTOS)),
    "levit": (14, _timm("levit_128s", PHOTOS)),
    "mobilevit": (17, _timm("mobilevit_xxs", PHOTOS)),
    "swin": (17, _timm("swin_tiny_patch4_window7_224", PHOTOS, depths=(2, 2, 2, 1))),
    "deeplab": (
        11,
        _torchvision("deeplabv3_mobilenet_v3_large", ANY_PHOTOS, "out", weights_backbone=None),
    ),
    "ssdlite": (
        13,
        _torchvision(
            "ssdlite320_mobilenet_v3_large",
            ONE_PHOTO,
            "boxes scores labels",
            weights_backbone=None,
            num_classes=5,
            detections_per_img=8,
        ),
    ),
    "faster_rcnn": (
        11,
        _torchvision(
            "fasterrcnn_mobilenet_v3_large_320_fpn",
            ONE_PHOTO,
            "boxes scores labels",
            weights_backbone=None,
            **R_CNN,
        ),
    ),
    "mask_rcnn": (
        17,
        _layers("mask_rcnn", ONE_PHOTO, "boxes scores labels masks", min_size=160, **R_CNN),
    ),
    "raft": (16, _torchvision("raft_small", FRAME_PAIR, "flow")),
    "distilbert": (14, _transformers("DistilBertModel", TEXT, **ENCODER)),
    "deberta": (
        14,
        _transformers(
            "DebertaV2Model",
            TEXT,
            relative_attention=True,
            position_buckets=32,
            pos_att_type=["p2c", "c2p"],
            **ENCODER,
        ),
    ),
    "mpnet": (14, _transformers("MPNetModel", TEXT, **ENCODER)),
    "wav2vec2": (
        14,
        _transformers(
            "Wav2Vec2ForCTC", {"input_values": ("batch", "samples")}, "logits", **TRANSFORMER
        ),
    ),
    "lstm_tagger": (13, _layers("Tagger", WORDS, "tags", cell="LSTM", bidirectional=True)),
    "gru_tagger": (17, _layers("Tagger", WORDS, "tags", cell="GRU", bidirectional=False)),
    "generator": (11, _layers("generator", {"noise": ("batch", 100, 1, 1)}, "picture")),
}

BY_DYNAMO = {
    "convnext": (18, _timm("convnextv2_atto", PHOTOS)),
    "regnet": (18, _timm("regnety_002", ANY_PHOTOS)),
    "poolformer": (18, _timm("poolformer_s12", PHOTOS)),
    "mixer": (20, _timm("mixer_s16_224", PHOTOS)),
    "pvt": (20, _timm("pvt_v2_b0", PHOTOS)),
    "edgenext": (21, _timm("edgenext_xx_small", PHOTOS)),
    "lraspp": (
        18,
        _torchvision("lraspp_mobilenet_v3_large", ANY_PHOTOS, "out", weights_backbone=None),
    ),
    "r2plus1d": (18, _torchvision("r2plus1d_18", {"video": ("batch", 3, 8, 56, 56)})),
    "albert": (18, _transformers("AlbertModel", TEXT, **ENCODER)),
    "modernbert": (20, _transformers("ModernBertModel", TEXT, local_attention=32, **ENCODER)),
    "gpt_neox": (18, _transformers("GPTNeoXForCausalLM", TEXT, "logits", **DECODER)),
    "qwen3": (
        23,
        _transformers("Qwen3ForCausalLM", ONE_TEXT, "logits", num_key_value_heads=2, **DECODER),
    ),
    "bart": (
        18,
        _transformers("BartModel", TEXT, vocab_size=VOCABULARY, use_cache=False, **ENCODER_DECODER),
    ),
    "clip": (
        20,
        _transformers(
            "CLIPModel",
            {**TEXT, **PIXELS},
            "text_embeds image_embeds",
            # With this end token, a text is pooled at its largest id.
            text_config={**ENCODER, "eos_token_id": 2},
            vision_config=TRANSFORMER,
        ),
    ),
    "segformer": (
        18,
        _transformers(
            "SegformerForSemanticSegmentation", PIXELS, "logits", depths=[1, 1, 1, 1], num_labels=19
        ),
    ),
    "detr": (
        18,
        _transformers(
            "DetrForObjectDetection",
            PIXELS,
            "logits pred_boxes",
            backbone_config={"model_type": "resnet", "depths": [1, 1, 1, 1]},
            **ENCODER_DECODER,
        ),
    ),
}


@dataclass(frozen=True)
class Export:
    architecture: Architecture
    dynamo: bool
    opset: int


# A name shows the exporter and the opset, as in "swin_script17".
EXPORTS = {
    f"{name}_{exporter}{opset}": Export(architecture, table is BY_DYNAMO, opset)
    for exporter, table in (("script", BY_TORCHSCRIPT), ("dynamo", BY_DYNAMO))
    for name, (opset, architecture) in table.items()
}
