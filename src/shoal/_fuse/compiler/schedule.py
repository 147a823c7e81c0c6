"""Runs a computation over the indices of a shape: unrolled, or in loops.

Rules say what each entry is, and a schedule says when and where it is computed. This one is for an
item that has one lane. `group_schedule` overrides it for several.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from shoal._fuse.compiler.arrays import Array, Held, Lazy, Scalars, Stored
from shoal._fuse.compiler.builder import Builder
from shoal._fuse.compiler.indices import Index, Position, Variable
from shoal._fuse.compiler.ir import INDEX, Shape, Value

Entry = Callable[[Index], Value]
Update = Callable[[Index, list[Value]], Sequence[Value]]
Merge = Callable[[list[Value], list[Value]], Sequence[Value]]
Visit = Callable[[Index], object]
Probe = Visit
"""Reads what a computation reads at an index, and changes nothing."""

# A sum of so few terms is written out even inside a loop.
FEW_TERMS = 8
# Each `Lazy` array in a chain is a few frames of Python's stack.
_LONGEST_CHAIN = 24


@dataclass(frozen=True)
class Unrolling:
    """How much is written out. More folds more constants, and takes longer to compile."""

    entries: int
    """Of an array that is held as scalars."""
    work: int
    """Operations for one product, reduction or sort."""
    loop: int
    """Operations for all the steps of a short loop."""
    sums: int = 9
    """Those that a product's loop keeps at once, to share loads and hide each other's latency."""


class Part:
    """The indices that one lane visits. Here that is all of them."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def locate(self, own: Index) -> Index:
        return own

    def visit(self, own: Index, visit: Visit) -> None:
        visit(own)


