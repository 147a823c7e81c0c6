"""The principal square root. X² = A, so its derivative solves X dX + dX X = dA."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from shoal._primitive import Arrays, Jvp, Tangents
from shoal.linalg import _arguments as check
from shoal.linalg._matrices import diagonal, identity_like, scale_of
from shoal.linalg._operations import define
from shoal.linalg._schur import primary_function
from shoal.linalg._sylvester import triangular_sylvester_p


def sqrtm(A: ArrayLike, blocksize: int = 1) -> Array:
    """The principal square root, as `jax.scipy.linalg.sqrtm`.

    Args:
        A: Matrices of shape `(..., n, n)`.
        blocksize: Ignored.

    Returns:
        Complex matrices. For a real A with no negative eigenvalue, the imaginary part is zero. A
        matrix that has no root, such as [[0, 1], [0, 0]], gives a result that is not finite.
    """
    root: Array = _sqrtm(A)
    return root


@jax.jit
def _sqrtm(a: Any) -> Array:
    return primary_function(triangular_sqrt_p, *check.as_square("sqrtm", a))


def _jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    (root,) = triangular_sqrt_p(*primals)
    return [root], triangular_sylvester_p(tangents[0], root, root)


def root_in_jax(t: Array, noise: Array | float = 0.0) -> Array:
    """As `take_square_root` in include/shoal/linalg/functions/triangular.h."""
    n = t.shape[-1]
    values = diagonal(t)
    is_negative = (values.imag == 0) & (values.real < 0)
    roots = jnp.where(is_negative, 1j * jnp.sqrt(jnp.abs(values)).astype(t.dtype), jnp.sqrt(values))
    rows = lax.expand_dims(jnp.arange(n), (*range(t.ndim - 2), -1))

    def fill_diagonal(offset: Array, above: Array) -> Array:
        """The roots are left out of `above`, so that a sum has only its inner terms."""
        is_due = rows.mT - rows == offset.astype(rows.dtype)
        rest = t - jnp.sum(above * jnp.roll(above.mT, -offset, -2), axis=-1, keepdims=True)
        divisor = (roots + jnp.roll(roots, -offset, -1))[..., None]
        size = jnp.abs(rest)
        is_noise = (size <= noise) & (size >= jnp.abs(divisor) * noise**0.5)
        return jnp.where(is_due, jnp.where(is_noise, 0, rest / divisor), above)

    above: Array = lax.fori_loop(1, n, fill_diagonal, jnp.zeros_like(t))
    return above + identity_like(t) * roots[..., None]


def _sqrt_in_jax(t: Array) -> Arrays:
    if 0 in t.shape:
        return [t]
    return [root_in_jax(t, scale_of(t) * (2 * t.shape[-1] * float(jnp.finfo(t.dtype).eps)))]


triangular_sqrt_p = define("triangular_sqrt", _sqrt_in_jax)
triangular_sqrt_p.define_jvp(_jvp)
