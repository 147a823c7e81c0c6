"""The matrix exponential."""

import math
from functools import partial
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from shoal._primitive import Arrays
from shoal.linalg import _arguments as check
from shoal.linalg._frechet import define_derivatives
from shoal.linalg._guards import made_finite, nan_unless
from shoal.linalg._matrices import diagonal, identity_like, scale_of
from shoal.linalg._operations import define
from shoal.linalg._products_in_jax import dot

# By a real number's bits: the polynomial's degree, and the norm up to which it and its derivative
# are right to the unit roundoff.
_TAYLOR = {32: (12, 0.7795), 64: (18, 0.641)}


def expm(A: ArrayLike, *, upper_triangular: bool = False, max_squarings: int = 16) -> Array:
    """The matrix exponential, as `jax.scipy.linalg.expm`.

    Args:
        A: Matrices of shape `(..., n, n)`. One that is not finite gives NaN.
        upper_triangular: Ignored.
        max_squarings: Ignored. Each matrix is squared as often as it needs.
    """
    result: Array = _expm(A)
    return result


@overload
def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = ..., compute_expm: Literal[True] = ...
) -> tuple[Array, Array]: ...
@overload
def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = ..., compute_expm: Literal[False]
) -> Array: ...
def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = None, compute_expm: bool = True
) -> Array | tuple[Array, Array]:
    """The derivative of `expm` at A along E, as `jax.scipy.linalg.expm_frechet`.

    Args:
        A: Matrices of shape `(..., n, n)`.
        E: Directions of shape `(..., n, n)`.
        method: Ignored, as in JAX.
        compute_expm: Whether to return `(expm(A), derivative)`, and not the derivative alone.
    """
    has_value = check.as_flag("expm_frechet", compute_expm=compute_expm)
    return check.unless_alone(_expm_frechet(A, E, has_value))


@jax.jit
def _expm(a: Any) -> Array:
    return expm_p(*check.as_square("expm", a))[0]


@partial(jax.jit, static_argnums=2)
def _expm_frechet(matrices: Any, directions: Any, has_value: bool) -> list[Array]:
    a, e = check.as_square("expm_frechet", matrices, directions)
    if e.shape[-2:] != a.shape[-2:]:
        raise ValueError(
            f"shoal.linalg.expm_frechet needs A and E of one size, got {a.shape} and {e.shape}"
        )
    check.require_broadcast("expm_frechet", A=a.shape[:-2], E=e.shape[:-2])
    derivative, value = expm_frechet_p(a, e)
    return [value, derivative] if has_value else [derivative]


def _expm_in_jax(a: Array) -> Arrays:
    """The method of include/shoal/linalg/functions/exponential.h, with one degree.

    JAX's own loses digits, gives up on a large norm, and makes three times as many products.
    """
    if 0 in a.shape:
        return [a]
    info = jnp.finfo(a.dtype)
    degree, radius = _TAYLOR[info.bits]
    a, is_finite = made_finite(a)

    def times(x: Array, factor: Array) -> Array:
        return x * factor.astype(a.dtype)

    size = scale_of(lax.stop_gradient(a))
    prescale = jnp.minimum(2.0 ** (info.maxexp // 6 - 12) / size, 1)
    a = times(a, prescale)
    powers = [a, a2 := dot(a, a), dot(a2, a)]
    norm2, norm3 = (
        jnp.linalg.norm(lax.stop_gradient(x), axis=(-2, -1), keepdims=True) for x in powers[1:]
    )
    scale = 0.5 / scale_of(jnp.maximum(jnp.maximum(jnp.sqrt(norm2), jnp.cbrt(norm3)) / radius, 0.5))
    powers = [times(x, scale**k) for k, x in enumerate(powers, 1)]

    def terms(first: int) -> Any:
        return sum(x * (1 / math.factorial(k)) for k, x in enumerate(powers, first))

    f = terms(degree - 2)
    for first in range(degree - 5, 0, -3):
        f = dot(powers[2], f) + terms(first)

    # The power is f + diag(ones), and `step` is the share of a whose exponential it is.
    def square(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        f, ones, step = state
        given_up = jnp.where(diagonal(f).real[..., None] < -0.5, ones, 0)
        f, ones = f + times(identity_like(a), given_up), ones - given_up
        squared = dot(f, f) + times(f, ones + ones.mT)
        return jnp.where(step < 1, squared, f), ones, step * 2

    start = f, jnp.ones_like(f.real[..., :1]), scale * prescale
    f, ones, _ = lax.while_loop(lambda state: jnp.any(state[2] < 1), square, start)
    return nan_unless(is_finite, [f + times(identity_like(a), ones)])


def _expm_frechet_in_jax(a: Array, e: Array) -> Arrays:
    size = scale_of(e).astype(e.dtype)
    (value,), (derivative,) = jax.jvp(_expm_in_jax, [a], [e * (1 / size.real).astype(e.dtype)])
    return [jnp.where(jnp.isnan(value), value, derivative * size), value]


expm_p = define("expm", _expm_in_jax)
expm_frechet_p = define("expm_frechet", _expm_frechet_in_jax)
define_derivatives(expm_p, expm_frechet_p, lambda a: jnp.ones_like(a.real[..., :1, :1]) / 16)
