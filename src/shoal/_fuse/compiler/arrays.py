"""The ways in which scalar form has an array. Each gives the scalar at an index."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._codegen.dtypes import DType
from shoal._fuse.compiler.builder import Builder
from shoal._fuse.compiler.indices import Index, choices, is_at, ravel, value_of
from shoal._fuse.compiler.ir import INDEX, Shape, Value

# To update one of so many entries, selects are cheaper than a trip through memory.
MOST_CHOICES = 8
_LONGEST_PATTERN = 6


class Array:
    buffers: frozenset[Value] = frozenset()
    """Those that must not change while the array is in use."""
    depth = 0
    """The length of the chain of `Lazy` arrays that ends in it."""
    is_computed = False
    """Whether reading an entry again repeats arithmetic."""
    is_pattern = False
    """Whether its entries follow from their indices alone, as in an identity matrix."""

    def __init__(self, builder: Builder, dtype: DType, shape: Shape) -> None:
        self.builder, self.dtype, self.shape = builder, dtype, shape
        self.size = math.prod(shape)

    def at(self, index: Index) -> Value:
        raise NotImplementedError


class Stored(Array):
    """In a buffer, in row-major order."""

    def __init__(self, builder: Builder, buffer: Value, shape: Shape) -> None:
        super().__init__(builder, buffer.dtype, shape)
        self.buffer = buffer
        self.buffers = frozenset([buffer] if buffer.made_by("buffer") else [])

    @classmethod
    def new(cls, builder: Builder, dtype: DType, shape: Shape, **attributes: Any) -> "Stored":
        buffer = builder.new_buffer("buffer", dtype, math.prod(shape), **attributes)
        return cls(builder, buffer, shape)

    @classmethod
    def table(cls, builder: Builder, value: NDArray[Any]) -> "Stored":
        with builder.outside(0):
            buffer = builder.new_buffer("table", value.dtype, value.size, value=value.ravel())
        return cls(builder, buffer, value.shape)

    def at(self, index: Index) -> Value:
        return self.builder.load(self.buffer, value_of(self.builder, ravel(index, self.shape)))

    def put(self, index: Index, entry: Value) -> None:
        self.builder.store(self.buffer, value_of(self.builder, ravel(index, self.shape)), entry)


class Held(Array):
    """In registers, and so passed through loops and branches as its `entries`."""

    def __init__(
        self, builder: Builder, dtype: DType, shape: Shape, entries: Sequence[Value]
    ) -> None:
        super().__init__(builder, dtype, shape)
        self.entries = list(entries)

    def with_entries(self, entries: Sequence[Value]) -> "Held":
        raise NotImplementedError

    def put(self, index: Index, entry: Value) -> None:
        raise NotImplementedError


class Scalars(Held):
    """A value for each entry. Reshapes and slices then cost nothing, and constants fold."""

    _copy: Stored | None = None

    @property
    def is_pattern(self) -> bool:  # type: ignore[override]
        return self.size == 1

    def with_entries(self, entries: Sequence[Value]) -> "Scalars":
        return Scalars(self.builder, self.dtype, self.shape, entries)

    @classmethod
    def of(cls, builder: Builder, x: Value) -> "Scalars":
        return cls(builder, x.dtype, (), [x])

    def at(self, index: Index) -> Value:
        flat = 0
        for position, extent in zip(index, self.shape, strict=True):
            if not isinstance(position, int):
                return self._choose(index)
            flat = flat * extent + position
        return self.entries[flat]

    def put(self, index: Index, entry: Value) -> None:
        b, self._copy = self.builder, None
        for place in self._places(index):
            flat = ravel(place, self.shape)
            assert isinstance(flat, int)
            self.entries[flat] = b.apply(
                "select", is_at(b, index, place), entry, self.entries[flat]
            )

    def _places(self, index: Index) -> list[Shape]:
        return list(itertools.product(*map(choices, index, self.shape)))

    def _choose(self, index: Index) -> Value:
        b, (first, *others) = self.builder, self._places(index)
        result = self.at(first)
        if all(self.at(place) is result for place in others):
            return result
        if len(others) >= b.most_selects or all(x.constant is not None for x in self.entries):
            return self._in_memory().at(index)
        for place in others:
            result = b.apply("select", is_at(b, index, place), self.at(place), result)
        return result

    def _in_memory(self) -> Stored:
        """Written once, where the entries are made, and so outside the loops that read it."""
        b, constants = self.builder, [x.constant for x in self.entries]
        if self._copy is None and all(x is not None for x in constants):
            self._copy = Stored.table(b, np.array(constants, self.dtype).reshape(self.shape))
        elif self._copy is None:
            with b.outside(max(x.depth for x in self.entries)):
                self._copy = Stored.new(b, self.dtype, self.shape)
                for i, entry in enumerate(self.entries):
                    b.store(self._copy.buffer, b.constant(i, INDEX), entry)
        return self._copy


class Lazy(Array):
    """A function of the index, which runs where an entry is read. This is what fuses loops."""

    def __init__(
        self,
        builder: Builder,
        like: Value | Array,
        entry: Callable[[Index], Value],
        sources: Sequence[Array],
        is_computed: bool,
    ) -> None:
        super().__init__(builder, like.dtype, like.shape)
        self._entry = entry
        self.buffers = frozenset().union(*(x.buffers for x in sources))
        self.depth = 1 + max((x.depth for x in sources), default=0)
        self.is_pattern = self.depth <= _LONGEST_PATTERN and all(x.is_pattern for x in sources)
        is_free = self.is_pattern and all(x.dtype.kind in "biu" for x in sources)
        self.is_computed = (is_computed and not is_free) or any(x.is_computed for x in sources)

    def at(self, index: Index) -> Value:
        return self._entry(index)
