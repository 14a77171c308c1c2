"""The kinds of typed key, and of enumerated value."""

import enum
from typing import Generic, TypeVar, overload

Value = TypeVar("Value")


class ReadOnlyKey(str):
    """A property's key. It is a string, and calling it gives a plain one."""

    def __call__(self) -> str:
        return str(self)


class Key(str, Generic[Value]):
    """A writable property's key. Called with a value, it gives a (key, value) pair."""

    @overload
    def __call__(self, /) -> str: ...
    @overload
    def __call__(self, value: Value | str, /) -> tuple[str, Value | str]: ...
    def __call__(self, value: Value | str | None = None, /) -> str | tuple[str, Value | str]:
        return str(self) if value is None else (str(self), value)


class Word(str, enum.Enum):
    """An enumeration whose members are the strings that `get_property` returns."""

    __str__ = str.__str__
