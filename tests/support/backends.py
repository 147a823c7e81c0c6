"""A backend runs each kernel on NumPy arrays with one batch dimension.

So one set of checks serves JAX's default device, the emulator and other processors.
"""

from functools import partial

import jax
import numpy as np
import pytest

from shoal import linalg
from shoal._primitive import Operation

# On a GPU these sizes belong to one thread, to a group of lanes and to a block.
small_tiers = pytest.mark.parametrize("n", [4, 12])
every_tier = pytest.mark.parametrize("n", [4, 12, 34])

PRIMITIVES = {each.name: each for each in Operation.instances() if each.kernel}


class Backend:
    """Has a method for each row of the table of operations.

    It takes the operands, and then the attributes by position or by name. Those left out are 0, but
    an eigenproblem reads both triangles. It returns a lone result bare, and a status last.
    """

    def __getattr__(self, name):
        if name not in PRIMITIVES:
            raise AttributeError(name)
        return partial(self._call, PRIMITIVES[name])

    def run(self, primitive, operands, attributes):
        raise NotImplementedError

    def _call(self, primitive, *arguments, **named):
        count, names = len(primitive.signature.operands), primitive.kernel.attributes
        attributes = dict.fromkeys(names, 0)
        if primitive.name in ("eigh", "eigvalsh"):
            attributes["source"] = 2
        attributes |= dict(zip(names, arguments[count:], strict=False)) | named
        results = self.run(primitive, arguments[:count], attributes)
        return results[0] if len(results) == 1 else results


class DefaultDevice(Backend):
    """Goes through the public function, where one has the operation's options."""

    @property
    def flushes_subnormals(self):
        return jax.numpy.zeros(()).device.platform == "cpu"

    def run(self, primitive, operands, attributes):
        status = {"status": True} if "status" in primitive.signature.types else {}
        return _to_numpy(primitive(*operands, **attributes, **status))

    def lu_factor(self, a):
        return _to_numpy(linalg.lu_factor(a, return_info=True))

    def lu_solve(self, lu, pivots, b, trans):
        return _to_numpy(linalg.lu_solve((lu, pivots), b, trans))

    def solve(self, a, b, trans=0):
        if trans == 0:
            return _to_numpy(linalg.solve(a, b, return_info=True))
        return self._call(PRIMITIVES["solve"], a, b, trans)

    def inv(self, a):
        return _to_numpy(linalg.inv(a, return_info=True))

    def det(self, a):
        return _to_numpy(linalg.det(a))

    def slogdet(self, a):
        return _to_numpy(linalg.slogdet(a))

    def cho_solve(self, factor, b, upper=False):
        return _to_numpy(linalg.cho_solve((factor, not upper), b))

    def solve_pos(self, a, b, source=0):
        return _to_numpy(linalg.solve(a, b, assume_a="pos", lower=source == 0, return_info=True))

    def qr(self, a, full=False):
        return _to_numpy(linalg.qr(a, "complete" if full else "reduced"))

    def qr_triangle(self, a):
        return _to_numpy(linalg.qr(a, "r"))

    def eigh(self, a, source=2):
        return _to_numpy(linalg.eigh(a, "LUL"[source], symmetrize_input=source == 2))

    def eigvalsh(self, a, source=2):
        return _to_numpy(linalg.eigvalsh(a, "LUL"[source], symmetrize_input=source == 2))

    def svd(self, a, full=False):
        return _to_numpy(linalg.svd(a, full))

    def svdvals(self, a):
        return _to_numpy(linalg.svdvals(a))


class OneAtATime:
    """Gives a backend each matrix in a call of its own."""

    def __init__(self, backend):
        self.backend = backend

    def __getattr__(self, name):
        def call(*arguments):
            def item(i):
                return (x[i : i + 1] if isinstance(x, np.ndarray) else x for x in arguments)

            results = [getattr(self.backend, name)(*item(i)) for i in range(len(arguments[0]))]
            return jax.tree.map(lambda *parts: np.concatenate(parts), *results)

        return call


def _to_numpy(results):
    return jax.tree.map(np.asarray, results)
