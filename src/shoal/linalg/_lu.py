"""The LU factorization with partial pivoting, and the solves that use it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from shoal._primitive import Arrays, Jvp, Tangents
from shoal.linalg import _arguments as check
from shoal.linalg._matmul import triangular_product
from shoal.linalg._matrices import (
    identity_like,
    indices_like,
    is_transposed,
    lower_triangle,
    oriented,
    substitute,
    upper_triangle,
)
from shoal.linalg._operations import define
from shoal.linalg._pivots import checked_pivots, exchange_rows, extend_pivots, take_rows
from shoal.linalg._solve_rules import define_transpose, is_worth_keeping_factors, residual
from shoal.linalg._triangular import solve_triangular_jvp, solve_triangular_p


@overload
def lu_factor(
    a: ArrayLike,
    overwrite_a: bool = ...,
    check_finite: bool = ...,
    *,
    return_info: Literal[False] = ...,
) -> tuple[Array, Array]: ...


@overload
def lu_factor(
    a: ArrayLike, overwrite_a: bool = ..., check_finite: bool = ..., *, return_info: Literal[True]
) -> tuple[Array, Array, Array]: ...


def lu_factor(
    a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True, *, return_info: bool = False
) -> tuple[Array, ...]:
    """LU factorization with partial pivoting, as `jax.scipy.linalg.lu_factor`.

    Args:
        a: Matrices of shape `(..., m, n)`.
        overwrite_a: Ignored, as in JAX.
        check_finite: Ignored, as in JAX.
        return_info: Whether to return each matrix's status too.

    Returns:
        `(lu, pivots)` or `(lu, pivots, info)`. `lu` holds U, and below the diagonal L. Step `i`
        exchanged rows `i` and `pivots[..., i]`. `info` is 0, or the first zero pivot counted
        from 1.
    """
    return tuple(_lu_factor(a, bool(return_info)))


def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solves linear systems from their LU factors, as `jax.scipy.linalg.lu_solve`.

    Args:
        lu_and_piv: What `lu_factor` returned for square matrices A.
        b: One vector of shape `(n,)`, or matrices of shape `(..., n, k)`.
        trans: 0 solves A x = b, 1 solves Aᵀ x = b, and 2 solves Aᴴ x = b.
        overwrite_b: Ignored, as in JAX.
        check_finite: Ignored, as in JAX.

    Returns:
        The solutions, which are NaN where a pivot is not from 0 to n - 1.
    """
    lu, pivots = check.as_pair("lu_solve", "(lu, pivots)", lu_and_piv)
    x: Array = _lu_solve(lu, pivots, b, check.as_trans("lu_solve", trans))
    return x


@partial(jax.jit, static_argnums=1)
def _lu_factor(argument: Any, status: bool) -> list[Array]:
    (a,) = check.as_matrices("lu_factor", argument)
    return list(lu_factor_p(a, status=status))


def solve_with_factors(factors: Any, pivots: Any, right: Any, trans: int) -> Array:
    def solver(lu: Array, b: Array) -> Sequence[Array]:
        rows = check.as_pivots("lu_solve", lu, pivots)
        check.require_broadcast(
            "lu_solve", lu=lu.shape[:-2], pivots=rows.shape[:-1], b=b.shape[:-2]
        )
        return lu_solve_p(lu, rows, b, trans=trans)

    return check.solve_by("lu_solve", solver, factors, right)[0]


_lu_solve = jax.jit(solve_with_factors, static_argnums=3)


def _lu_factor_jvp(primals: Arrays, tangents: Tangents, *, status: bool) -> Jvp:
    """With F = L^-1 P dA U^-1, dL is L times F's lower part, and dU is F's upper part times U.

    An identity extends the factor that is not square, if there is one.
    """
    results = lu_factor_p(*primals, status=status)
    lu, pivots = results[:2]
    m, n = lu.shape[-2:]
    lower, upper = _resized(lower_triangle(lu), m), _resized(upper_triangle(lu), n)
    lower += identity_like(lower)
    if m < n:
        upper += identity_like(upper) * (indices_like(upper) >= m).astype(lu.dtype)
    # L, packed with an identity, is a factorization of itself.
    (left,) = lu_solve_p(lower, extend_pivots(pivots, m), tangents[0], trans=0)
    f = solve_triangular_p(
        lu if m == n else upper, left.mT, upper=True, trans=1, unit_diagonal=False, by_rows=True
    )[0].mT
    return results, [
        triangular_product(lower, lower_triangle(f)) + triangular_product(upper_triangle(f), upper)
    ]


