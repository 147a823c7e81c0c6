"""The tracing layer: the bodies of JAX's jitted solvers, each as one of Shoal's operations.

A substitute has the parameters of the function that it intercepts. It declines whatever it does
not cover, and then JAX's own body runs, with JAX's own errors.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from shoal import _compat
from shoal._accelerate import coverage, derivatives, interpreters
from shoal._accelerate.coverage import DeclinedError, require
from shoal._accelerate.redirect import can_redirect, redirect
from shoal._primitive.routing import intercepting
from shoal.linalg import _arguments as check
from shoal.linalg._cholesky import cho_solve_p, cholesky_p, solve_pos_p, uplo_of
from shoal.linalg._determinant import det_p, slogdet_p
from shoal.linalg._eigh import eigh_p, eigvalsh_p
from shoal.linalg._expm import expm_p
from shoal.linalg._inverse import inv_p
from shoal.linalg._lstsq import as_in_numpy, least_squares
from shoal.linalg._lu import lu_factor_p, solve_p, solve_with_factors
from shoal.linalg._matrices import Uplo
from shoal.linalg._polar import polar_factors
from shoal.linalg._qr import qr_triangle_p
from shoal.linalg._schur import primary_function
from shoal.linalg._sqrtm import triangular_sqrt_p
from shoal.linalg._sylvester import by_schur_forms
from shoal.linalg._triangular import solve_triangular_p


def install(is_on: Callable[[], bool]) -> dict[str, bool]:
    """Returns whether each name is as expected."""
    holding, originals = {}, {}
    for name, substitute in _SUBSTITUTES.items():
        body = inspect.unwrap(_compat.find(name))
        holding[name] = can_redirect(body) and _parameters(body) == _parameters(substitute)
        if holding[name]:
            choose = partial(_choose, is_on, inspect.signature(body), substitute)
            originals[name] = redirect(body, choose)
    derivatives.install(is_on)
    return holding | interpreters.install(originals)


def _parameters(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _choose(
    is_on: Callable[[], bool],
    signature: inspect.Signature,
    substitute: Callable[..., Any],
    original: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    if is_on():
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        with suppress(DeclinedError), intercepting():
            return substitute(**bound.arguments)
    return original(*args, **kwargs)


def _solve(a: Any, b: Any) -> Array:
    solver = partial(solve_p, trans=0, status=False)
    return check.solve_by("solve", solver, *coverage.system(a, b))[0]


def _inv(a: Any) -> Array:
    return inv_p(coverage.square(a), status=False)[0]


def _det(a: Any) -> Array:
    a = coverage.square(a)
    require(a.shape[-1] > 3)  # XLA fuses JAX's closed forms with their neighbours.
    return det_p(a)[0]


def _slogdet(a: Any, method: str | None) -> _compat.SlogdetResult:
    a = coverage.square(a)
    require(method in (None, "lu") and a.shape[-1] > 2)  # as for det
    return _compat.SlogdetResult(*slogdet_p(a))


def _lu_factor(a: Any, overwrite_a: bool, check_finite: bool) -> tuple[Array, ...]:
    return tuple(lu_factor_p(coverage.square(a), status=False))


def _lu_solve(lu_and_piv: Any, b: Any, trans: int, overwrite_b: bool, check_finite: bool) -> Array:
    require(isinstance(lu_and_piv, tuple | list) and len(lu_and_piv) == 2 and trans in (0, 1, 2))
    factors, pivots = lu_and_piv
    lu, b = coverage.scipy_system(factors, b)
    require(getattr(pivots, "dtype", None) == np.int32 and pivots.shape[-1:] == lu.shape[-1:])
    coverage.require_right_sides(lu, b, (pivots, 1))
    return solve_with_factors(lu, pivots, b, int(trans))


def _factor(a: Any, source: Uplo, upper: bool) -> Array:
    return cholesky_p(
        coverage.square(a),
        source=int(source),
        upper=bool(upper),
        status=False,
        trusts_tangent=_compat.CHOLESKY_TRUSTS_TANGENT,
    )[0]


def _cholesky(a: Any, upper: bool, symmetrize_input: bool) -> Array:
    return _factor(a, Uplo.MEAN if symmetrize_input else Uplo.LOWER, upper)


def _scipy_cholesky(a: Any, lower: bool) -> Array:
    return _factor(a, uplo_of(not lower), not lower)


def _cho_solve(c: Any, b: Any, lower: bool) -> Array:
    solver = partial(cho_solve_p, upper=not lower)
    return check.solve_by("cho_solve", solver, *coverage.scipy_system(c, b))[0]


def _scipy_solve(a: Any, b: Any, assume_a: str, lower: bool) -> Array:
    require(assume_a == "pos")
    a, b = coverage.arrays(a, b)
    require(b.ndim <= a.ndim and b.shape[: a.ndim - 1] == a.shape[:-1])
    a, columns = coverage.system(a, b if b.ndim == a.ndim else b[..., None])
    solver = partial(solve_pos_p, source=int(uplo_of(not lower)), status=False)
    (x,) = solver(a, columns)
    return x if b.ndim == a.ndim else x[..., 0]


def _solve_triangular(a: Any, b: Any, trans: Any, lower: bool, unit_diagonal: bool) -> Array:
    require(isinstance(trans, int | np.integer | str) and trans in (0, 1, 2, "N", "T", "C"))
    solver = partial(
        solve_triangular_p,
        upper=not lower,
        trans=check.as_trans("solve_triangular", trans),
        unit_diagonal=bool(unit_diagonal),
        by_rows=False,
    )
    return check.solve_by("solve_triangular", solver, *coverage.scipy_system(a, b))[0]


def _qr(a: Any, mode: str) -> Array:
    require(mode == "r")  # JAX's primitive, which serves the other modes, would make Q too.
    return qr_triangle_p(coverage.matrices(a))[0]


def _eigh(a: Any, UPLO: str | None, symmetrize_input: bool) -> _compat.EighResult:
    require(UPLO in (None, "L", "U") and symmetrize_input)
    return _compat.EighResult(*eigh_p(coverage.square(a), source=int(Uplo.MEAN)))


def _eigvalsh(a: Any, UPLO: str | None, symmetrize_input: bool) -> Array:
    require(UPLO in (None, "L", "U") and symmetrize_input)
    return eigvalsh_p(coverage.square(a), source=int(Uplo.MEAN))[0]


def _polar(a: Any, side: str, method: str, eps: Any, max_iterations: Any) -> tuple[Array, Array]:
    matrices = coverage.matrices(a)
    m, n = matrices.shape[-2:]
    require(matrices.dtype == a.dtype and eps is None and max_iterations is None)
    qdwh_side = "right" if m >= n else "left"
    require((method, side) in (("svd", "right"), ("svd", "left"), ("qdwh", qdwh_side)))
    return polar_factors(matrices, side)


def _expm(A: Any, upper_triangular: bool, max_squarings: int) -> Array:
    a = coverage.square(A)
    coverage.require_size("expm", a.shape[-1])
    return expm_p(a)[0]


def _sqrtm(A: Any) -> Array:
    a = coverage.square(A)
    require(a.ndim == 2)
    coverage.require_size("schur", len(a))
    return primary_function(triangular_sqrt_p, a)


def _solve_sylvester(A: Any, B: Any, C: Any, method: str, tol: Any) -> Array:
    a, b, c = coverage.arrays(A, B, C)
    coverage.require_batches((a, 2), (b, 2), (c, 2))
    m, n = c.shape[-2:]
    require(method == "schur" and a.shape[-2:] + b.shape[-2:] == (m, m, n, n))
    require(np.ndim(tol) == 0 and not np.iscomplexobj(tol))
    coverage.require_size("schur", m, n)
    return by_schur_forms(a, b, c, tol)


def _lstsq(a: Any, b: Any, rcond: Any, numpy_resid: bool) -> tuple[Array, ...]:
    """For the derivative alone. The SVD is JAX's primitive, so any size will do."""
    require(_compat.find(_compat.LSTSQ_RULE) is None)
    a, b = coverage.arrays(a, b)
    require(a.ndim == 2 and b.ndim <= 2 and all(isinstance(size, int) for size in a.shape))
    require(
        rcond is None
        or (isinstance(rcond, Array | np.generic | float | int) and np.ndim(rcond) == 0)
    )
    coverage.require_right_sides(a, b)
    results = least_squares(partial(jax.lax.linalg.svd, full_matrices=False), a, b, rcond)
    return as_in_numpy(a.shape, results) if numpy_resid else results


_SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "jax.numpy.linalg:solve": _solve,
    "jax.numpy.linalg:inv": _inv,
    "jax.numpy.linalg:det": _det,
    "jax.numpy.linalg:slogdet": _slogdet,
    "jax.numpy.linalg:cholesky": _cholesky,
    _compat.QR_BODY if _compat.find(_compat.QR_BODY) else "jax.numpy.linalg:qr": _qr,
    "jax.numpy.linalg:eigh": _eigh,
    "jax.numpy.linalg:eigvalsh": _eigvalsh,
    "jax.scipy.linalg:polar": _polar,
    "jax.scipy.linalg:lu_factor": _lu_factor,
    "jax.scipy.linalg:lu_solve": _lu_solve,
    "jax.scipy.linalg:expm": _expm,
    "jax.scipy.linalg:solve_sylvester": _solve_sylvester,
    _compat.SCIPY_SQRTM: _sqrtm,
    _compat.LSTSQ_BODY: _lstsq,
    _compat.SCIPY_CHOLESKY: _scipy_cholesky,
    _compat.SCIPY_CHO_SOLVE: _cho_solve,
    _compat.SCIPY_SOLVE: _scipy_solve,
    _compat.SCIPY_SOLVE_TRIANGULAR: _solve_triangular,
}
