"""The general eigenproblem. With P = V⁻¹ dA V, its vectors move as dV = V W.

P = dw + W w - w W gives dw and all of W but its diagonal, which keeps V's columns normalised.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from shoal._compat import EigResult
from shoal._primitive import Arrays, Jvp, Tangents
from shoal.linalg import _arguments as check
from shoal.linalg._guards import made_finite, nan_unless
from shoal.linalg._inverse import inv_p
from shoal.linalg._matmul import product
from shoal.linalg._matrices import as_complex, diagonal
from shoal.linalg._operations import define
from shoal.linalg._repeated_values import all_needed, mark_undefined
from shoal.linalg._spectral import column_products, real_column_products, reciprocal_gaps


def eig(a: ArrayLike) -> EigResult:
    """Eigenvalues and right eigenvectors, as `jax.numpy.linalg.eig`.

    Args:
        a: Matrices of shape `(..., n, n)`.

    Returns:
        `(eigenvalues, eigenvectors)`, both complex. The values are in no set order, and each has a
        column of length 1 whose largest entry is positive. A real matrix's conjugate pairs are
        adjacent, with the positive imaginary part first. A matrix that is not finite gives NaN.
    """
    check.require_arrays("eig", a)
    return EigResult(*_eig(a, "eig"))


def eigvals(a: ArrayLike) -> Array:
    """The eigenvalues of `eig` alone, as `jax.numpy.linalg.eigvals`."""
    check.require_arrays("eigvals", a)
    values: Array = _eig(a, "eigvals")[0]
    return values


@partial(jax.jit, static_argnums=1)
def _eig(a: Any, function: str) -> list[Array]:
    return list((eig_p if function == "eig" else eigvals_p)(*check.as_square(function, a)))


def _eig_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    w, vectors = eig_p(*primals)
    if w.shape[-1] == 0:
        return [w, vectors], []
    is_undefined = _is_repeated(w)
    v = all_needed(vectors, is_undefined)
    moved = product(inv_p(v, status=False)[0], product(as_complex(tangents[0]), v))
    d_w, mixing = mark_undefined(is_undefined, diagonal(moved), moved * reciprocal_gaps(w))
    d_v = product(v, mixing)
    # Of entries that tie for being the largest, the one that was chosen is real.
    is_largest = _is_largest(jnp.where(v.imag == 0, v.real, 0))
    phase = _sum_where(is_largest, d_v.imag) / _sum_where(is_largest, v.real)
    drift = lax.complex(real_column_products(v, d_v)[..., None, :], phase)
    return [w, vectors], [d_w, d_v - v * drift]


def _eigvals_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    w, v = eig_p(*primals)
    v = all_needed(v, _is_repeated(w))
    left = inv_p(v, status=False)[0].mT
    return [w], [column_products(left, product(as_complex(tangents[0]), v))]


def _is_repeated(w: Array) -> Array:
    return jnp.count_nonzero(w[..., None] == w[..., None, :], axis=-1) > 1


def _is_largest(sizes: Array) -> Array:
    """True for one entry of each column."""
    first = jnp.argmax(sizes, axis=-2, keepdims=True)
    return lax.expand_dims(jnp.arange(sizes.shape[-2]), (*range(sizes.ndim - 2), -1)) == first


def _sum_where(mask: Array, x: Array) -> Array:
    return jnp.sum(jnp.where(mask, x, 0), axis=-2, keepdims=True)


def _eig_in_jax(a: Array) -> Arrays:
    if 0 in a.shape:
        return [diagonal(as_complex(a)), as_complex(a)]
    a, is_finite = made_finite(a)
    w, v = lax.linalg.eig(a, compute_left_eigenvectors=False)
    is_largest = _is_largest(jnp.abs(v))
    v = jnp.where(
        is_largest, as_complex(jnp.abs(v)), v * jnp.conj(jnp.sign(_sum_where(is_largest, v)))
    )
    return nan_unless(is_finite, [w, v])


def _eigvals_in_jax(a: Array) -> Arrays:
    if 0 in a.shape:
        return [diagonal(as_complex(a))]
    a, is_finite = made_finite(a)
    return nan_unless(
        is_finite,
        lax.linalg.eig(a, compute_left_eigenvectors=False, compute_right_eigenvectors=False),
    )


eig_p = define("eig", _eig_in_jax)
eig_p.define_jvp(_eig_jvp)

eigvals_p = define("eigvals", _eigvals_in_jax)
eigvals_p.define_jvp(_eigvals_jvp)
