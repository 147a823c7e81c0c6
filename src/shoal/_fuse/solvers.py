"""Shoal's own primitives inside a fused function."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive

from shoal._fuse.demand import ONE_OPERATION
from shoal._primitive import Operation
from shoal._primitive.primitive import Arrays, broadcast_batch
from shoal.linalg._lu import lu_factor_p
from shoal.linalg._pivots import checked_pivots

# A call of a function in shoal/operations. It exists only while an item is lowered.
solver_p = Primitive("shoal_solver")
solver_p.multiple_results = True
solver_p.def_abstract_eval(lambda *_, results, **__: results)


def run_operation(
    operation: Operation, *operands: Array, intercepted: bool, **params: Any
) -> Arrays:
    """Those that need no solver are written out, so that they fold."""
    name, kernel = operation.name, operation.kernel
    if name in ("product", "matmul"):
        return [jnp.matmul(*operands)]
    if name == "pivots_to_permutation":
        return [jnp.vectorize(_find_permutation, signature="(n)->(n)")(*operands)]
    shapes = [x.shape for x in operands]
    if kernel is None or operation.is_pullback or operation.find_limit(shapes):
        batch = jnp.broadcast_shapes(*operation.signature.batches(shapes))
        return operation.fallback(*(broadcast_batch(x, batch) for x in operands), **params)
    if operation is lu_factor_p and shapes[0][-2] != shapes[0][-1]:
        return _factor_rectangle(*operands, **params)

    # The solvers always give their status.
    kinds = operation._result_types(operands, **params | {"status": True})
    stored, by_rows = operation.as_stored(operands, params), params.get("by_rows")
    if by_rows:
        shape, dtype = kinds[0]
        kinds[0] = (*shape[:-2], shape[-1], shape[-2]), dtype
    like = jax.typeof(operands[0])
    first, *others = solver_p.bind(
        *stored,
        name=name,
        options=tuple(kernel.pick_attributes(params).items()),
        results=tuple(
            like.update(
                shape=shape,
                dtype=dtype,
                weak_type=False,
                sharding=like.sharding.update(spec=jax.P()),
            )
            for shape, dtype in kinds
        ),
    )
    return [first.mT if by_rows else first, *others][
        : len(operation._result_types(operands, **params))
    ]


def _find_permutation(pivots: Array) -> Array:
    pivots, rows = checked_pivots(pivots)[0], jnp.arange(len(pivots), dtype=jnp.int32)

    # Each row's number goes back through the exchanges, from the last.
    def undo(order: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        k, pivot = step
        return jnp.where(order == k, pivot, jnp.where(order == pivot, k, order)), None

    start = rows + jnp.zeros_like(pivots)
    with jax.named_scope(ONE_OPERATION):
        return lax.scan(undo, start, (rows, pivots), reverse=True, unroll=len(rows) <= 8 or 4)[0]


def _factor_rectangle(a: Array, *, status: bool) -> Arrays:
    """Zeros make it square, and are never chosen as pivots."""
    m, n = a.shape[-2:]
    padding = [*[(0, 0)] * (a.ndim - 2), (0, max(n - m, 0)), (0, max(m - n, 0))]
    lu, pivots, found = lu_factor_p(jnp.pad(a, padding), status=True)
    results = [lu[..., :m, :n], pivots[..., : min(m, n)], jnp.where(found > min(m, n), 0, found)]
    return results[: 2 + status]
