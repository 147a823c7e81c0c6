"""The adjugate, which is the determinant's derivative, and its own derivative at any rank.

The derivative of det(A) A^-1 cancels near a singular matrix. So up to three entries are shifted, to
make a regular B = A + U V. With G = B^-1 and the 3 x 3 K = I - V G U, Woodbury's identity gives

    adj(A) = det(B) (det(K) G + G U adj(K) V G),

in which only K is singular, and its cofactors are polynomials.
"""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shoal._primitive import Arrays, Jvp, Operation, Signature, Tangents
from shoal.linalg._determinant import det_p, parity
from shoal.linalg._inverse import inv_p
from shoal.linalg._lu import solve_lower
from shoal.linalg._matmul import product
from shoal.linalg._matrices import (
    divided,
    identity_like,
    indices_like,
    scale_of,
    trace_of_product,
    upper_triangle,
)
from shoal.linalg._operations import define
from shoal.linalg._pivots import take_rows
from shoal.linalg._products_in_jax import dot

_SHIFTS = 3
# An equilibrated matrix whose inverse has no larger entry needs no shift.
_LARGEST_SAFE_ENTRY = 16


def _det_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    return det_p(*primals), [trace_of_product(adjugate_p(*primals)[0], tangents[0])]


def _adjugate_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    (a,), (d_a,) = primals, tangents
    results = adjugate_p(a)
    if a.shape[-1] in (0, 1):
        return results, [None]
    if a.shape[-1] in (2, 3, 4):
        return results, [jax.jvp(_by_cofactors, (a,), (d_a,))[1]]
    return results, [_tangent_by_shifts(a, d_a)]


def _by_cofactors(a: Array) -> Array:
    """For n of 2 to 4, whose derivatives this gives exactly at any rank."""

    def rolled(rows: int, columns: int) -> Array:
        return jnp.roll(a, (-rows, -columns), axis=(-2, -1))

    def minors(columns: list[int]) -> Array:
        """Laplace's expansion, of the minors of every entry at once."""
        row = n - len(columns)
        if len(columns) == 1:
            return rolled(row, columns[0])
        terms = [rolled(row, j) * minors([k for k in columns if k != j]) for j in columns]
        return reduce(lambda rest, term: term - rest, reversed(terms))

    n, index = a.shape[-1], indices_like(a)
    # At n = 3, rolling has already given the minors their signs.
    is_negated = (index + index.mT) * (n - 1) % 2 == 1
    unsigned = minors(list(range(1, n)))
    return jnp.where(is_negated, -unsigned, unsigned).mT


def _tangent_by_shifts(a: Array, d_a: Array) -> Array:
    u, v, is_regular = _shifts(lax.stop_gradient(a))
    b = jnp.where(is_regular, a + product(u, v), identity_like(a))
    (g,) = inv_p(b, status=False)
    det_b = det_p(b)[0][..., None, None] * _vanishing_unless(is_regular, a)

    left, right = product(g, u), product(v, g)
    k = product(v, left)
    k = identity_like(k) - k
    moved = product(d_a, left)
    d_k = product(right, moved)
    adj_k, d_adj_k = jax.jvp(_by_cofactors, (k,), (d_k,))
    det_k = jnp.sum(k[..., :1, :] * adj_k[..., :1].mT, axis=-1, keepdims=True)

    # The adjugate is det(B) times the sum of these.
    whole, thin = det_k * g, product(product(left, adj_k), right)
    d_log_det_b = trace_of_product(g, d_a)[..., None, None]
    d_det_k = trace_of_product(adj_k, d_k)[..., None, None]
    d_left = product(left, d_adj_k) - product(g, product(moved, adj_k))
    adjugate = det_b * (whole + thin)
    others = det_b * (d_det_k * g + product(d_left, right))
    return d_log_det_b * adjugate - product(product(adjugate, d_a), g) + others


def _vanishing_unless(is_regular: Array, a: Array) -> Array:
    """1, or else a zero whose first derivative is zero and whose second is not finite.

    Below rank n - 3 the determinant's second and third derivatives are zero, and the next unknown.
    """
    change = jnp.sum((a - lax.stop_gradient(a)).real, axis=(-2, -1), keepdims=True)
    return (jnp.where(is_regular, 1, change) ** 1.5).astype(a.dtype)


