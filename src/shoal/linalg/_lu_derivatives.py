"""Derivatives of the LU family, written in its own operations so that every order exists."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from shoal.linalg import _cholesky_operations as cholesky_ops
from shoal.linalg import _lu_operations as ops
from shoal.linalg._adjugate import adjugate_jvp
from shoal.linalg._cholesky_derivatives import solve_triangular_jvp
from shoal.linalg._exchanges import exchange_rows
from shoal.linalg._matrices import (
    extend_pivots,
    identity_like,
    indices_like,
    is_transposed,
    lower_triangle,
    oriented,
    trace_of_product,
    upper_triangle,
)
from shoal.linalg._product import product
from shoal.linalg._solve_rules import (
    Arrays,
    Jvp,
    Tangents,
    define_transpose,
    is_worth_keeping_factors,
    residual,
)


def define() -> None:
    ops.lu_factor.define_jvp(_lu_factor_jvp)
    ops.lu_solve.define_jvp(_lu_solve_jvp)
    ops.solve.define_jvp(_solve_jvp)
    ops.inv.define_jvp(_inv_jvp)
    ops.adjugate.define_jvp(adjugate_jvp)
    ops.det.define_jvp(_det_jvp)
    ops.slogdet.define_jvp(_slogdet_jvp)
    for operation in (ops.lu_solve, ops.solve):
        define_transpose(operation)


def _lu_factor_jvp(primals: Arrays, tangents: Tangents, *, status: bool) -> Jvp:
    """With F = L^-1 P dA U^-1, dL is L times F's lower part, and dU is F's upper part times U.

    An identity extends the factor that is not square, if there is one.
    """
    results = ops.lu_factor(*primals, status=status)
    lu, pivots = results[:2]
    m, n = lu.shape[-2:]
    lower, upper = _resized(lower_triangle(lu), m), _resized(upper_triangle(lu), n)
    lower += identity_like(lower)
    if m < n:
        upper += identity_like(upper) * (indices_like(upper) >= m).astype(lu.dtype)
    # L, packed with an identity, is a factorization of itself.
    (left,) = ops.lu_solve(lower, extend_pivots(pivots, m), tangents[0], trans=0)
    f = cholesky_ops.solve_triangular(
        lu if m == n else upper, left.mT, upper=True, trans=1, unit_diagonal=False, by_rows=True
    )[0].mT
    return results, [product(lower, lower_triangle(f)) + product(upper_triangle(f), upper)]


def _resized(a: jax.Array, n: int) -> jax.Array:
    """Cut, or padded with zeros, to n x n."""
    if a.shape[-2:] == (n, n):
        return a
    changes = [0] * (a.ndim - 2) + [n - size for size in a.shape[-2:]]
    return lax.pad(a, jnp.zeros((), a.dtype), [(0, change, 0) for change in changes])


def _lu_solve_jvp(primals: Arrays, tangents: Tangents, *, trans: int) -> Jvp:
    """For P A = L U. Taken a factor at a time, a gradient reads each triangle only twice."""
    (lu, pivots, x), (d_lu, _, d_x) = primals, tangents
    if d_lu is None:
        solve = partial(ops.lu_solve, lu, pivots, trans=trans)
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
    results = ops.solve(a, b, trans=trans, status=status)
    solve = partial(ops.solve, a, trans=trans, status=False)
    if is_worth_keeping_factors(a):
        solve = partial(ops.lu_solve, *ops.lu_factor(a, status=False), trans=trans)
        results = [*solve(b), *results[1:]]
    return results, solve(residual(None if d_a is None else oriented(d_a, trans), results[0], d_b))


def _inv_jvp(primals: Arrays, tangents: Tangents, *, status: bool) -> Jvp:
    results = ops.inv(*primals, status=status)
    return results, [-product(product(results[0], tangents[0]), results[0])]


def _slogdet_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    sign, log = ops.slogdet(*primals)
    d_log = trace_of_product(ops.inv(*primals, status=False)[0], tangents[0])
    if not jnp.iscomplexobj(sign):
        return [sign, log], [None, d_log]
    return [sign, log], [(d_log - d_log.real.astype(sign.dtype)) * sign, d_log.real]


def _det_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    return ops.det(*primals), [trace_of_product(ops.adjugate(*primals)[0], tangents[0])]
