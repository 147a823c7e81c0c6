"""Divided differences of a function that is known by its derivatives at ascending points.

A quotient of differences cancels where its points are close, and there an estimate from the
derivatives takes its place. What is close depends on the function, so the estimate is taken where
the two agree to within the quotient's rounding error.
"""

import itertools
import math

import jax
import jax.numpy as jnp

# Points this near, or derivatives this alike, make the estimate good however rough the values are.
_NEAR = 0.01
_ROUGHNESS = 16


def divided_differences(
    points: jax.Array, table: jax.Array, guide: jax.Array, order: int
) -> jax.Array:
    """f[x_i, x_j, ...], with `order + 1` axes after the batch.

    `table[..., k, i]` is the k-th derivative at point i, and the result is linear in it. `guide` is
    a table too, from which the choices between quotient and estimate are made.
    """
    rank = points.ndim - 1
    found, guiding = table[..., 0, :], guide[..., 0, :]
    inherited_error = jnp.zeros_like(points)
    for k in range(1, order + 1):
        first, last = _ends(points, k)
        gap = last - first
        over_gap = 1 / jnp.where(gap == 0, 1, gap)
        estimate = _estimate(guide, gap, k)
        rise = _rise(guiding, rank)
        discrepancy = jnp.abs(estimate * gap.astype(rise.dtype) - rise)

        noise = _rounding_error(points, guide, k - 1)
        error = sum(_ends(noise, k)) + sum(_shifted(inherited_error, rank))
        low, high = _ends(guide[..., k, :], k)
        is_near = (jnp.abs(gap) <= _NEAR * jnp.abs(last)) | (
            jnp.abs(high - low) <= _NEAR * jnp.abs(high)
        )
        roughness = _ROUGHNESS * jnp.max(_ends(noise, k)[1], axis=-1, keepdims=True, initial=0)
        is_close = (gap == 0) | (discrepancy <= error + jnp.where(is_near, roughness, 0))

        quotient = _rise(found, rank) * over_gap.astype(rise.dtype)
        found = jnp.where(is_close, _estimate(table, gap, k), quotient)
        guiding = jnp.where(is_close, estimate, rise * over_gap.astype(rise.dtype))
        inherited_error = jnp.where(is_close, 0, error * jnp.abs(over_gap))
    return found if order < 2 else _in_any_order(found, order)


def _along(values: jax.Array, axis: int, order: int) -> jax.Array:
    """Puts the last axis at `axis` among `order + 1`."""
    rank = values.ndim - 1
    return jax.lax.expand_dims(values, [rank + i for i in range(order + 1) if i != axis])


def _ends(values: jax.Array, order: int) -> tuple[jax.Array, jax.Array]:
    return _along(values, 0, order), _along(values, order, order)


def _shifted(level: jax.Array, rank: int) -> tuple[jax.Array, jax.Array]:
    """The differences of one order less: without the last point, and without the first."""
    return level[..., None], jnp.expand_dims(level, rank)


def _rise(level: jax.Array, rank: int) -> jax.Array:
    earlier, later = _shifted(level, rank)
    return later - earlier


def _estimate(table: jax.Array, gap: jax.Array, order: int) -> jax.Array:
    derivatives = [_along(table[..., order, :], axis, order) for axis in range(order + 1)]
    mean = sum(derivatives[1:], derivatives[0]) / math.factorial(order + 1)
    if order > 1:
        return mean
    # The trapezoidal rule's end correction, which leaves an error of the fourth order.
    low, high = _ends(table[..., 2, :], 1)
    return mean - jnp.where(gap == 0, 0, gap.astype(table.dtype) * (high - low) / 12)


def _rounding_error(points: jax.Array, table: jax.Array, order: int) -> jax.Array:
    """Of a derivative over its factorial. Near a root, the next ones show the size of its terms."""
    sizes = [
        jnp.abs(points) ** (k - order) * jnp.abs(table[..., k, :])
        for k in range(order, min(order + 3, table.shape[-2]))
    ]
    total = sum(jnp.where(jnp.isfinite(size), size, 0) for size in sizes)
    return jnp.asarray(total * float(jnp.finfo(points.dtype).eps) / math.factorial(order))


def _in_any_order(ascending: jax.Array, order: int) -> jax.Array:
    """The recurrence divides by the widest gap only where the indices ascend."""
    rank = ascending.ndim - order - 1
    index = jax.lax.expand_dims(jnp.arange(ascending.shape[-1]), range(rank))
    ascends = _along(index, 0, order) <= _along(index, 1, order)
    for axis in range(1, order):
        ascends &= _along(index, axis, order) <= _along(index, axis + 1, order)
    whole = ascending
    for axes in itertools.permutations(range(rank, ascending.ndim)):
        moved = (*range(rank), *axes)
        whole = jnp.where(ascends.transpose(moved), ascending.transpose(moved), whole)
    return whole