def _find_shifts(a: Array) -> Arrays:
    """U, V, and whether they make the matrix regular to working precision.

    Each shift adds to the entry with the largest cofactor, in the direction that makes the
    determinant grow. It has that row's and column's own scale, so mixed units cost no digits.
    """
    rows = _scales(a, -1)
    columns = _scales(divided(a, rows), -2)
    b = divided(divided(a, rows), columns)
    index = indices_like(a)
    us, vs = [], []
    for _ in range(_SHIFTS):
        # Without the noise, all cofactors are zero at rank n - 2.
        (inverse,) = inv_p(b + _noise_like(a), status=False)
        sizes = jnp.abs(inverse)
        is_row = index == _argmax(jnp.max(sizes, axis=-2, keepdims=True))
        line = jnp.sum(jnp.where(is_row, inverse, 0), axis=-1, keepdims=True).mT
        is_column = index == _argmax(jnp.abs(line))
        largest = jnp.sum(jnp.where(is_column, line, 0), axis=-1, keepdims=True)
        phase = jnp.where(jnp.isfinite(largest), jnp.conj(jnp.sign(largest)), 1)
        shift = jnp.where(jnp.abs(largest) <= _LARGEST_SAFE_ENTRY, 0, phase)
        us.append(jnp.where(is_row.mT, shift, 0))
        vs.append(jnp.where(is_column & (shift != 0), 1, 0).astype(a.dtype))
        b += us[-1] * vs[-1]
    u = jnp.concatenate(us, axis=-1) * rows.astype(a.dtype)
    v = jnp.concatenate(vs, axis=-2) * columns.astype(a.dtype)
    # Rounding can leave a singular B any pivot, however small, and its inverse is then only noise.
    sizes = jnp.abs(inv_p(a + product(u, v), status=False)[0]) * columns.mT * rows.mT
    return [u, v, jnp.all(sizes * jnp.finfo(a.dtype).eps < 1, axis=(-2, -1), keepdims=True)]


def _argmax(row: Array) -> Array:
    return jnp.expand_dims(lax.argmax(row, row.ndim - 1, jnp.int32), -1)


def _scales(a: Array, axis: int) -> Array:
    """Of the rows or columns. One that is zero takes the least of the others, or 1."""
    is_zero = jnp.all(a == 0, axis, keepdims=True)
    scales = jnp.where(is_zero, jnp.inf, scale_of(a, axis))
    least = jnp.min(scales, axis=(-2, -1), keepdims=True)
    return jnp.where(is_zero, jnp.where(least == jnp.inf, 1, least), scales)


def _noise_like(a: Array) -> Array:
    """One matrix with no pattern, well above the rounding of entries near 1."""
    info = jnp.finfo(a.dtype)
    index = (indices_like(a) + 1).astype(info.dtype)
    noise = jnp.sin(index.mT * (index + 0.5) + index**2) * float(info.eps) ** (2 / 3)
    return jnp.asarray(noise, a.dtype)


def _adjugate_in_jax(a: Array) -> Arrays:
    """adj(A) = det(A) A^-1, or, where that fails, det(P) adj(U) L^-1 P."""
    if a.shape[-1] == 0:
        return [a]
    quick = det_p(a)[0][..., None, None] * inv_p(a, status=False)[0]
    is_finite = jnp.all(jnp.isfinite(quick), axis=(-2, -1), keepdims=True)

    def retry() -> Array:
        lu, pivots, permutation = lax.linalg.lu(a)
        identity = jnp.broadcast_to(identity_like(a), a.shape)
        right = solve_lower(lu, take_rows(identity, permutation), 0)
        left = _triangular_adjugate(upper_triangle(lu)) * parity(pivots, a)[..., None, None]
        return jnp.where(is_finite, quick, dot(left, right))

    return [lax.cond(jnp.all(is_finite), lambda: quick, retry)]


def _triangular_adjugate(upper: Array) -> Array:
    """Grows the adjugate by a row and a column at a time, with no division."""

    def extend(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        adjugate, determinant = state
        column = lax.dynamic_index_in_dim(upper, k, axis=-1)
        pivot = lax.dynamic_index_in_dim(column, k, axis=-2)
        border = -dot(adjugate, column)
        border = lax.dynamic_update_index_in_dim(border, determinant, k, axis=-2)
        grown = lax.dynamic_update_index_in_dim(adjugate * pivot, border, k, axis=-1)
        return grown, determinant * pivot

    start = jnp.zeros_like(upper), jnp.ones_like(upper[..., :1, :1])
    adjugate: Array = lax.fori_loop(0, upper.shape[-1], extend, start)[0]
    return adjugate


adjugate_p = define("adjugate", _adjugate_in_jax)
adjugate_p.define_jvp(_adjugate_jvp)
det_p.define_jvp(_det_jvp)

_shifts = Operation(
    name="regularising_shifts",
    signature=Signature.parse(f"(n,n)->(n,{_SHIFTS}),({_SHIFTS},n),(1,1)"),
    result_dtypes=lambda dtype, **_: [dtype, dtype, np.bool_],
    fallback=_find_shifts,
)
