"""Converts properties, as a caller gives them, to the few types that the engine holds."""

import os
from collections.abc import Mapping

import numpy as np

from ferrule._bindings import Error

INT64_RANGE = range(-(2**63), 2**63)


def convert_config(config: object) -> dict[str, object]:
    match config:
        case Mapping():
            return {_convert_key(key): _convert_value(key, value) for key, value in config.items()}
        case (str() as key, value):
            return convert_config({key: value})
    raise Error(f"properties must be a mapping or a (key, value) pair, found {config!r}")


def _convert_key(key: object) -> str:
    if not isinstance(key, str):
        raise Error(f"a property's key must be a string, found {key!r}")
    return key


def _convert_value(key: str, value: object) -> object:
    match value:
        case bool() | np.bool_():
            return bool(value)
        case int() | np.integer():
            # As text, a number that is too large gets the engine's own error for this key.
            return int(value) if int(value) in INT64_RANGE else str(value)
        case str():
            return value
        case os.PathLike():
            return os.fsdecode(value)
        case Mapping():
            return convert_config(value)
        case set() if len(value) <= 1:  # as OpenVINO takes MODEL_DISTRIBUTION_POLICY
            return "".join(map(str, value))
        case [*items] if all(isinstance(item, str) for item in items):
            return items
    raise Error(
        f"{key}: expected a bool, an int, a str, a path, a list of str or a dict, "
        f"found the {type(value).__name__} {value!r}"
    )
