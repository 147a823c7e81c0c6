"""The polar decomposition, with derivatives of every order at repeated singular values.

The SVD's own derivative divides by their differences. For a = U P, U^H dA - dA^H U = P W + W P
with W = U^H dU, and solving that divides only by their sums.

P has a rule of its own, from P dP + dP P = dA^H A + A^H dA. It stays bounded as the matrix loses
rank, while dU does not.
"""

from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from shoal._primitive import Arrays, Formula, Jvp, Operation, Signature, Tangents
from shoal.linalg import _arguments as check
from shoal.linalg._lu import solve_p
from shoal.linalg._matmul import product
from shoal.linalg._matrices import Trans, Uplo, adjoint, hermitian, reciprocal_or_zero
from shoal.linalg._solve_rules import transpose_by
from shoal.linalg._svd import svd_p


def polar(
    a: ArrayLike,
    side: str = "right",
    *,
    method: str = "qdwh",
    eps: float | None = None,
    max_iterations: int | None = None,
) -> tuple[Array, Array]:
    """The polar decomposition, as `jax.scipy.linalg.polar`.

    Args:
        a: Matrices of shape `(..., m, n)`.
        side: "right" gives a = U P, and "left" gives a = P U.
        method: "qdwh" or "svd". Both use the SVD here, and take any shape.
        eps: Ignored, since the result is as accurate as its type allows.
        max_iterations: Ignored.

    Returns:
        `(U, P)`. U has the shape of `a` and orthonormal columns or rows, and P is positive
        semidefinite.
    """
    check.require_one_of("polar", ("right", "left"), side=side)
    check.require_one_of("polar", ("qdwh", "svd"), method=method)
    factors: tuple[Array, Array] = _polar(a, side)
    return factors


def polar_factors(a: Array, side: str) -> tuple[Array, Array]:
    is_wide = a.shape[-2] < a.shape[-1]
    tall = adjoint(a) if is_wide else a
    u, s, vh = _unitary_factor(tall)
    positive_factor = _right_factor if (side == "right") != is_wide else _left_factor
    return adjoint(u) if is_wide else u, positive_factor(tall, u, s, vh)[0]


@partial(jax.jit, static_argnums=1)
def _polar(a: Any, side: str) -> tuple[Array, Array]:
    return polar_factors(check.as_matrices("polar", a)[0], side)


def _evaluate_unitary(a: Array) -> Arrays:
    """For a tall matrix. P's eigenvalues and vectors follow, only to be solved with."""
    u, s, vh = svd_p(a, full=False)
    return [product(u, vh), s, vh]


def _unitary_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    (a,), (d_a,) = primals, tangents
    u, s, vh = results = _unitary_factor(a)
    (p,) = _right_factor(a, *results)
    inside = product(u, d_a, adjoint_a=True)
    d_u = product(u, _sylvester(p, s, vh, inside - adjoint(inside), scaled=False)[0])
    if a.shape[-2] != a.shape[-1]:
        outside = (d_a - product(u, inside)).mT
        d_u += solve_p(p, outside, trans=int(Trans.TRANSPOSE), status=False)[0].mT
    return results, [d_u]


def _right_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    """The other operands follow from the matrix, so its tangent is the only one that counts."""
    _, u, s, vh = primals
    (p,) = _right_factor(*primals)
    (half,) = _sylvester(p, s, vh, product(u, tangents[0], adjoint_a=True), scaled=True)
    return [p], [half + adjoint(half)]


def _left_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    """In the derivative of A U^H + U A^H - U P U^H, which is this factor, dU cancels."""
    u, (d_p,) = primals[1], _right_jvp(primals, tangents)[1]
    half = product(tangents[0] - product(u, d_p) / 2, u, adjoint_b=True)
    return _left_factor(*primals), [half + adjoint(half)]


def _evaluate_sylvester(_p: Array, s: Array, vh: Array, c: Array, *, scaled: bool) -> Arrays:
    """The X with P X + X P = C, or if `scaled` P C, where P = V diag(s) V^H."""
    sums = s[..., None, :] + s[..., None]
    weights = jnp.where(sums == 0, 0.5, s[..., None] / sums) if scaled else reciprocal_or_zero(sums)
    rotated = product(product(vh, c), vh, adjoint_b=True)
    return [product(product(vh, rotated * weights.astype(c.dtype), adjoint_a=True), vh)]


def _sylvester_jvp(primals: Arrays, tangents: Tangents, *, scaled: bool) -> Jvp:
    (*matrix, c), (d_p, _, _, d_c) = primals, tangents
    (x,) = _sylvester(*matrix, c, scaled=scaled)
    terms = [] if d_c is None else [*_sylvester(*matrix, d_c, scaled=scaled)]
    if d_p is not None:
        change = product(d_p, c - x if scaled else -x) - product(x, d_p)
        terms += _sylvester(*matrix, change, scaled=False)
    return [x], [reduce(jnp.add, terms)]


_unitary_factor = Operation(
    name="polar",
    signature=Signature.parse("(m,n)->(m,n),(n),(n,n)"),
    result_dtypes=lambda dtype, **_: [dtype, np.finfo(dtype).dtype, dtype],
    fallback=_evaluate_unitary,
)
_unitary_factor.define_jvp(_unitary_jvp)

_right_factor = Operation(
    name="right_polar_factor",
    signature=Signature.parse("(m,n),(m,n),(n),(n,n)->(n,n)"),
    result_dtypes=lambda dtype, *_, **__: [dtype],
    fallback=lambda a, u, *_: [hermitian(product(u, a, adjoint_a=True), Uplo.MEAN)],
)
_right_factor.define_jvp(_right_jvp)

_left_factor = Operation(
    name="left_polar_factor",
    signature=Signature.parse("(m,n),(m,n),(n),(n,n)->(m,m)"),
    result_dtypes=lambda dtype, *_, **__: [dtype],
    fallback=lambda a, u, *_: [hermitian(product(a, u, adjoint_b=True), Uplo.MEAN)],
)
_left_factor.define_jvp(_left_jvp)

_sylvester = Formula(
    name="sylvester",
    signature=Signature.parse("(n,n),(n),(n,n),(n,n)->(n,n)"),
    result_dtypes=lambda dtype, *_, **__: [dtype],
    fallback=_evaluate_sylvester,
)
_sylvester.define_jvp(_sylvester_jvp)
_sylvester.define_transpose(partial(transpose_by, _sylvester))
