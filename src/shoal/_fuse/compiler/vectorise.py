"""Puts an item in each lane of a CPU's vectors.

A value is *varying* if the lanes that are running may differ in it. The others stay scalars. A
branch or a loop whose condition varies runs for as long as any lane needs it, under a mask: the
other lanes compute too, but keep their results and their memory. Three operations are added to
scalar form: `any` lane, and `gather` and `scatter` for an index that varies.

The groups of a GPU's wave keep step in the same way, with an item in each group.
"""

from collections.abc import Collection
from typing import NamedTuple

from shoal._codegen.dtypes import DType
from shoal._fuse.compiler.cost import ELEMENTARY
from shoal._fuse.compiler.ir import BOOL, BUFFERS, INDEX, Block, Op, Value

# A block of so few simple operations costs less than to test whether any lane needs it.
_MOST_SPECULATED = 24
_SIMPLE = {
    *("add", "subtract", "multiply", "multiply_add", "negate", "abs", "select", "load", "convert"),
    *("less", "less_equal", "equal", "not_equal", "bit_and", "bit_or", "bit_xor"),
}


def vectorise(function: Block, shared: Collection[int | None]) -> set[Value]:
    """Returns the varying values. All items have the same operands at the `shared` positions."""
    varying = _find_varying(function, shared)
    _Masker(varying, set(function.uses())).rewrite(function, None)
    return varying


def keep_step(function: Block, shared: Collection[int | None], *, is_whole_wave: bool) -> None:
    """For groups. A whole wave needs no masks. It votes, so a compiler knows it keeps step."""
    varying = _find_varying(function, shared)
    if not is_whole_wave:
        _GroupMasker(varying, set(function.uses())).rewrite(function, None)
        return

    def vote(block: Block, condition: Value) -> Value:
        if condition not in varying:
            return condition
        block.ops.append(Op("any", [condition], [Value(BOOL)]))
        return block.ops[-1].results[0]

    for block in [function, *(inner for op in function.walk() for inner in op.blocks)]:
        ops, block.ops = block.ops, []
        for op in ops:
            if op.name == "branch":
                op.operands = [vote(block, *op.operands)]
            elif op.name == "loop":
                op.blocks[0].yields = [vote(op.blocks[0], *op.blocks[0].yields)]
            block.ops.append(op)


def _find_varying(function: Block, shared: Collection[int | None]) -> set[Value]:
    varying: set[Value] = set()
    while True:
        count = len(varying)
        _spread(function, None, {}, shared, varying)
        if len(varying) == count:
            return varying


def _spread(
    block: Block,
    region: Op | None,
    homes: dict[Value, Op | None],
    shared: Collection[int | None],
    varying: set[Value],
) -> None:
    """`region` is the innermost operation around the block whose condition varies."""
    for op in block.ops:
        if op.name in BUFFERS:
            homes[op.results[0]] = region
            if op.name == "result" or (
                op.name == "operand" and op.attributes["position"] not in shared
            ):
                varying.update(op.results)
        elif op.name == "loop":
            test, body = op.blocks
            diverges = test.yields[0] in varying
            for inner in op.blocks:
                _spread(inner, op if diverges else region, homes, shared, varying)
            # A count of steps is alike in the lanes that are still running, but not afterwards.
            for parameter, result, *sources in zip(
                body.parameters, op.results, op.operands, body.yields, strict=True
            ):
                if not varying.isdisjoint(sources):
                    varying.add(parameter)
                if diverges or parameter in varying:
                    varying.add(result)
        elif op.name == "branch":
            diverges = op.operands[0] in varying
            for inner in op.blocks:
                _spread(inner, op if diverges else region, homes, shared, varying)
            for result, *sources in zip(op.results, *(x.yields for x in op.blocks), strict=True):
                if diverges or not varying.isdisjoint(sources):
                    varying.add(result)
        elif op.name == "call":
            varying.update(op.operands)
        elif not varying.isdisjoint(op.operands) or any(homes[x] is not region for x in op.written):
            varying.update(op.results, op.written)


class _Region(NamedTuple):
    mask: Value
    own: set[Value]
    """Its buffers. What a lane that is not running stores there is never read."""


