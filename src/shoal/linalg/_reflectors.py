"""Householder reflectors from JAX, checked, and worked out again if they are wrong.

On a GPU, those of a graded or rank-deficient matrix can be far from unitary, or NaN.
"""

import jax
import jax.numpy as jnp
from jax import lax

from shoal.linalg._matrices import divided, lower_triangle, scale_of

Reflectors = tuple[jax.Array, jax.Array]


def find_reflectors(a: jax.Array) -> Reflectors:
    """LAPACK's packed reflectors and their weights, for finite matrices."""
    packed_t, taus = jnp.linalg.qr(a, mode="raw")
    if 0 in a.shape:
        return packed_t.mT, taus
    found: Reflectors = lax.platform_dependent(
        a, (packed_t.mT, taus), cpu=lambda _, found: found, default=checked
    )
    return found


def checked(a: jax.Array, quick: Reflectors) -> Reflectors:
    packed, taus = quick
    is_accurate = _are_unitary(packed, taus)

    def retry() -> Reflectors:
        steps = taus.shape[-1]
        slow, slow_taus = lax.fori_loop(0, steps, _clear_column, (a, jnp.zeros_like(taus)))
        return jnp.where(is_accurate[..., None], packed, slow), jnp.where(
            is_accurate, taus, slow_taus
        )

    found: Reflectors = lax.cond(jnp.all(is_accurate), lambda: quick, retry)
    return found


def _are_unitary(packed: jax.Array, taus: jax.Array) -> jax.Array:
    """I - tau v v^H is unitary if |tau|^2 |v|^2 = 2 Re(tau)."""
    squares = 1 + jnp.sum(jnp.abs(lower_triangle(packed[..., : taus.shape[-1]])) ** 2, axis=-2)
    defects = jnp.abs(jnp.abs(taus) ** 2 * squares - 2 * taus.real)
    bound = jnp.asarray(packed.shape[-2] + 16).astype(defects.dtype) * jnp.finfo(taus.dtype).eps
    return jnp.all(defects <= bound, axis=-1, keepdims=True)


def _clear_column(k: jax.Array, state: Reflectors) -> Reflectors:
    a, taus = state
    rows, columns = (
        lax.expand_dims(lax.broadcasted_iota(k.dtype, a.shape[-2:], axis), range(a.ndim - 2))
        for axis in (0, 1)
    )
    row = rows[..., :1]
    column = lax.dynamic_index_in_dim(a, k, axis=-1)
    x = jnp.where(row >= k, column, 0)
    # What is left of a column may be far smaller than the matrix, and its squares could underflow.
    scale = scale_of(x)
    x = divided(x, scale)

    alpha = lax.dynamic_index_in_dim(x, k, axis=-2)
    tail = jnp.where(row > k, x, 0)
    is_done = jnp.all(tail == 0, axis=-2, keepdims=True) & (alpha.imag == 0)
    length = jnp.sqrt(jnp.sum(jnp.abs(x) ** 2, axis=-2, keepdims=True))
    beta = jnp.where(is_done, alpha.real, -jnp.copysign(length, alpha.real)).astype(a.dtype)
    tau = jnp.where(is_done, 0, (beta - alpha) / jnp.where(is_done, 1, beta))
    v = jnp.where(row == k, 1, tail / jnp.where(is_done, 1, alpha - beta))

    reflected = a - v * jnp.conj(tau) * jnp.sum(jnp.conj(v) * a, axis=-2, keepdims=True)
    cleared = jnp.where(row < k, column, jnp.where(row == k, beta * scale.astype(a.dtype), v))
    a = jnp.where(columns > k, reflected, jnp.where(columns == k, cleared, a))
    return a, lax.dynamic_update_index_in_dim(taus, tau[..., 0], k, axis=-1)
