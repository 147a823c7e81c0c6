"""Batched linear algebra with the arguments and results of JAX's functions of the same names."""

from shoal.linalg import _lu_derivatives
from shoal.linalg._lu import det, inv, lu_factor, lu_solve, slogdet, solve

__all__ = ["det", "inv", "lu_factor", "lu_solve", "slogdet", "solve"]

_lu_derivatives.define()
