"""The lengths of a tensor's axes."""

from collections.abc import Iterable
from typing import SupportsIndex, overload


class Shape(list[int]):
    """A list of lengths, which also equals a tuple of them, as NumPy's shapes are."""

    def __init__(self, lengths: Iterable[SupportsIndex] | str = ()) -> None:
        if isinstance(lengths, str):
            from ferrule._bindings import PartialShape

            lengths = PartialShape(lengths).to_shape()
        super().__init__(length.__index__() for length in lengths)

    @overload
    def __getitem__(self, index: SupportsIndex, /) -> int: ...
    @overload
    def __getitem__(self, index: slice, /) -> "Shape": ...
    def __getitem__(self, index: SupportsIndex | slice, /) -> "int | Shape":
        if isinstance(index, slice):
            return Shape(super().__getitem__(index))
        return super().__getitem__(index)

    def __eq__(self, other: object) -> bool:
        return super().__eq__(list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def to_string(self) -> str:
        return f"[{','.join(map(str, self))}]"

    __str__ = to_string

    def __repr__(self) -> str:
        return f"<Shape {self}>"
