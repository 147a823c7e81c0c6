"""A backend runs each kernel on NumPy arrays with one batch dimension.

So one set of checks serves JAX's default device and the emulator.
"""

import jax
import numpy as np

from shoal import linalg
from shoal.linalg import _lu_operations as operations


class DefaultDevice:
    @property
    def flushes_subnormals(self):
        return jax.default_backend() == "cpu"

    def lu_factor(self, a):
        return _to_numpy(linalg.lu_factor(a, return_info=True))

    def lu_solve(self, lu, pivots, b, trans):
        return _to_numpy(linalg.lu_solve((lu, pivots), b, trans))

    def solve(self, a, b, trans=0):
        if trans == 0:
            return _to_numpy(linalg.solve(a, b, return_info=True))
        return _to_numpy(operations.solve(a, b, trans=trans, status=True))

    def inv(self, a):
        return _to_numpy(linalg.inv(a, return_info=True))

    def adjugate(self, a):
        return _to_numpy(operations.adjugate(a)[0])

    def det(self, a):
        return _to_numpy(linalg.det(a))

    def slogdet(self, a):
        return _to_numpy(linalg.slogdet(a))


def _to_numpy(results):
    return jax.tree.map(np.asarray, results)
