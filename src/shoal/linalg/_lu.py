"""The public functions of the LU family."""

from functools import partial
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from shoal._compat import SlogdetResult, vary_alike
from shoal.linalg import _arguments as check
from shoal.linalg import _lu_operations as ops
from shoal.linalg._lu_fallbacks import status_of
from shoal.linalg._product import product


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
        The solutions, which are NaN where the pivots are not those of any factorization.
    """
    if isinstance(trans, jax.core.Tracer) or trans not in (0, 1, 2):
        raise ValueError(f"shoal.linalg.lu_solve needs trans to be 0, 1 or 2, got {trans!r}")
    if not isinstance(lu_and_piv, tuple | list) or len(lu_and_piv) != 2:
        raise TypeError("shoal.linalg.lu_solve needs the pair (lu, pivots) as its first argument")
    x: Array = _lu_solve(*lu_and_piv, b, int(trans))
    return x


@overload
def solve(a: ArrayLike, b: ArrayLike, *, return_info: Literal[False] = ...) -> Array: ...
@overload
def solve(a: ArrayLike, b: ArrayLike, *, return_info: Literal[True]) -> tuple[Array, Array]: ...
def solve(a: ArrayLike, b: ArrayLike, *, return_info: bool = False) -> Array | tuple[Array, Array]:
    """Solves a x = b, as `jax.numpy.linalg.solve`.

    Args:
        a: Matrices of shape `(..., n, n)`.
        b: One vector of shape `(n,)`, or matrices of shape `(..., n, k)`.
        return_info: Whether to return each system's status too.

    Returns:
        `x` or `(x, info)`. `info` is 0, or the first zero pivot counted from 1, and then `x` is not
        finite.
    """
    check.require_arrays("solve", a, b)
    return _unless_alone(_solve(a, b, bool(return_info)))


@overload
def inv(a: ArrayLike, *, return_info: Literal[False] = ...) -> Array: ...
@overload
def inv(a: ArrayLike, *, return_info: Literal[True]) -> tuple[Array, Array]: ...
def inv(a: ArrayLike, *, return_info: bool = False) -> Array | tuple[Array, Array]:
    """Inverts matrices of shape `(..., n, n)`, as `jax.numpy.linalg.inv`.

    With `return_info`, returns `(inverse, info)`, where `info` is as for `solve`.
    """
    check.require_arrays("inv", a)
    return _unless_alone(_inv(a, bool(return_info)))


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


def _unless_alone(results: list[Array]) -> Array | tuple[Array, Array]:
    return results[0] if len(results) == 1 else (results[0], results[1])


def _square(function: str, *arguments: Any) -> list[Array]:
    arrays = check.promote(function, *arguments)
    check.require_square(function, arrays[0])
    return arrays


@partial(jax.jit, static_argnums=1)
def _lu_factor(argument: Any, status: bool) -> list[Array]:
    (a,) = check.promote("lu_factor", argument)
    check.require_matrices("lu_factor", a)
    return _factor(a, status)


def _factor(a: Array, status: bool) -> list[Array]:
    if a.shape[-2] == a.shape[-1] and ops.has_kernel(a.shape[-1]):
        return list(ops.lu_factor(a, status=status))
    lu, pivots, _ = lax.linalg.lu(a)
    return [lu, pivots, status_of(lu)] if status else [lu, pivots]


@partial(jax.jit, static_argnums=3)
def _lu_solve(factors: Any, pivots: Any, right: Any, trans: int) -> Array:
    lu, b = _square("lu_solve", factors, right)
    pivots = check.as_pivots("lu_solve", lu, pivots)
    columns = check.as_columns("lu_solve", lu, b)
    check.require_broadcast(
        "lu_solve", lu=lu.shape[:-2], pivots=pivots.shape[:-1], b=columns.shape[:-2]
    )
    (x,) = ops.lu_solve(lu, pivots, columns, trans=trans)
    return x[..., 0] if b.ndim == 1 else x


@partial(jax.jit, static_argnums=2)
def _solve(left: Any, right: Any, status: bool) -> list[Array]:
    a, b = _square("solve", left, right)
    columns = check.as_columns("solve", a, b)
    check.require_broadcast("solve", a=a.shape[:-2], b=columns.shape[:-2])
    if ops.has_kernel(a.shape[-1]):
        x, *info = ops.solve(a, columns, trans=0, status=status)
    else:
        x, *info = _solve_keeping_factors(a, columns, status)
    return [x[..., 0] if b.ndim == 1 else x, *info]


def _solve_keeping_factors(a: Array, b: Array, status: bool) -> list[Array]:
    """For matrices so large that a derivative should not factor them again."""
    rank = max(a.ndim, b.ndim)
    a, b = vary_alike(*(lax.expand_dims(x, range(rank - x.ndim)) for x in (a, b)))
    # Adding zeros gives b the solution's shape and sharding, which a linear solve must keep.
    zeros = jnp.zeros_like(jnp.sum(a, axis=(-2, -1), keepdims=True))
    b = b + zeros
    lu, pivots, *info = _factor(lax.stop_gradient(a), status)
    x = lax.custom_linear_solve(
        partial(product, a),
        b,
        solve=lambda _, y: ops.lu_solve(lu, pivots, y, trans=0)[0],
        transpose_solve=lambda _, y: ops.lu_solve(lu, pivots, y, trans=1)[0],
    )
    return [
        x,
        *(each + jnp.zeros_like(jnp.sum(x.real, axis=(-2, -1)), each.dtype) for each in info),
    ]


@partial(jax.jit, static_argnums=1)
def _inv(a: Any, status: bool) -> list[Array]:
    return list(ops.inv(*_square("inv", a), status=status))


@jax.jit
def _det(a: Any) -> Array:
    return ops.det(*_square("det", a))[0]


@partial(jax.jit, static_argnums=1)
def _slogdet(argument: Any, method: str | None) -> list[Array]:
    (a,) = _square("slogdet", argument)
    return list(jnp.linalg.slogdet(a, method="qr") if method == "qr" else ops.slogdet(a))
