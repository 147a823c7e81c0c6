"""The Cholesky factorization, and the solves that use it."""

from functools import partial
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from shoal._primitive import Arrays, Jvp, Tangents
from shoal.linalg import _arguments as check
from shoal.linalg._hermitian_tangent import hermitian_tangent
from shoal.linalg._matmul import triangular_product
from shoal.linalg._matrices import (
    Trans,
    Uplo,
    adjoint,
    hermitian,
    identity_like,
    substitute,
    transposed,
    triangle,
)
from shoal.linalg._operations import define
from shoal.linalg._pullbacks import Derivative
from shoal.linalg._solve_rules import define_transpose, is_worth_keeping_factors, residual
from shoal.linalg._triangular import solve_triangular_jvp, solve_triangular_p


@overload
def cholesky(
    a: ArrayLike,
    *,
    upper: bool = ...,
    symmetrize_input: bool = ...,
    return_info: Literal[False] = ...,
) -> Array: ...


@overload
def cholesky(
    a: ArrayLike, *, upper: bool = ..., symmetrize_input: bool = ..., return_info: Literal[True]
) -> tuple[Array, Array]: ...


def cholesky(
    a: ArrayLike, *, upper: bool = False, symmetrize_input: bool = True, return_info: bool = False
) -> Array | tuple[Array, Array]:
    """The Cholesky factorization a = L Lᴴ, as `jax.numpy.linalg.cholesky`.

    Args:
        a: Positive definite matrices of shape `(..., n, n)`.
        upper: Whether to return Lᴴ in place of L.
        symmetrize_input: Whether to factor (a + aᴴ) / 2. If not, only the lower triangle is read.
        return_info: Whether to return each matrix's status too.

    Returns:
        The factor, or `(factor, info)`. `info` is 0, or the first pivot that is not positive,
        counted from 1, and then the factor's triangle is NaN.
    """
    check.require_arrays("cholesky", a)
    is_mean = check.as_flag("cholesky", symmetrize_input=symmetrize_input)
    source = Uplo.MEAN if is_mean else Uplo.LOWER
    upper = check.as_flag("cholesky", upper=upper)
    return check.unless_alone(_factor(a, "cholesky", source, upper, bool(return_info)))


def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The Cholesky factorization for `cho_solve`, as `jax.scipy.linalg.cho_factor`.

    Args:
        a: Positive definite matrices of shape `(..., n, n)`.
        lower: Whether the lower triangle is read and returned, and not the upper.
        overwrite_a: Ignored, as in JAX.
        check_finite: Ignored, as in JAX.

    Returns:
        `(factor, lower)`. The factor's triangle is NaN if the matrix is not positive definite.
    """
    upper = not check.as_flag("cho_factor", lower=lower)
    return _factor(a, "cho_factor", uplo_of(upper), upper, False)[0], lower


def cho_solve(
    c_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solves linear systems from their Cholesky factors, as `jax.scipy.linalg.cho_solve`.

    Args:
        c_and_lower: What `cho_factor` returned. Only the factor's triangle is read.
        b: One vector of shape `(n,)`, or matrices of shape `(..., n, k)`.
        overwrite_b: Ignored, as in JAX.
        check_finite: Ignored, as in JAX.
    """
    factor, lower = check.as_pair("cho_solve", "(factor, lower)", c_and_lower)
    x: Array = _cho_solve(factor, b, not check.as_flag("cho_solve", lower=lower))
    return x


def uplo_of(upper: bool) -> Uplo:
    return Uplo.UPPER if upper else Uplo.LOWER


def cholesky_trsms(upper: bool) -> tuple[Trans, Trans]:
    """The forms of a factor to solve with, in turn."""
    return (Trans.ADJOINT, Trans.NONE) if upper else (Trans.NONE, Trans.ADJOINT)


@partial(jax.jit, static_argnums=(1, 2, 3, 4))
def _factor(a: Any, function: str, source: Uplo, upper: bool, status: bool) -> list[Array]:
    (a,) = check.as_square(function, a)
    return list(cholesky_p(a, source=int(source), upper=upper, status=status))


@partial(jax.jit, static_argnums=2)
def _cho_solve(factor: Any, b: Any, upper: bool) -> Array:
    return check.solve_by("cho_solve", partial(cho_solve_p, upper=upper), factor, b)[0]


def _cholesky_jvp(primals: Arrays, tangents: Tangents, **params: Any) -> Jvp:
    """`trusts_tangent` takes dA as Hermitian, and does not make it so from the triangle read."""
    results = cholesky_p(*primals, **params)
    (d_a,), upper, source = tangents, params["upper"], params["source"]
    if source == Uplo.MEAN or not params.get("trusts_tangent"):
        return results, cholesky_derivative(results[:1], d_a, source=source, upper=upper)
    d_a = adjoint(d_a) if upper != (source == Uplo.UPPER) else d_a
    return results, [_factor_tangent(results[0], d_a, upper)]


def _cholesky_tangents(results: Arrays, d_a: Array, *, source: int, upper: bool) -> Arrays:
    return [_factor_tangent(results[0], hermitian_tangent(d_a, source), upper)]


