"""The QR factorization by Householder reflections.

A unitary Q moves as dQ = Q W with W skew-Hermitian, and in a tall Q also out of its own span.
"""

from functools import partial
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from shoal._compat import QRResult
from shoal._primitive import Arrays, Formula, Jvp, Signature, Tangents
from shoal._primitive.routing import is_intercepted
from shoal.linalg import _arguments as check
from shoal.linalg._guards import made_finite, nan_unless
from shoal.linalg._lu import solve_p
from shoal.linalg._matmul import product
from shoal.linalg._matrices import (
    Trans,
    adjoint,
    divided,
    extend_columns,
    identity_like,
    lower_triangle,
    scale_of,
    upper_triangle,
)
from shoal.linalg._operations import define, is_small
from shoal.linalg._pullbacks import Derivative
from shoal.linalg._reflectors import find_reflectors
from shoal.linalg._triangular import solve_triangular_p

_product = partial(product, fused_terms=8)


@overload
def qr(a: ArrayLike, mode: Literal["r"]) -> Array: ...


@overload
def qr(a: ArrayLike, mode: Literal["reduced", "complete", "raw", "full"] = ...) -> QRResult: ...


def qr(a: ArrayLike, mode: str = "reduced") -> Array | QRResult:
    """The factorization a = Q R by Householder reflections, as `jax.numpy.linalg.qr`.

    Args:
        a: Matrices of shape `(..., m, n)`.
        mode: "reduced" gives Q min(m, n) columns, and "complete" gives it m. "r" returns R alone.
            "raw" returns LAPACK's packed reflectors, transposed, and their weights.

    Returns:
        `(Q, R)`, with LAPACK's signs. A matrix that is not finite gives NaN.
    """
    check.require_arrays("qr", a)
    check.require_one_of("qr", ("reduced", "complete", "r", "raw", "full"), mode=mode)
    results: Array | QRResult = _qr(a, mode)
    return results


@partial(jax.jit, static_argnums=1)
def _qr(a: Any, mode: str) -> Array | QRResult:
    (a,) = check.as_matrices("qr", a)
    if mode == "r":
        return qr_triangle_p(a)[0]
    if mode == "raw":
        packed, taus = qr_reflectors_p(a)
        return QRResult(packed.mT, taus)
    return QRResult(*qr_p(a, full=mode == "complete"))


def _qr_jvp(primals: Arrays, tangents: Tangents, *, full: bool) -> Jvp:
    (a,), (d_a,) = primals, tangents
    results = qr_p(a, full=full)
    return results, (qr_derivative if has_pullback(a, full) else _qr_tangents)(results, d_a)


def has_pullback(a: Array, full: bool) -> bool:
    """Whether R is square, and small enough for `qr_derivative`."""
    m, n = a.shape[-2:]
    return is_small(m, n) and (m == n or (m > n and not full))


def _qr_tangents(results: Arrays, d_a: Array) -> Arrays:
    """Q^H dA R^-1 = W + dR R^-1. The last term is upper triangular, with a real diagonal."""
    whole_q, whole_r = results
    m, n = d_a.shape[-2:]
    rank = jax.core.min_dim(m, n)
    q, r = whole_q[..., :rank], whole_r[..., :rank, :]

    options = {"upper": True, "unit_diagonal": False, "trans": int(Trans.TRANSPOSE)}
    (y,) = solve_triangular_p(r[..., :rank], d_a[..., :rank].mT, by_rows=True, **options)
    # XLA would otherwise apply the masks below again for each term of a product.
    (c,) = _barrier(_product(q, y.mT, adjoint_a=True))
    below = lower_triangle(c) + c * identity_like(c) / 2
    skew = below - adjoint(below)
    d_q = _product(q, skew) if rank == m else y.mT + _product(q, skew - c)
    d_r = (
        _product(c - skew, r) if rank == n else _product(q, d_a, adjoint_a=True) - _product(skew, r)
    )
    d_r = upper_triangle(d_r)
    if whole_q.shape[-1] != rank:
        d_q = jnp.concatenate([d_q, _complement_tangent(q, d_q)], axis=-1)
        d_r = jnp.pad(d_r, [*[(0, 0)] * (d_a.ndim - 2), (0, m - n), (0, 0)])
    return [d_q, d_r]


def _complement_tangent(q: Array, d_q: Array) -> Array:
    """For the columns that complete a tall Q.

    Reflections make the whole factor I - Y T Y^H. With S = Q - I split into its top square and the
    rest, that puts the other columns at I + S Z, where Z = S_top^-H S_rest^H.
    """
    m, n = q.shape[-2:]
    s = q - jax.lax.expand_dims(jnp.eye(m, n, dtype=q.dtype), range(q.ndim - 2))

    def solve(b: Array) -> Array:
        return solve_p(s[..., :n, :], b, trans=int(Trans.ADJOINT), status=False)[0]

    z = solve(adjoint(s[..., n:, :]))
    d_z = solve(adjoint(d_q[..., n:, :]) - _product(d_q[..., :n, :], z, adjoint_a=True))
    return _product(d_q, z) + _product(s, d_z)


def _qr_triangle_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    results, derivatives = _qr_jvp(primals, tangents, full=False)
    return results[1:], derivatives[1:]


def _qr_in_jax(a: Array, *, full: bool) -> Arrays:
    if 0 in a.shape or is_intercepted():
        return list(lax.linalg.qr(a, full_matrices=full))
    a, is_finite = made_finite(a)
    packed, taus = _reflect(a)
    count = a.shape[-2] if full else taus.shape[-1]
    q = lax.linalg.householder_product(
        extend_columns(packed[..., : taus.shape[-1]], count, 0), taus
    )
    q, r = nan_unless(is_finite, [q, packed[..., :count, :]])
    return [q, upper_triangle(r)]


def _qr_triangle_in_jax(a: Array) -> Arrays:
    return _qr_in_jax(a, full=False)[1:]


def _qr_reflectors_in_jax(a: Array) -> Arrays:
    a, is_finite = made_finite(a)
    return nan_unless(is_finite, _reflect(a))


def _apply_reflectors_in_jax(a: Array, taus: Array, b: Array, *, adjoint: bool) -> Arrays:
    return [lax.linalg.ormqr(a, taus, b, transpose=adjoint)]


def _reflect(a: Array) -> Arrays:
    scales = scale_of(a, -2)
    packed, taus = find_reflectors(divided(a, scales))
    return [lower_triangle(packed) + upper_triangle(packed * scales.astype(a.dtype)), taus]


# Transposed in JAX 0.10, a plain barrier turns a symbolic zero into an array. The rule's solve
# would then run beside the pullback.
_barrier = Formula(
    name="barrier",
    signature=Signature.parse("(m,n)->(m,n)"),
    result_dtypes=lambda dtype, **_: [dtype],
    fallback=lambda x: [lax.optimization_barrier(x)],
)
_barrier.define_jvp(lambda x, d_x: (_barrier(*x), _barrier(*d_x)))
_barrier.define_transpose(lambda cotangent, _: _barrier(cotangent))

qr_p = define("qr", _qr_in_jax)
qr_p.define_jvp(_qr_jvp)
qr_derivative = Derivative("qr", _qr_tangents)

qr_triangle_p = define("qr_triangle", _qr_triangle_in_jax)
qr_triangle_p.define_jvp(_qr_triangle_jvp)

qr_reflectors_p = define("qr_reflectors", _qr_reflectors_in_jax)

apply_reflectors_p = define("apply_reflectors", _apply_reflectors_in_jax)
