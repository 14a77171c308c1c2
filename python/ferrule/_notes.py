"""The values of an `rt_info`. The engine keeps a real number as text, as an IR file does."""

from collections.abc import Callable, Mapping
from typing import Any

TRUE_WORDS = ("YES", "TRUE", "ON", "1")


class OVAny:
    """A value that can be read as any type that it spells."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def get(self) -> Any:
        return self.value

    def astype(self, dtype: Callable[[Any], Any]) -> Any:
        if dtype is bool and isinstance(self.value, str):
            return self.value.upper() in TRUE_WORDS
        return dtype(self.value)

    def aslist(self, dtype: Callable[[Any], Any] = str) -> list[Any]:
        items = self.value if isinstance(self.value, list) else str(self.value).split()
        return [OVAny(item).astype(dtype) for item in items]

    def __getitem__(self, key: Any) -> Any:
        return self.value[key]

    def __eq__(self, other: object) -> bool:
        return bool(self.value == unwrap(other))

    def __repr__(self) -> str:
        return f"<OVAny {self.value!r}>"


def wrap(value: object) -> object:
    if isinstance(value, dict):
        return {key: wrap(inner) for key, inner in value.items()}
    return OVAny(value)


def unwrap(value: object) -> object:
    match value:
        case OVAny():
            return unwrap(value.value)
        case int() if value.bit_length() < 64:
            return value
        case Mapping():
            return {str(key): unwrap(inner) for key, inner in value.items()}
        case [*items]:
            return [str(item) for item in items]
    return str(value)