def _resized(a: Array, n: int) -> Array:
    """Cut, or padded with zeros, to n x n."""
    if a.shape[-2:] == (n, n):
        return a
    changes = [0] * (a.ndim - 2) + [n - size for size in a.shape[-2:]]
    return lax.pad(a, jnp.zeros((), a.dtype), [(0, change, 0) for change in changes])


def _lu_solve_jvp(primals: Arrays, tangents: Tangents, *, trans: int) -> Jvp:
    """For P A = L U. Taken a factor at a time, a gradient reads each triangle only twice."""
    (lu, pivots, x), (d_lu, _, d_x) = primals, tangents
    if d_lu is None:
        solve = partial(lu_solve_p, lu, pivots, trans=trans)
        return solve(x), solve(d_x)
    exchange = partial(exchange_rows, pivots, undo=is_transposed(trans))
    if not is_transposed(trans):
        x, d_x = exchange(x), None if d_x is None else exchange(d_x)
    for upper in (True, False) if is_transposed(trans) else (False, True):
        (x,), (d_x,) = solve_triangular_jvp(
            (lu, x), (d_lu, d_x), upper=upper, trans=trans, unit_diagonal=not upper, by_rows=False
        )
    return ([exchange(x)], [exchange(d_x)]) if is_transposed(trans) else ([x], [d_x])


def _solve_jvp(primals: Arrays, tangents: Tangents, *, trans: int, status: bool) -> Jvp:
    (a, b), (d_a, d_b) = primals, tangents
    results = solve_p(a, b, trans=trans, status=status)
    solve = partial(solve_p, a, trans=trans, status=False)
    if is_worth_keeping_factors(a):
        solve = partial(lu_solve_p, *lu_factor_p(a, status=False), trans=trans)
        results = [*solve(b), *results[1:]]
    return results, solve(residual(None if d_a is None else oriented(d_a, trans), results[0], d_b))


def _lu_factor_in_jax(a: Array, *, status: bool) -> Arrays:
    lu, pivots, _ = lax.linalg.lu(a)
    return [lu, pivots, _status_of(lu)] if status else [lu, pivots]


def _lu_solve_in_jax(lu: Array, pivots: Array, b: Array, *, trans: int) -> Arrays:
    n = lu.shape[-1]
    if n == 0:
        return [b]
    pivots, are_valid = checked_pivots(pivots)
    x = _substitute(lu, lax.linalg.lu_pivots_to_permutation(pivots, n), b, trans)
    return [jnp.where(are_valid, x, jnp.nan)]


def _solve_in_jax(a: Array, b: Array, *, trans: int, status: bool) -> Arrays:
    lu, _, permutation = lax.linalg.lu(a)
    x = _substitute(lu, permutation, b, trans)
    return [x, _status_of(lu)] if status else [x]


def _status_of(lu: Array) -> Array:
    """LAPACK's status: 0, or the first zero pivot counted from 1."""
    diagonal = jnp.diagonal(lu, axis1=-2, axis2=-1)
    count = diagonal.shape[-1]
    first = jnp.min(jnp.where(diagonal == 0, indices_like(diagonal), count), -1, initial=count)
    return jnp.where(first == count, 0, first + 1)


def _substitute(lu: Array, permutation: Array, b: Array, trans: int) -> Array:
    if 0 in b.shape:
        return b
    if not is_transposed(trans):
        return _solve_upper(lu, solve_lower(lu, take_rows(b, permutation), trans), trans)
    x = solve_lower(lu, _solve_upper(lu, b, trans), trans)
    return take_rows(x, jnp.argsort(permutation, axis=-1))


def solve_lower(lu: Array, b: Array, trans: int) -> Array:
    return substitute(lu, b, upper=False, trans=trans, unit_diagonal=True)


def _solve_upper(lu: Array, b: Array, trans: int) -> Array:
    return substitute(lu, b, upper=True, trans=trans)


lu_factor_p = define("lu_factor", _lu_factor_in_jax)
lu_factor_p.define_jvp(_lu_factor_jvp)

lu_solve_p = define("lu_solve", _lu_solve_in_jax)
lu_solve_p.define_jvp(_lu_solve_jvp)
define_transpose(lu_solve_p)

solve_p = define("solve", _solve_in_jax)
solve_p.define_jvp(_solve_jvp)
define_transpose(solve_p)
