"""Writes scalar form. It simplifies each operation as it comes, and never repeats one."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from shoal._codegen.dtypes import DType
from shoal._fuse.compiler import inference, simplify
from shoal._fuse.compiler.ir import BOOL, Block, Op, Value

Step = Callable[[list[Value]], Sequence[Value]]


class TooLongError(Exception):
    """The code has outgrown its budget."""


class Builder:
    def __init__(self, most_operations: int, most_selects: int) -> None:
        self.function = Block()
        self.most_selects = most_selects
        """A read among more entries than this goes through memory."""
        self._open: list[Block] = [self.function]
        # For each open block, what it has computed.
        self._known: list[dict[Hashable, Value]] = [{}]
        self._constants: dict[Hashable, Value] = {}
        self._last_store: dict[Value, Op] = {}
        self._epoch: object = None
        """A load is reused only within one. Each loop has its own."""
        self._loop_bodies: set[Block] = set()
        self._budget = most_operations

    @property
    def depth(self) -> int:
        """How many blocks are around the one that is being written."""
        return len(self._open) - 1

    def constant(self, number: Any, dtype: DType) -> Value:
        scalar = dtype.type(number)
        key = dtype, scalar.tobytes()
        if key not in self._constants:
            bounds = (int(scalar), int(scalar)) if dtype.kind in "iu" else None
            self._constants[key] = Value(dtype, constant=scalar, bounds=bounds)
        return self._constants[key]

    def apply(self, name: str, *operands: Value, dtype: DType | None = None) -> Value:
        """`dtype` is the result's, if the operation does not imply it."""
        dtype = dtype or inference.result_dtype(name, operands)
        if name in simplify.COMMUTATIVE:
            operands = tuple(sorted(operands, key=lambda x: (x.constant is not None, x.serial)))
        key = name, dtype, *operands
        if found := self._recall(key):
            return found
        if result := simplify.simplify(self, name, dtype, operands):
            self._known[-1][key] = result
            return result
        bounds = inference.find_bounds(name, dtype, operands)
        if bounds is not None and bounds[0] == bounds[1]:
            return self.constant(bounds[0], dtype)
        # It goes outside the loops that change none of its operands, but stays inside a branch.
        depth, least = self.depth, max(x.depth for x in operands)
        while depth > least and self._open[depth] in self._loop_bodies:
            depth -= 1
        result = self._known[depth][key] = self.new_value(dtype, bounds)
        result.depth = depth
        self.add(Op(name, [*operands], [result]), depth)
        return result

    def convert(self, x: Value, dtype: DType) -> Value:
        return self.apply("convert", x, dtype=dtype)

    def negation(self, condition: Value) -> Value:
        return self.apply("bit_xor", condition, self.constant(True, BOOL))

    def new_value(self, dtype: DType, bounds: tuple[int, int] | None = None) -> Value:
        return Value(dtype, bounds=bounds or inference.range_of(dtype), depth=self.depth)

    def add(self, op: Op, depth: int = -1) -> None:
        self._budget -= 1
        if self._budget < 0:
            raise TooLongError
        self._open[depth].ops.append(op)
        for buffer in op.written:
            self._last_store[buffer] = op

    def new_buffer(self, name: str, dtype: DType, size: int, **attributes: Any) -> Value:
        buffer = Value(dtype, (size,), depth=self.depth)
        self.add(Op(name, [], [buffer], attributes))
        return buffer

    def load(self, buffer: Value, index: Value) -> Value:
        if (table := buffer.made_by("table")) and index.constant is not None:
            return self.constant(table.attributes["value"][index.constant], buffer.dtype)
        # A loop may store to the buffer further on, and then come round again.
        key = buffer, index, self._last_store.get(buffer), self._epoch
        if (result := self._recall(key)) is None:
            result = self._known[-1][key] = self.new_value(buffer.dtype)
            self.add(Op("load", [buffer, index], [result]))
        return result

    def store(self, buffer: Value, index: Value, entry: Value) -> None:
        self.add(Op("store", [buffer, index, entry], []))

    def call(self, buffers: list[Value], **attributes: Any) -> None:
        self.add(Op("call", buffers, [], attributes))

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        self._open.append(block)
        self._known.append({})
        yield block
        self._open.pop()
        self._known.pop()

    @contextmanager
    def outside(self, depth: int) -> Iterator[None]:
        """Writes to an enclosing block, before the operation that is being built in it."""
        saved = self._open, self._known
        self._open, self._known = self._open[: depth + 1], self._known[: depth + 1]
        yield
        self._open, self._known = saved

    def loop(
        self,
        starts: Sequence[Value],
        test: Callable[[list[Value]], Value],
        body: Step,
        trips: int,
    ) -> list[Value]:
        """`trips` is how many steps it is expected to take."""
        outer, self._epoch = self._epoch, object()
        with self.inside(Block()) as testing:
            testing.parameters = parameters = [self.new_value(x.dtype) for x in starts]
            testing.yields = [test(parameters)]
        with self.inside(Block(parameters)) as stepping:
            self._loop_bodies.add(stepping)
            stepping.yields = [*body(parameters)]
        self._epoch = outer
        results = [self.new_value(x.dtype) for x in starts]
        self.add(Op("loop", [*starts], results, {"trips": trips}, [testing, stepping]))
        return results

    def branch(self, condition: Value, yes: Block, no: Block) -> list[Value]:
        """Adds a branch whose blocks are finished."""
        pairs = list(zip(yes.yields, no.yields, strict=True))
        results = [self.new_value(a.dtype, inference.either(a, b)) for a, b in pairs]
        self.add(Op("branch", [condition], results, {}, [yes, no]))
        return [a if a is b else result for (a, b), result in zip(pairs, results, strict=True)]

    def abort_if(self, condition: Value) -> None:
        with self.outside(0):
            if (flag := self._known[0].get("flag")) is None:
                flag = self._known[0]["flag"] = self.new_buffer("result", BOOL, 1, position=-1)
                self.store(flag, self.constant(0, np.dtype(np.int32)), self.constant(False, BOOL))
        with self.inside(Block()) as aborting:
            self.add(Op("abort", [flag], []))
        self.branch(condition, aborting, Block())

    def _recall(self, key: Hashable) -> Value | None:
        for known in reversed(self._known):
            if key in known:
                return known[key]
        return None
