"""What Ferrule loses when every call brings a new input shape."""

import random
import statistics
import timeit
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmarks import inputs
from benchmarks.accuracy import TOLERANCE, worst_error
from benchmarks.checks import Verdict
from benchmarks.inputs import Feed
from benchmarks.models import model_path
from benchmarks.runtimes import Job, Session, compile_with_ferrule, open_onnxruntime

REPEATS = 2
CHECKED_SHAPES = 4

# The lengths of the inputs' last axes. There are twice as many as Ferrule keeps plans for, and
# every round takes them in the same order, so a shape's plan is gone before its next turn.
_TOKENS: list[tuple[int, ...]] = [(tokens,) for tokens in range(8, 264)]
_SIDES = list(product(range(128, 640, 32), repeat=2))
SWEEPS = {
    "minilm": (partial(inputs.sentences, _TOKENS[-1]), _TOKENS),
    "ocr_detector": (partial(inputs.printed_page, 1, *_SIDES[-1]), _SIDES),
}


def check_changing_shapes(model: str, threads: int | None, rounds: int) -> Verdict:
    """Passes if the outputs are right. The loss is reported and not judged."""
    make_largest, ordered = SWEEPS[model]
    job = Job(model_path(model), make_largest(), threads, is_f32=True)
    shapes = random.Random(0).sample(ordered[:-1], len(ordered) - 1)
    run = compile_with_ferrule(job)
    run(job.inputs)  # The first call also packs the weights, so its shape is left out.

    # By round and shape: the time when the shape is new, and when it is repeated.
    times = np.array(
        [[_time(run, _crop(job.inputs, each)) for each in shapes] for _ in range(rounds)]
    )
    new, repeated = np.median(times, axis=0).mean(axis=0)
    by_round = ", ".join(f"{first / later - 1:.1%}" for first, later in times.sum(axis=1))
    reference = open_onnxruntime(job)
    feeds = (_crop(job.inputs, shape) for shape in shapes[:CHECKED_SHAPES])
    error = max(worst_error(run(feed), reference(feed)) for feed in feeds)
    return Verdict(
        error <= TOLERANCE,
        f"loses {new / repeated - 1:.1%} over {len(shapes)} shapes: {new * 1e3:.2f} ms when new, "
        f"{repeated * 1e3:.2f} ms when repeated. By round: {by_round}. Error {error:.0e}",
    )


def _crop(feed: Feed, lengths: Sequence[int]) -> Feed:
    """Quick enough that the workers are still awake for the next call, as they are for a repeat."""
    corner: tuple[Any, ...] = (..., *map(slice, lengths))
    return {name: array[corner].copy() for name, array in feed.items()}


def _time(run: Session, feed: Feed) -> tuple[float, float]:
    first, *later = timeit.repeat(partial(run, feed), repeat=1 + REPEATS, number=1)
    return first, statistics.mean(later)
