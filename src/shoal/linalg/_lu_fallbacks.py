"""The LU family on JAX's own primitives, for the sizes and platforms that have no kernel."""

import jax
import jax.numpy as jnp
from jax import lax

from shoal.linalg._matrices import (
    identity_like,
    indices_like,
    is_transposed,
    substitute,
    upper_triangle,
)

Results = list[jax.Array]


def status_of(lu: jax.Array) -> jax.Array:
    """LAPACK's status: 0, or the first zero pivot counted from 1."""
    diagonal = jnp.diagonal(lu, axis1=-2, axis2=-1)
    count = diagonal.shape[-1]
    first = jnp.min(jnp.where(diagonal == 0, indices_like(diagonal), count), -1, initial=count)
    return jnp.where(first == count, 0, first + 1)


def checked_pivots(pivots: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Pivots that are safe to use, and for each matrix whether they are those given."""
    is_valid = (pivots >= 0) & (pivots < pivots.shape[-1])
    safe = jnp.where(is_valid, pivots, indices_like(pivots))
    return safe, jnp.all(is_valid, axis=-1)[..., None, None]


def lu_factor(a: jax.Array, *, status: bool) -> Results:
    lu, pivots, _ = lax.linalg.lu(a)
    return [lu, pivots, status_of(lu)] if status else [lu, pivots]


def lu_solve(lu: jax.Array, pivots: jax.Array, b: jax.Array, *, trans: int) -> Results:
    n = lu.shape[-1]
    if n == 0:
        return [b]
    pivots, are_valid = checked_pivots(pivots)
    x = _substitute(lu, lax.linalg.lu_pivots_to_permutation(pivots, n), b, trans)
    return [jnp.where(are_valid, x, jnp.nan)]


def solve(a: jax.Array, b: jax.Array, *, trans: int, status: bool) -> Results:
    lu, _, permutation = lax.linalg.lu(a)
    x = _substitute(lu, permutation, b, trans)
    return [x, status_of(lu)] if status else [x]


def inv(a: jax.Array, *, status: bool) -> Results:
    return solve(a, jnp.broadcast_to(identity_like(a), a.shape), trans=0, status=status)


def slogdet(a: jax.Array) -> Results:
    lu, pivots, _ = lax.linalg.lu(a)
    return _sign_and_log(lu, pivots)


def det(a: jax.Array) -> Results:
    sign, log = slogdet(a)
    return [sign * jnp.exp(log).astype(a.dtype)]


def adjugate(a: jax.Array, determinant: jax.Array, inverse: jax.Array) -> Results:
    """adj(A) = det(A) A^-1, or, where that fails, det(P) adj(U) L^-1 P."""
    if a.shape[-1] == 0:
        return [a]
    quick = determinant[..., None, None] * inverse
    is_finite = jnp.all(jnp.isfinite(quick), axis=(-2, -1), keepdims=True)

    def mend() -> jax.Array:
        lu, pivots, permutation = lax.linalg.lu(a)
        identity = jnp.broadcast_to(identity_like(a), a.shape)
        right = _solve_lower(lu, take_rows(identity, permutation), 0)
        left = _triangular_adjugate(upper_triangle(lu)) * _parity(pivots, a)[..., None, None]
        return jnp.where(is_finite, quick, jnp.matmul(left, right, precision="highest"))

    return [lax.cond(jnp.all(is_finite), lambda: quick, mend)]


def pivots_to_permutation(pivots: jax.Array) -> Results:
    return [lax.linalg.lu_pivots_to_permutation(pivots, pivots.shape[-1])]


def _triangular_adjugate(upper: jax.Array) -> jax.Array:
    """Grows the adjugate by a row and a column at a time, with no division."""

    def extend(k: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        adjugate, determinant = state
        column = lax.dynamic_index_in_dim(upper, k, axis=-1)
        pivot = lax.dynamic_index_in_dim(column, k, axis=-2)
        border = -jnp.matmul(adjugate, column, precision="highest")
        border = lax.dynamic_update_index_in_dim(border, determinant, k, axis=-2)
        grown = lax.dynamic_update_index_in_dim(adjugate * pivot, border, k, axis=-1)
        return grown, determinant * pivot

    start = jnp.zeros_like(upper), jnp.ones_like(upper[..., :1, :1])
    adjugate: jax.Array = lax.fori_loop(0, upper.shape[-1], extend, start)[0]
    return adjugate


def _parity(pivots: jax.Array, like: jax.Array) -> jax.Array:
    exchanges = jnp.count_nonzero(pivots != indices_like(pivots), axis=-1)
    return (1 - 2 * (exchanges % 2)).astype(like.dtype)


def _sign_and_log(lu: jax.Array, pivots: jax.Array) -> Results:
    diagonal = jnp.diagonal(lu, axis1=-2, axis2=-1)
    is_singular = jnp.any(diagonal == 0, axis=-1)
    sign = _parity(pivots, lu) * jnp.prod(jnp.sign(diagonal), axis=-1)
    log = jnp.sum(jnp.log(jnp.abs(diagonal)), axis=-1)
    return [jnp.where(is_singular, 0, sign), jnp.where(is_singular, -jnp.inf, log)]


def take_rows(b: jax.Array, rows: jax.Array) -> jax.Array:
    return jnp.take_along_axis(b, rows[..., None], axis=-2, mode="promise_in_bounds")


def _solve_lower(lu: jax.Array, b: jax.Array, trans: int) -> jax.Array:
    return substitute(lu, b, upper=False, trans=trans, unit_diagonal=True)


def _solve_upper(lu: jax.Array, b: jax.Array, trans: int) -> jax.Array:
    return substitute(lu, b, upper=True, trans=trans)


def _substitute(lu: jax.Array, permutation: jax.Array, b: jax.Array, trans: int) -> jax.Array:
    if 0 in b.shape:
        return b
    if not is_transposed(trans):
        return _solve_upper(lu, _solve_lower(lu, take_rows(b, permutation), trans), trans)
    x = _solve_lower(lu, _solve_upper(lu, b, trans), trans)
    return take_rows(x, jnp.argsort(permutation, axis=-1))
