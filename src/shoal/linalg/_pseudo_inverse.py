"""Applies a truncated pseudo-inverse, with derivatives of every order at repeated singular values.

Singular vectors have no derivative there, but the space that the kept ones span has. So for a tall
A, V is any basis that keeps that space apart from the dropped one, and B is A V without the dropped
columns. Then A^+ = V B^+, and B has constant rank, as Golub and Pereyra's derivative needs.

Each operation is evaluated from the SVD. Its first operand is there only to be differentiated.
"""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from shoal._primitive import Arrays, Jvp, Operation, Signature, Tangents
from shoal._primitive.sharding import unbroadcast
from shoal.linalg._matmul import product
from shoal.linalg._matrices import adjoint, divided, reciprocal_or_zero, scale_of
from shoal.linalg._solve_rules import residual, transpose_by


def apply_pseudo_inverse(a: Array, svd: Arrays, is_kept: Array, b: Array) -> Array:
    """A^+ b, from the thin SVD of `a` and the singular values that count."""
    u, s, vh = map(lax.stop_gradient, svd)
    is_wide = s.shape[-1] != a.shape[-1]
    tall, u, v = (adjoint(a), adjoint(vh), u) if is_wide else (a, u, adjoint(vh))
    (v,) = _basis(tall, v, s, is_kept)
    kept = jnp.where(is_kept[..., None, :], product(tall, v), 0)
    matrix = kept, u, reciprocal_or_zero(jnp.where(is_kept, s, 0)).astype(a.dtype)
    if is_wide:
        return _shortest(*matrix, product(v, b, adjoint_a=True))[0]
    return product(v, _closest(*matrix, b)[0])


def _basis_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    """dV = V W keeps H = V^H A^H A V block diagonal, and W turns nothing within a block."""
    a, _, s, is_kept = primals
    (v,) = _basis(*primals)
    scale = scale_of(s[..., None, :])  # H holds squares.
    rotated, moved = (divided(product(x, v), scale) for x in (a, tangents[0]))
    row = divided(s[..., None, :], scale)
    is_across = is_kept[..., None, :] != is_kept[..., None]
    gaps = jnp.where(is_across, (row - row.mT) * (row + row.mT), 0)
    half = product(rotated, moved, adjoint_a=True)
    h = product(rotated, rotated, adjoint_a=True)
    (w,) = _decoupling(h, reciprocal_or_zero(gaps).astype(a.dtype), half + adjoint(half))
    return [v], [product(v, w)]


def _decoupling_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    """For the W with W H - H W = C outside the diagonal blocks, and zeros inside them."""
    (h, over_gaps, _), (d_h, _, d_c) = primals, tangents
    (w,) = _decoupling(*primals)
    if d_h is not None:
        d_c = residual(w, d_h, d_c) + product(d_h, w)
    return [w], _decoupling(h, over_gaps, d_c)


def _decoupling_transpose(cotangent: Array, h: Array, over_gaps: Array, c: Any) -> Tangents:
    return [None, None, unbroadcast(_decoupling(h.mT, over_gaps, cotangent)[0], c.aval)]


def _closest_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    """For y = B^+ c, dy = B^+ (dc - dB y + B^+H dB^H (c - B y))."""
    (*matrix, c), (d_b, _, _, d_c) = primals, tangents
    (y,) = _closest(*primals)
    if d_b is not None:
        scale = _scale_of_inverse(matrix)
        misfit = (c - product(matrix[0], y)) * scale.astype(c.dtype)
        (tilt,) = _shortest(*matrix, product(d_b, misfit, adjoint_a=True))
        d_c = residual(d_b, y, d_c) + divided(tilt, scale)
    return [y], _closest(*matrix, d_c)


def _shortest_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    """For z = B^+H c, dz = t + B^+H (dc - dB^H z - B^H t), where t = dB B^+ z."""
    (*matrix, _), (d_b, _, _, d_c) = primals, tangents
    (z,) = _shortest(*primals)
    if d_b is None:
        return [z], _shortest(*matrix, d_c)
    scale = _scale_of_inverse(matrix)
    t = product(d_b, _closest(*matrix, divided(z, scale))[0]) * scale.astype(z.dtype)
    change = residual(adjoint(d_b), z, d_c) - product(matrix[0], t, adjoint_a=True)
    return [z], [t + _shortest(*matrix, change)[0]]


def _scale_of_inverse(matrix: Arrays) -> Array:
    """To take out between two products with B^+, whose square can overflow."""
    return scale_of(matrix[2][..., None])


_define = partial(Operation, result_dtypes=lambda dtype, *_, **__: [dtype])

_basis = _define(
    name="singular_basis",
    signature=Signature.parse("(m,n),(n,n),(n),(n)->(n,n)"),
    fallback=lambda _a, v, _s, _is_kept: [v],
)
_basis.define_jvp(_basis_jvp)

_decoupling = _define(
    name="decoupling",
    signature=Signature.parse("(n,n),(n,n),(n,n)->(n,n)"),
    fallback=lambda _h, over_gaps, c: [over_gaps * c],
)
_decoupling.define_jvp(_decoupling_jvp)
_decoupling.define_transpose(_decoupling_transpose)

_closest = _define(
    name="closest_solution",
    signature=Signature.parse("(m,n),(m,n),(n),(m,k)->(n,k)"),
    fallback=lambda _b, u, over_s, c: [over_s[..., None] * product(u, c, adjoint_a=True)],
    has_columns=True,
)
_shortest = _define(
    name="shortest_solution",
    signature=Signature.parse("(m,n),(m,n),(n),(n,k)->(m,k)"),
    fallback=lambda _b, u, over_s, c: [product(u, over_s[..., None] * c)],
    has_columns=True,
)
_closest.define_jvp(_closest_jvp)
_closest.define_transpose(partial(transpose_by, _shortest))
_shortest.define_jvp(_shortest_jvp)
_shortest.define_transpose(partial(transpose_by, _closest))