class Schedule:
    unroll_factor = 1
    """The terms that a loop adds in each step. A GPU can read their factors in one access."""

    def __init__(self, builder: Builder, unrolling: Unrolling) -> None:
        self.builder, self.unrolling = builder, unrolling

    @property
    def lanes(self) -> int:
        """Those that share what is being written."""
        return 1

    def is_small(self, shape: Shape) -> bool:
        """Whether an array is a scalar for each entry, in every lane."""
        return math.prod(shape) <= self.unrolling.entries

    def fits(self, shape: Shape, cost: int = 1) -> bool:
        """Whether a lane's part can be in registers, if an entry takes so many operations."""
        size = math.prod(shape)
        return size <= self.unrolling.entries and size * cost <= self.unrolling.work

    def divide(self, shape: Shape, probe: Probe, weight: int = 1) -> Part:
        """For a computation that does `weight` times as much as the probe."""
        return Part(shape)

    def writing(self, part: Part, *arrays: Array) -> AbstractContextManager[None]:
        """Encloses the visits to a part, which fill those `arrays`."""
        return nullcontext()

    def alone(self) -> AbstractContextManager[None]:
        """Encloses work that is not shared among lanes."""
        return nullcontext()

    def fold(
        self, shape: Shape, starts: Sequence[Value], update: Update, *, unrolls: bool
    ) -> list[Value]:
        """Passes scalars through `update` at each index, in order."""
        b, state = self.builder, list(starts)
        if unrolls or math.prod(shape) <= 1:
            for index in itertools.product(*map(range, shape)):
                state = [*update(index, state)]
            return state
        extent, *rest = shape
        if extent == 1:
            return self.fold((*rest,), state, lambda i, x: update((0, *i), x), unrolls=False)

        def body(parameters: list[Value]) -> list[Value]:
            counter, *carried = parameters
            counter.bounds = 0, extent - 1
            first = Variable(b, counter)
            after = self.fold((*rest,), carried, lambda i, x: update((first, *i), x), unrolls=False)
            return [b.apply("add", counter, b.constant(1, INDEX)), *after]

        def test(parameters: list[Value]) -> Value:
            return b.apply("less", parameters[0], b.constant(extent, INDEX))

        return b.loop([b.constant(0, INDEX), *state], test, body, extent)[1:]

    def fold_terms(
        self, terms: Shape, starts: Sequence[Value], update: Update, *, unrolls: bool
    ) -> list[Value]:
        """As `fold`, with a run of the last axis in each step of a loop."""
        if unrolls or not terms or self.unroll_factor == 1:
            return self.fold(terms, starts, update, unrolls=unrolls)
        runs, rest = divmod(terms[-1], self.unroll_factor)

        def add_run(row: Index, first: Position, length: int, state: list[Value]) -> list[Value]:
            for step in range(length):
                state = [*update([*row, first + step], state)]
            return state

        def add_row(row: Index, state: list[Value]) -> list[Value]:
            def add_whole_run(run: Index, state: list[Value]) -> list[Value]:
                return add_run(row, run[0] * self.unroll_factor, self.unroll_factor, state)

            state = self.fold((runs,), state, add_whole_run, unrolls=False)
            return add_run(row, terms[-1] - rest, rest, state)

        return self.fold(terms[:-1], starts, add_row, unrolls=False)

    def each(self, shape: Shape, visit: Visit, *, unrolls: bool) -> None:
        def update(index: Index, _: object) -> list[Value]:
            visit(index)
            return []

        self.fold(shape, [], update, unrolls=unrolls)

    def share(self, shape: Shape, visit: Visit, probe: Probe, *, unrolls: bool) -> None:
        """As `each`, in any order: no visit reads what another writes."""
        part = self.divide(shape, probe)
        with self.writing(part):
            self.each(part.shape, lambda own: part.visit(own, visit), unrolls=unrolls)

    def update(self, shape: Shape, visit: Visit, probe: Probe, *, unrolls: bool) -> None:
        """As `share`, for visits that read the entries which they write."""
        self.each(shape, visit, unrolls=unrolls)

    def plan_totals(self, shape: Shape, terms: Shape, cost: int) -> tuple[bool, int]:
        """Whether to unroll an array of totals, and what a lane then spends on a term of them all.

        One term of one total takes `cost` operations.
        """
        unrolls = self.fits(shape, math.prod(terms) * cost) and self.fits(terms)
        return unrolls, math.prod(shape) * cost

    def total(
        self, terms: Shape, starts: Sequence[Value], update: Update, merge: Merge | None, cost: int
    ) -> list[Value]:
        """As `fold`. With `merge` for partial totals, the terms may come in any order.

        `cost` is as `plan_totals` gives it.
        """
        size = math.prod(terms)
        is_short = size <= self.unrolling.entries and size * cost <= self.unrolling.work
        return self.fold_terms(terms, starts, update, unrolls=is_short or size <= FEW_TERMS)

    def define(
        self, like: Value, entry: Entry, *sources: Array, is_computed: bool = False
    ) -> Array:
        """An array whose entries each take a step or two. `entry` reads only the `sources`."""
        if self.is_small(like.shape):
            return self.scalars(like, entry)
        array = Lazy(self.builder, like, entry, sources, is_computed)
        return array if array.depth < _LONGEST_CHAIN else self.keep(array)

    def compute(
        self,
        likes: Sequence[Value],
        entries: Callable[[Index], Sequence[Value]],
        *,
        unrolls: bool,
    ) -> list[Held | Stored]:
        """Arrays of one shape, whose entries are computed here and together."""
        part = self.divide(likes[0].shape, entries)
        arrays = [self.empty(like, in_memory=not unrolls, part=part) for like in likes]

        def visit(index: Index) -> None:
            for array, entry in zip(arrays, entries(index), strict=True):
                array.put(index, entry)

        with self.writing(part, *arrays):
            self.each(part.shape, lambda own: part.visit(own, visit), unrolls=unrolls)
        return arrays

    def scalars(self, like: Value | Array, entry: Entry) -> Scalars:
        entries = [*map(entry, itertools.product(*map(range, like.shape)))]
        return Scalars(self.builder, like.dtype, like.shape, entries)

    def hold(self, array: Array, like: Held | None = None) -> Held:
        """In registers. With `like`, their entries correspond."""
        return self.scalars(array, array.at)

    def fetch(self, operand: Stored) -> Array:
        return operand

    def find_dense(self, array: Array) -> Stored | None:
        """The same entries in a buffer that a function may read, if that needs no new copy."""
        if not (isinstance(array, Stored) and array.buffers and array.buffer.op):
            return None
        array.buffer.op.attributes["is_dense"] = True
        return array

    def receive(self, result: Stored) -> Array:
        """What a function has written."""
        return result

    def empty(
        self, like: Value | Array, *, in_memory: bool, part: Part | None = None
    ) -> Held | Stored:
        """`part` is how it will be filled."""
        if in_memory and like.shape:
            return Stored.new(self.builder, like.dtype, like.shape)
        zero = self.builder.constant(0, like.dtype)
        return Scalars(self.builder, like.dtype, like.shape, [zero] * like.size)

    def assign(self, target: Held | Stored, source: Array) -> None:
        unrolls = isinstance(source, Scalars) and len(set(source.entries)) > 1
        unrolls |= isinstance(target, Scalars) or source.size <= 16
        self.share(source.shape, lambda i: target.put(i, source.at(i)), source.at, unrolls=unrolls)

    def copy(self, array: Array) -> Stored:
        stored = Stored.new(self.builder, array.dtype, array.shape)
        self.assign(stored, array)
        return stored

    def keep(self, array: Array) -> Array:
        """Computes its entries now."""
        return self.copy(array)

    def settle(self, array: Array) -> Array:
        """For a rule that reads entries more than once."""
        return self.keep(array) if array.is_computed else array
