"""How far outputs are from ONNX Runtime's, and how far they may be."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.runtimes import Job, load_openvino

TOLERANCE = 1e-4
# No disagreement between the peers excuses more than these. They are about 1e-4 apart on Piper,
# which amplifies rounding, and up to 6e-2 on quantised models, where one rounding flips others.
F32_LIMIT, QUANTISED_LIMIT = 2e-3, 0.1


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


def is_acceptable(error: float, job: Job, expected: Sequence[Any]) -> bool:
    """Within the tolerance, or within four times the difference between the peers."""
    if error <= TOLERANCE:
        return True
    if error > (F32_LIMIT if job.is_f32 else QUANTISED_LIMIT):
        return False
    try:
        outputs = load_openvino(job)()
    except RuntimeError:
        return False
    return error <= 4 * worst_error(outputs, expected) < math.inf
