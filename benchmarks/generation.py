"""Greedy generation with an encoder and a merged decoder, as Optimum exports them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import onnx
from tokenizers import Tokenizer

from benchmarks.inputs import SENTENCE, Feed, speech
from benchmarks.models import model_path
from benchmarks.runtimes import Job, Session, open_onnxruntime

MOST_TOKENS = 48
T5 = "google-t5/t5-small"


@dataclass(frozen=True)
class Generation:
    encoder: str
    decoder: str
    make_inputs: Callable[[], Feed]
    # The Hugging Face repository of the tokenizer, and the tokens that start and end a text.
    tokenizer: str
    start: str
    end: str

    def tokens(self, open_model: Callable[[Job], Session]) -> list[str]:
        steps = islice(self._steps(open_model), MOST_TOKENS)
        return [token for _feed, token in steps]

    def decoder_inputs(self, step: int) -> Feed:
        """With the encoder's states and the cache that the earlier steps really leave."""
        feed, _token = next(islice(self._steps(open_onnxruntime), step, None))
        return feed

    def _steps(self, open_model: Callable[[Job], Session]) -> Iterator[tuple[Feed, str]]:
        """What the decoder is given at each step, and the token that it chooses."""
        encode, decode = (
            open_model(Job(model_path(model), {}, threads=None, is_f32=True))
            for model in (self.encoder, self.decoder)
        )
        tokenizer = Tokenizer.from_pretrained(self.tokenizer)
        graph = onnx.load(model_path(self.decoder)).graph
        source = self.make_inputs()
        feed = {
            "input_ids": np.array([tokenizer.encode(self.start, add_special_tokens=False).ids]),
            "encoder_hidden_states": encode(source)[0],
            "use_cache_branch": np.array([False]),
            **_empty_cache(graph),
        }
        if "attention_mask" in source:
            feed["encoder_attention_mask"] = source["attention_mask"]

        token = None
        while token != self.end:
            outputs = decode(feed)
            choice = outputs[0][:, -1:].argmax(-1)
            token = tokenizer.id_to_token(choice.item())
            yield feed, token
            # Only the first step computes the keys and values of the encoder's states.
            cache = {
                output.name.replace("present", "past_key_values"): outputs[index]
                for index, output in enumerate(graph.output)
                if ".decoder." in output.name
                or (".encoder." in output.name and not feed["use_cache_branch"].item())
            }
            feed = {**feed, **cache, "input_ids": choice, "use_cache_branch": np.array([True])}


def _empty_cache(graph: onnx.GraphProto) -> Feed:
    return {
        entry.name: np.zeros((1, axes[1].dim_value, 0, axes[3].dim_value), np.float32)
        for entry in graph.input
        if entry.name.startswith("past_key_values")
        for axes in [entry.type.tensor_type.shape.dim]
    }


def _request_to_translate() -> Feed:
    request = Tokenizer.from_pretrained(T5).encode(f"translate English to German: {SENTENCE}")
    return {
        "input_ids": np.array([request.ids]),
        "attention_mask": np.array([request.attention_mask]),
    }


GENERATIONS = [
    Generation(
        "whisper_encoder",
        "whisper_decoder",
        speech,
        "Xenova/whisper-tiny",
        start="<|startoftranscript|><|en|><|transcribe|><|notimestamps|>",
        end="<|endoftext|>",
    ),
    Generation("t5_encoder", "t5_decoder", _request_to_translate, T5, start="<pad>", end="</s>"),
]
