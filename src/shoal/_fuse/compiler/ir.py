"""The compiler's one representation: typed values in SSA form, and operations with nested blocks.

A function starts in *array form*, where operations are StableHLO's. `expand` turns that into
*scalar form*, where a value is a scalar or a buffer of them. Both have these:

- `operand` gives one of the kernel's operands, by `position`.
- `loop` has a test and a body, which share their parameters. They start as its operands, become
  what the body yields for as long as the test yields true, and end as its results.
- `branch` has a block for true and one for false, and gives what the one that ran yields.

Array form also has `undefined`, for an array that will be written before it is read. Only scalar
form has these:

- `buffer` gives memory, `table` gives constants, and `result` the place for a result.
- `load` and `store` reach an entry of one, by a flat index.
- `call` passes buffers to a C++ function, which writes those after the first `inputs`.
- `abort` ends the item, and sets the flag that asks for plain JAX.

`group_builder` adds a few for a group of lanes. Every other operation of scalar form is the
function of its name in include/shoal/fuse.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from shoal._codegen.dtypes import DType

Shape = tuple[int, ...]

BOOL, INDEX = np.dtype(bool), np.dtype(np.int32)
BUFFERS = "operand", "result", "buffer", "table"
WAVE = 32
"""The lanes of the narrowest wave. A group that has more is a whole block."""


class DeclinedError(Exception):
    """Why a function is left to JAX."""


@dataclass(eq=False, repr=False, slots=True)
class Value:
    dtype: DType
    shape: Shape = ()
    op: "Op | None" = None
    """None for a block's parameter, and for a constant."""
    constant: Any = None
    bounds: tuple[int, int] | None = None
    """The least and the greatest that an integer can be."""
    depth: int = 0
    """How many blocks are around its own."""
    serial: int = field(default_factory=count().__next__)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def made_by(self, *names: str) -> "Op | None":
        return self.op if self.op is not None and self.op.name in names else None


@dataclass(eq=False, repr=False, slots=True)
class Op:
    name: str
    operands: list[Value]
    results: list[Value]
    attributes: dict[str, Any] = field(default_factory=dict)
    blocks: Sequence["Block"] = ()
    origin: Sequence[Any] = ()
    """MLIR's locations of it and of the calls around it."""

    def __post_init__(self) -> None:
        for result in self.results:
            result.op = self

    @property
    def written(self) -> list[Value]:
        if self.name == "call":
            return self.operands[self.attributes["inputs"] :]
        if self.name == "sync":
            return self.operands
        return self.operands[:1] if self.name in ("store", "abort") else []


def is_private(buffer: Value) -> bool:
    """Whether each lane of a group has its own."""
    return _has_flag(buffer, "is_private")


def is_stack(buffer: Value) -> bool:
    return _has_flag(buffer, "is_stack")


def is_dense(buffer: Value) -> bool:
    """Whether a function gets it as a pointer."""
    return _has_flag(buffer, "is_dense")


def _has_flag(buffer: Value, name: str) -> bool:
    return buffer.op is not None and name in buffer.op.attributes


@dataclass(eq=False, repr=False, slots=True)
class Block:
    parameters: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Op]:
        """Every operation, each before those that it holds."""
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()

    def uses(self) -> Iterator[Value]:
        for op in self.walk():
            yield from op.operands
            for block in op.blocks:
                yield from block.yields
        yield from self.yields

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        for op in self.ops:
            op.operands = [replacements.get(x, x) for x in op.operands]
            for block in op.blocks:
                block.substitute(replacements)
        self.yields = [replacements.get(x, x) for x in self.yields]