class _Masker:
    def __init__(self, varying: set[Value], used: Collection[Value]) -> None:
        self._varying, self._used = varying, used
        self._replacements: dict[Value, Value] = {}

    def rewrite(self, block: Block, region: _Region | None) -> None:
        ops, block.ops = block.ops, []
        for op in ops:
            op.operands = [self._replacements.get(x, x) for x in op.operands]
            if op.name == "loop" and op.blocks[0].yields[0] in self._varying:
                self._loop(block, op, region)
            elif op.name == "branch" and op.operands[0] in self._varying:
                self._branch(block, op, region)
            else:
                for inner in op.blocks:
                    self.rewrite(inner, region)
                self._access(block, op, region)
                block.ops.append(op)
        block.yields = [self._replacements.get(x, x) for x in block.yields]

    def _new(self, like: Value) -> Value:
        self._varying.add(value := Value(like.dtype))
        return value

    def _add(self, block: Block, name: str, *operands: Value) -> Value:
        result = Value(BOOL) if name == "any" else self._new(operands[0 if name == "load" else -1])
        block.ops.append(Op(name, [*operands], [result]))
        return result

    def _access(self, block: Block, op: Op, region: _Region | None) -> None:
        mask = region.mask if region else _constant(True, BOOL)
        if op.name == "buffer" and region:
            region.own.update(op.results)
        elif op.name == "call":
            op.attributes["mask"] = mask
        elif op.name in ELEMENTARY and region and op.operands[0] in self._varying:
            # An infinity in another lane would send the C library down its slow path.
            one = _constant(1, op.operands[0].dtype)
            op.operands[0] = self._add(block, "select", mask, op.operands[0], one)
        elif op.name == "load" and op.operands[1] in self._varying:
            op.name = "gather"
            if region:  # The bounds of an index need not hold in the other lanes.
                op.operands[1] = self._add(
                    block, "select", mask, op.operands[1], _constant(0, INDEX)
                )
        elif op.name == "store" and op.operands[1] in self._varying:
            op.name, op.operands = "scatter", [*op.operands, mask]
        elif op.name == "store" and region and op.operands[0] not in region.own:
            old = self._add(block, "load", *op.operands[:2])
            op.operands[2] = self._add(block, "select", mask, op.operands[2], old)

    def _branch(self, block: Block, op: Op, region: _Region | None) -> None:
        """The sides run in turn, and the second replaces the first one's results in its lanes."""
        (condition,), sides = op.operands, []
        opposite = self._add(block, "bit_xor", condition, _constant(True, BOOL))
        for side, holds in zip(op.blocks, (condition, opposite), strict=True):
            mask = self._add(block, "bit_and", holds, region.mask) if region else holds
            self.rewrite(side, _Region(mask, set()))
            sides.append((side, mask))
        (first, first_mask), (second, second_mask) = sorted(sides, key=lambda x: len(x[0].ops))
        zeros = [_constant(0, x.dtype) for x in op.results]
        found = self._run_if_needed(block, first, first_mask, zeros)
        pairs = zip(second.yields, found, strict=True)
        second.yields = [self._add(second, "select", second_mask, *pair) for pair in pairs]
        found = self._run_if_needed(block, second, second_mask, found)
        self._replacements.update(zip(op.results, found, strict=True))

    def _run_if_needed(
        self, block: Block, side: Block, mask: Value, otherwise: list[Value]
    ) -> list[Value]:
        if len(side.ops) <= _MOST_SPECULATED and all(x.name in _SIMPLE for x in side.ops):
            block.ops += side.ops
            return side.yields
        results, is_needed = [*map(self._new, side.yields)], self._add(block, "any", mask)
        block.ops.append(Op("branch", [is_needed], results, {}, [side, Block(yields=otherwise)]))
        return results

    def _loop(self, block: Block, op: Op, region: _Region | None) -> None:
        """The body sees the mask that the test has made. A lane's results freeze as it leaves."""
        test, body = op.blocks
        was_running = self._new(test.yields[0])
        self.rewrite(test, _Region(was_running, set()))
        is_running = self._add(test, "bit_and", was_running, test.yields[0])
        test.yields = [self._add(test, "any", is_running)]
        self.rewrite(body, _Region(is_running, set()))

        parameters = [*body.parameters]
        for i, (parameter, result) in enumerate(zip(body.parameters, [*op.results], strict=True)):
            if result not in self._used:
                continue
            if parameter in self._varying:
                body.yields[i] = self._add(body, "select", is_running, body.yields[i], parameter)
                continue
            # A value for each lane takes the scalar's place as the result.
            parameters.append(per_lane := self._new(parameter))
            body.yields.append(self._add(body, "select", is_running, body.yields[i], per_lane))
            op.operands.append(op.operands[i])
            op.results[i] = Value(parameter.dtype)
            op.results.append(result)
        test.parameters = body.parameters = [*parameters, was_running]
        op.operands.append(region.mask if region else _constant(True, BOOL))
        body.yields.append(is_running)
        op.results.append(self._new(was_running))
        block.ops.append(op)


class _GroupMasker(_Masker):
    """A GPU has no vectors to gather into, and its lanes can skip a store."""

    def _access(self, block: Block, op: Op, region: _Region | None) -> None:
        if region is None:
            return
        if op.name == "buffer":
            region.own.update(op.results)
        elif op.name == "call":
            op.attributes["mask"] = region.mask
        elif op.name in ("load", "store") and op.operands[1] in self._varying:
            index = self._add(block, "select", region.mask, op.operands[1], _constant(0, INDEX))
            op.operands[1] = index
        if op.name == "store" and (
            op.operands[0] not in region.own or op.operands[1] in self._varying
        ):
            masks = [*op.operands[3:], region.mask]
            op.operands[3:] = [self._add(block, "bit_and", *masks)] if masks[1:] else masks


def _constant(number: int, dtype: DType) -> Value:
    return Value(dtype, constant=dtype.type(number))
