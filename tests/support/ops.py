"""Users' operations that several test files need."""

import jax
import jax.numpy as jnp
import numpy as np

import shoal

MATVEC = """
template <class T, int m, int n>
void matvec(const T (&a)[m][n], const T (&x)[n], T (&y)[m]) {
  for (int i = 0; i < m; ++i) {
    y[i] = T(0);
    for (int j = 0; j < n; ++j) y[i] += a[i][j] * x[j];
  }
}
"""
SCALE = "template <class T> void scale(T a, T b, T& c) { c = a * (b + 1); }"


def make_matvec(**options):
    return shoal.Op("matvec", "(m,n),(n)->(m)", MATVEC, **options)


def matvec_in_numpy(a, x):
    return (a * x[..., None, :]).sum(-1)


def matvec_jvp(a, x, da, dx):
    return jnp.sum(da * x[None] + a * dx[None], axis=1)


def matvec_backward(a, x, y_bar):
    return y_bar[:, None] * x[None], jnp.sum(a * y_bar[:, None], axis=0)


# Released kernels may do this, so Shoal's own max, min and fma must not make a call ambiguous.
OPEN_NAMESPACES = """
#include "shoal/solvers.h"
#ifndef SHOAL_ON_GPU
#include <algorithm>
using namespace std;
#endif
using namespace shoal;
template <class T> void clamp_product(T a, T b, T& c) { c = min(max(fma(a, b, a), T(0)), T(1)); }
"""


def normal(*shapes, dtype="float32"):
    random = np.random.default_rng(0)

    def one(shape):
        real, imaginary = random.standard_normal((2, *shape))
        return np.asarray(real + 1j * imaginary if "complex" in dtype else real).astype(dtype)

    return [one(shape) for shape in shapes]


def instance_of(op, platform, *shapes, dtype="float32", **attributes):
    """What lowering gives a kernel, for shapes whose batches have the same rank."""
    operands = [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]
    values = op._declaration.attributes.bind(attributes)
    return op._primitive.instance(platform, operands, attributes=values)
