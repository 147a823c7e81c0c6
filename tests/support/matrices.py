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


def positive_definite(shape, dtype, condition=4, seed=0):
    vectors = np.linalg.qr(widen(normal(shape, dtype, seed)))[0]
    a = vectors * np.geomspace(1, 1 / condition, shape[-1]) @ adjoint(vectors)
    return ((a + adjoint(a)) / 2).astype(dtype)


def assorted_positive(batch, n, dtype):
    """Well-conditioned, ill-conditioned and badly scaled positive definite matrices, in turn."""
    a = positive_definite((batch, n, n), dtype)
    a[1::3] = positive_definite(a[1::3].shape, dtype, np.finfo(dtype).eps ** -0.6)
    scales = 2.0 ** np.round(np.linspace(-5, 5, n))
    a[2::3] *= np.outer(scales, scales)
    return a


def with_unit_determinant(a):
    scales = np.exp(-np.linalg.slogdet(widen(a))[1] / a.shape[-1])
    return (a * scales[:, None, None]).astype(a.dtype)


def embed(block, n, dtype, copies=19):
    """Copies of a block in the corner of an identity: a whole pack of them, and some left over."""
    block = np.asarray(block, dtype)
    a = np.eye(n, dtype=dtype)
    a[: len(block), : len(block)] = block
    return np.tile(a, (copies, 1, 1))


def nan_outside(a, upper, diagonal=True):
    """The triangle that a routine may read, with NaN everywhere else."""
    lower = np.tri(a.shape[-1], k=0 if diagonal else -1, dtype=bool)
    return np.where(lower.T if upper else lower, a, a * np.nan)


def adjoint(a):
    return a.mT.conj()


def widen(array):
    return np.asarray(array).astype(np.result_type(array.dtype, np.float64))


def oriented(a, trans):
    return (a, a.mT, adjoint(a), a.conj())[trans]
