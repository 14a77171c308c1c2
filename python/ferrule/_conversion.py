"""Converts an input that the engine cannot read in place."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ferrule._bindings import Error


def convert_input(value: ArrayLike, dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    """Returns `value` as a dense, aligned array of `dtype`. Only rounding may change a number."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Error(f"input '{name}' is not an array: {error}") from error
    if np.can_cast(array.dtype, dtype, "safe"):
        return array.astype(dtype, order="C", copy=not array.flags.aligned)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise Error(f"input '{name}' takes {dtype}, and cannot be converted from {array.dtype}")

    with np.errstate(all="ignore"):
        converted = array.astype(dtype, order="C")
        is_exact_type = dtype.kind in "biu"
        corrupted = converted != array if is_exact_type else np.isinf(converted) > np.isinf(array)
    if corrupted.any():
        raise Error(f"input '{name}' takes {dtype}, which cannot hold {array[corrupted][0]}")
    return converted
