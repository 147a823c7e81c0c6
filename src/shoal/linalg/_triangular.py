"""Triangular solves."""

from functools import partial
from typing import Any

import jax
from jax import Array
from jax.typing import ArrayLike

from shoal._primitive import Arrays, Jvp, Tangents
from shoal.linalg import _arguments as check
from shoal.linalg._matrices import oriented, substitute, triangle
from shoal.linalg._operations import define
from shoal.linalg._solve_rules import define_transpose, residual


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


@partial(jax.jit, static_argnums=(2, 3, 4))
def _solve_triangular(a: Any, b: Any, trans: int, upper: bool, unit_diagonal: bool) -> Array:
    solver = partial(
        solve_triangular_p, upper=upper, trans=trans, unit_diagonal=unit_diagonal, by_rows=False
    )
    return check.solve_by("solve_triangular", solver, a, b)[0]


def solve_triangular_jvp(primals: Arrays, tangents: Tangents, **params: Any) -> Jvp:
    (a, b), (d_a, d_b) = primals, tangents
    (x,) = solve_triangular_p(a, b, **params)
    if d_a is not None:
        used = triangle(d_a, upper=params["upper"], diagonal=not params["unit_diagonal"])
        d_a = oriented(used, params["trans"])
    return [x], solve_triangular_p(a, residual(d_a, x, d_b), **params)


def _solve_triangular_in_jax(
    a: Array, b: Array, *, upper: bool, trans: int, unit_diagonal: bool, **_: object
) -> Arrays:
    return [substitute(a, b, upper=upper, trans=trans, unit_diagonal=unit_diagonal)]


solve_triangular_p = define("solve_triangular", _solve_triangular_in_jax)
solve_triangular_p.define_jvp(solve_triangular_jvp)
define_transpose(solve_triangular_p)
