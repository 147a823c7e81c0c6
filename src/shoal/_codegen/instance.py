"""One call of an operation, with everything that a kernel is specialised for."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Self

import numpy as np

from shoal._codegen.attributes import as_native
from shoal._codegen.dtypes import DType
from shoal._primitive.signature import Shape, Signature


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
class ArrayType:
    dtype: DType
    core: Shape
    is_result: bool
    sharing: Sharing = Sharing.NONE

    @property
    def item_bytes(self) -> int:
        return int(math.prod(self.core)) * self.dtype.itemsize


@dataclass(frozen=True)
class Instance:
    name: str
    signature: Signature
    platform: str | None
    dtype: DType | None
    """T, unless no array has it."""
    arrays: tuple[ArrayType, ...]
    """The operands, then the results."""
    batch: Shape
    devices: int
    """Among which the compiler may split the batch."""
    sizes: Mapping[str, int]
    attributes: Mapping[str, Any]
    writes_in_place: bool = False
    """Whether what the kernel does not write must stay as it was in the results' memory."""

    @property
    def operands(self) -> list[ArrayType]:
        return [array for array in self.arrays if not array.is_result]

    @property
    def results(self) -> list[ArrayType]:
        return [array for array in self.arrays if array.is_result]

    @property
    def count(self) -> int:
        return int(math.prod(self.batch))

    @property
    def needs_strides(self) -> bool:
        return any(array.sharing is Sharing.SOME for array in self.arrays)

    @property
    def native_attributes(self) -> dict[str, np.generic | str]:
        return {name: as_native(value, self.dtype) for name, value in self.attributes.items()}

    def copying(self, needs_copy: Callable[[int, ArrayType], bool]) -> Self:
        """The same call, where each item has its own copy of these operands."""
        arrays = [
            replace(array, sharing=Sharing.NONE) if needs_copy(index, array) else array
            for index, array in enumerate(self.arrays)
        ]
        return replace(self, arrays=tuple(arrays))

    def resolve(self, setting: Any) -> Any:
        """A kernel's setting may be a function of the sizes, the attributes and "dtype"."""
        if not callable(setting):
            return setting
        return setting({"dtype": self.dtype, **self.attributes, **self.sizes})
