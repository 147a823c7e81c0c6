"""The Cholesky family on JAX's own primitives, for the sizes and platforms that have no kernel."""

import jax
import jax.numpy as jnp
from jax import lax

from shoal.linalg._matrices import Source, Trans, adjoint, hermitian, substitute, triangle

Results = list[jax.Array]


def cholesky(a: jax.Array, *, source: int, upper: bool, status: bool, **_: object) -> Results:
    if source != Source.LOWER:
        a = adjoint(a) if source == Source.UPPER else hermitian(a, source)
    factor = lax.linalg.cholesky(a, symmetrize_input=False) if a.shape[-1] != 0 else a
    # JAX's solvers do not all count a NaN pivot as a failure.
    has_failed = jnp.any(jnp.isnan(factor[..., -1:, -1:]), axis=(-2, -1))
    factor = jnp.where(has_failed[..., None, None], jnp.nan, factor)
    factor = triangle(adjoint(factor) if upper else factor, upper=upper, diagonal=True)
    return [factor, _status_of(a, has_failed)] if status else [factor]


def cho_solve(factor: jax.Array, b: jax.Array, *, upper: bool) -> Results:
    for trans in cholesky_sweeps(upper):
        b = substitute(factor, b, upper=upper, trans=trans)
    return [b]


def solve_pos(a: jax.Array, b: jax.Array, *, source: int, status: bool) -> Results:
    factor, *info = cholesky(a, source=source, upper=False, status=status)
    return [*cho_solve(factor, b, upper=False), *info]


def solve_triangular(
    a: jax.Array, b: jax.Array, *, upper: bool, trans: int, unit_diagonal: bool, **_: object
) -> Results:
    return [substitute(a, b, upper=upper, trans=trans, unit_diagonal=unit_diagonal)]


def cholesky_sweeps(upper: bool) -> tuple[Trans, Trans]:
    """The forms of a factor to solve with, in turn."""
    return (Trans.ADJOINT, Trans.NONE) if upper else (Trans.NONE, Trans.ADJOINT)


def _status_of(a: jax.Array, has_failed: jax.Array) -> jax.Array:
    """JAX drops LAPACK's status, so after a failure this eliminates again to find the pivot."""
    n = a.shape[-1]
    zeros = jnp.zeros_like(has_failed, jnp.int32)

    def eliminate(k: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        rest, status = state
        column = lax.dynamic_index_in_dim(rest, k, axis=-1)
        pivot = lax.dynamic_index_in_dim(column, k, axis=-2).real
        is_first_failure = (status == 0) & ~(pivot[..., 0, 0] > 0)
        column = column / jnp.sqrt(pivot).astype(a.dtype)
        return rest - column * adjoint(column), jnp.where(is_first_failure, k + 1, status)

    def search() -> jax.Array:
        status = lax.fori_loop(jnp.int32(0), jnp.int32(n), eliminate, (a, zeros))[1]
        # Rounding may have failed one elimination and spared the other.
        return jnp.where(has_failed, jnp.where(status == 0, n, status), 0)

    found: jax.Array = zeros if n == 0 else lax.cond(jnp.any(has_failed), search, lambda: zeros)
    return found
