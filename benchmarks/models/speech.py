"""Speech for Whisper to transcribe. On noise it stops after a token or two."""

import json
from pathlib import Path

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


def spoken_sentence(path: Path) -> None:
    """Writes the log-mel features of a sentence that the suite's Piper voice says."""
    owner, repository, file = f"{RECIPES['piper'].source}.json".split("/", maxsplit=2)
    voice = json.loads(Path(hf_hub_download(f"{owner}/{repository}", file)).read_bytes())
    feed = inputs.utterance([voice["phoneme_id_map"][letter][0] for letter in PHONEMES])
    (audio,) = onnxruntime.InferenceSession(model_path("piper")).run(None, feed)
    extractor = WhisperFeatureExtractor()
    audio = resample_poly(audio.ravel(), extractor.sampling_rate, voice["audio"]["sample_rate"])
    np.save(path, extractor(audio, sampling_rate=extractor.sampling_rate).input_features)
