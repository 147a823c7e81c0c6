"""A backend runs each kernel on NumPy arrays with one batch dimension.

So one set of checks serves JAX's default device and the emulator.
"""

import jax
import numpy as np
import pytest

from shoal import linalg
from shoal.linalg._adjugate import adjugate_p
from shoal.linalg._cholesky import cholesky_p
from shoal.linalg._lu import solve_p
from shoal.linalg._pivots import pivots_to_permutation_p
from shoal.linalg._qr import apply_reflectors_p, qr_reflectors_p
from shoal.linalg._triangular import solve_triangular_p

# On a GPU these sizes belong to one thread, to a group of lanes and to a block.
small_tiers = pytest.mark.parametrize("n", [4, 12])
every_tier = pytest.mark.parametrize("n", [4, 12, 34])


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
        return _to_numpy(solve_p(a, b, trans=trans, status=True))

    def inv(self, a):
        return _to_numpy(linalg.inv(a, return_info=True))

    def adjugate(self, a):
        return _to_numpy(adjugate_p(a)[0])

    def det(self, a):
        return _to_numpy(linalg.det(a))

    def slogdet(self, a):
        return _to_numpy(linalg.slogdet(a))

    def pivots_to_permutation(self, pivots):
        return _to_numpy(pivots_to_permutation_p(pivots)[0])

    def cholesky(self, a, source=0, upper=False):
        return _to_numpy(cholesky_p(a, source=source, upper=upper, status=True))

    def cho_solve(self, factor, b, upper=False):
        return _to_numpy(linalg.cho_solve((factor, not upper), b))

    def solve_pos(self, a, b, source=0):
        return _to_numpy(linalg.solve(a, b, assume_a="pos", lower=source == 0, return_info=True))

    def solve_triangular(self, a, b, **options):
        return _to_numpy(solve_triangular_p(a, b, **options)[0])

    def qr(self, a, full=False):
        return _to_numpy(linalg.qr(a, "complete" if full else "reduced"))

    def qr_triangle(self, a):
        return _to_numpy(linalg.qr(a, "r"))

    def qr_reflectors(self, a):
        return _to_numpy(qr_reflectors_p(a))

    def apply_reflectors(self, packed, taus, b, adjoint):
        return _to_numpy(apply_reflectors_p(packed, taus, b, adjoint=adjoint)[0])

    def eigh(self, a, source=2):
        return _to_numpy(linalg.eigh(a, "LUL"[source], symmetrize_input=source == 2))

    def eigvalsh(self, a, source=2):
        return _to_numpy(linalg.eigvalsh(a, "LUL"[source], symmetrize_input=source == 2))

    def svd(self, a, full=False):
        return _to_numpy(linalg.svd(a, full))

    def svdvals(self, a):
        return _to_numpy(linalg.svdvals(a))


def _to_numpy(results):
    return jax.tree.map(np.asarray, results)
