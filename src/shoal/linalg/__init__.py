"""Batched linear algebra with the arguments and results of JAX's functions of the same names."""

from shoal._primitive import checks as _checks
from shoal.linalg import _adjugate  # noqa: F401 (gives `det` its derivative)
from shoal.linalg._banded import solve_banded, tridiagonal_solve
from shoal.linalg._cholesky import cho_factor, cho_solve, cholesky
from shoal.linalg._determinant import det, slogdet
from shoal.linalg._eig import eig, eigvals
from shoal.linalg._eigh import eigh, eigvalsh
from shoal.linalg._expm import expm, expm_frechet
from shoal.linalg._hermitian_function import hermitian_function
from shoal.linalg._inverse import inv
from shoal.linalg._logm import logm
from shoal.linalg._lstsq import lstsq
from shoal.linalg._lu import lu_factor, lu_solve
from shoal.linalg._matmul import matmul
from shoal.linalg._polar import polar
from shoal.linalg._qr import qr
from shoal.linalg._schur import schur
from shoal.linalg._solve import solve
from shoal.linalg._sqrtm import sqrtm
from shoal.linalg._svd import svd, svdvals
from shoal.linalg._sylvester import solve_sylvester
from shoal.linalg._triangular import solve_triangular

__all__ = [
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "expm_frechet",
    "hermitian_function",
    "inv",
    "logm",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matmul",
    "polar",
    "qr",
    "schur",
    "slogdet",
    "solve",
    "solve_banded",
    "solve_sylvester",
    "solve_triangular",
    "sqrtm",
    "svd",
    "svdvals",
    "tridiagonal_solve",
]

_checks.define_checks()