def _factor_tangent(factor: Array, d_a: Array, upper: bool) -> Array:
    """With F = L^-1 dA L^-H, dL is L times F's lower triangle with its diagonal halved."""
    options = {"upper": upper, "unit_diagonal": False}
    left, right = cholesky_trsms(upper)
    (f,) = solve_triangular_p(factor, d_a, trans=int(left), by_rows=False, **options)
    f = solve_triangular_p(factor, f.mT, trans=transposed(right), by_rows=True, **options)[0].mT
    f = triangle(f, upper=upper, diagonal=True) * (1 - identity_like(f) / 2)
    d_factor = triangular_product(f, factor) if upper else triangular_product(factor, f)
    # The zeros are constants, so reverse mode must drop their cotangents, which may be infinite.
    return triangle(d_factor, upper=upper, diagonal=True)


def _cho_solve_jvp(primals: Arrays, tangents: Tangents, *, upper: bool) -> Jvp:
    (factor, x), (d_factor, d_x) = primals, tangents
    if d_factor is None:
        return cho_solve_p(factor, x, upper=upper), cho_solve_p(factor, d_x, upper=upper)
    for trans in cholesky_trsms(upper):
        (x,), (d_x,) = solve_triangular_jvp(
            (factor, x),
            (d_factor, d_x),
            upper=upper,
            trans=int(trans),
            unit_diagonal=False,
            by_rows=False,
        )
    return [x], [d_x]


def _solve_pos_jvp(primals: Arrays, tangents: Tangents, *, source: int, status: bool) -> Jvp:
    """As in JAX, the whole of dA counts, though one triangle of A is read."""
    (a, b), (d_a, d_b) = primals, tangents
    results = solve_pos_p(a, b, source=source, status=status)
    solve = partial(solve_pos_p, a, source=source, status=False)
    if is_worth_keeping_factors(a):
        (factor,) = cholesky_p(a, source=source, upper=True, status=False)
        solve = partial(cho_solve_p, factor, upper=True)
        results = [*solve(b), *results[1:]]
    return results, solve(residual(d_a, results[0], d_b))


def _cholesky_in_jax(a: Array, *, source: int, upper: bool, status: bool, **_: object) -> Arrays:
    if source != Uplo.LOWER:
        a = adjoint(a) if source == Uplo.UPPER else hermitian(a, source)
    factor = lax.linalg.cholesky(a, symmetrize_input=False) if a.shape[-1] != 0 else a
    # JAX's solvers do not all count a NaN pivot as a failure.
    has_failed = jnp.any(jnp.isnan(factor[..., -1:, -1:]), axis=(-2, -1))
    factor = jnp.where(has_failed[..., None, None], jnp.nan, factor)
    factor = triangle(adjoint(factor) if upper else factor, upper=upper, diagonal=True)
    return [factor, _status_of(a, has_failed)] if status else [factor]


def _cho_solve_in_jax(factor: Array, b: Array, *, upper: bool) -> Arrays:
    for trans in cholesky_trsms(upper):
        b = substitute(factor, b, upper=upper, trans=trans)
    return [b]


def _solve_pos_in_jax(a: Array, b: Array, *, source: int, status: bool) -> Arrays:
    factor, *info = _cholesky_in_jax(a, source=source, upper=False, status=status)
    return [*_cho_solve_in_jax(factor, b, upper=False), *info]


def _status_of(a: Array, has_failed: Array) -> Array:
    """JAX drops LAPACK's status, so after a failure this eliminates again to find the pivot."""
    n = a.shape[-1]
    zeros = jnp.zeros_like(has_failed, jnp.int32)

    def eliminate(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        rest, status = state
        column = lax.dynamic_index_in_dim(rest, k, axis=-1)
        pivot = lax.dynamic_index_in_dim(column, k, axis=-2).real
        is_first_failure = (status == 0) & ~(pivot[..., 0, 0] > 0)
        column = column / jnp.sqrt(pivot).astype(a.dtype)
        return rest - column * adjoint(column), jnp.where(is_first_failure, k + 1, status)

    def search() -> Array:
        status = lax.fori_loop(jnp.int32(0), jnp.int32(n), eliminate, (a, zeros))[1]
        # Rounding may have failed one elimination and spared the other.
        return jnp.where(has_failed, jnp.where(status == 0, n, status), 0)

    found: Array = zeros if n == 0 else lax.cond(jnp.any(has_failed), search, lambda: zeros)
    return found


cholesky_p = define("cholesky", _cholesky_in_jax)
cholesky_p.define_jvp(_cholesky_jvp)
cholesky_derivative = Derivative("cholesky", _cholesky_tangents)

cho_solve_p = define("cho_solve", _cho_solve_in_jax)
cho_solve_p.define_jvp(_cho_solve_jvp)
define_transpose(cho_solve_p)

solve_pos_p = define("solve_pos", _solve_pos_in_jax)
solve_pos_p.define_jvp(_solve_pos_jvp)
define_transpose(solve_pos_p)
