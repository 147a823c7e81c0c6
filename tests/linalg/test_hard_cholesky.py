"""Inputs that break careless Cholesky kernels, on the default device and in the emulator."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

from shoal import linalg
from shoal.linalg._matrices import Uplo
from support import ratios
from support.backends import DefaultDevice, every_tier
from support.functions import without_kernels
from support.matrices import embed, nan_outside, normal, positive_definite

pytestmark = pytest.mark.every_isa

MEAN = int(Uplo.MEAN)


def failed_factor(n):
    return np.where(np.tri(n), np.nan, 0)


def check_failures_stay_in_their_matrix(backend, n):
    blocks = [4 * np.eye(n), [[1, 2], [2, 1]], np.full((n, n), np.nan), np.ones((n, n))]
    a = np.tile([embed(block, n, "float32")[0] for block in blocks], (5, 1, 1))
    factor, status = backend.cholesky(a, MEAN)
    assert_array_equal(factor, [2 * np.eye(n), *[failed_factor(n)] * 3] * 5)
    assert_array_equal(status, [0, 2, 1, 2] * 5)
    x, status = backend.solve_pos(a, np.ones((len(a), n, 1), "float32"))
    assert_array_equal(x[..., 0], [[0.25] * n, *[[np.nan] * n] * 3] * 5)
    assert_array_equal(status, [0, 2, 1, 2] * 5)


def check_status_is_lapacks(backend, n):
    places = np.repeat(np.arange(0, n, 1 + n // 32), 2)
    a = positive_definite((len(places), n, n), "float32")
    a[np.arange(len(a)), places, places] = [0, -1] * (len(a) // 2)
    assert_array_equal(backend.cholesky(a, MEAN)[1], [scipy.linalg.lapack.spotrf(x)[1] for x in a])


def check_nan_is_never_lost(backend, n):
    rows, columns = (each[:: 1 if n < 32 else n - 3] for each in np.tril_indices(n))
    a = embed([[1]], n, "float32", copies=len(rows))
    a[np.arange(len(rows)), rows, columns] = np.nan
    factor, status = backend.cholesky(a, MEAN)
    assert_array_equal(factor, [failed_factor(n)] * len(a))
    assert_array_equal(status, rows + 1)


FAILURES = [check_failures_stay_in_their_matrix, check_status_is_lapacks, check_nan_is_never_lost]


@every_tier
@pytest.mark.parametrize("check", FAILURES)
def test_failures(backend, n, check):
    check(backend, n)


@pytest.mark.parametrize("n", [without_kernels])
@pytest.mark.parametrize("check", FAILURES)
def test_failures_at_a_size_left_to_jax(n, check):
    check(DefaultDevice(), n)


@pytest.mark.parametrize("n", [2, 12, 33, without_kernels])
def test_which_triangles_are_read(n):
    a, b = embed([[4, 100], [2, 5]], n, "float32")[0], np.eye(n, dtype="float32")[0]
    factor, x = embed([[2, 0], [1, 2]], n, "float32")[0], [5 / 16, -1 / 8, *[0] * (n - 2)]
    assert_array_equal(linalg.cholesky(a), failed_factor(n))
    assert_array_equal(linalg.cholesky(a, upper=True), failed_factor(n).T)
    assert_array_equal(linalg.cholesky(a, symmetrize_input=False), factor)
    assert_array_equal(linalg.cholesky(a, upper=True, symmetrize_input=False), factor.T)
    assert_array_equal(linalg.cho_factor(a, lower=True)[0], factor)
    assert_array_equal(linalg.cho_factor(a.T)[0], factor.T)
    assert_array_equal(linalg.solve(a, b, assume_a="pos", lower=True), x)
    assert_array_equal(linalg.solve(a.T, b, assume_a="pos"), x)
    assert_array_equal(linalg.cho_solve(linalg.cho_factor(a.T), b), x)


@every_tier
def test_imaginary_part_of_the_diagonal_is_ignored(backend, n):
    a = positive_definite((19, n, n), "complex64")
    spoiled = nan_outside(a, upper=False)
    spoiled.imag[:, range(n), range(n)] = np.nan
    ratios.assert_cholesky_factor(a, backend.cholesky(spoiled)[0], upper=False)


@every_tier
@pytest.mark.parametrize("exponent", [127, -102])
def test_extreme_scales(backend, n, exponent):
    """Below 2^-102, a product that the CPU flushes to zero would be more than a rounding error."""
    unit, x = positive_definite((19, n, n), "float32"), normal((19, n, 1), "float32") / 4
    unit[0] = 1.5 + np.eye(n) / 4  # whose triangles' sum overflows
    x[0] /= n
    a, b = unit * 2.0**exponent, (unit @ x) * 2.0**exponent
    factor = backend.cholesky(a, MEAN)[0]
    assert_allclose(factor / 2.0 ** (exponent / 2), np.linalg.cholesky(unit), atol=1e-5)
    assert_allclose(backend.solve_pos(a, b)[0], x, atol=1e-4)


@every_tier
def test_bits_ignore_neighbours_and_place(backend, n):
    def run_all(a, b):
        return [*backend.cholesky(a, MEAN), *backend.solve_pos(a, b)]

    a, b = positive_definite((37, n, n), "float32"), normal((37, n, 1), "float32")
    spoiled = a.copy()
    spoiled[0::6] *= -1
    spoiled[2::6, 1, 0] = np.nan
    spoiled[4::6, 1, 1] = np.inf
    clean, moved = run_all(a, b), run_all(spoiled[::-1].copy(), b[::-1].copy())
    for before, after in zip(clean, moved, strict=True):
        assert before[1::2].tobytes() == after[::-1][1::2].tobytes()


@every_tier
def test_zero_on_a_triangles_diagonal(backend, n):
    a, b = embed([[2]], n, "float32"), np.ones((19, n, 1), "float32")
    a[3, 1, 1] = 0
    x = backend.solve_triangular(a, b, upper=False, trans=0, unit_diagonal=False, by_rows=False)
    assert not np.isfinite(x[3, 1])
    assert_array_equal(np.delete(x, 3, 0)[..., 0], [[0.5, *[1] * (n - 1)]] * 18)
