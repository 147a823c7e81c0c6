"""The convention for eigenvectors and right singular vectors: the leading entry is positive.

The kernels have the same rule, in include/shoal/linalg/orthogonal/spectrum.h.
"""

import jax
import jax.numpy as jnp

_LEADING_SHARE = 0.77


def conventional_phases(vectors: jax.Array) -> jax.Array:
    """A row of the factors that bring each column to the convention."""
    leading = _at_leading_entries(vectors, vectors)
    return jnp.conj(leading) / jnp.abs(leading).astype(vectors.dtype)


def phase_drift(vectors: jax.Array, tangents: jax.Array) -> jax.Array:
    """A row of the multiples of each complex column by which its tangent leaves the convention."""
    rate = _at_leading_entries(vectors, tangents).imag / _at_leading_entries(vectors, vectors).real
    return jax.lax.complex(jnp.zeros_like(rate), rate)


def _at_leading_entries(vectors: jax.Array, values: jax.Array) -> jax.Array:
    n = vectors.shape[-2]
    rows = jax.lax.expand_dims(jnp.arange(n), (*range(vectors.ndim - 2), -1))
    is_large = (vectors * jnp.conj(vectors)).real * n > _LEADING_SHARE
    first = jnp.min(jnp.where(is_large, rows, n), axis=-2, keepdims=True)
    return jnp.sum(jnp.where(rows == first, values, 0), axis=-2, keepdims=True)
