"""Moves a solver into the one side of a branch that needs it, with the work that feeds it.

diffrax factors a matrix in every step that only the first step uses. A C++ compiler sinks plain
arithmetic, but not what goes through buffers.
"""

from collections import defaultdict

from shoal._fuse.compiler.ir import BUFFERS, Block, Op, Value


def sink(block: Block) -> None:
    for op in [*block.ops]:
        for side in op.blocks:
            if op.name == "branch" and "parts_lanes" not in op.attributes:
                _sink_into(block, op, side)
            sink(side)


def _sink_into(block: Block, branch: Op, side: Block) -> None:
    before = block.ops[: block.ops.index(branch)]
    if not any(op.name == "call" for op in before):
        return
    reads = {op: {*Block(ops=[op]).uses()} for op in block.ops}
    others = (x for other in branch.blocks if other is not side for x in other.uses())
    reads[branch] = {*branch.operands, *others, *block.yields}
    writes = {op: {x for each in Block(ops=[op]).walk() for x in each.written} for op in before}
    users: defaultdict[Value, set[Op]] = defaultdict(set)
    for op, values in reads.items():
        for x in values:
            users[x].add(op)

    moving = {op for op in before if op.name == "buffer" or op.name not in BUFFERS}
    count = None
    while count != len(moving):
        count = len(moving)
        overwritten: set[Value] = set()
        for op in before[::-1]:
            inner = set(Block(ops=[op]).walk())
            is_needed = any(not users[x] <= moving for x in op.results)
            has_effect = any(x.op not in moving and x.op not in inner for x in writes[op])
            if is_needed or has_effect or not overwritten.isdisjoint(reads[op]):
                moving.discard(op)
            if op not in moving:
                overwritten |= writes[op]
    if any(op.name == "call" for op in moving):
        side.ops[:0] = [op for op in before if op in moving]
        block.ops = [op for op in block.ops if op not in moving]
