"""Operations that leave the generated code: for Shoal's solvers, a user's C++, or the host."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import NoReturn

from _shoal_jax_plugin import _native
from shoal._fuse.compiler.arrays import Array, Stored
from shoal._fuse.compiler.callees import InlinedOp, Solver
from shoal._fuse.compiler.expand import Expander, Rule, UnsupportedError
from shoal._fuse.compiler.indices import Index
from shoal._fuse.compiler.ir import Op, Shape, Value
from shoal._fuse.compiler.solver_call import plan_solver
from shoal._primitive.signature import Signature

# A user's function gets a copy of its item on the stack.
_MOST_INLINED_BYTES = 2**16


def _call_each(
    e: Expander,
    op: Op,
    operands: Sequence[Array],
    ranks: Sequence[int],
    callee: Solver | InlinedOp,
    scratch: Sequence[int] = (),
) -> Sequence[Array]:
    """Calls a function on each item of the arrays' own batch. `ranks` are those of an item."""
    b, count = e.builder, len(operands)
    is_together = isinstance(callee, Solver) and callee.lanes > 1
    arrays: list[Array | Value] = [*operands, *op.results]
    cores = [x.shape[len(x.shape) - rank :] for x, rank in zip(arrays, ranks, strict=True)]
    batch = op.results[0].shape[: len(op.results[0].shape) - ranks[count]]

    def item_of(x: Array, core: Shape, which: Index) -> Stored:
        is_readable = isinstance(callee, Solver) and x.shape == core
        if is_readable and (whole := e.find_dense(x)):
            return whole
        own = [i if extent > 1 else 0 for i, extent in zip(which, x.shape, strict=False)]
        item = Stored.new(b, x.dtype, core, is_dense=True)
        e.assign(item, e.define(Value(x.dtype, core), lambda index: x.at([*own, *index]), x))
        return item

    def call(which: Index) -> list[Stored]:
        kinds = [(x.dtype, core) for x, core in zip(op.results, cores[count:], strict=True)]
        kinds += [(operands[0].dtype, (size,)) for size in scratch]
        with nullcontext() if is_together else e.alone():
            items = [item_of(x, core, which) for x, core in zip(operands, cores, strict=False)]
            items += [Stored.new(b, *kind, is_dense=True) for kind in kinds]
            b.call([x.buffer for x in items], callee=callee, inputs=count)
        return items[count : len(arrays)]

    if math.prod(batch) == 1:
        pairs = zip(op.results, call([0] * len(batch)), strict=True)
        views = [(like, Stored(b, item.buffer, like.shape)) for like, item in pairs]
        return [
            e.define(like, view.at, view) if e.is_small(view.shape) else e.receive(view)
            for like, view in views
        ]
    results = [Stored.new(b, x.dtype, x.shape) for x in op.results]

    def solve(which: Index) -> None:
        for result, item in zip(results, call(which), strict=True):

            def put(index: Index, result: Stored = result, item: Stored = item) -> None:
                result.put([*which, *index], item.at(index))

            e.share(item.shape, put, item.at, unrolls=e.is_small(item.shape))

    if is_together:
        e.each(batch, solve, unrolls=False)
    else:
        e.share(batch, solve, lambda _: None, unrolls=False)
    return results


def _solver(
    e: Expander, op: Op, *operands: Array, name: str, options: Mapping[str, int]
) -> Sequence[Array]:
    signature = Signature.parse(_native.OPERATIONS[name].signature)
    ranks = [len(core) for core in (*signature.operands, *signature.results)]
    extents = [
        (1, 1, *x.shape[len(x.shape) - rank :])[-2:]
        for x, rank in zip((*op.operands, *op.results), ranks, strict=True)
    ]
    dtype, count = operands[0].dtype, len(operands)
    solver = plan_solver(name, options, dtype, extents[:count], extents[count:], e.lanes)
    scratch = [solver.scratch_bytes // dtype.itemsize + 1] * solver.has_scratch_buffer
    return _call_each(e, op, operands, ranks, solver, scratch)


def _inlined_op(e: Expander, op: Op, *operands: Array, callee: InlinedOp) -> Sequence[Array]:
    if sum(x.item_bytes for x in callee.instance.arrays) > _MOST_INLINED_BYTES:
        raise UnsupportedError(f"{callee.instance.name} on an item of more than 64 KiB")
    return _call_each(e, op, operands, [len(x.core) for x in callee.instance.arrays], callee)


def _unsupported(*_: object, what: str) -> NoReturn:
    raise UnsupportedError(what)


RULES: dict[str, Rule] = {
    "solver": _solver,
    "inlined_op": _inlined_op,
    "callback": lambda *_: _unsupported(what="a host callback that is not in a branch"),
    "unsupported": _unsupported,
}
