"""From a StableHLO module to array form.

Calls are inlined. What cannot be fused becomes an `unsupported` operation, which matters only if
it is still there after `prune`.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from shoal._fuse.compiler.attributes import read_attributes, read_constant, read_type
from shoal._fuse.compiler.ir import BOOL, Block, DeclinedError, Op, Value
from shoal._primitive.marks import TARGET, Mark

_MOST_OPERATIONS = 100_000
_IDENTITIES = {"sharding_constraint", "reshard"}
_IDENTITIES_IF_SAME_TYPE = {"convert", "bitcast_convert", "reshape", "slice"}

_Scope = dict[Any, Value]


def read(
    module: Any, marks: Sequence[Mark], known: Collection[str], *, is_lenient: bool = False
) -> Block:
    """The module's function "main". `known` has the names of the operations that have a rule.

    A lenient reading takes any type and any effect, and is only good for estimates.
    """
    reader = _Reader(module, marks, known, is_lenient)
    main = reader.functions["main"]
    operands = [reader.new_value(x) for x in main.arguments]
    block = Block(ops=[Op("operand", [], [x], {"position": i}) for i, x in enumerate(operands)])
    block.yields = reader.inline(main, operands, block, {}, ())
    return block


class _Reader:
    def __init__(
        self, module: Any, marks: Sequence[Mark], known: Collection[str], is_lenient: bool
    ) -> None:
        self.functions = {
            each.name.value: each.regions[0].blocks[0]
            for each in module.body.operations
            if each.operation.name == "func.func"
        }
        self._marks, self._known, self._is_lenient = marks, known, is_lenient
        self._types: dict[Any, Any] = {}
        self._count = 0

    def new_value(self, like: Any) -> Value:
        if (kind := like.type) not in self._types:
            self._types[kind] = read_type(kind)
        if self._types[kind] is None and not self._is_lenient:
            raise DeclinedError(f"it has a value of type {kind}")
        return Value(*self._types[kind] or [BOOL])

    def inline(
        self, source: Any, arguments: Sequence[Value], into: Block, scope: _Scope, calls: Any
    ) -> list[Value]:
        scope.update(zip(source.arguments, arguments, strict=True))
        *body, last = source.operations
        for view in body:
            op = view.operation
            results = self._read(op, [scope[x] for x in op.operands], into, scope, calls)
            scope.update(zip(op.results, results, strict=True))
        self._count += len(body)
        if self._count > _MOST_OPERATIONS:
            raise DeclinedError(f"it has more than {_MOST_OPERATIONS} operations")
        return [scope[x] for x in last.operands]

    def _read(
        self, op: Any, operands: list[Value], into: Block, scope: _Scope, calls: Any
    ) -> list[Value]:
        name, origin = op.name.partition(".")[2], (op.location, *calls)
        if name in ("call", "composite"):
            callee = op.attributes["callee" if name == "call" else "decomposition"].value
            return self.inline(self.functions[callee], operands, into, {}, origin)
        # Such as a print in a derivative rule, which `prune` would take for dead.
        has_effect = "has_side_effect" in op.attributes and op.attributes["has_side_effect"].value
        if has_effect and not self._is_lenient:
            raise DeclinedError("it has effects")
        results = [self.new_value(x) for x in op.results]
        if name in _IDENTITIES or (
            name in _IDENTITIES_IF_SAME_TYPE and op.operands[0].type == op.results[0].type
        ):
            return operands

        def read_region(region: Any, parameters: list[Value] | None = None) -> Block:
            source = region.blocks[0]
            block = Block(parameters or [self.new_value(x) for x in source.arguments])
            block.yields = self.inline(source, block.parameters, block, scope, calls)
            return block

        if name == "while":
            test = read_region(op.regions[0])
            body = read_region(op.regions[1], test.parameters)
            return _add_loop(into, operands, test, body, origin)
        if name == "case":
            return _add_cases(into, operands[0], [*map(read_region, op.regions)])
        name, attributes = self._identify(op, name, results)
        blocks = [] if name == "unsupported" else [*map(read_region, op.regions)]
        into.ops.append(Op(name, operands, results, dict(attributes), blocks, origin))
        return results

    def _identify(self, op: Any, name: str, results: Sequence[Value]) -> Mark:
        if name == "constant" and self._is_lenient and results[0].dtype.kind != "i":
            return "undefined", {}
        if name == "constant":
            return name, {"value": read_constant(op, results[0].dtype, results[0].shape)}
        if name == "custom_call":
            target = op.attributes["call_target_name"].value
            if target == TARGET:
                return self._marks[int(op.attributes["backend_config"].value)]
            return "unsupported", {"what": f"the custom call {target}"}
        if name not in self._known:
            return "unsupported", {"what": name}
        if isinstance(attributes := read_attributes(op), str):
            return "unsupported", {"what": f"{name} with {attributes}"}
        return name, attributes


def _add_loop(
    into: Block, starts: list[Value], test: Block, body: Block, origin: Sequence[Any]
) -> list[Value]:
    """What the body only hands on is not carried. StableHLO's loops carry their constants."""
    parameters = body.parameters
    moving = [i for i, x in enumerate(parameters) if body.yields[i] is not x]
    fixed = {
        x: start for x, start, y in zip(parameters, starts, body.yields, strict=True) if x is y
    }
    body.yields = [body.yields[i] for i in moving]
    for block in test, body:
        block.parameters = [parameters[i] for i in moving]
        block.substitute(fixed)
    results = [fixed.get(x) or Value(x.dtype, x.shape) for x in parameters]
    carried = [starts[i] for i in moving], [results[i] for i in moving]
    into.ops.append(Op("loop", *carried, blocks=[test, body], origin=origin))
    return results


def _add_cases(into: Block, index: Value, cases: Sequence[Block]) -> list[Value]:
    """A binary search. An index that is out of range takes the last case."""

    def compare(block: Block, direction: str, number: int) -> Value:
        limit, holds = Value(index.dtype), Value(BOOL)
        block.ops.append(Op("constant", [], [limit], {"value": np.array(number, index.dtype)}))
        block.ops.append(
            Op("compare", [index, limit], [holds], {"comparison_direction": direction})
        )
        return holds

    def choose(block: Block, condition: Value, *sides: Block) -> Block:
        pairs = list(zip(*(side.yields for side in sides), strict=True))
        block.yields = [a if a is b else Value(a.dtype, a.shape) for a, b in pairs]
        differing = [i for i, (a, b) in enumerate(pairs) if a is not b]
        for side in sides:
            side.yields = [side.yields[i] for i in differing]
        block.ops.append(Op("branch", [condition], [block.yields[i] for i in differing], {}, sides))
        return block

    def search(begin: int, end: int) -> Block:
        if end - begin == 1:
            return cases[begin]
        block, middle = Block(), (begin + end) // 2
        return choose(
            block, compare(block, "LT", middle), search(begin, middle), search(middle, end)
        )

    whole = cases[0]
    if last := len(cases) - 1:
        whole, is_inside = Block(), Value(BOOL)
        ends = [compare(whole, "GE", 0), compare(whole, "LT", last)]
        whole.ops.append(Op("and", ends, [is_inside]))
        choose(whole, is_inside, search(0, last), cases[last])
    into.ops += whole.ops
    return whole.yields
