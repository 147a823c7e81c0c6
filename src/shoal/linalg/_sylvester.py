"""Sylvester's equation, by the method of Bartels and Stewart."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad
from jax.typing import ArrayLike

from shoal._primitive import Arrays, Jvp, Tangents
from shoal._primitive.sharding import unbroadcast
from shoal.linalg import _arguments as check
from shoal.linalg._matmul import product
from shoal.linalg._matrices import diagonal, identity_like, substitute
from shoal.linalg._operations import define
from shoal.linalg._products_in_jax import dot
from shoal.linalg._schur import from_basis, to_basis, triangularise
from shoal.linalg._solve_rules import residual


def solve_sylvester(
    A: ArrayLike, B: ArrayLike, C: ArrayLike, *, method: str = "schur", tol: float = 1e-8
) -> Array:
    """Solves A X + X B = C, as `jax.scipy.linalg.solve_sylvester`.

    Args:
        A: Matrices of shape `(..., m, m)`.
        B: Matrices of shape `(..., n, n)`.
        C: Matrices of shape `(..., m, n)`.
        method: "schur" or "eigen". Both use the Schur form, which is the more accurate.
        tol: X is NaN if the sum of an eigenvalue of A and one of B is nearer to zero than this.
    """
    check.require_one_of("solve_sylvester", ("schur", "eigen"), method=method)
    x: Array = _solve_sylvester(A, B, C, tol)
    return x


@jax.jit
def _solve_sylvester(left: Any, right: Any, constant: Any, tol: Any) -> Array:
    c, a, b = check.as_matrices("solve_sylvester", constant, left, right)
    m, n = c.shape[-2:]
    if a.shape[-2:] != (m, m) or b.shape[-2:] != (n, n):
        raise ValueError(
            "shoal.linalg.solve_sylvester needs shapes (..., m, m), (..., n, n) and (..., m, n), "
            f"got {a.shape}, {b.shape} and {c.shape}"
        )
    check.require_broadcast("solve_sylvester", A=a.shape[:-2], B=b.shape[:-2], C=c.shape[:-2])
    return by_schur_forms(a, b, c, tol)


def by_schur_forms(a: Array, b: Array, c: Array, tol: Any) -> Array:
    c, a, b = triangular_sylvester_p.align([c, a, b])
    (s, u), (t, v) = triangularise(a), triangularise(b)
    x = from_basis(u, triangular_sylvester_p(to_basis(u, c, v), s, t)[0], v)
    sums = jnp.abs(lax.stop_gradient(diagonal(s)[..., None] + diagonal(t)[..., None, :]))
    is_singular = jnp.any(sums < jnp.asarray(tol, sums.dtype), axis=(-2, -1), keepdims=True)
    # A factor, so that its derivatives are NaN too.
    unit = jnp.where(is_singular, jnp.nan, 1).astype(c.dtype)
    return (x if jnp.iscomplexobj(c) else x.real) * unit


def _jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    """A dX + dX B = dC - dA X - X dB."""
    (_, a, b), (d_c, d_a, d_b) = primals, tangents
    (x,) = triangular_sylvester_p(*primals)
    rest = residual(d_a, x, d_c)
    if d_b is not None:
        rest = -product(x, d_b) if rest is None else rest - product(x, d_b)
    return [x], triangular_sylvester_p(rest, a, b)


def _transpose(cotangent: Array, c: Any, a: Any, b: Any) -> Tangents:
    if ad.is_undefined_primal(a) or ad.is_undefined_primal(b):
        raise TypeError("shoal.linalg.solve_sylvester is linear in C alone")
    return [unbroadcast(triangular_sylvester_p(cotangent.mT, b, a)[0].mT, c.aval), None, None]


def _by_columns(c: Array, a: Array, b: Array) -> Arrays:
    if 0 in c.shape:
        return [c]

    def solve_column(j: Array, x: Array) -> Array:
        of_b, of_c = (lax.dynamic_index_in_dim(each, j, -1) for each in (b, c))
        moved = a + identity_like(a) * lax.dynamic_index_in_dim(of_b, j, -2)
        column = substitute(moved, of_c - dot(x, of_b), upper=True, trans=0)
        solved: Array = lax.dynamic_update_index_in_dim(x, column, j, -1)
        return solved

    return [lax.fori_loop(0, c.shape[-1], solve_column, jnp.zeros_like(c))]


triangular_sylvester_p = define("triangular_sylvester", _by_columns)
triangular_sylvester_p.define_jvp(_jvp)
triangular_sylvester_p.define_transpose(_transpose)
