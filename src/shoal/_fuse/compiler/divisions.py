"""Joins independent divisions, which a GPU can then overlap. See shoal/fuse/divide.h."""

from shoal._fuse.compiler.ir import Block, Op

# All the operands of a group are live until its end.
_LARGEST_GROUP = 8
# A smaller one saves less than its checks cost.
_SMALLEST_GROUP = 4


def group_divisions(block: Block) -> None:
    """A division waits for others, until something needs its result."""
    ops: list[Op] = []
    waiting: list[Op] = []

    def finish() -> None:
        if len(waiting) < _SMALLEST_GROUP:
            ops.extend(waiting)
        else:
            operands = [op.operands[side] for side in (0, 1) for op in waiting]
            ops.append(Op("divide_each", operands, [op.results[0] for op in waiting]))
        waiting.clear()

    for op in block.ops:
        for inner in op.blocks:
            group_divisions(inner)
        if op.blocks or any(x.op in waiting for x in op.operands):
            finish()
        if op.name != "divide" or op.results[0].dtype.kind != "f":
            ops.append(op)
            continue
        if len(waiting) == _LARGEST_GROUP or any(
            other.results[0].dtype != op.results[0].dtype for other in waiting
        ):
            finish()
        waiting.append(op)
    finish()
    block.ops = ops
