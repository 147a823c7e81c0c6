"""Seeded test matrices."""

import numpy as np

DTYPES = ("float32", "float64", "complex64", "complex128")


def normal(shape, dtype, seed=0):
    generator = np.random.default_rng([seed, *shape])
    values = generator.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * generator.standard_normal(shape)
    return values.astype(dtype)


def conditioned(shape, dtype, condition, seed=0):
    """Matrices whose singular values fall evenly, on a log scale, from 1 to 1 / `condition`."""
    left, _, right = np.linalg.svd(widen(normal(shape, dtype, seed)))
    return (left * np.geomspace(1, 1 / condition, shape[-1]) @ right).astype(dtype)


def well_conditioned(shape, dtype, seed=0):
    return conditioned(shape, dtype, 4, seed)


def assorted(batch, n, dtype, seed=0):
    """Random, ill-conditioned and badly scaled matrices, in turn."""
    a = normal((batch, n, n), dtype, seed)
    a[1::3] = conditioned(a[1::3].shape, dtype, np.finfo(dtype).eps ** -0.6, seed)
    a[2::3] *= np.geomspace(0.03, 30, n)[:, None]
    return a


def widen(array):
    return np.asarray(array).astype(np.result_type(array.dtype, np.float64))


def oriented(a, trans):
    return (a, a.mT, a.mT.conj())[trans]
