"""Derivatives of the Cholesky family, written in its own operations so that every order exists."""

from functools import partial
from typing import Any

from shoal.linalg import _cholesky_operations as ops
from shoal.linalg._cholesky_fallbacks import cholesky_sweeps
from shoal.linalg._hermitian_tangent import hermitian_tangent
from shoal.linalg._matrices import (
    Source,
    adjoint,
    identity_like,
    oriented,
    transposed,
    triangle,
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
    ops.cholesky.define_jvp(_cholesky_jvp)
    ops.cho_solve.define_jvp(_cho_solve_jvp)
    ops.solve_pos.define_jvp(_solve_pos_jvp)
    ops.solve_triangular.define_jvp(solve_triangular_jvp)
    for operation in (ops.cho_solve, ops.solve_pos, ops.solve_triangular):
        define_transpose(operation)


def _cholesky_jvp(primals: Arrays, tangents: Tangents, **params: Any) -> Jvp:
    """With F = L^-1 dA L^-H, dL is L times F's lower triangle with its diagonal halved.

    `trusts_tangent` takes dA as Hermitian, and does not make it so from the triangle that is read.
    """
    results = ops.cholesky(*primals, **params)
    factor, upper, source = results[0], params["upper"], params["source"]
    if source == Source.MEAN or not params.get("trusts_tangent"):
        d_a = hermitian_tangent(tangents[0], source)
    else:
        d_a = adjoint(tangents[0]) if upper != (source == Source.UPPER) else tangents[0]

    options = {"upper": upper, "unit_diagonal": False}
    left, right = cholesky_sweeps(upper)
    (f,) = ops.solve_triangular(factor, d_a, trans=int(left), by_rows=False, **options)
    f = ops.solve_triangular(factor, f.mT, trans=transposed(right), by_rows=True, **options)[0].mT
    f = triangle(f, upper=upper, diagonal=True) * (1 - identity_like(f) / 2)
    return results, [product(f, factor) if upper else product(factor, f)]


def _cho_solve_jvp(primals: Arrays, tangents: Tangents, *, upper: bool) -> Jvp:
    (factor, x), (d_factor, d_x) = primals, tangents
    if d_factor is None:
        return ops.cho_solve(factor, x, upper=upper), ops.cho_solve(factor, d_x, upper=upper)
    for trans in cholesky_sweeps(upper):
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
    results = ops.solve_pos(a, b, source=source, status=status)
    solve = partial(ops.solve_pos, a, source=source, status=False)
    if is_worth_keeping_factors(a):
        (factor,) = ops.cholesky(a, source=source, upper=True, status=False)
        solve = partial(ops.cho_solve, factor, upper=True)
        results = [*solve(b), *results[1:]]
    return results, solve(residual(d_a, results[0], d_b))


def solve_triangular_jvp(primals: Arrays, tangents: Tangents, **params: Any) -> Jvp:
    (a, b), (d_a, d_b) = primals, tangents
    (x,) = ops.solve_triangular(a, b, **params)
    if d_a is not None:
        used = triangle(d_a, upper=params["upper"], diagonal=not params["unit_diagonal"])
        d_a = oriented(used, params["trans"])
    return [x], ops.solve_triangular(a, residual(d_a, x, d_b), **params)
