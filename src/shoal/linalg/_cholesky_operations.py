"""The primitives of the Cholesky family, with the triangular solve."""

from shoal.linalg import _cholesky_fallbacks as fallbacks
from shoal.linalg._operations import define

cholesky = define(fallbacks.cholesky, "(n,n)->(n,n),()")
cho_solve = define(fallbacks.cho_solve, "(n,n),(n,k)->(n,k)")
solve_pos = define(fallbacks.solve_pos, "(n,n),(n,k)->(n,k),()")
solve_triangular = define(fallbacks.solve_triangular, "(n,n),(n,k)->(n,k)")
