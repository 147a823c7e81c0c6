"""Calls of JAX's own linear algebra, as a program that has never heard of Shoal makes them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
import pytest
from jax import lax
from jax.numpy.linalg import inv, solve
from jax.scipy import linalg as scipy_linalg

from support.functions import Function


@dataclass(frozen=True)
class JaxCall:
    name: str
    call: Callable
    operands: str  # as for `Function`
    kernels: tuple[str, ...]

    def arguments(self, batch, n, dtype="float64"):
        return Function.arguments(self, batch, n, dtype)


def _right_side(a, b):
    return lax.linalg.triangular_solve(a, b.mT, transpose_a=True, conjugate_a=True)


def _left_side(a, b):
    return lax.linalg.triangular_solve(a, b, left_side=True, conjugate_a=True, unit_diagonal=True)


def _rebuilt(u, s, vh):
    """Vectors agree only up to a phase."""
    return s, jnp.einsum("...ik,...k,...kj->...ij", u, s**2, vh, precision="highest")


def _eigh(a, call=jnp.linalg.eigh):
    w, v = call(a)
    return _rebuilt(v, w, v.mT.conj())


def _eig(a):
    """Its values come in any order, and its vectors with either sign."""
    w, v = lax.linalg.eig(a, compute_left_eigenvectors=False, enable_eigvec_derivs=True)
    return jnp.sum(v**2 * w[..., None, :], axis=-1)


CALLS = [
    JaxCall("solve", solve, "MB", ("solve",)),
    JaxCall("inv", inv, "M", ("inv",)),
    JaxCall("det", jnp.linalg.det, "M", ("det",)),
    JaxCall("slogdet", jnp.linalg.slogdet, "M", ("slogdet",)),
    JaxCall("cholesky", jnp.linalg.cholesky, "H", ("cholesky",)),
    JaxCall("upper_cholesky", partial(jnp.linalg.cholesky, upper=True), "H", ("cholesky",)),
    JaxCall("lu_factor", scipy_linalg.lu_factor, "M", ("lu_factor",)),
    JaxCall(
        "lu_solve",
        lambda lu, pivots, b: scipy_linalg.lu_solve((lu, pivots), b, 2),
        "LPB",
        ("lu_solve",),
    ),
    JaxCall("cho_factor", lambda a: scipy_linalg.cho_factor(a)[0], "H", ("cholesky",)),
    JaxCall("scipy_cholesky", partial(scipy_linalg.cholesky, lower=True), "H", ("cholesky",)),
    JaxCall("cho_solve", lambda c, b: scipy_linalg.cho_solve((c, False), b), "TB", ("cho_solve",)),
    JaxCall("scipy_solve", scipy_linalg.solve, "MB", ("solve",)),
    JaxCall(
        "solve_pos",
        # JAX's reverse mode is right only for real matrices.
        lambda a, b: scipy_linalg.solve(a.real, b.real, assume_a="pos"),
        "HB",
        ("solve_pos",),
    ),
    JaxCall(
        "solve_triangular",
        partial(scipy_linalg.solve_triangular, trans="T"),
        "TB",
        ("solve_triangular",),
    ),
    JaxCall("lax_lu", lax.linalg.lu, "M", ("lu_factor", "pivots_to_permutation")),
    JaxCall("lax_cholesky", lax.linalg.cholesky, "H", ("cholesky",)),
    JaxCall("lax_right_side", _right_side, "TB", ("solve_triangular",)),
    JaxCall("lax_left_side", _left_side, "TB", ("solve_triangular",)),
    JaxCall("qr", jnp.linalg.qr, "S", ("qr",)),
    JaxCall("qr_triangle", partial(jnp.linalg.qr, mode="r"), "S", ("qr_triangle",)),
    JaxCall("eigh", _eigh, "E", ("eigh",)),
    JaxCall("scipy_eigh", partial(_eigh, call=scipy_linalg.eigh), "E", ("eigh",)),
    JaxCall("eigvalsh", jnp.linalg.eigvalsh, "E", ("eigvalsh",)),
    JaxCall("svd", lambda a: _rebuilt(*jnp.linalg.svd(a)), "S", ("svd",)),
    JaxCall("svdvals", jnp.linalg.svdvals, "S", ("svdvals",)),
    JaxCall("pinv", jnp.linalg.pinv, "S", ("svd",)),
    JaxCall("eig", _eig, "G", ("eig",)),
    JaxCall("eigvals", lambda a: jnp.exp(jnp.linalg.eigvals(a)).sum(-1), "G", ("eigvals",)),
    JaxCall(
        "tridiagonal_solve",
        lambda dl, d, du, b: lax.linalg.tridiagonal_solve(
            dl * (jnp.arange(d.shape[-1]) > 0), d, du * (jnp.arange(d.shape[-1])[::-1] > 0), b
        ),
        "123B",
        ("tridiagonal_solve",),
    ),
    JaxCall("expm", scipy_linalg.expm, "M", ("expm",)),
]

every_call = pytest.mark.parametrize("case", CALLS, ids=lambda each: each.name)
