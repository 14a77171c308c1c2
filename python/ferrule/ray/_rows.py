"""Turns columns into calls of a model, and the results back into columns.

Only rows of the same shapes share a call. Padding would cost time, and change the results of a
model that takes no mask.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrule._bindings import Error, Port
from ferrule._conversion import convert_input
from ferrule.ray._shared_model import Arrays

# An array whose first axis is the rows or, if those differ in shape, a list of them.
Column = NDArray[Any] | list[NDArray[Any]]


@dataclass(frozen=True)
class Call:
    rows: NDArray[np.intp]
    inputs: Arrays


def _require_rows(rows: int, value: Any, what: str) -> None:
    shape = (len(value),) if isinstance(value, Sequence) else np.shape(value)
    if shape[:1] != (rows,):
        raise Error(f"{what} must have a first axis of {rows}, but has the shape {shape}")


def cut_into_calls(
    ports: list[Port], values: Mapping[str, Any], count: int, call_size: int
) -> Iterator[Call]:
    columns = {port.any_name: _as_column(values[port.any_name], port, count) for port in ports}
    axes = [port.partial_shape[0] for port in ports if len(port.partial_shape)]
    least = max((axis.min_length for axis in axes), default=1)
    most = max(least, min([call_size, *(axis.max_length for axis in axes if axis.max_length > 0)]))
    for alike in _group_by_shapes(columns, count):
        for start in range(0, len(alike), most):
            rows = alike[start : start + most]
            # A model with a fixed batch is filled up with repeats.
            rows = np.resize(rows, max(len(rows), least))
            yield Call(rows, {name: _take(column, rows) for name, column in columns.items()})


def _as_column(value: Any, port: Port, count: int) -> Column:
    name, dtype, shape = port.any_name, port.element_type.to_dtype(), port.partial_shape
    _require_rows(count, value, f"input {name!r}")
    if isinstance(value, Sequence) or _holds_objects(value):
        rows = [convert_input(_unnest(row), dtype, name) for row in value]
        if len({row.shape for row in rows}) > 1:
            return rows
        value = np.stack(rows)
    column = convert_input(value, dtype, name)
    # Models of tables take each column as a matrix that is one wide.
    is_one_wide = shape.rank == 2 and shape[1].max_length == 1
    return column[:, None] if column.ndim == 1 and is_one_wide else column


def _unnest(value: Any) -> Any:
    """Arrow's lists of lists come as arrays of arrays, which NumPy does not join."""
    return [_unnest(item) for item in value] if _holds_objects(value) else value


def _holds_objects(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0


def _group_by_shapes(columns: Mapping[str, Column], count: int) -> list[NDArray[np.intp]]:
    ragged = [column for column in columns.values() if isinstance(column, list)]
    if not ragged:
        return [np.arange(count)]
    groups = defaultdict(list)
    for row in range(count):
        groups[tuple(column[row].shape for column in ragged)].append(row)
    return [np.array(rows) for rows in groups.values()]


def _take(column: Column, rows: NDArray[np.intp]) -> NDArray[Any]:
    return np.stack([column[row] for row in rows]) if isinstance(column, list) else column[rows]


def join_results(calls: list[Call], results: list[Mapping[str, Any]], count: int) -> Arrays:
    """The rows in their first order. A column whose rows differ in shape has the dtype `object`."""
    return {
        name: _join(calls, [each[name] for each in results], count, name) for name in results[0]
    }


def _join(calls: list[Call], parts: list[Any], count: int, name: str) -> NDArray[Any]:
    for call, part in zip(calls, parts, strict=True):
        _require_rows(len(call.rows), part, f"the result {name!r}")
    if all(isinstance(part, np.ndarray) and part.shape[1:] == parts[0].shape[1:] for part in parts):
        joined = np.concatenate(parts)
    else:
        joined = np.fromiter(itertools.chain(*parts), object)
    places = np.empty(count, np.intp)
    places[np.concatenate([call.rows for call in calls])] = np.arange(len(joined))
    return joined[places]
