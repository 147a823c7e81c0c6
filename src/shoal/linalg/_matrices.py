"""Small pieces of matrix algebra in JAX, for derivative rules and fallbacks."""

import jax
import jax.numpy as jnp


def trace_of_product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sum(a.mT * b, axis=(-2, -1))


def oriented(a: jax.Array, trans: int) -> jax.Array:
    """The matrix, its transpose or its conjugate transpose, as SciPy's `trans` chooses."""
    if trans == 0:
        return a
    return a.mT if trans == 1 else jnp.conj(a.mT)


def identity_like(a: jax.Array) -> jax.Array:
    """One identity matrix, with the rank of `a`."""
    return jax.lax.expand_dims(jnp.eye(a.shape[-1], dtype=a.dtype), range(a.ndim - 2))


def indices_like(a: jax.Array) -> jax.Array:
    """0 to n - 1 as int32, with the rank of `a`: the pivots that exchange no rows."""
    return jax.lax.expand_dims(jnp.arange(a.shape[-1], dtype=jnp.int32), range(a.ndim - 1))


def lower_triangle(a: jax.Array) -> jax.Array:
    """The part strictly below the diagonal."""
    return jnp.where(_is_below_diagonal(a), a, 0)


def upper_triangle(a: jax.Array) -> jax.Array:
    return jnp.where(_is_below_diagonal(a), 0, a)


def _is_below_diagonal(a: jax.Array) -> jax.Array:
    return jax.lax.expand_dims(jnp.tri(a.shape[-1], k=-1, dtype=bool), range(a.ndim - 2))
