"""The singular value decomposition.

Its factors move as dU = U W_u and dV = V W_v with each W skew-Hermitian, and a tall factor also
out of its own span. JAX's singular values can be negative zeros, so the fallbacks take their size.
"""

from functools import partial
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from shoal._compat import SVDResult
from shoal._primitive import Arrays, Jvp, Tangents
from shoal.linalg import _arguments as check
from shoal.linalg import _matrices
from shoal.linalg._guards import least_scale, made_finite, nan_unless
from shoal.linalg._matmul import product
from shoal.linalg._matrices import (
    Uplo,
    adjoint,
    divided,
    extend_columns,
    identity_like,
    reciprocal_or_zero,
)
from shoal.linalg._operations import define
from shoal.linalg._phases import conventional_phases, phase_drift
from shoal.linalg._repeated_values import all_needed, is_repeated, mark_undefined
from shoal.linalg._spectral import Drift, real_column_products, reciprocal_gaps

_product = partial(product, fused_terms=8)


@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = ...,
    compute_uv: Literal[True] = ...,
    hermitian: bool = ...,
    subset_by_index: tuple[int, int] | None = ...,
) -> SVDResult: ...


@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = ...,
    compute_uv: bool = ...,
    hermitian: bool = ...,
    subset_by_index: tuple[int, int] | None = ...,
) -> Array | SVDResult: ...


def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    subset_by_index: tuple[int, int] | None = None,
) -> Array | SVDResult:
    """The singular value decomposition a = U diag(S) Vh, as `jax.numpy.linalg.svd`.

    Args:
        a: Matrices of shape `(..., m, n)`.
        full_matrices: Whether U and Vh are square. If not, they have min(m, n) vectors.
        compute_uv: Whether to return U and Vh too.
        hermitian: Whether to decompose (a + aᴴ) / 2.
        subset_by_index: A range of the values to return. Any but the whole is left to JAX.

    Returns:
        `(U, S, Vh)`, or S alone, which descends. A matrix that is not finite gives NaN.
    """
    check.require_arrays("svd", a)
    flags = (
        check.as_flag("svd", full_matrices=full_matrices),
        check.as_flag("svd", compute_uv=compute_uv),
        check.as_flag("svd", hermitian=hermitian),
    )
    if subset_by_index not in (None, (0, min(jnp.shape(a)[-2:], default=0))):
        return jnp.linalg.svd(a, *flags, subset_by_index)
    results: Array | SVDResult = _svd(a, "svd", *flags)
    return results


def svdvals(x: ArrayLike, /) -> Array:
    """The singular values of `svd` alone, as `jax.numpy.linalg.svdvals`."""
    check.require_arrays("svdvals", x)
    values: Array = _svd(x, "svdvals", False, False, False)
    return values


@partial(jax.jit, static_argnums=(1, 2, 3, 4))
def _svd(
    a: Any, function: str, full: bool, has_vectors: bool, is_hermitian: bool
) -> Array | SVDResult:
    (a,) = (check.as_square if is_hermitian else check.as_matrices)(function, a)
    if is_hermitian:
        a = _matrices.hermitian(a, Uplo.MEAN)
    return SVDResult(*svd_p(a, full=full)) if has_vectors else svdvals_p(a)[0]


def _svd_jvp(primals: Arrays, tangents: Tangents, *, full: bool) -> Jvp:
    (a,), (d_a,) = primals, tangents
    m, n = a.shape[-2:]
    if full and m != n:
        raise NotImplementedError(
            f"shoal.linalg.svd has no derivative for the full factors of a {m} x {n} matrix, which "
            "are not unique. Pass full_matrices=False."
        )
    results = svd_p(a, full=full)
    return results, svd_tangents(results, d_a, phase_drift)


