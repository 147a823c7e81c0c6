"""Reads a lowered program, to count its calls and to estimate what Shoal saves."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

from shoal._fuse.compiler.ir import DeclinedError, Op
from shoal._fuse.compiler.read import read
from shoal._fuse.compiler.rules import RULES
from shoal._fuse.demand import Demand, count_operation, walk_with_counts
from shoal._fuse.estimate import estimate_jax, estimate_overhead
from shoal._primitive.lines import find_line
from shoal._primitive.routing import Call, Record

_LEFT_PRODUCT = "XLA's product is as fast at this shape, or fuses with its neighbours"


def forecast(module: Any, record: Record) -> tuple[list[Call], list[Call], float | None]:
    """The calls with their counts, lines and gains; the products; and the whole program's gain."""
    calls, platform = [*record.calls], record.platform
    try:
        with module.context:
            program = read(module, record.marks, RULES, is_lenient=True)
    except DeclinedError:
        return calls, [], None
    products: dict[Call, Call] = {}
    rest: Demand = Counter()
    plain = faster = estimate_overhead(platform)
    for op, times, steps in walk_with_counts(program):
        if op.name != "call_of_record":
            rest.update({key: x * times for key, x in count_operation(op).items()})
            if kind := _describe_product(op):
                products[kind] = _count(products.get(kind, kind), op, times, steps)
            continue
        call = calls[place := op.attributes["place"]]
        before, after = op.attributes["times"] or _estimate_call(op, call, platform)
        plain, faster = plain + times * before, faster + times * after
        gain = before / after if call.taken and after else None
        calls[place] = replace(_count(call, op, times, steps), gain=gain)
    time = estimate_jax(rest, platform, is_switched=False)
    return calls, [*products.values()], (plain + time) / (faster + time)


def _count(call: Call, op: Op, times: int, steps: int) -> Call:
    return replace(
        call,
        line=call.line or find_line(op.origin),
        count=(call.count or 0) + times // steps,
        in_while_loop=call.in_while_loop or steps > 1,
    )


def _describe_product(op: Op) -> Call | None:
    if op.name != "dot_general":
        return None
    first = op.operands[0]
    if math.prod(first.shape[i] for i in op.attributes["lhs_batching_dimensions"]) == 1:
        return None
    shapes = tuple(x.shape for x in op.operands)
    return Call("product", first.dtype.name, shapes, _LEFT_PRODUCT, line=find_line(op.origin))


def _estimate_call(op: Op, call: Call, platform: str) -> tuple[float, float]:
    """In plain JAX, and as it will run."""
    name, attributes, rank = "solver", dict[str, Any](name=call.name), len(call.shapes[0])
    if call.name == "matmul":
        name, batch = "dot_general", range(rank - 2)
        attributes = {"lhs_batching_dimensions": batch, "lhs_contracting_dimensions": [-1]}
    demand = count_operation(Op(name, op.operands, op.results, attributes))
    before, after = (estimate_jax(demand, platform, is_switched=x) for x in (False, call.taken))
    return before, after
