"""What the derivatives of `eigh` and the SVD have in common."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from shoal.linalg._matrices import reciprocal_or_zero
from shoal.linalg._product import column_products

# From complex vectors and their tangents, a row of the multiples of each to take from its tangent.
Drift = Callable[[Array, Array], Array]


def real_column_products(x: Array, y: Array) -> Array:
    return column_products(jnp.conj(x), y).real


def reciprocal_gaps(values: Array) -> Array:
    """1 / (values[j] - values[i]) at (i, j), and 0 where they are equal."""
    return reciprocal_or_zero(values[..., None, :] - values[..., None])
