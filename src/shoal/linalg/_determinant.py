"""Determinants. The derivative of `det` is the adjugate, which `_adjugate.py` attaches."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from shoal._compat import SlogdetResult
from shoal._primitive import Arrays, Jvp, Tangents
from shoal.linalg import _arguments as check
from shoal.linalg._inverse import inv_p
from shoal.linalg._matrices import indices_like, trace_of_product
from shoal.linalg._operations import define
from shoal.linalg._pullbacks import Derivative

_Scaled = tuple[Array, Array]  # as from frexp


def det(a: ArrayLike) -> Array:
    """The determinants of matrices of shape `(..., n, n)`, as `jax.numpy.linalg.det`."""
    check.require_arrays("det", a)
    determinant: Array = _det(a)
    return determinant


def slogdet(a: ArrayLike, *, method: str | None = None) -> SlogdetResult:
    """The determinants' signs and log magnitudes, as `jax.numpy.linalg.slogdet`.

    Args:
        a: Matrices of shape `(..., n, n)`.
        method: None or "lu" for Shoal's kernels, or "qr" for JAX's.

    Returns:
        `(sign, logabsdet)`, which is `(0, -inf)` for a zero pivot.
    """
    check.require_arrays("slogdet", a)
    check.require_one_of("slogdet", (None, "lu", "qr"), method=method)
    return SlogdetResult(*_slogdet(a, method))


@jax.jit
def _det(a: Any) -> Array:
    return det_p(*check.as_square("det", a))[0]


@partial(jax.jit, static_argnums=1)
def _slogdet(argument: Any, method: str | None) -> list[Array]:
    (a,) = check.as_square("slogdet", argument)
    return list(jnp.linalg.slogdet(a, method="qr") if method == "qr" else slogdet_p(a))


def _slogdet_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    sign, log = slogdet_p(*primals)
    (d_log,) = slogdet_derivative(primals, tangents[0])
    if not jnp.iscomplexobj(sign):
        return [sign, log], [None, d_log]
    return [sign, log], [(d_log - d_log.real.astype(sign.dtype)) * sign, d_log.real]


def _log_tangents(primals: Arrays, d_a: Array) -> Arrays:
    """Of the determinant's complex logarithm."""
    return [trace_of_product(inv_p(*primals, status=False)[0], d_a)]


def _slogdet_in_jax(a: Array) -> Arrays:
    lu, pivots, _ = lax.linalg.lu(a)
    return _sign_and_log(lu, pivots)


def _det_in_jax(a: Array) -> Arrays:
    sign, log = _slogdet_in_jax(a)
    return [sign * jnp.exp(log).astype(a.dtype)]


def parity(pivots: Array, like: Array) -> Array:
    exchanges = jnp.count_nonzero(pivots != indices_like(pivots), axis=-1)
    return (1 - 2 * (exchanges % 2)).astype(like.dtype)


def _sign_and_log(lu: Array, pivots: Array) -> Arrays:
    diagonal = jnp.diagonal(lu, axis1=-2, axis2=-1)
    is_singular = jnp.any(diagonal == 0, axis=-1)
    sign = parity(pivots, lu) * jnp.prod(jnp.sign(diagonal), axis=-1)
    log = jnp.sum(jnp.log(jnp.abs(diagonal)), axis=-1)
    return [jnp.where(is_singular, 0, sign), jnp.where(is_singular, -jnp.inf, log)]


def det_from_factors(lu: Array, pivots: Array) -> Array:
    sign, (fraction, exponent) = _sign_and_magnitude(lu, pivots)
    if not jnp.iscomplexobj(sign):
        return jnp.ldexp(sign * fraction, exponent)
    return lax.complex(*(jnp.ldexp(part * fraction, exponent) for part in (sign.real, sign.imag)))


def slogdet_from_factors(lu: Array, pivots: Array) -> list[Array]:
    sign, (fraction, exponent) = _sign_and_magnitude(lu, pivots)
    return [sign, jnp.log(fraction) + exponent.astype(fraction.dtype) * math.log(2)]


def _sign_and_magnitude(lu: Array, pivots: Array) -> tuple[Array, _Scaled]:
    """As in the kernels, the product of the pivots neither overflows nor underflows."""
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


det_p = define("det", _det_in_jax)

slogdet_p = define("slogdet", _slogdet_in_jax)
slogdet_p.define_jvp(_slogdet_jvp)
slogdet_derivative = Derivative("slogdet", _log_tangents)
