"""The suite as OpenVINO IR, beside its ONNX files: `python -m benchmarks.ir`."""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import openvino

import ferrule
from benchmarks import inputs, suite, zoo
from benchmarks.accuracy import F32_LIMIT, QUANTISED_LIMIT, worst_error
from benchmarks.models import model_path
from benchmarks.models.converted import Change, as_it_is, ir_paths, made_stateful, quantised_by_nncf
from benchmarks.report import heading_lines, table_line
from benchmarks.suite import QUANTISED, Row
from benchmarks.timing import seconds_per_call

PROMPT_TOKENS = NEW_TOKENS = 16
EXACT = {
    "EXECUTION_MODE_HINT": "ACCURACY",
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "KV_CACHE_PRECISION": "f32",
}
HEADINGS = ("Row", "ONNX, ms", "IR, slower by", "Error", "IR in f16, slower by", "Error")
LEGEND = f"""\
All times are Ferrule's, and "slower by" is the median of each round's own ratio. An error is the
largest difference from OpenVINO in f32 on the same file, over the largest output value. The NNCF
row is set beside the file that ONNX Runtime quantised. The stateful row is a prompt of
{PROMPT_TOKENS} tokens and {NEW_TOKENS} more, beside the ONNX file with its cache fed back."""


def run_once(request: Any, feed: inputs.Feed) -> Any:
    return request.infer(feed)


def generate(request: Any, feed: inputs.Feed) -> Any:
    """The last logits. Whichever file it is, it is given the same tokens."""
    caches = [name for name in feed if name.startswith("past_key_values")]
    is_stateful = bool(request.query_state())
    request.reset_state()
    if is_stateful:
        feed = {name: feed[name] for name in feed.keys() - caches}
        feed["beam_idx"] = np.zeros(1, np.int32)
    results = request.infer(feed)
    for position in range(PROMPT_TOKENS, PROMPT_TOKENS + NEW_TOKENS):
        feed = feed | {
            "input_ids": feed["input_ids"][:, -1:] + 1,
            "attention_mask": np.ones((1, position + 1), np.int64),
            "position_ids": np.array([[position]]),
        }
        if not is_stateful:
            feed |= {name: results[index] for index, name in enumerate(caches, 1)}
        results = request.infer(feed)
    return {0: results[0]}


@dataclass(frozen=True)
class Trial:
    row: Row
    # What is converted, if not the row's own model, and what is then done to it.
    source: str | None = None
    change: Change = as_it_is
    run: Callable[[Any, inputs.Feed], Any] = run_once


PHOTO = partial(inputs.images, 1, suite.IMAGE_SIDES["resnet50"])
PROMPT = partial(inputs.decoder_step, "smollm2", past=0, new=PROMPT_TOKENS)
TRIALS = [
    *map(Trial, suite.ROWS),
    Trial(Row(QUANTISED, "resnet50_int8", "nncf", PHOTO), "resnet50", quantised_by_nncf),
    Trial(Row("generation", "smollm2", "stateful", PROMPT), change=made_stateful, run=generate),
]


def cells_of(trial: Trial, rounds: int, seconds: float) -> Iterator[str]:
    row, feed = trial.row, trial.row.make_inputs()
    files = ir_paths(trial.source or row.model, trial.change)

    def load(core: Any, file: Path, config: dict[str, str]) -> Callable[[], Any]:
        request = core.compile_model(file, "CPU", config).create_infer_request()
        return partial(trial.run, request, feed)

    calls = [load(ferrule.Core(), file, {}) for file in (model_path(row.model), *files)]
    calls[0]()
    errors = [
        worst_error(call(), list(load(openvino.Core(), file, EXACT)().values()))
        for call, file in zip(calls[1:], files, strict=True)
    ]
    times = np.array([[seconds_per_call(call, seconds) for call in calls] for _ in range(rounds)])
    yield from (row.name, f"{statistics.median(times[:, 0]) * 1e3:.4g}")
    for column, error in enumerate(errors, 1):
        yield f"{statistics.median(times[:, column] / times[:, 0]) - 1:+.1%}"
        is_right = error <= (F32_LIMIT if row.is_f32 else QUANTISED_LIMIT)
        yield f"{error:.0e}" if is_right else f"WRONG: {error:.0e}"


def main() -> int:
    parser = argparse.ArgumentParser(description="Checks and times models as OpenVINO IR.")
    parser.add_argument("--only", nargs="+", help="groups, models or rows, of the zoo too")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each file in each round")
    options = parser.parse_args()
    trials = TRIALS
    if options.only:
        everything = [*TRIALS, *map(Trial, zoo.ROWS)]
        trials = [trial for trial in everything if any(map(trial.row.matches, options.only))]

    print(f"OpenVINO {openvino.__version__}\n")
    print(heading_lines(HEADINGS))
    lines = []
    for trial in trials:
        lines.append(table_line(cells_of(trial, options.rounds, options.seconds)))
        print(lines[-1], flush=True)
    print(f"\n{LEGEND}")
    return 1 if any("WRONG" in line for line in lines) else 0


if __name__ == "__main__":
    sys.exit(main())
