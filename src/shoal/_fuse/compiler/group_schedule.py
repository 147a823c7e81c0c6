"""Shares out each computation among the lanes of a group.

An array of a few entries is in every lane. A larger one is `Spread` over their registers, and one
too large for that is in memory. Which axis is dealt out is chosen for each computation, by trying
them: so a transpose is free, and a product reads only one factor from shared memory. Where that
would leave many lanes idle, two axes are dealt out.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from shoal._fuse.compiler.arrays import Array, Held, Lazy, Stored
from shoal._fuse.compiler.expand import Expander
from shoal._fuse.compiler.group_builder import MOST_REPEATED, GroupBuilder, Side
from shoal._fuse.compiler.indices import Index
from shoal._fuse.compiler.ir import BOOL, WAVE, Block, Shape, Value, is_stack
from shoal._fuse.compiler.schedule import FEW_TERMS, Entry, Merge, Part, Probe, Update, Visit
from shoal._fuse.compiler.spread import Dealt, Spread

# To store an entry, and load it again with barriers between, costs as much as so many operations.
_COPY_COST = 3
# Rows of a multiple of so many bytes start in at most two places among shared memory's banks.
_CONFLICTING_BYTES = 64


class GroupExpander(Expander):
    builder: GroupBuilder
    unroll_factor = 4

    @property
    def lanes(self) -> int:
        return 1 if self.builder.is_alone else self.builder.lanes

    def is_small(self, shape: Shape) -> bool:
        return math.prod(shape) <= MOST_REPEATED if self.lanes > 1 else super().is_small(shape)

    def fits(self, shape: Shape, cost: int = 1) -> bool:
        if self._is_shared(shape):
            shape = min((x.shape for x in self._parts(shape)), key=math.prod)
        return super().fits(shape, cost)

    def alone(self) -> AbstractContextManager[None]:
        return self.builder.alone()

    def divide(self, shape: Shape, probe: Probe, weight: int = 1) -> Part:
        if not self._is_shared(shape):
            return Part(shape)
        b, parts = self.builder, self._parts(shape)
        if self.fits(shape):
            parts = [x for x in parts if math.prod(x.shape) <= self.unrolling.entries]

        def cost(part: Dealt) -> int:
            index = part.locate([0] * len(shape))
            with b.trial() as (block, copies):
                probe(index)
            work = 1 + sum(op.operands[0].dtype.kind != "i" for op in block.ops if op.operands)
            return math.prod(part.shape) * work * weight + _COPY_COST * copies.total()

        return min(parts, key=cost) if len(parts) > 1 else parts[0]

    @contextmanager
    def writing(self, part: Part, *arrays: Array) -> Iterator[None]:
        b = self.builder
        with b.writing() if isinstance(part, Dealt) else nullcontext():
            if not (isinstance(part, Dealt) and self._leaves_waves_idle(part)):
                yield
                return
            with b.inside(Block()) as working:
                yield
            held = [x for x in arrays if isinstance(x, Held)]
            working.yields = [entry for x in held for entry in x.entries]
            entries = iter(b.part_lanes(part.has([0] * len(part.shape)), working))
            for x in held:
                x.entries = [*itertools.islice(entries, len(x.entries))]

    def empty(
        self, like: Value | Array, *, in_memory: bool, part: Part | None = None
    ) -> Held | Stored:
        if in_memory or not isinstance(part, Dealt):
            return super().empty(like, in_memory=in_memory)
        zeros = [self.builder.constant(0, like.dtype)] * math.prod(part.shape)
        return Spread(self.builder, like.dtype, part, zeros)

    def hold(self, array: Array, like: Held | None = None) -> Held:
        part = like.part if isinstance(like, Spread) else self.divide(array.shape, array.at)
        if not isinstance(part, Dealt):
            return super().hold(array)
        if isinstance(array, Spread) and array.part.sides == part.sides:
            return array
        owns = itertools.product(*map(range, part.shape))
        return Spread(self.builder, array.dtype, part, [array.at(part.locate(x)) for x in owns])

    def define(
        self, like: Value, entry: Entry, *sources: Array, is_computed: bool = False
    ) -> Array:
        """A read from a large buffer is slow, so it is not repeated."""
        stored = [x for x in sources if isinstance(x, Stored)]
        is_far = any(is_stack(x.buffer) or not self.fits(x.shape) for x in stored)
        is_computed |= is_far and self.fits(like.shape)
        return super().define(like, entry, *sources, is_computed=is_computed)

    def fetch(self, operand: Stored) -> Array:
        if self._is_shared(operand.shape) and self.fits(operand.shape):
            return Lazy(self.builder, operand, operand.at, [operand], is_computed=True)
        return operand

    def find_dense(self, array: Array) -> Stored | None:
        if self.lanes == 1 or self.is_small(array.shape):
            return None
        return array.dense() if isinstance(array, Spread) else super().find_dense(array)

    def receive(self, result: Stored) -> Array:
        """Lanes that read down such rows would meet bank conflicts, so they get a padded copy."""
        *rows, length = result.shape
        is_even = length * result.dtype.itemsize % _CONFLICTING_BYTES == 0 and math.prod(rows) > 2
        if not (is_even and self.fits(result.shape)):
            return result
        held = self.hold(result)
        assert isinstance(held, Spread)
        held.remember(result)
        return held

    def keep(self, array: Array) -> Array:
        return self.hold(array) if self.fits(array.shape) else self.copy(array)

    def share(self, shape: Shape, visit: Visit, probe: Probe, *, unrolls: bool) -> None:
        unrolls = self.fits(shape) if self._is_shared(shape) else unrolls
        super().share(shape, visit, probe, unrolls=unrolls)

    def update(self, shape: Shape, visit: Visit, probe: Probe, *, unrolls: bool) -> None:
        b, part = self.builder, self.divide(shape, probe)
        if not isinstance(part, Dealt):
            self.each(shape, visit, unrolls=unrolls)
            return

        def visit_own(own: Index) -> None:
            """A lane with no entry must not read the last, which another is writing."""
            if (has := part.has(own)).constant:
                part.visit(own, visit)
                return
            with b.inside(Block()) as visiting, b.alone(b.constant(True, BOOL)):
                visit(part.locate(own))
            b.part_lanes(has, visiting)

        with b.writing():
            self.each(part.shape, visit_own, unrolls=self.fits(shape))

    def plan_totals(self, shape: Shape, terms: Shape, cost: int) -> tuple[bool, int]:
        """The totals stay in registers if they can, even where their terms are in loops."""
        if self.lanes == 1:
            return super().plan_totals(shape, terms, cost)
        lanes = 1 if self.is_small(shape) else self.lanes
        unrolls = lanes == 1 or self.fits(shape, min(math.prod(terms), 2 * FEW_TERMS) * cost)
        return unrolls, -(-math.prod(shape) // lanes) * cost

    def total(
        self, terms: Shape, starts: Sequence[Value], update: Update, merge: Merge | None, cost: int
    ) -> list[Value]:
        """Each lane takes its own terms, and then they all end with the same bits."""
        if merge is None or not self._is_shared(terms):
            return super().total(terms, starts, update, merge, cost)
        b, part = self.builder, self.divide(terms, lambda term: update(term, [*starts]))
        assert isinstance(part, Dealt)

        def add_own(own: Index, totals: list[Value]) -> list[Value]:
            pairs = zip(update(part.locate(own), totals), totals, strict=True)
            return [b.apply("select", part.has(own), *pair) for pair in pairs]

        totals = self.fold_terms(part.shape, starts, add_own, unrolls=self.fits(terms, cost))
        for level in range(b.lanes.bit_length() - 1):
            totals = [*merge(totals, [b.exchange(x, 1 << level) for x in totals])]
        return totals

    def _is_shared(self, shape: Shape) -> bool:
        return self.lanes > 1 and not self.is_small(shape)

    def _parts(self, shape: Shape) -> list[Dealt]:
        """The last axis comes first, since memory is quickest along it."""
        axes = [axis for axis, extent in enumerate(shape) if extent > 1]
        layouts = [{axis: Side(self.lanes)} for axis in axes[::-1]]
        if len(axes) == 1:
            return [Dealt(self.builder, shape, x) for x in layouts]
        first, second = sorted(sorted(axes, key=shape.__getitem__)[-2:])
        width = 1 << (self.lanes.bit_length() - 1) // 2
        across, down = Side(width), Side(self.lanes // width, width)
        layouts[:0] = {first: down, second: across}, {first: across, second: down}
        parts = [Dealt(self.builder, shape, x) for x in layouts]
        least = min(math.prod(x.shape) for x in parts)
        if least > 0.8 * min(math.prod(x.shape) for x in parts[2:]):
            return parts[2:]
        return [x for x in parts if math.prod(x.shape) <= 2 * least]

    def _leaves_waves_idle(self, part: Dealt) -> bool:
        sides = part.sides.items()
        return any(part.whole[i] * x.stride <= x.lanes * x.stride - WAVE for i, x in sides)
