"""Answers a question with SmolLM2-135M. docs/generation.md says how to get the model's file."""

import argparse
import time
from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer

import ferrule

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
END_OF_TURN = "<|im_end|>"


def generate(model: ferrule.CompiledModel, prompt: list[int]) -> Iterator[int]:
    """The likeliest next token, again and again."""
    cache = {
        port.any_name: np.zeros((1, heads.get_length(), 0, depth.get_length()), np.float32)
        for port in model.inputs
        if port.any_name.startswith("past_key_values")
        for _batch, heads, _length, depth in [port.partial_shape]
    }
    tokens, length = prompt, 0
    while True:
        length += len(tokens)
        results = model(
            {
                "input_ids": np.array([tokens]),
                "attention_mask": np.ones((1, length), np.int64),
                "position_ids": np.arange(length - len(tokens), length)[None],
                **cache,
            }
        )
        # Fed back as they are, these grow in place.
        cache = {name: results[name.replace("past_key_values", "present")] for name in cache}
        tokens = [int(results["logits"][0, -1].argmax())]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the ONNX file, with f32 or 4-bit weights")
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--tokens", type=int, default=200, help="the most to generate")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_pretrained(REPOSITORY)
    chat = f"<|im_start|>user\n{options.question}{END_OF_TURN}\n<|im_start|>assistant\n"
    model = ferrule.Core().compile_model(options.model, "CPU")
    answer: list[int] = []
    times, shown = [], 0
    for token in generate(model, tokenizer.encode(chat).ids):
        if token == tokenizer.token_to_id(END_OF_TURN) or len(answer) >= options.tokens:
            break
        answer.append(token)
        times.append(time.perf_counter())
        # A token may end in the middle of a character.
        text = tokenizer.decode(answer).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text[shown:], end="", flush=True)
        shown = len(text)
    if len(times) > 1:
        print(f"\n\n{1 / np.median(np.diff(times)):.0f} tokens a second")


if __name__ == "__main__":
    main()
