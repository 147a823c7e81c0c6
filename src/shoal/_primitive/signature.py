"""Generalised-ufunc signatures, and the shapes that follow from them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Self

from shoal._primitive.sizes import NAME, is_expression, is_name

# An entry is an int, or a symbolic size in a program that is being exported.
Shape = tuple[Any, ...]
Core = tuple[str | int, ...]

_ARRAY = re.compile(rf"\s*({NAME})?\s*\((.*)\)\s*", re.ASCII | re.DOTALL)
_FIXED = re.compile(r"[1-9]\d{0,17}", re.ASCII)


@dataclass(frozen=True)
class Signature:
    """Each array's core dimensions, which follow its batch's: a name, a size or an expression."""

    operands: tuple[Core, ...]
    results: tuple[Core, ...]
    types: tuple[str | None, ...] = ()
    """The word before each array's parenthesis, if any."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads, for example, `(n,n),(n)->(n),int32()`."""
        try:
            if text.count("->") != 1:
                raise ValueError('it needs one "->"')
            operands, results = map(parse_arrays, text.split("->"))
        except ValueError as error:
            raise ValueError(
                f'the signature {text!r} is malformed: {error}. An example is "(n,n),(n)->(n)".'
            ) from None
        return cls(
            tuple(core for _, core in operands),
            tuple(core for _, core in results),
            tuple(word for word, _ in operands + results),
        )

    def batches(self, shapes: Sequence[Shape]) -> list[Shape]:
        """Each operand's batch dimensions."""
        pairs = zip(shapes, self.operands, strict=True)
        return [shape[: len(shape) - len(core)] for shape, core in pairs]

    def sizes(self, shapes: Sequence[Shape]) -> dict[str, Any]:
        """The size of each named core dimension of the operands."""
        return {
            name: size
            for shape, core in zip(shapes, self.operands, strict=True)
            for name, size in zip(core, shape[len(shape) - len(core) :], strict=True)
            if isinstance(name, str)
        }


def parse_arrays(text: str) -> list[tuple[str | None, Core]]:
    arrays = []
    for part in _split(text):
        match = _ARRAY.fullmatch(part)
        if not match or not _is_balanced(match[2]):
            raise ValueError(f"{part.strip()!r} is not an array's dimensions in parentheses")
        words = [word.strip() for word in _split(match[2])] if match[2].strip() else []
        arrays.append((match[1], tuple(map(_parse_dimension, words))))
    return arrays


def _parse_dimension(word: str) -> str | int:
    if _FIXED.fullmatch(word):
        return int(word)
    if not (is_name(word) or is_expression(word)):
        raise ValueError(
            f"{word!r} is neither a name nor a positive size, nor made of those by + - * and //"
        )
    return "".join(word.split())


def _depths(text: str) -> list[int]:
    """The parentheses that are open before each character, and at the end."""
    return [*accumulate(((x == "(") - (x == ")") for x in text), initial=0)]


def _is_balanced(text: str) -> bool:
    return min(depths := _depths(text)) == depths[-1] == 0


def _split(text: str) -> Iterator[str]:
    """At the commas outside parentheses."""
    commas = [i for i, depth in enumerate(_depths(text)[:-1]) if (text[i], depth) == (",", 0)]
    return (text[start + 1 : end] for start, end in pairwise([-1, *commas, len(text)]))
