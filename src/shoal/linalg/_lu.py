"""The public functions of the LU family."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from shoal._compat import SlogdetResult
from shoal.linalg import _arguments as check
from shoal.linalg import _lu_operations as ops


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


@overload
def inv(a: ArrayLike, *, return_info: Literal[False] = ...) -> Array: ...
@overload
def inv(a: ArrayLike, *, return_info: Literal[True]) -> tuple[Array, Array]: ...
def inv(a: ArrayLike, *, return_info: bool = False) -> Array | tuple[Array, Array]:
    """Inverts matrices of shape `(..., n, n)`, as `jax.numpy.linalg.inv`.

    With `return_info`, returns `(inverse, info)`, where `info` is as for `solve`.
    """
    check.require_arrays("inv", a)
    return check.unless_alone(_inv(a, bool(return_info)))


def det(a: ArrayLike) -> Array:
    """The determinants of matrices of shape `(..., n, n)`, as `jax.numpy.linalg.det`."""
    check.require_arrays("det", a)
    determinant: Array = _det(a)
    return determinant


def slogdet(a: ArrayLike, *, method: str | None = None) -> SlogdetResult:
    """The determinants' signs and log magnitudes, as `jax.numpy.linalg.slogdet`.

    Args:
        a: Matrices of shape `(..., n, n)`.
        method: None or "lu" for Shoal's kernels, or "qr" for JAX's.

    Returns:
        `(sign, logabsdet)`, which is `(0, -inf)` for a zero pivot.
    """
    check.require_arrays("slogdet", a)
    if method not in (None, "lu", "qr"):
        raise ValueError(f'shoal.linalg.slogdet needs method "lu", "qr" or None, got {method!r}')
    return SlogdetResult(*_slogdet(a, method))


@partial(jax.jit, static_argnums=1)
def _lu_factor(argument: Any, status: bool) -> list[Array]:
    (a,) = check.as_matrices("lu_factor", argument)
    return list(ops.lu_factor(a, status=status))


def solve_with_factors(factors: Any, pivots: Any, right: Any, trans: int) -> Array:
    def solver(lu: Array, b: Array) -> Sequence[Array]:
        rows = check.as_pivots("lu_solve", lu, pivots)
        check.require_broadcast(
            "lu_solve", lu=lu.shape[:-2], pivots=rows.shape[:-1], b=b.shape[:-2]
        )
        return ops.lu_solve(lu, rows, b, trans=trans)

    return check.solve_by("lu_solve", solver, factors, right)[0]


_lu_solve = jax.jit(solve_with_factors, static_argnums=3)


@partial(jax.jit, static_argnums=1)
def _inv(a: Any, status: bool) -> list[Array]:
    return list(ops.inv(*check.as_square("inv", a), status=status))


@jax.jit
def _det(a: Any) -> Array:
    return ops.det(*check.as_square("det", a))[0]


@partial(jax.jit, static_argnums=1)
def _slogdet(argument: Any, method: str | None) -> list[Array]:
    (a,) = check.as_square("slogdet", argument)
    return list(jnp.linalg.slogdet(a, method="qr") if method == "qr" else ops.slogdet(a))
