"""Derivatives of QR, eigh and the SVD, written in Shoal's operations so that every order exists.

A unitary Q moves as dQ = Q W with W skew-Hermitian, and in a tall Q also out of its own span.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from shoal.linalg import _cholesky_operations as cholesky_ops
from shoal.linalg import _lu_operations as lu_ops
from shoal.linalg import _orthogonal_operations as ops
from shoal.linalg._hermitian_tangent import hermitian_tangent
from shoal.linalg._matrices import (
    Trans,
    adjoint,
    identity_like,
    lower_triangle,
    reciprocal_or_zero,
    upper_triangle,
)
from shoal.linalg._phases import phase_drift
from shoal.linalg._product import column_products, product
from shoal.linalg._repeated_values import all_needed, is_repeated, mark_undefined
from shoal.linalg._solve_rules import Arrays, Jvp, Tangents

# From complex vectors and their tangents, a row of the multiples of each to take from its tangent.
Drift = Callable[[jax.Array, jax.Array], jax.Array]


def define() -> None:
    ops.qr.define_jvp(_qr_jvp)
    ops.qr_triangle.define_jvp(_qr_triangle_jvp)
    ops.eigh.define_jvp(_eigh_jvp)
    ops.eigvalsh.define_jvp(_eigvalsh_jvp)
    ops.svd.define_jvp(_svd_jvp)
    ops.svdvals.define_jvp(_svdvals_jvp)


def _qr_jvp(primals: Arrays, tangents: Tangents, *, full: bool) -> Jvp:
    """Q^H dA R^-1 = W + dR R^-1. The last term is upper triangular, with a real diagonal."""
    (a,), (d_a,) = primals, tangents
    whole_q, whole_r = results = ops.qr(a, full=full)
    m, n = a.shape[-2:]
    rank = jax.core.min_dim(m, n)
    q, r = whole_q[..., :rank], whole_r[..., :rank, :]

    options = {"upper": True, "unit_diagonal": False, "trans": int(Trans.TRANSPOSE)}
    (y,) = cholesky_ops.solve_triangular(r[..., :rank], d_a[..., :rank].mT, by_rows=True, **options)
    # XLA would otherwise apply the masks below again for each term of a product.
    c = jax.lax.optimization_barrier(product(adjoint(q), y.mT))
    below = lower_triangle(c) + c * identity_like(c) / 2
    turn = below - adjoint(below)
    d_q = product(q, turn) if rank == m else y.mT + product(q, turn - c)
    d_r = product(c - turn, r) if rank == n else product(adjoint(q), d_a) - product(turn, r)
    d_r = upper_triangle(d_r)
    if whole_q.shape[-1] != rank:
        d_q = jnp.concatenate([d_q, _complement_tangent(q, d_q)], axis=-1)
        d_r = jnp.pad(d_r, [*[(0, 0)] * (a.ndim - 2), (0, m - n), (0, 0)])
    return results, [d_q, d_r]


def _complement_tangent(q: jax.Array, d_q: jax.Array) -> jax.Array:
    """For the columns that complete a tall Q.

    Reflections make the whole factor I - Y T Y^H. With S = Q - I split into its top square and the
    rest, that puts the other columns at I + S Z, where Z = S_top^-H S_rest^H.
    """
    m, n = q.shape[-2:]
    s = q - jax.lax.expand_dims(jnp.eye(m, n, dtype=q.dtype), range(q.ndim - 2))

    def solve(b: jax.Array) -> jax.Array:
        return lu_ops.solve(s[..., :n, :], b, trans=int(Trans.ADJOINT), status=False)[0]

    z = solve(adjoint(s[..., n:, :]))
    d_z = solve(adjoint(d_q[..., n:, :]) - product(adjoint(d_q[..., :n, :]), z))
    return product(d_q, z) + product(s, d_z)


def _qr_triangle_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    results, derivatives = _qr_jvp(primals, tangents, full=False)
    return results[1:], derivatives[1:]


def _eigh_jvp(primals: Arrays, tangents: Tangents, *, source: int) -> Jvp:
    results = ops.eigh(*primals, source=source)
    return results, eigh_tangents(results, hermitian_tangent(tangents[0], source), phase_drift)


def eigh_tangents(results: Arrays, d_a: jax.Array, drift_of: Drift | None) -> Arrays:
    """V^H dA V = dw + W w - w W. Without `drift_of`, W has a zero diagonal."""
    w, v = results
    is_undefined = is_repeated(w)
    v = all_needed(v, is_undefined)
    moved = product(d_a, v)
    turn = product(adjoint(v), moved) * _reciprocal_gaps(w).astype(v.dtype)
    d_w, turn = mark_undefined(is_undefined, _real_column_products(v, moved), turn)
    d_v = product(v, turn)
    if drift_of and jnp.iscomplexobj(v):
        d_v -= v * drift_of(v, d_v)
    return [d_w, d_v]


def _eigvalsh_jvp(primals: Arrays, tangents: Tangents, *, source: int) -> Jvp:
    w, v = ops.eigh(*primals, source=source)
    v = all_needed(v, is_repeated(w))
    return [w], [_real_column_products(v, product(hermitian_tangent(tangents[0], source), v))]


def _svd_jvp(primals: Arrays, tangents: Tangents, *, full: bool) -> Jvp:
    (a,), (d_a,) = primals, tangents
    m, n = a.shape[-2:]
    if full and m != n:
        raise NotImplementedError(
            f"shoal.linalg.svd has no derivative for the full factors of a {m} x {n} matrix, which "
            "are not unique. Pass full_matrices=False."
        )
    results = ops.svd(a, full=full)
    return results, svd_tangents(results, d_a, phase_drift)


def svd_tangents(results: Arrays, d_a: jax.Array, drift_of: Drift) -> Arrays:
    """P = U^H dA V = ds + W_u s - s W_v. P + P^H gives W_u + W_v, and P - P^H their difference."""
    s, (m, n), dtype = results[1], d_a.shape[-2:], d_a.dtype
    (u, is_u_undefined), (v, is_v_undefined) = _singular_vectors(results)
    moved = product(d_a, v)
    p = product(adjoint(u), moved)
    common = (p + adjoint(p)) * (_reciprocal_gaps(s) / 2).astype(dtype)
    sums = s[..., None, :] + s[..., None]
    opposed = (p - adjoint(p)) * (reciprocal_or_zero(sums) / 2).astype(dtype)
    d_u, d_v = product(u, common + opposed), product(v, common - opposed)

    over_s = reciprocal_or_zero(s).astype(dtype)[..., None, :]
    if m != s.shape[-1]:
        d_u += (moved - product(u, p)) * over_s
    if n != s.shape[-1]:
        d_v += (product(adjoint(d_a), u) - product(v, adjoint(p))) * over_s
    if jnp.iscomplexobj(v):
        drift = drift_of(v, d_v)
        d_u, d_v = d_u - u * drift, d_v - v * drift
    d_s, d_u = mark_undefined(is_u_undefined, _real_column_products(u, moved), d_u)
    d_s, d_v = mark_undefined(is_v_undefined, d_s, d_v)
    return [d_u, d_s, adjoint(d_v)]


def _svdvals_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    results = ops.svd(*primals, full=False)
    return [results[1]], [singular_value_tangents(results, tangents[0])]


def singular_value_tangents(results: Arrays, d_a: jax.Array) -> jax.Array:
    (u, _), (v, _) = _singular_vectors(results)
    return _real_column_products(u, product(d_a, v))


def _singular_vectors(results: Arrays) -> list[tuple[jax.Array, jax.Array]]:
    """U and V, each with which of its columns have no derivative.

    On the longer side, a zero value is repeated by the vectors that a thin SVD leaves out.
    """
    u, s, vh = results
    repeats = is_repeated(s)
    sides = [
        (x, repeats if x.shape[-2] == s.shape[-1] else repeats | (s == 0)) for x in (u, adjoint(vh))
    ]
    return [(all_needed(x, is_undefined), is_undefined) for x, is_undefined in sides]


def _real_column_products(x: jax.Array, y: jax.Array) -> jax.Array:
    return column_products(jnp.conj(x), y).real


def _reciprocal_gaps(values: jax.Array) -> jax.Array:
    """1 / (values[j] - values[i]) at (i, j), and 0 where they are equal."""
    return reciprocal_or_zero(values[..., None, :] - values[..., None])
