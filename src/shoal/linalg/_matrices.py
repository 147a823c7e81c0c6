"""Small pieces of matrix algebra in JAX, for derivative rules and fallbacks."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


class Trans(IntEnum):
    """Which form of a matrix to solve with. The first three are SciPy's `trans`."""

    NONE = 0
    TRANSPOSE = 1
    ADJOINT = 2
    CONJUGATE = 3


class Uplo(IntEnum):
    """Where a Hermitian matrix is read from."""

    LOWER = 0
    UPPER = 1
    MEAN = 2


def extents(sizes: Mapping[str, Any]) -> tuple[Any, Any]:
    """The rows and columns of an operation's matrix, from the sizes in its signature."""
    return sizes.get("m", sizes["n"]), sizes["n"]


def is_transposed(trans: int) -> bool:
    return trans in (Trans.TRANSPOSE, Trans.ADJOINT)


def is_conjugated(trans: int) -> bool:
    return trans in (Trans.ADJOINT, Trans.CONJUGATE)


def transposed(trans: int) -> int:
    """The form that is the transpose of this one."""
    return trans ^ 1


def oriented(a: jax.Array, trans: int) -> jax.Array:
    a = a.mT if is_transposed(trans) else a
    return jnp.conj(a) if is_conjugated(trans) else a


def adjoint(a: jax.Array) -> jax.Array:
    return oriented(a, Trans.ADJOINT)


def as_complex(a: jax.Array) -> jax.Array:
    return a.astype(np.result_type(a.dtype, np.complex64))


def diagonal(a: jax.Array) -> jax.Array:
    """As a sum, which XLA fuses with its neighbours where a gather would stand alone."""
    return jnp.sum(jnp.where(identity_like(a) == 1, a, 0), axis=-1)


def shifted(a: jax.Array, places: int, axis: int) -> jax.Array:
    """Moves entries towards the end, or for negative `places` the start, and fills in zeros."""
    if isinstance(length := a.shape[axis], int):
        places = max(min(places, length), -length)
    widths = [(places, -places, 0) if i == axis % a.ndim else (0, 0, 0) for i in range(a.ndim)]
    return jax.lax.pad(a, np.zeros((), a.dtype), widths)


def trace_of_product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sum(a.mT * b, axis=(-2, -1))


def reciprocal_or_zero(x: jax.Array) -> jax.Array:
    return jnp.where(x == 0, 0, 1 / jnp.where(x == 0, 1, x))


def scale_of(a: jax.Array, axes: int | tuple[int, int] = (-2, -1)) -> jax.Array:
    """A power of two near the largest entry. JAX's solvers fail near the ends of the range."""
    parts = jnp.maximum(jnp.abs(a.real), jnp.abs(a.imag))
    info = jnp.finfo(a.dtype)
    largest = jnp.minimum(jnp.max(parts, axes, keepdims=True, initial=info.tiny), 1 / info.tiny)
    bits = jax.lax.bitcast_convert_type(largest, f"int{info.bits}")
    return jax.lax.bitcast_convert_type(bits & -(1 << info.nmant), info.dtype)


def divided(a: jax.Array, scale: jax.Array) -> jax.Array:
    return a * (1 / scale).astype(a.dtype)


def identity_like(a: jax.Array) -> jax.Array:
    """One identity matrix, with the rank of `a`."""
    return jax.lax.expand_dims(jnp.eye(a.shape[-1], dtype=a.dtype), range(a.ndim - 2))


def indices_like(a: jax.Array) -> jax.Array:
    """0 to n - 1 as int32, with the rank of `a`: the pivots that exchange no rows."""
    return jax.lax.expand_dims(jnp.arange(a.shape[-1], dtype=jnp.int32), range(a.ndim - 1))


def extend_columns(a: jax.Array, columns: int, filling: int) -> jax.Array:
    widths = [*[(0, 0)] * (a.ndim - 1), (0, columns - a.shape[-1])]
    return jnp.pad(a, widths, constant_values=filling)


def triangle(a: jax.Array, *, upper: bool, diagonal: bool) -> jax.Array:
    """One triangle, with or without the diagonal, and zero elsewhere."""
    return jnp.where(_is_in_triangle(a, upper, diagonal), a, 0)


def lower_triangle(a: jax.Array) -> jax.Array:
    """The part strictly below the diagonal."""
    return triangle(a, upper=False, diagonal=False)


def upper_triangle(a: jax.Array) -> jax.Array:
    return triangle(a, upper=True, diagonal=True)


def hermitian(a: jax.Array, source: int) -> jax.Array:
    """The whole Hermitian matrix that `a` stands for."""
    if source == Uplo.MEAN:
        return a / 2 + adjoint(a) / 2
    whole = jnp.where(_is_in_triangle(a, source == Uplo.UPPER, True), a, adjoint(a))
    if not jnp.iscomplexobj(a):
        return whole
    return jnp.where(identity_like(a) == 1, a.real.astype(a.dtype), whole)


def substitute(
    a: jax.Array, b: jax.Array, *, upper: bool, trans: int, unit_diagonal: bool = False
) -> jax.Array:
    """JAX's own triangular solve."""
    if 0 in b.shape:
        return b
    return jax.lax.linalg.triangular_solve(
        a,
        b,
        left_side=True,
        lower=not upper,
        transpose_a=is_transposed(trans),
        conjugate_a=is_conjugated(trans),
        unit_diagonal=unit_diagonal,
    )


def _is_in_triangle(a: jax.Array, upper: bool, diagonal: bool) -> jax.Array:
    rows, columns = a.shape[-2:]
    shape = (columns, rows) if upper else (rows, columns)
    lower = jnp.tri(*shape, k=0 if diagonal else -1, dtype=bool)
    return jax.lax.expand_dims(lower.T if upper else lower, range(a.ndim - 2))
