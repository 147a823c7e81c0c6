"""Has a later scan compute again what an earlier one stacked for it, from the earlier's state.

JAX's reverse mode saves most of what a step computes. That is often several times the step's
state, and to move it through memory takes longer than to make it again.
"""

from collections import Counter, defaultdict

import numpy as np

from shoal._fuse.compiler.cost import measure_array_work
from shoal._fuse.compiler.ir import Block, Op, Value
from shoal._fuse.compiler.loops import Scan, as_line, find_scan, is_safe, list_stacks

# So many operations take as long as to store a word and to load it.
_WORK_PER_WORD = 12
# A larger stack for each item lets too few of them run at once.
_MOST_STACKED_BYTES = 2**18


def recompute(block: Block) -> None:
    """Leaves the stacks for `prune`."""
    for op in block.ops:
        for inner in op.blocks:
            recompute(inner)
    scans = [scan for op in block.ops if op.name == "loop" and (scan := find_scan(op))]
    for i, first in enumerate(scans):
        for second in scans[i + 1 :]:
            if second.steps == first.steps and (rows := _find_rows(block, first, second)):
                _replace_rows(block, first, second, rows)


def _find_rows(block: Block, first: Scan, second: Scan) -> dict[Op, tuple[Value, int]]:
    """For each read of a stack, what a step stored there, and that step's slope in the reader's."""
    uses, reads = Counter(block.uses()), defaultdict(list)
    for op in second.body.ops:
        if op.name == "dynamic_slice":
            reads[op.operands[0]].append(op)
    rows: dict[Op, tuple[Value, int]] = {}
    for place, (row, slope) in list_stacks(first).items():
        stack = first.loop.results[place]
        lines = {op: as_line(op.operands[1], second.counter) for op in reads[stack]}
        is_by_rows = all(op.results[0].shape == row.shape for op in lines)
        if len(lines) == uses[stack] and is_by_rows and {*lines.values()} <= {*first.orders}:
            rows |= {op: (row, slope * line[0]) for op, line in lines.items() if line}
    return rows if len({slope for _, slope in rows.values()}) == 1 else {}


def _replace_rows(
    block: Block, first: Scan, second: Scan, rows: dict[Op, tuple[Value, int]]
) -> None:
    needed = {row for row, _ in rows.values()}
    steps: list[Op] = []
    stacked = sum(x.size * x.dtype.itemsize for x in needed)
    for op in first.body.ops[::-1]:
        if not needed.isdisjoint(op.results):
            steps.insert(0, op)
            needed.update(Block(ops=[op]).uses())
    state = [x for x in first.body.parameters if x in needed and x is not first.counter]
    saved = stacked - sum(x.size * x.dtype.itemsize for x in state)
    work = sum(map(measure_array_work, steps))
    is_worth = 4 * work <= _WORK_PER_WORD * saved or saved * first.steps > _MOST_STACKED_BYTES
    has_loop = any(op.name == "loop" for op in steps)
    if 2 * saved < stacked or not is_worth or has_loop or not all(map(is_safe, steps)):
        return

    (slope,) = {slope for _, slope in rows.values()}
    ops: list[Op] = []
    kind = first.counter.dtype
    step = _add(ops, "convert", Value(kind), second.counter)
    if slope < 0:
        step = _add(ops, "subtract", Value(kind), _constant(ops, first.steps - 1, step), step)
    copies = {first.counter: step}
    for x in state:
        stack, shape = _stack(block, first, x), (1, *x.shape)
        corner = [step, *[_constant(ops, 0, step)] * len(x.shape)]
        row = _add(ops, "dynamic_slice", Value(x.dtype, shape), stack, *corner, slice_sizes=shape)
        copies[x] = _add(ops, "reshape", Value(x.dtype, x.shape), row)
    ops += [_copy(op, copies) for op in steps]
    second.body.ops[:0] = ops
    second.body.substitute({op.results[0]: copies.get(row, row) for op, (row, _) in rows.items()})


def _stack(block: Block, scan: Scan, x: Value) -> Value:
    """Has a scan stack one of its parameters, and returns the result."""
    loop, (test, body), shape = scan.loop, scan.loop.blocks, (scan.steps, *x.shape)
    start, before, after, result = (Value(x.dtype, shape) for _ in range(4))
    block.ops.insert(block.ops.index(loop), Op("undefined", [], [start]))
    ops: list[Op] = []
    row = _add(ops, "reshape", Value(x.dtype, (1, *x.shape)), x)
    corner = [scan.counter, *[_constant(ops, 0, scan.counter)] * len(x.shape)]
    body.yields.append(_add(ops, "dynamic_update_slice", after, before, row, *corner))
    body.ops[:0] = ops
    test.parameters = body.parameters = [*body.parameters, before]
    loop.operands.append(start)
    loop.results.append(result)
    result.op = loop
    return result


def _add(ops: list[Op], name: str, result: Value, *operands: Value, **attributes: object) -> Value:
    ops.append(Op(name, [*operands], [result], attributes))
    return result


def _constant(ops: list[Op], number: int, like: Value) -> Value:
    return _add(ops, "constant", Value(like.dtype), value=np.array(number, like.dtype))


def _copy(op: Op, copies: dict[Value, Value]) -> Op:
    def renew(values: list[Value]) -> list[Value]:
        return [copies.setdefault(x, Value(x.dtype, x.shape)) for x in values]

    def read(values: list[Value]) -> list[Value]:
        return [copies.get(x, x) for x in values]

    blocks = [
        Block(renew(x.parameters), [_copy(each, copies) for each in x.ops], read(x.yields))
        for x in op.blocks
    ]
    return Op(op.name, read(op.operands), renew(op.results), {**op.attributes}, blocks, op.origin)
