"""How far outputs are from the expected ones, and how far they may be."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.runtimes import Job, load_openvino

TOLERANCE = 1e-4
# No disagreement between the peers excuses more than these. They are about 1e-4 apart on Piper,
# which amplifies rounding, and up to 6e-2 on quantised models, where one rounding flips others.
F32_LIMIT, QUANTISED_LIMIT = 2e-3, 0.1
# For PERFORMANCE mode. bf16, which it stands in for, is this far off on some of the suite.
LIMIT_IN_16_BITS = 0.1
FLOAT64_TOLERANCE = 1e-5


def relative_error(actual: Any, expected: Any) -> float:
    """Largest error over largest expected value.

    A wrong shape, type, key, integer or string is an infinite error, and so is a NaN.
    """
    if isinstance(expected, list):
        alike = isinstance(actual, list) and len(actual) == len(expected)
        return worst_error(actual, expected) if alike else math.inf
    if isinstance(expected, dict):
        if not isinstance(actual, dict) or actual.keys() != expected.keys():
            return math.inf
        return relative_error(
            *(np.array([each[key] for key in expected]) for each in (actual, expected))
        )
    if not isinstance(actual, np.ndarray) or (actual.shape, actual.dtype) != (
        expected.shape,
        expected.dtype,
    ):
        return math.inf
    if np.array_equal(actual, expected):
        return 0.0
    if expected.dtype.kind != "f" or not expected.any():
        return math.inf
    error = float(np.abs(actual - expected).max() / np.abs(expected).max())
    return math.inf if math.isnan(error) else error


def worst_error(outputs: Any, expected: Sequence[Any]) -> float:
    errors = (relative_error(outputs[index], each) for index, each in enumerate(expected))
    return max(errors, default=0.0)


def rms_error(actual: Any, expected: Any) -> float:
    if actual.shape != expected.shape:
        return math.inf
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def float64_bound(onnxruntime_error: float) -> float:
    """How far from a run in float64 one in f32 may be."""
    return max(FLOAT64_TOLERANCE, 4 * onnxruntime_error)


def is_acceptable(
    error: float, job: Job, expected: Sequence[Any], openvino_error: float | None = None
) -> bool:
    """Within the tolerance, or within four times the difference between the peers."""
    if error <= TOLERANCE:
        return True
    if error > (F32_LIMIT if job.is_f32 else QUANTISED_LIMIT):
        return False
    if openvino_error is None:
        try:
            openvino_error = worst_error(load_openvino(job)(), expected)
        except RuntimeError:
            return False
    return error <= 4 * openvino_error < math.inf


def is_acceptable_in_16_bits(error: float, bf16_error: float) -> bool:
    return error <= LIMIT_IN_16_BITS or error < bf16_error
