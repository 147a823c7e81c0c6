"""Takes from the loops of array form the work that they need not do."""

from collections import Counter
from typing import NamedTuple

from shoal._fuse.compiler.ir import Block, Op, Value
from shoal._fuse.compiler.liveness import Liveness

Line = tuple[int, int]
"""A slope and an offset."""

# The builder moves cheaper operations itself, a scalar at a time.
_COSTLY = "loop", "solver", "sort", "dot_general", "reduce"
_UNSAFE = "branch", "callback", "inlined_op", "unsupported"


class Scan(NamedTuple):
    """A loop that only counts from 0 to a constant."""

    loop: Op
    counter: Value
    steps: int

    @property
    def body(self) -> Block:
        return self.loop.blocks[1]

    @property
    def orders(self) -> tuple[Line, Line]:
        """The indices that go through all the steps' rows, forwards and backwards."""
        return (1, 0), (-1, self.steps - 1)


def trim_loops(block: Block) -> None:
    """Moves work out of them, and lets what a scan stacks start `undefined`."""
    ops: list[Op] = []
    for op in block.ops:
        for inner in op.blocks:
            trim_loops(inner)
        if op.name == "loop":
            ops += _take_invariants(op.blocks[1])
            for place in list_stacks(scan) if (scan := find_scan(op)) else ():
                op.operands[place] = Value(op.operands[place].dtype, op.operands[place].shape)
                ops.append(Op("undefined", [], [op.operands[place]]))
        ops.append(op)
    block.ops = ops


def _take_invariants(body: Block) -> list[Op]:
    """Removes the costly operations that are the same in each step, with those that they need."""
    liveness, changing = Liveness(), {*body.parameters}
    reads = {op: {*op.operands, *liveness.captured_by(op)} for op in body.ops}
    for op in body.ops:
        if not changing.isdisjoint(reads[op]) or not is_safe(op):
            changing.update(op.results)
    taken: set[Op] = set()
    needed: set[Value] = set()
    for op in body.ops[::-1]:
        is_costly = op.name in _COSTLY and changing.isdisjoint(op.results)
        if is_costly or not needed.isdisjoint(op.results):
            taken.add(op)
            needed |= reads[op]
    ops, body.ops = body.ops, [op for op in body.ops if op not in taken]
    return [op for op in ops if op in taken]


def is_safe(op: Op) -> bool:
    """Whether it surely ends, and does no harm, even where the program would not have run it."""
    return all(
        each.name not in _UNSAFE and (each.name != "loop" or find_scan(each))
        for each in Block(ops=[op]).walk()
    )


def find_scan(loop: Op) -> Scan | None:
    test, body = loop.blocks
    comparison = test.yields[0].made_by("compare")
    if comparison is None or comparison.attributes["comparison_direction"] != "LT":
        return None
    counter, end = comparison.operands
    if counter not in test.parameters:
        return None
    place = test.parameters.index(counter)
    start, step, last = (
        as_line(x, counter) for x in (loop.operands[place], body.yields[place], end)
    )
    if start == (0, 0) and step == (1, 1) and last is not None and last[0] == 0:
        return Scan(loop, counter, last[1])
    return None


def list_stacks(scan: Scan) -> dict[int, tuple[Value, int]]:
    """The carried arrays that only get a row in each step: by place, that row and its slope."""
    uses = Counter(x for block in scan.loop.blocks for x in block.uses())
    stacks: dict[int, tuple[Value, int]] = {}
    for i, (stack, after) in enumerate(zip(scan.body.parameters, scan.body.yields, strict=True)):
        update = after.made_by("dynamic_update_slice")
        if update is None or update.operands[0] is not stack or uses[stack] + uses[after] > 2:
            continue
        row = update.operands[1]
        if row.shape[:1] == (1,) and stack.shape == (scan.steps, *row.shape[1:]):
            line = as_line(update.operands[2], scan.counter)
            stacks |= {i: (row, line[0])} if line in scan.orders and line else {}
    return stacks


def as_line(x: Value, counter: Value, depth: int = 3) -> Line | None:
    """If an index is a multiple of the counter, plus a constant."""
    if x.shape or x.dtype.kind != "i" or x.dtype.itemsize < 4:
        return None
    if x is counter:
        return 1, 0
    if constant := x.made_by("constant"):
        return 0, int(constant.attributes["value"])
    if depth == 0 or (op := x.made_by("add", "subtract")) is None:
        return None
    a, b = (as_line(each, counter, depth - 1) for each in op.operands)
    sign = 1 if op.name == "add" else -1
    return (a[0] + sign * b[0], a[1] + sign * b[1]) if a and b else None
