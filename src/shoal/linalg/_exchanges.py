"""The row exchanges that pivots stand for, as a linear operation for derivative rules."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from shoal._primitive import Operation, Signature
from shoal._primitive.sharding import unbroadcast
from shoal.linalg._lu_fallbacks import checked_pivots, take_rows
from shoal.linalg._lu_operations import pivots_to_permutation
from shoal.linalg._matrices import indices_like


def exchange_rows(pivots: jax.Array, b: jax.Array, *, undo: bool) -> jax.Array:
    """P b, or with `undo` P^T b. It is NaN for a pivot that names no row."""
    return _exchange(pivots, b, undo=undo)[0]


def _evaluate(pivots: jax.Array, b: jax.Array, *, undo: bool) -> list[jax.Array]:
    if 0 in b.shape:
        return [b]
    pivots, are_valid = checked_pivots(pivots)
    (order,) = pivots_to_permutation(pivots)
    return [jnp.where(are_valid, take_rows(b, _inverse(order) if undo else order), jnp.nan)]


def _inverse(order: jax.Array) -> jax.Array:
    """By comparison, since a sort is slow and a scatter would not stay split among devices."""
    rows = indices_like(order)
    found = jnp.where(order[..., None] == rows[..., None, :], rows[..., None], 0)
    return jnp.sum(found, axis=-2, dtype=order.dtype)


def _jvp(primals: Sequence[jax.Array], tangents: Sequence[Any], *, undo: bool) -> tuple[Any, Any]:
    return _exchange(*primals, undo=undo), _exchange(primals[0], tangents[1], undo=undo)


def _transpose(cotangent: jax.Array, pivots: jax.Array, b: Any, *, undo: bool) -> list[Any]:
    return [None, unbroadcast(exchange_rows(pivots, cotangent, undo=not undo), b.aval)]


_exchange = Operation(
    name="exchange_rows",
    signature=Signature.parse("(n),(n,k)->(n,k)"),
    result_dtypes=lambda _, dtype, **__: [dtype],
    fallback=_evaluate,
    has_columns=True,
)
_exchange.define_jvp(_jvp)
_exchange.define_transpose(_transpose)
