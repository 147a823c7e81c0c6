"""Graded matrices in several orders, and their values from mpmath."""

from functools import cache

import mpmath
import numpy as np
from scipy.stats import gmean

from support.matrices import adjoint, normal, widen
from support.ratios import THRESHOLD

ORDERS = ("descending", "ascending", "shuffled")

# Grading takes up to 20 digits from a value, and as many must be left.
EXACT = mpmath.mp.clone()
EXACT.dps = 45


def exact_values(a, is_hermitian):
    """In the order of `eigvalsh` or of `svdvals`."""

    def values(x):
        x = EXACT.matrix(x.tolist())
        found = EXACT.eigh(x, eigvals_only=True) if is_hermitian else EXACT.svd(x, compute_uv=False)
        return sorted(map(float, found), reverse=not is_hermitian)

    return np.array([values(x) for x in widen(a)])


def covariances(copies, deviations, dtype):
    """Of variables with these standard deviations, from a few samples for each."""
    samples = widen(normal((copies, len(deviations), 2 * len(deviations) + 2), dtype))
    samples *= deviations[:, None] / np.linalg.norm(samples, axis=-1, keepdims=True)
    a = (samples @ adjoint(samples)).astype(dtype)
    return a / 2 + adjoint(a) / 2


def in_every_order(a, is_hermitian):
    """The batch once for each of ORDERS, in which its columns then stand."""
    ranks = np.tile(np.arange(a.shape[2]), (len(a), 1))
    order = np.vstack([ranks, ranks[:, ::-1], np.random.default_rng(0).permuted(ranks, axis=1)])
    a = np.take_along_axis(np.tile(a, (len(ORDERS), 1, 1)), order[:, None], 2)
    return np.take_along_axis(a, order[..., None], 1) if is_hermitian else a


@cache
def family(shape, dtype, copies, is_hermitian):
    """Covariances in mixed units or matrices with graded columns, and their values."""
    epsilon = float(np.finfo(dtype).eps)
    if is_hermitian:
        a = covariances(copies, np.geomspace(1, epsilon**0.6, shape[1]), dtype)
    else:
        a = (normal((copies, *shape), dtype) * np.geomspace(1, epsilon, shape[1])).astype(dtype)
    return in_every_order(a, is_hermitian), exact_values(a, is_hermitian)


def relative_errors(found, exact):
    """Over epsilon, for each order, matrix and value."""
    return np.abs(found.reshape(len(ORDERS), *exact.shape) / exact - 1) / np.finfo(found.dtype).eps


def is_as_accurate(errors, jaxs_errors):
    """In each order: value by value for a typical matrix, and at worst.

    Two accurate methods round differently, so either may be a few times the other. Rare matrices
    magnify rounding a thousandfold in both, which makes one value's worst error a matter of luck.
    """
    _, copies, n = errors.shape
    typical, jaxs_typical = (gmean(np.maximum(x, 0.5), axis=1) for x in (errors, jaxs_errors))
    worst, jaxs_worst = (x.max(axis=(1, 2)) for x in (errors, jaxs_errors))
    return bool(
        np.all(typical <= np.maximum(3 * jaxs_typical, THRESHOLD * n / copies**0.5))
        and np.all(worst <= np.maximum(4 * jaxs_worst, THRESHOLD * n))
    )
