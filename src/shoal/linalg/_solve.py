"""`solve`, by either family's factorization."""

from functools import partial
from typing import Any, Literal, overload

import jax
from jax import Array
from jax.typing import ArrayLike

from shoal.linalg import _arguments as check
from shoal.linalg._cholesky import solve_pos_p, uplo_of
from shoal.linalg._lu import solve_p


@overload
def solve(
    a: ArrayLike,
    b: ArrayLike,
    *,
    assume_a: str = ...,
    lower: bool = ...,
    return_info: Literal[False] = ...,
) -> Array: ...
@overload
def solve(
    a: ArrayLike,
    b: ArrayLike,
    *,
    assume_a: str = ...,
    lower: bool = ...,
    return_info: Literal[True],
) -> tuple[Array, Array]: ...
def solve(
    a: ArrayLike,
    b: ArrayLike,
    *,
    assume_a: str = "gen",
    lower: bool = False,
    return_info: bool = False,
) -> Array | tuple[Array, Array]:
    """Solves a x = b, as `jax.numpy.linalg.solve`.

    Args:
        a: Matrices of shape `(..., n, n)`.
        b: One vector of shape `(n,)`, or matrices of shape `(..., n, k)`.
        assume_a: "gen" for any matrices, or "pos" for positive definite ones.
        lower: With "pos", whether the lower triangle is read, and not the upper.
        return_info: Whether to return each system's status too.

    Returns:
        `x` or `(x, info)`. `info` is 0, or the first pivot, counted from 1, that is zero or with
        "pos" not positive. Then `x` is not finite.
    """
    check.require_arrays("solve", a, b)
    check.require_one_of("solve", ("gen", "pos"), assume_a=assume_a)
    if assume_a == "gen":
        return check.unless_alone(_solve(a, b, bool(return_info)))
    upper = not check.as_flag("solve", lower=lower)
    return check.unless_alone(_solve_pos(a, b, upper, bool(return_info)))


@partial(jax.jit, static_argnums=(2, 3))
def _solve_pos(a: Any, b: Any, upper: bool, status: bool) -> list[Array]:
    solver = partial(solve_pos_p, source=int(uplo_of(upper)), status=status)
    return check.solve_by("solve", solver, a, b)


@partial(jax.jit, static_argnums=2)
def _solve(a: Any, b: Any, status: bool) -> list[Array]:
    return check.solve_by("solve", partial(solve_p, trans=0, status=status), a, b)
