"""The primitives of the LU family."""

import jax
import numpy as np

from shoal.linalg import _lu_fallbacks as fallbacks
from shoal.linalg._operations import define

lu_factor = define(fallbacks.lu_factor, "(m,n)->(m,n),(r),()", lambda dtype: [dtype, np.int32])
lu_solve = define(fallbacks.lu_solve, "(n,n),(n),(n,k)->(n,k)")
solve = define(fallbacks.solve, "(n,n),(n,k)->(n,k),()")
inv = define(fallbacks.inv, "(n,n)->(n,n),()")
det = define(fallbacks.det, "(n,n)->()")
slogdet = define(fallbacks.slogdet, "(n,n)->(),()", lambda dtype: [dtype, np.finfo(dtype).dtype])
pivots_to_permutation = define(fallbacks.pivots_to_permutation, "(n)->(n)")


def _adjugate(a: jax.Array) -> list[jax.Array]:
    return fallbacks.adjugate(a, det(a)[0], inv(a, status=False)[0])


adjugate = define(_adjugate, "(n,n)->(n,n)")
