"""Generation in a real loop, in which every token has a longer cache than the last.

`python -m benchmarks.generation` times the language models. `Generation` is greedy generation with
an encoder and a merged decoder, as Optimum exports them.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import onnx
from tokenizers import Tokenizer

from benchmarks.inputs import SENTENCE, Feed, decoder_step, speech
from benchmarks.machine import measure_machine
from benchmarks.models import model_path
from benchmarks.runtimes import (
    FERRULE,
    ONNX_RUNTIME,
    OPENVINO,
    PEERS,
    Job,
    Session,
    compile_with_ferrule,
    compile_with_openvino,
    open_onnxruntime,
    usable_processors,
)
from benchmarks.timing import wait_for_workers_to_sleep

MOST_TOKENS = 48
LANGUAGE_MODELS = ["distilgpt2", "smollm2", "smollm2_int4"]
CONTEXTS = (128, 1000)
# The first tokens move the cache to where it can grow. distilgpt2 has 1,024 positions.
UNTIMED_TOKENS, TIMED_TOKENS = 4, 16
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


def _continue(run: Session, feed: Feed) -> tuple[list[float], Any]:
    """The seconds for each token, and the last logits. All runtimes are given the same tokens."""
    caches = [name for name in feed if name.startswith("past_key_values")]
    seconds = []
    wait_for_workers_to_sleep()
    for _ in range(UNTIMED_TOKENS + TIMED_TOKENS):
        start = time.perf_counter()
        results = run(feed)
        feed = {
            "input_ids": feed["input_ids"] + 1,
            "attention_mask": np.ones((1, feed["attention_mask"].size + 1), np.int64),
            "position_ids": feed["position_ids"] + 1,
            **{name: results[index] for index, name in enumerate(caches, 1)},
        }
        seconds.append(time.perf_counter() - start)
    return seconds[UNTIMED_TOKENS:], np.array(results[0])


def _weight_bytes(job: Job) -> int:
    """What Ferrule's products read for a token, which may be less than the file holds."""
    request = compile_with_ferrule(job, PERF_COUNT=True).create_infer_request()
    request.infer(job.inputs)
    return sum(step.bytes for step in request.profiling_info if "product" in step.exec_type)


def _open_all(job: Job) -> dict[str, Session]:
    # OpenVINO's outputs are not shared here: it would write them while it reads them as inputs.
    request = compile_with_openvino(job, "LATENCY").create_infer_request()
    return {
        FERRULE: compile_with_ferrule(job),
        ONNX_RUNTIME: open_onnxruntime(job),
        OPENVINO: partial(request.infer, share_inputs=True),
    }


def _compare(model: str, threads: int, rounds: int, bandwidth: float) -> Iterator[str]:
    feeds = {context: decoder_step(model, past=context, new=1) for context in CONTEXTS}
    job = Job(model_path(model), feeds[CONTEXTS[0]], threads, is_f32=not model.endswith("int4"))
    weights, sessions = _weight_bytes(job), _open_all(job)
    for context, feed in feeds.items():
        readings: dict[str, list[float]] = {name: [] for name in sessions}
        logits = {}
        for _ in range(rounds):
            for name, run in sessions.items():
                seconds, logits[name] = _continue(run, feed)
                readings[name] += seconds
        times = {name: statistics.median(each) for name, each in readings.items()}
        cache = sum(array.nbytes for array in feed.values())
        reference = logits[ONNX_RUNTIME]
        cells = [
            model,
            f"{context}",
            *(f"{each * 1e3:.2f}" for each in times.values()),
            f"{min(times[peer] for peer in PEERS) / times[FERRULE]:.2f}",
            f"{weights / 1e6:.0f}",
            f"{weights / times[FERRULE] / 1e9:.1f}",
            f"{weights / times[FERRULE] / bandwidth:.0%}",
            f"{(weights + cache) / times[FERRULE] / bandwidth:.0%}",
            f"{np.abs(logits[FERRULE] - reference).max() / np.abs(reference).max():.0e}",
        ]
        yield f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Times each token of a growing text.")
    parser.add_argument("--only", nargs="+", choices=LANGUAGE_MODELS, default=LANGUAGE_MODELS)
    parser.add_argument("--threads", type=int, default=usable_processors())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    machine = measure_machine(options.threads)
    headings = [
        "Model",
        "Context",
        *(f"{name}, ms" for name in (FERRULE, *PEERS)),
        "Ratio",
        "Weights, MB",
        "GB/s",
        "Of the bandwidth",
        "With the cache",
        "Difference",
    ]
    print(f"{machine}\n\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for model in options.only:
        for line in _compare(model, options.threads, options.rounds, machine.bytes_per_second):
            print(line, flush=True)


if __name__ == "__main__":
    main()
