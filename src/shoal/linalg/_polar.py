"""The polar decomposition, with derivatives of every order at repeated singular values.

The SVD's own derivative divides by their differences. For a = U P, U^H dA - dA^H U = P W + W P
with W = U^H dU, and solving that divides only by their sums.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from shoal._ops import Operation, Signature
from shoal._ops.sharding import unbroadcast
from shoal.linalg import _arguments as check
from shoal.linalg import _lu_operations as lu_ops
from shoal.linalg import _orthogonal_operations as ops
from shoal.linalg._matrices import Source, Trans, adjoint, hermitian, reciprocal_or_zero
from shoal.linalg._product import product
from shoal.linalg._solve_rules import Arrays, Jvp, Tangents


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
    u = adjoint(_unitary_factor(adjoint(a))[0]) if is_wide else _unitary_factor(a)[0]
    p = product(adjoint(u), a) if side == "right" else product(a, adjoint(u))
    return u, hermitian(p, Source.MEAN)


@partial(jax.jit, static_argnums=1)
def _polar(a: Any, side: str) -> tuple[Array, Array]:
    return polar_factors(check.as_matrices("polar", a)[0], side)


def _evaluate_unitary(a: Array) -> Arrays:
    """For a tall matrix. P's eigenvalues and vectors follow, only to be solved with."""
    u, s, vh = ops.svd(a, full=False)
    return [product(u, vh), s, vh]


def _unitary_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    (a,), (d_a,) = primals, tangents
    u, s, vh = results = _unitary_factor(a)
    p = hermitian(product(adjoint(u), a), Source.MEAN)
    inside = product(adjoint(u), d_a)
    d_u = product(u, _sylvester(p, s, vh, inside - adjoint(inside))[0])
    if a.shape[-2] != a.shape[-1]:
        outside = (d_a - product(u, inside)).mT
        d_u += lu_ops.solve(p, outside, trans=int(Trans.TRANSPOSE), status=False)[0].mT
    return results, [d_u]


def _evaluate_sylvester(_p: Array, s: Array, vh: Array, c: Array) -> Arrays:
    """The X with P X + X P = C, where P = V diag(s) V^H."""
    weights = reciprocal_or_zero(s[..., None, :] + s[..., None]).astype(c.dtype)
    turned = product(product(vh, c), adjoint(vh))
    return [product(product(adjoint(vh), turned * weights), vh)]


def _sylvester_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    (*matrix, c), (d_p, _, _, d_c) = primals, tangents
    (x,) = _sylvester(*matrix, c)
    if d_p is not None:
        change = -(product(d_p, x) + product(x, d_p))
        d_c = change if d_c is None else d_c + change
    return [x], _sylvester(*matrix, d_c)


def _sylvester_transpose(cotangent: Array, *operands: Any) -> Tangents:
    *matrix, c = operands
    pulled = jnp.conj(_sylvester(*matrix, jnp.conj(cotangent))[0])
    return [None, None, None, unbroadcast(pulled, c.aval)]


_unitary_factor = Operation(
    name="polar",
    signature=Signature.parse("(m,n)->(m,n),(n),(n,n)"),
    result_dtypes=lambda dtype, **_: [dtype, np.finfo(dtype).dtype, dtype],
    fallback=_evaluate_unitary,
)
_unitary_factor.define_jvp(_unitary_jvp)

_sylvester = Operation(
    name="sylvester",
    signature=Signature.parse("(n,n),(n),(n,n),(n,n)->(n,n)"),
    result_dtypes=lambda dtype, *_, **__: [dtype],
    fallback=_evaluate_sylvester,
)
_sylvester.define_jvp(_sylvester_jvp)
_sylvester.define_transpose(_sylvester_transpose)
