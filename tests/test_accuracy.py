"""Every kernel on the default device, by LAPACK's test ratios."""

import numpy as np
import pytest
import scipy.linalg

from shoal import linalg
from support import ratios
from support.backends import DefaultDevice
from support.matrices import DTYPES, assorted, assorted_positive, normal, widen

DEVICE = DefaultDevice()
# Two of the widest packs, or a whole wave, and some left over.
BATCH = 37


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [*range(1, 34), 40])
def test_every_size(n, dtype):
    a = assorted(BATCH, n, dtype)
    factors = ratios.check_single_operand_kernels(DEVICE, a)
    ratios.check_solvers(DEVICE, a, factors, 1, [0, 1 + n % 2])
    variant = n + 11 * DTYPES.index(dtype)
    ratios.check_cholesky_family(DEVICE, assorted_positive(BATCH, n, dtype), 1, variant)
    ratios.check_triangular_solve(DEVICE, BATCH, n, dtype, 1, variant)


@pytest.mark.parametrize(("n", "columns"), [(3, 1), (3, 5), (14, 1), (14, 21)])
def test_every_option(n, columns):
    for variant in range(6):
        ratios.check_cholesky_family(
            DEVICE, assorted_positive(BATCH, n, "complex64"), columns, variant
        )
    for variant in [*range(16), 16, 21, 26, 31]:
        ratios.check_triangular_solve(DEVICE, BATCH, n, "complex64", columns, variant)


@pytest.mark.parametrize("n", [1, 2, 5, 16, 31, 32])
def test_pivots_to_permutation(n):
    ratios.check_permutations(DEVICE, 300, n)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("n", "columns"), [(1, 2), (2, 8), (2, 9), (3, 3), (4, 4), (7, 5), (13, 33), (32, 2), (32, 85)]
)
def test_many_right_hand_sides(n, columns, dtype):
    a = assorted(BATCH, n, dtype)
    ratios.check_solvers(DEVICE, a, DEVICE.lu_factor(a)[:2], columns, [0, 1 + columns % 2])
    variant = n + 5 * DTYPES.index(dtype)
    ratios.check_cholesky_family(DEVICE, assorted_positive(BATCH, n, dtype), columns, variant)
    ratios.check_triangular_solve(DEVICE, BATCH, n, dtype, columns, variant)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [3, 5, 7, 8, 11, 16, 23, 32])
def test_batch_that_fills_the_device(n, dtype):
    a = np.tile(assorted(BATCH, n, dtype), (2**20 // (BATCH * n * n), 1, 1))
    ratios.check_solvers(DEVICE, a, DEVICE.lu_factor(a)[:2], 1, [0])
    ratios.assert_inverts(a, DEVICE.inv(a)[0])
    positive = np.tile(assorted_positive(BATCH, n, dtype), (len(a) // BATCH, 1, 1))
    ratios.check_cholesky_family(DEVICE, positive, 1, n)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [2, 4, 9, 32])
def test_pivots_are_lapacks(n, dtype):
    a = normal((BATCH, n, n), dtype)
    expected = [scipy.linalg.lu_factor(matrix)[1] for matrix in widen(a)]
    np.testing.assert_array_equal(linalg.lu_factor(a)[1], expected)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (1, 4), (40, 7)])
def test_rectangular_factors(shape):
    a = normal((6, *shape), "float32")
    lu, pivots, status = DEVICE.lu_factor(a)
    ratios.assert_factors(a, lu, pivots)
    np.testing.assert_array_equal(status, np.zeros(6, np.int32), strict=True)


@pytest.mark.parametrize("batch", [1, 65_535, 65_536, 65_537])
@pytest.mark.parametrize("n", [2, 9])
def test_batches_around_grid_limits(n, batch):
    a, b = normal((batch, n, n), "float32"), normal((batch, n, 1), "float32")
    ratios.assert_solves(a, DEVICE.solve(a, b)[0], b)


@pytest.mark.parametrize(
    ("batch", "n", "columns"), [(1, 3, 524_291), (2, 20, 30_011), (19, 6, 4099)]
)
def test_very_many_right_hand_sides(batch, n, columns):
    a = assorted(batch, n, "float32")
    ratios.check_solvers(DEVICE, a, DEVICE.lu_factor(a)[:2], columns, [0, 1])
    ratios.check_triangular_solve(DEVICE, batch, n, "float32", columns, variant=2)
