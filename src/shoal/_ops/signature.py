"""Generalised-ufunc signatures, and the shapes that follow from them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

# An entry is an int, or a symbolic size in a program that is being exported.
Shape = tuple[Any, ...]
Core = tuple[str, ...]


@dataclass(frozen=True)
class Signature:
    """The names of each array's core dimensions, which follow its batch dimensions."""

    operands: tuple[Core, ...]
    results: tuple[Core, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads, for example, `(n,n),(n)->(n)`."""

        def cores(side: str) -> tuple[Core, ...]:
            return tuple(tuple(re.findall(r"\w+", core)) for core in re.findall(r"\(.*?\)", side))

        operands, results = text.split("->")
        return cls(cores(operands), cores(results))

    def batches(self, shapes: Sequence[Shape]) -> list[Shape]:
        """Each operand's batch dimensions."""
        pairs = zip(shapes, self.operands, strict=True)
        return [shape[: len(shape) - len(core)] for shape, core in pairs]

    def sizes(self, shapes: Sequence[Shape]) -> dict[str, Any]:
        """The size of each core dimension."""
        return {
            name: size
            for shape, core in zip(shapes, self.operands, strict=True)
            for name, size in zip(core, shape[len(shape) - len(core) :], strict=True)
        }

    def sharding_rule(self, batch: Shape, shapes: Sequence[Shape]) -> str:
        """Shardy's rule for a call whose operands, then results, have these shapes.

        Batch dimensions are split alike. Each core dimension gets a factor of its own, so that a
        sharding there does not spread.
        """
        sizes = list(batch)
        mappings = []
        for shape in shapes:
            core = shape[len(batch) :]
            factors = [*range(len(batch)), *range(len(sizes), len(sizes) + len(core))]
            sizes.extend(core)
            mappings.append(f"[{', '.join(map(_factor_name, factors))}]")
        operands = ", ".join(mappings[: len(self.operands)])
        results = ", ".join(mappings[len(self.operands) :])
        factor_sizes = ", ".join(f"{_factor_name(i)}={size}" for i, size in enumerate(sizes))
        return f"#sdy.op_sharding_rule<({operands})->({results}) {{{factor_sizes}}}, custom>"


def _factor_name(index: int) -> str:
    letters = "ijklmnopqrstuvwxyz"
    return letters[index] if index < len(letters) else f"z_{index - len(letters) + 1}"
