"""More rows, chosen for breadth: many architectures, from many exporters."""

from functools import partial

from benchmarks import inputs
from benchmarks.generation import GENERATIONS, Generation
from benchmarks.models.architectures import EXPORTS, Export
from benchmarks.suite import Row

AXIS_LENGTHS = {"batch": 1, "texts": 2, "tokens": 64, "height": 224, "width": 224, "samples": 16000}
TIMED_STEP = 8

# Pictures, their height and their width. RapidOCR reads lines six at a time.
OCR_SHAPES = {
    "ocr_detector": (1, 480, 640),
    "ocr_classifier": (6, 48, 192),
    "ocr_recogniser": (6, 48, 320),
    "ocr_v4_detector": (1, 480, 640),
    "ocr_v4_recogniser": (6, 48, 320),
}
CLASSICAL = ("sklearn_pipeline", "sklearn_forest", "xgboost", "lightgbm")


# One ordinary architecture of each kind, none of them in the suite. They show what a model that
# nobody tuned for can expect, so never profile them to decide what to work on.
UNTUNED = (
    "densenet_script13",  # a classic convolutional network
    "mobilenetv3_script13",  # a mobile one
    "convnext_dynamo18",  # a modern one
    "swin_script17",  # a vision transformer
    "deeplab_script11",  # segmentation
    "detr_dynamo18",  # detection
    "deberta_script14",  # a text encoder
    "gpt_neox_dynamo18",  # a language model
    "wav2vec2_script14",  # speech
    "lstm_tagger_script13",  # a recurrent network
)


def _generation_rows(task: Generation) -> list[Row]:
    return [
        Row("seq2seq", task.encoder, "sentence", task.make_inputs),
        Row("seq2seq", task.decoder, "first_step", partial(task.decoder_inputs, 0)),
        Row("seq2seq", task.decoder, "per_token", partial(task.decoder_inputs, TIMED_STEP)),
    ]


def _architecture_row(model: str, how: Export) -> Row:
    shapes = how.architecture.inputs
    case = "x".join(str(AXIS_LENGTHS.get(str(axis), axis)) for axis in next(iter(shapes.values())))
    group = "dynamo" if how.dynamo else "torchscript"
    make_inputs = partial(inputs.by_name, shapes, AXIS_LENGTHS)
    return Row(
        group, model, case, make_inputs, has_real_inputs=shapes.keys() <= inputs.PHOTO_INPUTS
    )


ROWS = [
    *(row for task in GENERATIONS for row in _generation_rows(task)),
    *(
        Row("ocr", model, "x".join(map(str, shape)), partial(inputs.printed_page, *shape))
        for model, shape in OCR_SHAPES.items()
    ),
    *(
        Row(
            "classical",
            model,
            f"records{count}",
            partial(inputs.records, model, count),
            has_real_inputs=False,
        )
        for model in CLASSICAL
        for count in (1, 256)
    ),
    *(_architecture_row(model, how) for model, how in EXPORTS.items()),
]
