"""A sentence for Piper to say, and for Whisper to transcribe."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from scipy.signal import resample_poly
from transformers import WhisperFeatureExtractor

from benchmarks import inputs
from benchmarks.models import RECIPES, model_path

# `inputs.SENTENCE`, as it is pronounced.
PHONEMES = (
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ðˈɛn ɪt ɹˈʌnz ˌɪntʊ ðə fˈɔːɹɪst."  # noqa: RUF001
)


def _voice() -> Any:
    owner, repository, file = f"{RECIPES['piper'].source}.json".split("/", maxsplit=2)
    return json.loads(Path(hf_hub_download(f"{owner}/{repository}", file)).read_bytes())


def phoneme_ids(path: Path) -> None:
    ids = _voice()["phoneme_id_map"]
    np.save(path, [ids[letter][0] for letter in PHONEMES])


def spoken_sentence(path: Path) -> None:
    """Writes the log-mel features of a sentence that the suite's Piper voice says."""
    (audio,) = onnxruntime.InferenceSession(model_path("piper")).run(None, inputs.phonemes())
    extractor = WhisperFeatureExtractor()
    audio = resample_poly(audio.ravel(), extractor.sampling_rate, _voice()["audio"]["sample_rate"])
    np.save(path, extractor(audio, sampling_rate=extractor.sampling_rate).input_features)
