"""Indices into arrays. Each is an `int` where it is known, and costs nothing there."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from shoal._fuse.compiler.builder import Builder
from shoal._fuse.compiler.ir import BOOL, INDEX, Shape, Value


@dataclass(frozen=True, slots=True)
class Variable:
    """An index that is known only at run time. Arithmetic on it writes code."""

    builder: Builder
    value: Value

    def _apply(self, name: str, other: "Position") -> "Position":
        b = self.builder
        return position_of(b, b.apply(name, self.value, value_of(b, other)))

    def __add__(self, other: "Position") -> "Position":
        return self._apply("add", other)

    def __mul__(self, other: int) -> "Position":
        return self._apply("multiply", other)

    def __floordiv__(self, other: int) -> "Position":
        return self._apply("divide", other)

    def __mod__(self, other: int) -> "Position":
        return self._apply("remainder", other)

    __radd__ = __add__


Position: TypeAlias = int | Variable
Index: TypeAlias = Sequence[Position]


def position_of(b: Builder, x: Value) -> Position:
    return Variable(b, x) if x.constant is None else int(x.constant)


def value_of(b: Builder, position: Position) -> Value:
    return position.value if isinstance(position, Variable) else b.constant(position, INDEX)


def clamp(b: Builder, x: Value, last: int) -> tuple[Position, Value]:
    """An integer of any type brought into 0 to `last`, and whether it was there already."""
    assert x.bounds is not None
    zero, limit = b.constant(0, x.dtype), b.constant(max(0, min(last, x.bounds[1])), x.dtype)
    clamped = b.apply("minimum", b.apply("maximum", x, zero), limit)
    return position_of(b, b.convert(clamped, INDEX)), b.apply("equal", clamped, x)


def choices(position: Position, extent: int) -> range:
    if isinstance(position, int):
        return range(position, position + 1)
    least, greatest = position.value.bounds or (0, extent)
    return range(max(least, 0), min(greatest + 1, extent))


def is_at(b: Builder, index: Index, place: Sequence[int]) -> Value:
    return all_of(
        b,
        (
            b.apply("equal", position.value, b.constant(number, INDEX))
            for position, number in zip(index, place, strict=True)
            if isinstance(position, Variable)
        ),
    )


def all_of(b: Builder, conditions: Iterable[Value]) -> Value:
    result = b.constant(True, BOOL)
    for condition in conditions:
        result = b.apply("bit_and", result, condition)
    return result


def ravel(index: Index, shape: Shape) -> Position:
    """The known part is added last, so that neighbours share the rest."""
    known, unknown, stride = 0, [], 1
    for position, extent in zip(index[::-1], shape[::-1], strict=True):
        if isinstance(position, int):
            known += position * stride
        else:
            unknown.append(position * stride)
        stride *= extent
    return sum(unknown[::-1], 0) + known


def unravel(flat: Position, shape: Shape) -> list[Position]:
    index: list[Position] = []
    for extent in shape[:0:-1]:
        index.append(flat % extent)
        flat //= extent
    return [flat, *index[::-1]] if shape else []


def shift(index: Index, corner: Index) -> Index:
    return [start + i for start, i in zip(corner, index, strict=True)]


def merge(rank: int, *parts: tuple[Sequence[int], Index]) -> list[Any]:
    """An index from some axes and their positions. It is 0 along the others."""
    index: list[Position] = [0] * rank
    for axes, positions in parts:
        for axis, position in zip(axes, positions, strict=True):
            index[axis] = index[axis] + position
    return index


def other_axes(rank: int, *taken: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in axes for axes in taken)]


def pick(sequence: Sequence[Any], axes: Sequence[int]) -> tuple[Any, ...]:
    return tuple(sequence[axis] for axis in axes)
