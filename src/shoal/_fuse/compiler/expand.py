"""From array form to scalar form: a loop over the operations, and a table of rules."""

from collections.abc import Callable, Collection, Mapping, Sequence

from shoal._fuse.compiler.arrays import MOST_CHOICES, Array, Scalars, Stored
from shoal._fuse.compiler.builder import Builder
from shoal._fuse.compiler.ir import Block, DeclinedError, Op, Value
from shoal._fuse.compiler.liveness import Liveness
from shoal._fuse.compiler.schedule import Schedule, Unrolling
from shoal._primitive.lines import find_line

Rule = Callable[..., Array | Sequence[Array]]
"""Takes the `Expander`, the operation, its operands, and its attributes by keyword."""


class UnsupportedError(Exception):
    """Names what a rule cannot do."""


def expand(function: Block, e: "Expander") -> Block:
    """The function yields its `result` buffers."""
    b, results = e.builder, e.run(function, [])
    for position, array in enumerate(results):
        # A large result is made in its own place, and not copied there.
        own = array.buffer.made_by("buffer") if isinstance(array, Stored) else None
        if own and own.attributes.keys() <= {"is_stack"} and not e.is_small(array.shape):
            own.name, own.attributes = "result", {"position": position}
            b.function.yields += own.results
        else:
            buffer = b.new_buffer("result", array.dtype, array.size, position=position)
            e.assign(Stored(b, buffer, array.shape), array)
            b.function.yields.append(buffer)
    return b.function


class Expander(Schedule):
    def __init__(self, builder: Builder, unrolling: Unrolling, rules: Mapping[str, Rule]) -> None:
        super().__init__(builder, unrolling)
        self._rules = rules
        self.liveness = Liveness()
        self.live: dict[Value, Array] = {}
        """Only those that will be read again, so a buffer that none of them needs is free."""
        self.expiring: Collection[Value] = ()
        """Those that nothing uses after the blocks of the operation that is being expanded."""

    def run(
        self, block: Block, arguments: Sequence[Array], owned: Collection[Value] | None = ()
    ) -> list[Array]:
        """Expands a block, and returns what it yields.

        Values expire at their last use: the block's own, and the outer ones that are `owned`. With
        None, the parameters do not.
        """
        uses, live = self.liveness.of(block), self.live
        live.update(zip(block.parameters, arguments, strict=True))
        mortal = {*block.parameters, *owned} if owned is not None else set()
        self._drop([x for x in mortal if x not in uses.last])
        for op in block.ops:
            operands, captured = [live[x] for x in op.operands], self.liveness.captured_by(op)
            expiring = {x for x in (*op.operands, *captured) if x in mortal and uses.last[x] is op}
            self._drop(expiring.difference(captured))
            self.expiring = expiring = expiring.intersection(captured)
            results = self._expand(op, operands)
            self._drop(expiring)
            for value, array in zip(op.results, results, strict=True):
                if value in uses.last:
                    live[value] = self.settle(array) if value in uses.repeated else array
                    mortal.add(value)
        yields = [live[x] for x in block.yields]
        self._drop([*mortal, *block.parameters])
        return yields

    def combine(self, block: Block, *scalars: Value) -> list[Value]:
        """Runs the function of scalars that a reduction, a scatter or a sort has."""
        return [x.at(()) for x in self.run(block, [Scalars.of(self.builder, x) for x in scalars])]

    def claim(self, array: Array, others: Sequence[Array]) -> Stored:
        """The same entries, in a buffer that may be written. `others` are still to be read."""
        if isinstance(array, Stored) and array.buffers:
            readers = [*self.live.values(), *others]
            if not any(array.buffer in x.buffers for x in readers):
                return array
        return self.copy(array)

    def writable(self, array: Array, others: Sequence[Array], choices: int) -> Scalars | Stored:
        """For updates that may each land in one of so many places."""
        is_scalars = self.is_small(array.shape) and not array.buffers
        if not array.shape or (is_scalars and choices <= MOST_CHOICES):
            return self.scalars(array, array.at)
        return self.claim(array, others)

    def _drop(self, values: Collection[Value]) -> None:
        for value in values:
            self.live.pop(value, None)

    def _expand(self, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
        if op.results and not any(x.size for x in op.results):
            return [self.empty(x, in_memory=False) for x in op.results]
        try:
            results = self._rules[op.name](self, op, *operands, **op.attributes)
        except UnsupportedError as error:
            line = find_line(op.origin)
            raise DeclinedError(f"it uses {error}" + f", at {line}" * bool(line)) from None
        return [results] if isinstance(results, Array) else results