def svd_tangents(results: Arrays, d_a: Array, drift_of: Drift) -> Arrays:
    """P = U^H dA V = ds + W_u s - s W_v. P + P^H gives W_u + W_v, and P - P^H their difference."""
    s, (m, n), dtype = results[1], d_a.shape[-2:], d_a.dtype
    (u, is_u_undefined), (v, is_v_undefined) = _singular_vectors(results)
    moved = _product(d_a, v)
    p = _product(u, moved, adjoint_a=True)
    common = (p + adjoint(p)) * (reciprocal_gaps(s) / 2).astype(dtype)
    sums = s[..., None, :] + s[..., None]
    opposed = (p - adjoint(p)) * (reciprocal_or_zero(sums) / 2).astype(dtype)
    d_u, d_v = _product(u, common + opposed), _product(v, common - opposed)

    over_s = reciprocal_or_zero(s).astype(dtype)[..., None, :]
    if m != s.shape[-1]:
        d_u += (moved - _product(u, p)) * over_s
    if n != s.shape[-1]:
        d_v += (_product(d_a, u, adjoint_a=True) - _product(v, p, adjoint_b=True)) * over_s
    if jnp.iscomplexobj(v):
        drift = drift_of(v, d_v)
        d_u, d_v = d_u - u * drift, d_v - v * drift
    d_s, d_u = mark_undefined(is_u_undefined, real_column_products(u, moved), d_u)
    d_s, d_v = mark_undefined(is_v_undefined, d_s, d_v)
    return [d_u, d_s, adjoint(d_v)]


def _svdvals_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    results = svd_p(*primals, full=False)
    return [results[1]], [singular_value_tangents(results, tangents[0])]


def singular_value_tangents(results: Arrays, d_a: Array) -> Array:
    (u, _), (v, _) = _singular_vectors(results)
    return real_column_products(u, _product(d_a, v))


def _singular_vectors(results: Arrays) -> list[tuple[Array, Array]]:
    """U and V, each with which of its columns have no derivative.

    On the longer side, a zero value is repeated by the vectors that a thin SVD leaves out.
    """
    u, s, vh = results
    repeats = is_repeated(s)
    sides = [
        (x, repeats if x.shape[-2] == s.shape[-1] else repeats | (s == 0)) for x in (u, adjoint(vh))
    ]
    return [(all_needed(x, is_undefined), is_undefined) for x, is_undefined in sides]


def _svd_in_jax(a: Array, *, full: bool) -> Arrays:
    a, is_finite = made_finite(a)
    scale = least_scale(a)
    u, s, vh = lax.linalg.svd(divided(a, scale), full_matrices=full)
    if (rank := s.shape[-1]) != 0:
        u, vh = lax.platform_dependent(u, vh, cpu=lambda *found: found, default=_orthonormalised)
        phases = conventional_phases(vh[..., :rank, :].mT)
        u *= extend_columns(jnp.conj(phases), u.shape[-1], 1)
        vh *= extend_columns(phases, vh.shape[-2], 1).mT
    return nan_unless(is_finite, [u, jnp.abs(s) * scale[..., 0], vh])


def _svdvals_in_jax(a: Array) -> Arrays:
    a, is_finite = made_finite(a)
    scale = least_scale(a)
    s = lax.linalg.svd(divided(a, scale), compute_uv=False)
    return nan_unless(is_finite, [jnp.abs(s) * scale[..., 0]])


def _orthonormalised(u: Array, vh: Array) -> tuple[Array, Array]:
    """One Newton-Schulz step, since a GPU's Jacobi method can fail LAPACK's test without it."""

    def step(q: Array) -> Array:
        gram = _product(q, q, adjoint_a=True)
        return q - _product(q, gram - identity_like(gram)) / 2

    return step(u), step(vh.mT).mT


svd_p = define("svd", _svd_in_jax)
svd_p.define_jvp(_svd_jvp)

svdvals_p = define("svdvals", _svdvals_in_jax)
svdvals_p.define_jvp(_svdvals_jvp)
