"""Writes scalar form for a group of a GPU's lanes, which share one item.

Every lane runs the same code, and has the same scalars unless they come from its `lane`. A buffer
is the whole group's, unless it `is_private`. Scalar form gets these operations:

- `lane` gives the lane's number in its group.
- `exchange` gives a value as the lane has it whose number differs in the bits of a mask.
- `sync` is a barrier. There is one on each side of any writes to the group's buffers, and between
  the two no lane reads what another writes. So no other barrier is ever needed.
- `store` has a fourth operand, which says whether this lane takes part.
- A `branch` with the attribute `parts_lanes` is taken by only some lanes, and holds no barrier.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from shoal._codegen.dtypes import DType
from shoal._fuse.compiler.builder import Builder
from shoal._fuse.compiler.indices import Position, Variable, value_of
from shoal._fuse.compiler.ir import BOOL, INDEX, Block, Op, Value, is_private

MOST_REPEATED = 4
"""Every lane has all of an array of so few entries."""


class Side(NamedTuple):
    """Of a grid of lanes. A lane's place along it is `lane // stride % lanes`."""

    lanes: int
    stride: int = 1


class GroupBuilder(Builder):
    def __init__(self, most_operations: int, most_selects: int, lanes: int) -> None:
        super().__init__(most_operations, most_selects)
        self.lanes, self.lane = lanes, self.new_value(INDEX, (0, lanes - 1))
        self.add(Op("lane", [], [self.lane]))
        self.is_alone = False
        """Whether each lane is at work of its own, with buffers of its own."""
        self.copies_wanted: Counter[object] | None = None
        """In a `trial`, the stores that would bring each array from registers to memory."""
        self._takes_part = self.apply("equal", self.lane, self.constant(0, INDEX))
        self._written: list[Value] | None = None
        self._places: dict[tuple[Side, int, int], tuple[Variable, Value]] = {}
        self._slots: dict[tuple[Side, Value], int] = {}

    def deal(self, side: Side, extent: int, slot: Position) -> tuple[Position, Value]:
        """The lane's position along an axis that is dealt out in turn, and whether it has one.

        A lane that has none gets the last, so it can read, but what it computes means nothing.
        """
        if not isinstance(slot, int):
            return self._deal(side, extent, slot)
        if (key := (side, extent, slot)) not in self._places:
            with self.outside(0):
                position, _ = self._places[key] = self._deal(side, extent, slot)
            self._slots[side, position.value] = slot
        return self._places[key]

    def _deal(self, side: Side, extent: int, slot: Position) -> tuple[Variable, Value]:
        own = Variable(self, self.lane) // side.stride % side.lanes
        position = value_of(self, own + slot * side.lanes)
        exists = self.apply("less", position, self.constant(extent, INDEX))
        if exists.constant is not None:
            return Variable(self, position), exists
        assert position.bounds is not None
        # Not by `apply`, or a program's own clamped index could be taken for it.
        clamped = self.new_value(INDEX, (position.bounds[0], extent - 1))
        self.add(Op("minimum", [position, self.constant(extent - 1, INDEX)], [clamped]))
        return Variable(self, clamped), exists

    def slot_of(self, side: Side, position: Position) -> int | None:
        """If `deal` has given the position."""
        return None if isinstance(position, int) else self._slots.get((side, position.value))

    def part_lanes(self, takes_part: Value, block: Block) -> Sequence[Value]:
        """Has some lanes run a block. The others get zeros for what it yields."""
        skipping = Block(yields=[self.constant(0, x.dtype) for x in block.yields])
        results = [self.new_value(x.dtype) for x in block.yields]
        self.add(Op("branch", [takes_part], results, {"parts_lanes": True}, [block, skipping]))
        return results

    def exchange(self, x: Value, mask: int) -> Value:
        result = self.new_value(x.dtype, x.bounds)
        self.add(Op("exchange", [x, self.constant(mask, INDEX)], [result]))
        return result

    def new_buffer(self, name: str, dtype: DType, size: int, **attributes: Any) -> Value:
        is_small = size <= MOST_REPEATED and "is_dense" not in attributes
        if name == "buffer" and (self.is_alone or is_small):
            attributes["is_private"] = True
        return super().new_buffer(name, dtype, size, **attributes)

    def store(self, buffer: Value, index: Value, entry: Value) -> None:
        if is_private(buffer):
            super().store(buffer, index, entry)
            return
        with self.writing() as written:
            written += [buffer] * (buffer not in written)
            self.add(Op("store", [buffer, index, entry, self._takes_part], []))

    def call(self, buffers: list[Value], **attributes: Any) -> None:
        with self.writing() as written:
            written += [x for x in buffers[attributes["inputs"] :] if not is_private(x)]
            super().call(buffers, **attributes)

    @contextmanager
    def writing(self) -> Iterator[list[Value]]:
        """Puts barriers around some code, which last as long as a buffer of the list is needed."""
        if self._written is not None:
            yield self._written
            return
        self.add(opening := Op("sync", [], []))
        with self._with(_written=opening.operands):
            yield opening.operands
        self.add(Op("sync", [*opening.operands], []))
        if opening.operands:
            self._epoch = object()  # To load again is cheaper than to keep the value.

    @contextmanager
    def alone(self, takes_part: Value | None = None) -> Iterator[None]:
        """Unless it is said which lanes take part, they all compute alike, and the first stores."""
        with self._with(is_alone=True, _takes_part=takes_part or self._takes_part):
            yield

    @contextmanager
    def together(self, depth: int) -> Iterator[None]:
        """As `outside`, for the whole group, whatever each lane is in the middle of."""
        with self.outside(depth), self._with(is_alone=False, _written=None):
            yield

    @contextmanager
    def trial(self) -> Iterator[tuple[Block, Counter[object]]]:
        """Writes code that is thrown away, to see what it costs."""
        wanted: Counter[object] = Counter()
        with (
            self._with(copies_wanted=wanted, _budget=self._budget),
            self.alone(self.constant(True, BOOL)),
            self.inside(Block()) as block,
        ):
            yield block, wanted

    @contextmanager
    def _with(self, **settings: Any) -> Iterator[None]:
        saved = {name: getattr(self, name) for name in settings}
        vars(self).update(settings)
        yield
        vars(self).update(saved)
