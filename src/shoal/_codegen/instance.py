"""One call of an operation, with everything that a kernel is specialised for."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Self

import numpy as np

from shoal._codegen.attributes import as_native
from shoal._codegen.dtypes import DType, is_half
from shoal._primitive.signature import Shape

# Stands for a size that an exported program leaves open.
_TYPICAL_SIZE = 2**20


class Sharing(Enum):
    """Which items of the batch have the same item of an array, as `shoal::op::Sharing`."""

    NONE = "kNone"
    ALL = "kAll"
    SOME = "kSome"

    @classmethod
    def of(cls, own: Shape, batch: Shape) -> "Sharing":
        if own == batch:
            return cls.NONE
        return cls.ALL if math.prod(own) == 1 else cls.SOME


@dataclass(frozen=True)
class Summation:
    """How a result is summed over the batch. See shoal/op/sum.h."""

    axes: tuple[int, ...]
    replicas: int = 1
    is_interleaved: bool = False


@dataclass(frozen=True)
class ArrayType:
    dtype: DType
    core: Shape
    is_result: bool
    sharing: Sharing = Sharing.NONE
    follows_rows: bool = True
    """Whether items that are neighbours in the batch have different items of it."""
    updates: int | None = None
    """For a result that starts as an operand, the position of that among the operation's."""
    summation: Summation | None = None
    is_generic: bool = True
    """Whether its type is written as T, or T's real part, and not by name."""
    is_hidden: bool = False
    """From the user's function. Such an operand says which items exist; a result is a workspace."""

    @property
    def item_bytes(self) -> int:
        return int(math.prod(self.core)) * self.dtype.itemsize

    @property
    def has_start(self) -> bool:
        """Whether it is a result whose memory holds a value before the kernel runs."""
        return self.updates is not None or self.summation is not None

    @property
    def stored(self) -> "ArrayType":
        """A sum as the custom call has it: with its replicas, and in at least 32 bits."""
        if self.summation is None:
            return self
        count = self.summation.replicas
        core = (*self.core, count) if self.summation.is_interleaved else (count, *self.core)
        dtype = np.dtype(np.float32) if is_half(self.dtype) else self.dtype
        return replace(self, dtype=dtype, core=core, summation=None)


@dataclass(frozen=True)
class Instance:
    name: str
    platform: str | None
    dtype: DType | None
    """T, unless no array has it."""
    arrays: tuple[ArrayType, ...]
    """The operands that no result updates, then the results."""
    batch: Shape
    devices: int
    """Among which the compiler may split the batch."""
    sizes: Mapping[str, int]
    attributes: Mapping[str, Any]
    writes_in_place: bool = False
    """Whether what the kernel does not write must stay as it was in the results' memory."""
    checks_bounds: bool = False
    scratch: tuple[ArrayType, ...] = ()
    lanes: int = 1
    """The threads of a GPU for each item."""
    parts: int = 0
    """For sums on a CPU: the batch is cut into so many, each with replicas of its own."""

    @property
    def operands(self) -> list[ArrayType]:
        return [array for array in self.arrays if not array.is_result]

    @property
    def results(self) -> list[ArrayType]:
        return [array for array in self.arrays if array.is_result]

    @property
    def parameters(self) -> dict[int, ArrayType]:
        """The arrays that the user's function gets, by their position among all."""
        return {i: array for i, array in enumerate(self.arrays) if not array.is_hidden}

    @property
    def sums(self) -> list[ArrayType]:
        return [array for array in self.arrays if array.summation]

    @property
    def known_batch(self) -> tuple[int, ...]:
        return tuple(size if isinstance(size, int) else _TYPICAL_SIZE for size in self.batch)

    @property
    def count(self) -> int:
        return math.prod(self.known_batch)

    @property
    def share(self) -> int:
        """The fewest items that a device can get."""
        return max(self.count // self.devices, 1)

    def result_shape(self, array: ArrayType) -> Shape:
        summed = array.summation.axes if array.summation else ()
        return *(1 if i in summed else size for i, size in enumerate(self.batch)), *array.core

    def adding(self, array: ArrayType) -> Self:
        """As the last operand, or the last result."""
        place = len(self.arrays if array.is_result else self.operands)
        return replace(self, arrays=(*self.arrays[:place], array, *self.arrays[place:]))

    @property
    def needs_strides(self) -> bool:
        return any(array.sharing is Sharing.SOME for array in self.arrays)

    @property
    def native_attributes(self) -> dict[str, np.generic | str]:
        return {name: as_native(value, self.dtype) for name, value in self.attributes.items()}

    def copying(self, needs_copy: Callable[[int, ArrayType], bool]) -> Self:
        """The same call, where each item has its own copy of these operands."""
        arrays = [
            replace(array, sharing=Sharing.NONE, follows_rows=True)
            if needs_copy(index, array)
            else array
            for index, array in enumerate(self.arrays)
        ]
        return replace(self, arrays=tuple(arrays))

    def resolve(self, setting: Any) -> Any:
        """A kernel's setting may be a function of the sizes, the attributes and "dtype"."""
        if not callable(setting):
            return setting
        return setting({"dtype": self.dtype, **self.attributes, **self.sizes})


def find_row_axis(batch: Shape) -> int:
    """The batch dimension along which items are neighbours."""
    return max((axis for axis, size in enumerate(batch) if size != 1), default=0)
