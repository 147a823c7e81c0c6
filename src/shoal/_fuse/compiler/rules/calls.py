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
from shoal._primitive.signature import Signature

# For QR, the eigenproblem and the SVD.
_LARGEST_TEAM_ARRAY = 4096
# A group shares a solver with a larger array than this, and then takes matrices to this size.
_LARGEST_LONE_ARRAY = 16
_LARGEST_GROUP_SIZE = 64
# Operations for each unit of m n min(m, n), with their indexing.
_SWEEPS = {"spectral": 24}
# A user's function gets a copy of its item on the stack.
_MOST_INLINED_BYTES = 2**16


def _call_each(
    e: Expander,
    op: Op,
    operands: Sequence[Array],
    ranks: Sequence[int],
    callee: Solver | InlinedOp,
    scratch: Sequence[int] = (),
    *,
    is_together: bool = False,
) -> Sequence[Array]:
    """Calls a function on each item of the arrays' own batch. `ranks` are those of an item.

    With `is_together`, the lanes of a group share each call.
    """
    b, count = e.builder, len(operands)
    arrays: list[Array | Value] = [*operands, *op.results]
    cores = [x.shape[len(x.shape) - rank :] for x, rank in zip(arrays, ranks, strict=True)]
    batch = op.results[0].shape[: len(op.results[0].shape) - ranks[count]]

    def item_of(x: Array, core: Shape, which: Index) -> Stored:
        if is_together and x.shape == core and (whole := e.find_dense(x)):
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
            b.call([x.buffer for x in items], callee=callee, inputs=count, is_together=is_together)
        return items[count : len(arrays)]

    if math.prod(batch) == 1:
        pairs = zip(op.results, call([0] * len(batch)), strict=True)
        views = [(like, Stored(b, item.buffer, like.shape)) for like, item in pairs]
        return [
            view if is_together and not e.is_small(view.shape) else e.define(like, view.at, view)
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
    row = _native.OPERATIONS[name]
    signature = Signature.parse(row.signature)
    ranks = [len(core) for core in (*signature.operands, *signature.results)]
    extents = [
        (1, 1, *x.shape[len(x.shape) - rank :])[-2:]
        for x, rank in zip((*op.operands, *op.results), ranks, strict=True)
    ]
    (m, n), sides = extents[0], extents[len(operands) - 1]
    columns = sides[0 if options.get("by_rows") else 1] if row.has_columns else 1
    largest = max(map(math.prod, extents))
    is_together = e.lanes > 1 and largest > _LARGEST_LONE_ARRAY
    largest_size = _LARGEST_GROUP_SIZE if is_together else _native.LARGEST_SMALL_SIZE
    if largest > _LARGEST_TEAM_ARRAY if row.is_for_teams else n > largest_size:
        raise UnsupportedError(f"{name} of a matrix as large as {m} x {n}")
    arguments = _native.spell_operation(name, operands[0].dtype.name, (m, n), columns, {**options})
    factors = len(operands) == 1 or name in ("solve", "solve_pos")
    work = m * n * (min(m, n) * factors + columns * row.has_columns)
    length = work
    if is_together and not row.is_for_teams:
        length, work = _weigh_for_group(n, columns * row.has_columns, factors, e.lanes)
    elif row.is_for_teams:
        work = work * _SWEEPS.get(row.header, 3) // (min(e.lanes, n) // 2 + 1 if is_together else 1)
    # More than a group::Solver's tiles, as a static assertion checks.
    row_bytes = n * operands[0].dtype.itemsize
    tiles = (n + 1) * (row_bytes + 16) + 4 * n + 176
    # A lane that reads its own row would meet bank conflicts if rows are a multiple of 64 bytes.
    is_in_place = name in ("solve_triangular", "cho_solve") and (columns > 1 or row_bytes % 64 > 0)
    tiles *= is_together and not row.is_for_teams and not is_in_place
    solver = Solver(row.header, arguments, extents, row.is_for_teams, work, length, tiles)
    # More than any footprint, as a static assertion checks.
    scratch = sum((r + 1) * (c + 1) for r, c in extents) + 12 * max(m, n)
    scratches = [scratch] * row.is_for_teams
    return _call_each(e, op, operands, ranks, solver, scratches, is_together=is_together)


def _weigh_for_group(n: int, columns: int, factors: bool, lanes: int) -> tuple[int, int]:
    """The operations that a lane's code has, and those that it runs."""
    slots = -(-n // lanes)
    factoring = factors * n * (n * (slots + 1) // 2 + 24)
    solving = n * (4 + 2 * slots) if columns == 1 else n * (2 * n // 3 + 12) * (columns > 0)
    return factoring + solving, factoring + solving * -(-columns // lanes)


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
