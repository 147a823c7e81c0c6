"""Solves with many right-hand sides that lie in memory as rows, on a CPU.

`vmap` over vectors leaves them so, and so does `solve(a, b.T)`. LAPACK reads them as they are, and
XLA takes longer to transpose them than a kernel takes to solve. Only the triangular kernel reads
rows, so the other solves are written in it.
"""

import math
from collections.abc import Callable

from jax import Array
from jax.extend.core import Primitive

from shoal._accelerate.splitting import cholesky_factor, lu_factors
from shoal._accelerate.uses import Use
from shoal._primitive.primitive import Arrays
from shoal.linalg._cholesky import cho_solve_p, cholesky_trsms, solve_pos_p
from shoal.linalg._lu import lu_solve_p, solve_p
from shoal.linalg._matrices import is_transposed
from shoal.linalg._pivots import exchange_rows
from shoal.linalg._triangular import solve_triangular_p

# With fewer right-hand sides, a fused kernel gains more than the transposes cost.
_FEWEST_SIDES = 64


def _solve_triangular(a: Array, b: Array, *, unit_diagonal: bool = False, **params: int) -> Arrays:
    params |= {"unit_diagonal": unit_diagonal, "by_rows": True}
    return solve_triangular_p(a, b, **params)


def _cho_solve(factor: Array, b: Array, *, upper: bool) -> Arrays:
    for trans in cholesky_trsms(upper):
        (b,) = _solve_triangular(factor, b, upper=upper, trans=int(trans))
    return [b]


def _solve_pos(a: Array, b: Array, *, source: int, **_: object) -> Arrays:
    factor, upper = cholesky_factor(a, source)
    return _cho_solve(factor, b, upper=upper)


def _lu_solve(lu: Array, pivots: Array, b: Array, *, trans: int) -> Arrays:
    is_reversed = is_transposed(trans)
    x = b if is_reversed else exchange_rows(pivots, b, undo=False)
    for upper in is_reversed, not is_reversed:
        (x,) = _solve_triangular(lu, x, upper=upper, trans=trans, unit_diagonal=not upper)
    return [exchange_rows(pivots, x, undo=True) if is_reversed else x]


def _solve(a: Array, b: Array, *, trans: int, **_: object) -> Arrays:
    lu, pivots = lu_factors(a)
    return _lu_solve(lu, pivots, b, trans=trans)


_FORMS: dict[Primitive, Callable[..., Arrays]] = {
    solve_triangular_p.primitive: _solve_triangular,
    cho_solve_p.primitive: _cho_solve,
    solve_pos_p.primitive: _solve_pos,
    lu_solve_p.primitive: _lu_solve,
    solve_p.primitive: _solve,
}
PRIMITIVES = set(_FORMS)


def find_form(use: Use, platform: str) -> Callable[..., Arrays] | None:
    """The form of a call that reads rows, if that is faster."""
    form = _FORMS.get(use.primitive)
    if not form or platform != "cpu" or not use.params["intercepted"] or use.params.get("by_rows"):
        return None
    shared, (*batch, _, columns) = use.avals[0].shape[:-2], use.avals[-1].shape
    sharers = math.prod(size for size, own in zip(batch, shared, strict=True) if own == 1)
    if not isinstance(sides := columns * sharers, int) or sides < _FEWEST_SIDES:
        return None
    # Several matrices of sides are copied together, in whichever order.
    are_rows = sharers == 1 if use.has_transposed_sides else columns == 1
    return form if are_rows else None
