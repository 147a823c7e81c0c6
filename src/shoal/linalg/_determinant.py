"""Determinants from LU factors, as a product of the pivots that neither overflows nor underflows.

The kernels do the same, in include/shoal/linalg/lu/determinant.h.
"""

import math

import jax
import jax.numpy as jnp
from jax import lax

from shoal.linalg._matrices import indices_like

_Scaled = tuple[jax.Array, jax.Array]  # as from frexp


def det_from_factors(lu: jax.Array, pivots: jax.Array) -> jax.Array:
    sign, (fraction, exponent) = _sign_and_magnitude(lu, pivots)
    if not jnp.iscomplexobj(sign):
        return jnp.ldexp(sign * fraction, exponent)
    return lax.complex(*(jnp.ldexp(part * fraction, exponent) for part in (sign.real, sign.imag)))


def slogdet_from_factors(lu: jax.Array, pivots: jax.Array) -> list[jax.Array]:
    sign, (fraction, exponent) = _sign_and_magnitude(lu, pivots)
    return [sign, jnp.log(fraction) + exponent.astype(fraction.dtype) * math.log(2)]


def _sign_and_magnitude(lu: jax.Array, pivots: jax.Array) -> tuple[jax.Array, _Scaled]:
    diagonal = jnp.diagonal(lu, axis1=-2, axis2=-1)
    # A complex pivot's modulus can overflow though its parts do not.
    is_halved = jnp.isinf(jnp.abs(diagonal))
    diagonal = jnp.where(is_halved, diagonal / 2, diagonal)
    signs = jnp.where(pivots == indices_like(pivots), jnp.sign(diagonal), -jnp.sign(diagonal))
    fractions, exponents = jnp.frexp(jnp.abs(diagonal))
    exponents += is_halved.astype(exponents.dtype)
    one = jnp.ones((), fractions.dtype), jnp.zeros((), exponents.dtype)
    magnitude = lax.reduce((fractions, exponents), one, _multiply, [diagonal.ndim - 1])
    return jnp.prod(signs, axis=-1), magnitude


def _multiply(x: _Scaled, y: _Scaled) -> _Scaled:
    fraction, exponent = x[0] * y[0], x[1] + y[1]
    is_low = fraction < 0.5
    return jnp.where(is_low, 2 * fraction, fraction), jnp.where(is_low, exponent - 1, exponent)
