"""Repeatable inputs of the kind that each model meets in use."""

from collections.abc import Mapping, Sequence
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from sklearn import datasets
from tokenizers import Tokenizer

from benchmarks.models import RECIPES, Recipe, made_file, model_path
from benchmarks.models.architectures import VOCABULARY, Shapes
from benchmarks.photos import photo_crops

Feed = dict[str, NDArray[Any]]

# Ids of ordinary words in each of the suite's vocabularies.
WORD_IDS = (2000, 30000)
BERT_PAD, BERT_START, BERT_END = 0, 101, 102
PIPER_PAD, PIPER_START, PIPER_END = 0, 1, 2
PHOTO_INPUTS = {"images", "next_images", "pixel_values"}
SENTENCE = "The quick brown fox jumps over the lazy dog, and then it runs into the forest."


def images(batch: int, side: int) -> Feed:
    return {"images": photo_crops(batch, side)}


def features(*shape: int) -> Feed:
    return {"features": np.random.default_rng(0).standard_normal(shape, np.float32)}


def sentences(lengths: Sequence[int]) -> Feed:
    """English text of each length, padded to the longest as a BERT tokenizer pads it."""
    ends = np.array(lengths)[:, None]
    mask = np.arange(ends.max()) < ends
    tokens = np.where(mask, np.resize(_prose(), mask.shape), BERT_PAD)
    tokens[:, 0] = BERT_START
    np.put_along_axis(tokens, ends - 1, BERT_END, axis=1)
    return {
        "input_ids": tokens,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.zeros_like(tokens),
    }


def bert_tokenizer() -> Any:
    """For the vocabulary that BERT and MiniLM share."""
    source = f"{RECIPES['bert_base'].source}/tokenizer.json"
    file = made_file("bert_tokenizer.json", Recipe("published:download", source))
    return Tokenizer.from_file(str(file))


def _prose() -> list[int]:
    """The opening of Python's "Data model"."""
    _title, text = topics["objects"].split("\n\n", maxsplit=1)
    return list(bert_tokenizer().encode(text).ids)


def mixed_sentences(count: int) -> Feed:
    """Mostly short sentences and a few long ones, as in a batch of real text."""
    lengths = np.random.default_rng(0).lognormal(np.log(24), 0.6, count)
    return sentences(lengths.clip(4, 128).astype(int).tolist())


def speech() -> Feed:
    """Whisper's features of SENTENCE, as the Piper voice says it."""
    return {"input_features": np.load(made_file("speech.npy", Recipe("speech:spoken_sentence")))}


def phonemes(count: int | None = None) -> Feed:
    """The start of SENTENCE for the Piper voice, or all of it."""
    return _utterance(np.load(made_file("phonemes.npy", Recipe("speech:phoneme_ids")))[:count])


def _utterance(phoneme_ids: Sequence[int]) -> Feed:
    ids = np.full((1, 2 * len(phoneme_ids) + 3), PIPER_PAD, np.int64)
    ids[0, ::2] = [PIPER_START, *phoneme_ids, PIPER_END]
    # The voice draws random numbers. Scaling them by zero makes the runtimes' audio comparable.
    audio_noise, tempo, duration_noise = 0, 1, 0
    return {
        "input": ids,
        "input_lengths": np.array([ids.size], np.int64),
        "scales": np.array([audio_noise, tempo, duration_noise], np.float32),
    }


def printed_page(count: int, height: int, width: int) -> Feed:
    """Lines of black text on white, in the range that RapidOCR's models take."""
    line_height, margin = 48, 6
    font = ImageFont.load_default(line_height - 3 * margin)
    words = SENTENCE.split()
    sheet = Image.new("L", (width, count * height), "white")
    for line, top in enumerate(range(margin, sheet.height, line_height)):
        ImageDraw.Draw(sheet).text((margin, top), " ".join(words[line % len(words) :]), font=font)
    pages = np.array(sheet, np.float32).reshape(count, 1, height, width) / 127.5 - 1
    return {"x": pages.repeat(3, axis=1)}


def data_set(name: str) -> Any:
    """One of those that come with scikit-learn."""
    return getattr(datasets, f"load_{name}")()


def records(model: str, count: int) -> Feed:
    """Records that the model was fitted on, with noise that leaves it in some doubt."""
    random, data = np.random.default_rng(0), data_set(str(RECIPES[model].source)).data
    return {"X": random.normal(random.choice(data, count), data.std(0) / 2).astype(np.float32)}


def by_name(shapes: Shapes, lengths: Mapping[str, int], seed: int = 0) -> Feed:
    """Inputs of those shapes, given the lengths of the named axes. A name decides the values."""
    random = np.random.default_rng(seed)

    def fill(name: str, shape: list[int]) -> NDArray[Any]:
        match name, shape:
            case _, [count, _, height, width] if name in PHOTO_INPUTS:
                crops = photo_crops(count, max(height, width), seed)[..., :height, :width]
                return np.roll(crops, 3 if name == "next_images" else 0, axis=3)
            case "input_ids", _:
                return random.integers(3, VOCABULARY, shape)
            case "attention_mask", [count, tokens]:
                ends = np.linspace(tokens, tokens / 2, count)[:, None]
                return (np.arange(tokens) < ends).astype(np.int64)
        return random.standard_normal(shape, np.float32)

    return {
        name: fill(name, [lengths[axis] if isinstance(axis, str) else axis for axis in shape])
        for name, shape in shapes.items()
    }


def decoder_step(model: str, past: int, new: int) -> Feed:
    """`new` tokens that follow `past` earlier ones, with the cache that those really leave."""
    session = onnxruntime.InferenceSession(model_path(model))
    tokens = np.random.default_rng(0).integers(*WORD_IDS, (1, past + new))

    def feed(start: int, stop: int, cache: Feed) -> Feed:
        return {
            "input_ids": tokens[:, start:stop],
            "attention_mask": np.ones((1, stop), np.int64),
            "position_ids": np.arange(start, stop)[None],
            **cache,
        }

    cache: Feed = {
        entry.name: np.zeros((1, entry.shape[1], 0, entry.shape[3]), np.float32)
        for entry in session.get_inputs()
        if entry.name.startswith("past_key_values")
    }
    if past:
        _logits, *present = session.run(None, feed(0, past, cache))
        cache = dict(zip(cache, present, strict=True))
    return feed(past, past + new, cache)
