"""The arrays that a user's function asks to work in."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from shoal._codegen.dtypes import REAL, as_dtype, is_inexact, resolve_dtype
from shoal._codegen.instance import ArrayType, Instance
from shoal._primitive.signature import Core, parse_arrays
from shoal._primitive.sizes import evaluate_size, names_in


class Scratch(NamedTuple):
    arrays: Sequence[tuple[str | None, Core]]
    """Each one's type, if it is not T, and its dimensions."""

    @classmethod
    def parse(cls, text: str | None) -> Self:
        example = 'An example is "(n,n),int32(n)".'
        if not isinstance(text, str | None):
            raise TypeError(f"scratch must be a string, got {text!r}. {example}")
        try:
            arrays = [] if text is None else parse_arrays(text)
            for word in {word for word, _ in arrays} - {None, REAL}:
                as_dtype(word)
        except ValueError as error:
            raise ValueError(f"the scratch {text!r} is malformed: {error}. {example}") from None
        return cls(arrays)

    @property
    def are_inexact(self) -> list[bool]:
        """If T is."""
        return [word in (None, REAL) or is_inexact(as_dtype(word)) for word, _ in self.arrays]

    def paired(self, chosen: Sequence[bool]) -> Self:
        """With two numbers in each entry of some arrays."""
        pairs = zip(self.arrays, chosen, strict=True)
        return self._replace(arrays=[(word, core + (2,) * x) for (word, core), x in pairs])

    def resolve(self, instance: Instance) -> tuple[ArrayType, ...]:
        sizes = {name: x for name, x in instance.attributes.items() if type(x) is int}
        sizes |= instance.sizes

        def size_of(dimension: str | int) -> int:
            if isinstance(dimension, int):
                return dimension
            if unknown := {*names_in(dimension)} - sizes.keys():
                raise ValueError(
                    f"{instance.name}: its scratch has the dimension {min(unknown)}, which is "
                    "neither in the signature nor an int attribute"
                )
            return int(evaluate_size(instance.name, dimension, sizes))

        if instance.dtype is None and any(word in (None, REAL) for word, _ in self.arrays):
            raise ValueError(
                f"{instance.name}: its scratch has the generic type, and no operand does"
            )
        return tuple(
            ArrayType(
                resolve_dtype(word, instance.dtype),
                tuple(map(size_of, core)),
                True,
                is_generic=word in (None, REAL),
            )
            for word, core in self.arrays
        )
