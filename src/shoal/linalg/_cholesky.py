"""The public functions of the Cholesky family."""

from functools import partial
from typing import Any, Literal, overload

import jax
from jax import Array
from jax.typing import ArrayLike

from shoal.linalg import _arguments as check
from shoal.linalg import _cholesky_operations as ops
from shoal.linalg._matrices import Source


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
    source = Source.MEAN if is_mean else Source.LOWER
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
    return _factor(a, "cho_factor", source_of(upper), upper, False)[0], lower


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


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    debug: Any = None,
    check_finite: bool = True,
) -> Array:
    """Solves triangular systems, as `jax.scipy.linalg.solve_triangular`.

    Args:
        a: Matrices of shape `(..., n, n)`, of which one triangle is read.
        b: One vector of shape `(n,)`, or matrices of shape `(..., n, k)`.
        trans: 0 or "N" solves a x = b, 1 or "T" solves aᵀ x = b, and 2 or "C" solves aᴴ x = b.
        lower: Whether the lower triangle is read, and not the upper.
        unit_diagonal: Whether to take the diagonal as ones, without reading it.
        overwrite_b: Ignored, as in JAX.
        debug: Ignored, as in JAX.
        check_finite: Ignored, as in JAX.
    """
    x: Array = _solve_triangular(
        a,
        b,
        check.as_trans("solve_triangular", trans),
        not check.as_flag("solve_triangular", lower=lower),
        check.as_flag("solve_triangular", unit_diagonal=unit_diagonal),
    )
    return x


def source_of(upper: bool) -> Source:
    return Source.UPPER if upper else Source.LOWER


@partial(jax.jit, static_argnums=(1, 2, 3, 4))
def _factor(a: Any, function: str, source: Source, upper: bool, status: bool) -> list[Array]:
    (a,) = check.as_square(function, a)
    return list(ops.cholesky(a, source=int(source), upper=upper, status=status))


@partial(jax.jit, static_argnums=2)
def _cho_solve(factor: Any, b: Any, upper: bool) -> Array:
    return check.solve_by("cho_solve", partial(ops.cho_solve, upper=upper), factor, b)[0]


@partial(jax.jit, static_argnums=(2, 3, 4))
def _solve_triangular(a: Any, b: Any, trans: int, upper: bool, unit_diagonal: bool) -> Array:
    solver = partial(
        ops.solve_triangular, upper=upper, trans=trans, unit_diagonal=unit_diagonal, by_rows=False
    )
    return check.solve_by("solve_triangular", solver, a, b)[0]
