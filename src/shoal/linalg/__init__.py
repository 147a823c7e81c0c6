"""Batched linear algebra with the arguments and results of JAX's functions of the same names."""

from shoal.linalg import _cholesky_derivatives, _lu_derivatives
from shoal.linalg._cholesky import cho_factor, cho_solve, cholesky, solve_triangular
from shoal.linalg._lu import det, inv, lu_factor, lu_solve, slogdet
from shoal.linalg._solve import solve

__all__ = [
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "inv",
    "lu_factor",
    "lu_solve",
    "slogdet",
    "solve",
    "solve_triangular",
]

_cholesky_derivatives.define()
_lu_derivatives.define()
