"""Batched linear algebra with the arguments and results of JAX's functions of the same names."""

from shoal._primitive import checks as _checks
from shoal.linalg import _cholesky_derivatives, _lu_derivatives, _orthogonal_derivatives
from shoal.linalg._cholesky import cho_factor, cho_solve, cholesky, solve_triangular
from shoal.linalg._hermitian_function import hermitian_function
from shoal.linalg._lstsq import lstsq
from shoal.linalg._lu import det, inv, lu_factor, lu_solve, slogdet
from shoal.linalg._orthogonal import eigh, eigvalsh, qr, svd, svdvals
from shoal.linalg._polar import polar
from shoal.linalg._solve import solve

__all__ = [
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "hermitian_function",
    "inv",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "polar",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
]

_cholesky_derivatives.define()
_lu_derivatives.define()
_orthogonal_derivatives.define()
_checks.define_checks()
