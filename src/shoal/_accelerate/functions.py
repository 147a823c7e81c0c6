"""The tracing layer: the bodies of JAX's jitted solvers, each as one of Shoal's operations.

A substitute has the parameters of the function that it stands in for. It raises TypeError or
ValueError for whatever it does not cover, and then JAX's own body runs, with JAX's own errors.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from _shoal_jax_plugin import _native
from shoal import _compat
from shoal._accelerate.redirect import can_redirect, redirect
from shoal._ops.routing import standing_in
from shoal.linalg import _arguments as check
from shoal.linalg import _cholesky_operations as cholesky_ops
from shoal.linalg import _lu_operations as lu_ops
from shoal.linalg import _orthogonal_operations as orthogonal_ops
from shoal.linalg._cholesky import source_of
from shoal.linalg._lu import solve_with_factors
from shoal.linalg._matrices import Source
from shoal.linalg._operations import has_kernel
from shoal.linalg._polar import polar_factors


def install(is_on: Callable[[], bool]) -> dict[str, bool]:
    """Returns whether each name is as expected."""
    holding = {}
    for name, substitute in _SUBSTITUTES.items():
        body = inspect.unwrap(_compat.find(name))
        holding[name] = can_redirect(body) and _parameters(body) == _parameters(substitute)
        if holding[name]:
            redirect(body, partial(_choose, is_on, inspect.signature(body), substitute))
    return holding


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
        with suppress(TypeError, ValueError), standing_in():
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return substitute(**bound.arguments)
    return original(*args, **kwargs)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("left to JAX")


def _matrices(*arguments: Any) -> list[Array]:
    _require(all(isinstance(each, Array | np.ndarray) for each in arguments))
    # JAX's result would be weakly typed too, and Shoal's never are.
    _require(not all(jax.typeof(each).weak_type for each in arguments))
    arrays = check.as_matrices("", *arguments)
    _require(has_kernel(*arrays[0].shape[-2:]) and not any(0 in each.shape for each in arrays))
    return arrays


def _operands(*arguments: Any) -> list[Array]:
    return check.as_square("", *_matrices(*arguments))


def _scipy_operands(left: Any, right: Any) -> list[Array]:
    """`jax.scipy.linalg` takes some shapes of b as a batch of vectors, and warns."""
    a, b = _operands(left, right)
    _require(not (1 < b.ndim == a.ndim - 1 and b.shape[-1] == a.shape[-1]))
    return [a, b]


def _solve(a: Any, b: Any) -> Array:
    return check.solve_by("", partial(lu_ops.solve, trans=0, status=False), *_operands(a, b))[0]


def _inv(a: Any) -> Array:
    return lu_ops.inv(*_operands(a), status=False)[0]


def _det(a: Any) -> Array:
    (a,) = _operands(a)
    _require(a.shape[-1] > 3)  # XLA fuses JAX's closed forms with their neighbours.
    return lu_ops.det(a)[0]


def _slogdet(a: Any, method: str | None) -> _compat.SlogdetResult:
    (a,) = _operands(a)
    _require(method in (None, "lu") and a.shape[-1] > 2)  # as for det
    return _compat.SlogdetResult(*lu_ops.slogdet(a))


def _lu_factor(a: Any, overwrite_a: bool, check_finite: bool) -> tuple[Array, ...]:
    return tuple(lu_ops.lu_factor(*_operands(a), status=False))


def _lu_solve(lu_and_piv: Any, b: Any, trans: int, overwrite_b: bool, check_finite: bool) -> Array:
    factors, pivots = lu_and_piv
    lu, b = _scipy_operands(factors, b)
    _require(trans in (0, 1, 2) and getattr(pivots, "dtype", None) == np.int32)
    return solve_with_factors(lu, pivots, b, int(trans))


def _factor(a: Any, source: Source, upper: bool) -> Array:
    return cholesky_ops.cholesky(
        *_operands(a),
        source=int(source),
        upper=bool(upper),
        status=False,
        trusts_tangent=_compat.CHOLESKY_TRUSTS_TANGENT,
    )[0]


def _cholesky(a: Any, upper: bool, symmetrize_input: bool) -> Array:
    return _factor(a, Source.MEAN if symmetrize_input else Source.LOWER, upper)


def _scipy_cholesky(a: Any, lower: bool) -> Array:
    return _factor(a, source_of(not lower), not lower)


def _cho_solve(c: Any, b: Any, lower: bool) -> Array:
    solver = partial(cholesky_ops.cho_solve, upper=not lower)
    return check.solve_by("", solver, *_scipy_operands(c, b))[0]


def _scipy_solve(a: Any, b: Any, assume_a: str, lower: bool) -> Array:
    a, b = _operands(a, b)
    _require(assume_a == "pos" and b.ndim <= a.ndim and b.shape[: a.ndim - 1] == a.shape[:-1])
    solver = partial(cholesky_ops.solve_pos, source=int(source_of(not lower)), status=False)
    return solver(a, b)[0] if b.ndim == a.ndim else solver(a, b[..., None])[0][..., 0]


def _solve_triangular(a: Any, b: Any, trans: Any, lower: bool, unit_diagonal: bool) -> Array:
    solver = partial(
        cholesky_ops.solve_triangular,
        upper=not lower,
        trans=check.as_trans("", trans),
        unit_diagonal=bool(unit_diagonal),
        by_rows=False,
    )
    return check.solve_by("", solver, *_scipy_operands(a, b))[0]


def _qr(a: Any, mode: str) -> Array:
    _require(mode == "r")  # JAX's primitive, which serves the other modes, would make Q too.
    return orthogonal_ops.qr_triangle(*_matrices(a))[0]


def _eigh(a: Any, UPLO: str | None, symmetrize_input: bool) -> _compat.EighResult:
    _require(UPLO in (None, "L", "U") and symmetrize_input)
    return _compat.EighResult(*orthogonal_ops.eigh(*_operands(a), source=int(Source.MEAN)))


def _eigvalsh(a: Any, UPLO: str | None, symmetrize_input: bool) -> Array:
    _require(UPLO in (None, "L", "U") and symmetrize_input)
    return orthogonal_ops.eigvalsh(*_operands(a), source=int(Source.MEAN))[0]


def _polar(a: Any, side: str, method: str, eps: Any, max_iterations: Any) -> tuple[Array, Array]:
    (matrices,) = _matrices(a)
    m, n = matrices.shape[-2:]
    _require(matrices.dtype == a.dtype and eps is None and max_iterations is None)
    _require(has_kernel(min(m, n), largest=_native.largest_size_of("svd")))
    qdwh_side = "right" if m >= n else "left"
    _require((method, side) in (("svd", "right"), ("svd", "left"), ("qdwh", qdwh_side)))
    return polar_factors(matrices, side)


_SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "jax.numpy.linalg:solve": _solve,
    "jax.numpy.linalg:inv": _inv,
    "jax.numpy.linalg:det": _det,
    "jax.numpy.linalg:slogdet": _slogdet,
    "jax.numpy.linalg:cholesky": _cholesky,
    "jax.numpy.linalg:qr": _qr,
    "jax.numpy.linalg:eigh": _eigh,
    "jax.numpy.linalg:eigvalsh": _eigvalsh,
    "jax.scipy.linalg:polar": _polar,
    "jax.scipy.linalg:lu_factor": _lu_factor,
    "jax.scipy.linalg:lu_solve": _lu_solve,
    _compat.SCIPY_CHOLESKY: _scipy_cholesky,
    _compat.SCIPY_CHO_SOLVE: _cho_solve,
    _compat.SCIPY_SOLVE: _scipy_solve,
    _compat.SCIPY_SOLVE_TRIANGULAR: _solve_triangular,
}
