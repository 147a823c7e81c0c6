"""An array in the registers of a group of lanes."""

import itertools
from collections.abc import Callable, Mapping, Sequence

from shoal._codegen.dtypes import DType
from shoal._fuse.compiler.arrays import Held, Stored
from shoal._fuse.compiler.group_builder import GroupBuilder, Side
from shoal._fuse.compiler.indices import Index, Position, all_of, ravel
from shoal._fuse.compiler.ir import Shape, Value
from shoal._fuse.compiler.memory import CHUNK_BYTES
from shoal._fuse.compiler.schedule import Part


class Dealt(Part):
    """A lane's part of a shape, one or two axes of which are dealt out along `sides` of a grid.

    Along such an axis, the lane has *slots*.
    """

    def __init__(self, builder: GroupBuilder, whole: Shape, sides: Mapping[int, Side]) -> None:
        self._builder, self.whole, self.sides = builder, whole, sides
        self.shape = tuple(-(-n // sides.get(i, Side(1)).lanes) for i, n in enumerate(whole))

    def locate(self, own: Index) -> Index:
        return [self._deal(i, own)[0] if i in self.sides else x for i, x in enumerate(own)]

    def has(self, own: Index) -> Value:
        return all_of(self._builder, (self._deal(axis, own)[1] for axis in self.sides))

    def _deal(self, axis: int, own: Index) -> tuple[Position, Value]:
        return self._builder.deal(self.sides[axis], self.whole[axis], own[axis])

    def visit(self, own: Index, visit: Callable[[Index], object]) -> None:
        with self._builder.alone(self.has(own)):
            visit(self.locate(own))


class Spread(Held):
    """Each lane holds the entries of its part. It reads any other from a copy in shared memory."""

    builder: GroupBuilder

    def __init__(
        self, builder: GroupBuilder, dtype: DType, part: Dealt, entries: Sequence[Value]
    ) -> None:
        super().__init__(builder, dtype, part.whole, entries)
        self.part = part
        self._copies: dict[tuple[Shape, Shape], Stored] = {}

    def with_entries(self, entries: Sequence[Value]) -> "Spread":
        return Spread(self.builder, self.dtype, self.part, entries)

    def at(self, index: Index) -> Value:
        if isinstance(place := self._place_of(index), int):
            return self.entries[place]
        b, (order, shape) = self.builder, self._layout()
        if b.copies_wanted is not None and (order, shape) not in self._copies:
            b.copies_wanted[self] = len(self.entries)
            return b.new_value(self.dtype)
        return self._copy(order, shape).at([index[axis] for axis in order])

    def put(self, index: Index, entry: Value) -> None:
        place = self._place_of(index)
        assert isinstance(place, int)
        self.entries[place] = entry

    def dense(self) -> Stored:
        """A copy in row-major order, which must not be written."""
        return self._copy(tuple(range(len(self.shape))), self.shape)

    def remember(self, dense: Stored) -> None:
        """Takes such a copy that exists already."""
        self._copies[tuple(range(len(self.shape))), self.shape] = dense

    def _place_of(self, index: Index) -> object:
        sides = self.part.sides
        own = [self.builder.slot_of(sides[i], x) if i in sides else x for i, x in enumerate(index)]
        known = [x for x in own if isinstance(x, int)]
        return ravel(known, self.part.shape) if len(known) == len(own) else None

    def _layout(self) -> tuple[Shape, Shape]:
        """Lanes store side by side. Rows an odd number of chunks apart are quick to read down."""
        (axis,) = (i for i, side in self.part.sides.items() if side.stride == 1)
        per_chunk = CHUNK_BYTES // self.dtype.itemsize
        order = (*(x for x in range(len(self.shape)) if x != axis), axis)
        *rows, length = (self.shape[x] for x in order)
        if self.size > length:
            length = (-(-length // per_chunk) | 1) * per_chunk
        return order, (*rows, length)

    def _copy(self, order: Shape, shape: Shape) -> Stored:
        """Written once, where the entries are made, and so outside the loops that read it."""
        b = self.builder
        if (order, shape) not in self._copies:
            with b.together(max(x.depth for x in self.entries)):
                copy = self._copies[order, shape] = Stored.new(b, self.dtype, shape, is_dense=True)

                def store(index: Index) -> None:
                    copy.put([index[axis] for axis in order], self.at(index))

                with b.writing():
                    for own in itertools.product(*map(range, self.part.shape)):
                        self.part.visit(own, store)
        return self._copies[order, shape]
