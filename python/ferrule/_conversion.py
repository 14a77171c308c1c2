"""Converts an input that the engine cannot read in place."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ferrule._bindings import Error


def convert_input(value: ArrayLike, dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    """Returns `value` as a dense, aligned array of `dtype`. Only rounding may change a number."""
    try:
        # As NumPy's own strings, numbers would pass for text, and trailing NULs would be lost.
        array = np.asarray(value, object if dtype.kind == "O" else None)
    except ValueError as error:
        raise Error(f"input {name!r} is not an array: {error}") from error
    # Some of the casts to these that ml_dtypes calls safe are not.
    is_narrow = dtype.itemsize == 1 and dtype.kind not in "biu"
    if array.dtype == dtype or (np.can_cast(array.dtype, dtype, "safe") and not is_narrow):
        return array.astype(dtype, order="C", copy=not array.flags.aligned)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise Error(f"input {name!r} takes {dtype}, and cannot be converted from {array.dtype}")

    with np.errstate(all="ignore"):
        if is_narrow:
            converted, corrupted = _narrow(array.astype(np.float64), dtype)
        else:
            converted = array.astype(dtype, order="C")
            is_exact = dtype.kind in "biu"
            corrupted = converted != array if is_exact else np.isinf(converted) > np.isinf(array)
    if corrupted.any():
        raise Error(f"input {name!r} takes {dtype}, which cannot hold {array[corrupted][0]}")
    return converted


def _narrow(reals: NDArray[Any], dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The array in a type of 8 bits or fewer, and where that is more than rounding."""
    import ml_dtypes

    converted = reals.astype(dtype, order="C")
    result = converted.astype(np.float64)
    if "int" in dtype.name:
        return converted, result != reals
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call, unused-ignore]
    is_rounded = np.isfinite(result) & (np.abs(reals) <= float(limits.max))
    return converted, ~(is_rounded | (result == reals) | (np.isnan(result) & np.isnan(reals)))
