"""The row exchanges that pivots stand for, as a permutation and as a linear operation."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from shoal._primitive import Arrays, Operation, Signature
from shoal._primitive.sharding import unbroadcast
from shoal.linalg._matrices import indices_like
from shoal.linalg._operations import define


def exchange_rows(pivots: Array, b: Array, *, undo: bool) -> Array:
    """P b, or with `undo` P^T b. It is NaN for a pivot that names no row."""
    return _exchange(pivots, b, undo=undo)[0]


def checked_pivots(pivots: Array) -> tuple[Array, Array]:
    """Pivots that are safe to use, and for each matrix whether they are those given."""
    is_valid = (pivots >= 0) & (pivots < pivots.shape[-1])
    safe = jnp.where(is_valid, pivots, indices_like(pivots))
    return safe, jnp.all(is_valid, axis=-1)[..., None, None]


def take_rows(b: Array, rows: Array) -> Array:
    return jnp.take_along_axis(b, rows[..., None], axis=-2, mode="promise_in_bounds")


def extend_pivots(pivots: Array, count: int) -> Array:
    """Adds steps that exchange nothing, up to `count`."""
    steps = pivots.shape[-1]
    if steps == count:
        return pivots
    padded = jax.lax.pad(
        pivots, jnp.int32(0), [*[(0, 0, 0)] * (pivots.ndim - 1), (0, count - steps, 0)]
    )
    return jnp.where(indices_like(padded) < steps, padded, indices_like(padded))


def _evaluate(pivots: Array, b: Array, *, undo: bool) -> list[Array]:
    if 0 in b.shape:
        return [b]
    pivots, are_valid = checked_pivots(pivots)
    (order,) = pivots_to_permutation_p(pivots)
    return [jnp.where(are_valid, take_rows(b, _inverse(order) if undo else order), jnp.nan)]


def _inverse(order: Array) -> Array:
    """By comparison, since a sort is slow and a scatter would not stay split among devices."""
    rows = indices_like(order)
    found = jnp.where(order[..., None] == rows[..., None, :], rows[..., None], 0)
    return jnp.sum(found, axis=-2, dtype=order.dtype)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, undo: bool) -> tuple[Any, Any]:
    return _exchange(*primals, undo=undo), _exchange(primals[0], tangents[1], undo=undo)


def _transpose(cotangent: Array, pivots: Array, b: Any, *, undo: bool) -> list[Any]:
    return [None, unbroadcast(exchange_rows(pivots, cotangent, undo=not undo), b.aval)]


def _pivots_to_permutation_in_jax(pivots: Array) -> Arrays:
    return [lax.linalg.lu_pivots_to_permutation(pivots, pivots.shape[-1])]


pivots_to_permutation_p = define("pivots_to_permutation", _pivots_to_permutation_in_jax)

_exchange = Operation(
    name="exchange_rows",
    signature=Signature.parse("(n),(n,k)->(n,k)"),
    result_dtypes=lambda _, dtype, **__: [dtype],
    fallback=_evaluate,
    has_columns=True,
)
_exchange.define_jvp(_jvp)
_exchange.define_transpose(_transpose)
