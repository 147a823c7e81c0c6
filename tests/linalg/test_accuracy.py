"""Every kernel on the default device, by LAPACK's test ratios."""

import jax
import numpy as np
import pytest
import scipy.linalg

from _shoal_jax_plugin import _native
from shoal import linalg
from shoal._installation import local_gpus
from support import ratios
from support.backends import DefaultDevice
from support.matrices import DTYPES, assorted, assorted_positive, normal, widen

pytestmark = [pytest.mark.every_isa, pytest.mark.every_case]

DEVICE = DefaultDevice()
# Two of the widest packs, or a whole wave, and some left over.
BATCH = 37


def check_lu_family(batch, n, dtype):
    a = assorted(batch, n, dtype)
    factors = ratios.check_single_operand_kernels(DEVICE, a)
    ratios.check_solvers(DEVICE, a, factors, 1, [0, 1 + n % 2])


def check_every_kernel(batch, n, dtype):
    check_lu_family(batch, n, dtype)
    variant = n + 11 * DTYPES.index(dtype)
    ratios.check_cholesky_family(DEVICE, assorted_positive(batch, n, dtype), 1, variant)
    ratios.check_triangular_solve(DEVICE, batch, n, dtype, 1, variant)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", range(1, 34))
@pytest.mark.rotates("dtype", keep=2)
def test_every_size(n, dtype):
    check_every_kernel(BATCH, n, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [2, 7, 8, 16, 31])
@pytest.mark.rotates("dtype", keep=2)
def test_batch_narrower_than_a_vector(n, dtype):
    check_every_kernel(1, n, dtype)


@pytest.mark.parametrize("turn", [0, 1])
@pytest.mark.parametrize("n", [48, 49, 64, 65, 81, 128, 129, 255, 256, 257])
def test_large_sizes(n, turn):
    check_every_kernel(3, n, DTYPES[(n // 7 + turn) % 2 + 2 * turn])


@pytest.mark.parametrize(
    ("n", "dtype"), [(42, "complex128"), (48, "float64"), (63, "complex64"), (64, "float32")]
)
def test_largest_sizes_with_a_matrix_in_each_lane(n, dtype):
    check_every_kernel(2 * BATCH, n, dtype)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("operation", ["inv", "cholesky"])
@pytest.mark.parametrize("beyond", [0, 1])
def test_either_side_of_leaving_the_chip(operation, dtype, beyond):
    limit = local_gpus(jax.export.default_export_platform())[0].shared_bytes
    sizes = range(1, 257)
    n = max(n for n in sizes if not _native.workspace_bytes(operation, dtype, n, 1, 1, {}, limit))
    if operation == "inv":
        check_lu_family(3, n + beyond, dtype)
    else:
        ratios.check_cholesky_family(DEVICE, assorted_positive(3, n + beyond, dtype), 9, n)


@pytest.mark.parametrize(("n", "columns"), [(3, 1), (3, 5), (14, 1), (14, 21), (35, 2), (35, 70)])
def test_every_option(n, columns):
    for variant in range(6):
        ratios.check_cholesky_family(
            DEVICE, assorted_positive(BATCH, n, "complex64"), columns, variant
        )
    for variant in [*range(16), 16, 21, 26, 31]:
        ratios.check_triangular_solve(DEVICE, BATCH, n, "complex64", columns, variant)


@pytest.mark.parametrize("n", [1, 2, 5, 16, 31, 32, 33, 256])
def test_pivots_to_permutation(n):
    ratios.check_permutations(DEVICE, 300, n)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("n", "columns"),
    [
        (1, 2),
        (2, 8),
        (2, 9),
        (3, 3),
        (4, 4),
        (7, 5),
        (13, 33),
        (32, 2),
        (32, 85),
        (44, 4),
        (44, 5),
        (70, 97),
    ],
)
def test_many_right_hand_sides(n, columns, dtype):
    a = assorted(BATCH, n, dtype)
    ratios.check_solvers(DEVICE, a, DEVICE.lu_factor(a)[:2], columns, [0, 1 + columns % 2])
    variant = n + 5 * DTYPES.index(dtype)
    ratios.check_cholesky_family(DEVICE, assorted_positive(BATCH, n, dtype), columns, variant)
    ratios.check_triangular_solve(DEVICE, BATCH, n, dtype, columns, variant)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [3, 5, 7, 8, 11, 16, 23, 32, 65, 53])  # 65 gets the real types
@pytest.mark.rotates("dtype", keep=2)
def test_batch_that_fills_the_device(n, dtype):
    count = max(2**20 // n**2, _native.MEASURED_BATCHES[-1])
    a = np.tile(assorted(BATCH, n, dtype), (-(-count // BATCH), 1, 1))
    ratios.check_solvers(DEVICE, a, DEVICE.lu_factor(a)[:2], 1, [0])
    ratios.assert_small(ratios.inverse_ratio(a, DEVICE.inv(a)[0]))
    positive = np.tile(assorted_positive(BATCH, n, dtype), (len(a) // BATCH, 1, 1))
    ratios.check_cholesky_family(DEVICE, positive, 1, n)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [2, 4, 9, 32, 50])
def test_pivots_are_lapacks(n, dtype):
    a = normal((BATCH, n, n), dtype)
    expected = [scipy.linalg.lu_factor(matrix)[1] for matrix in widen(a)]
    np.testing.assert_array_equal(linalg.lu_factor(a)[1], expected)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    "shape",
    [(5, 3), (3, 5), (1, 4), (4, 1), (40, 7), (19, 70), (256, 100), (130, 256), (257, 2)],
    ids=str,
)
def test_rectangular_factors(shape, dtype):
    ratios.check_rectangular_factors(DEVICE, shape, dtype)


def test_more_matrices_than_the_workspace_holds():
    a, b = assorted(3, 170, "complex128"), normal((3, 170, 1), "complex128")
    x = DEVICE.solve(np.tile(a, (100, 1, 1)), np.tile(b, (100, 1, 1)))[0]
    ratios.assert_solves(a, x[:3], b)
    np.testing.assert_array_equal(x, np.tile(x[:3], (100, 1, 1)))


@pytest.mark.parametrize("batch", [1, 65_535, 65_536, 65_537])
@pytest.mark.parametrize("n", [2, 9])
def test_batches_around_grid_limits(n, batch):
    a, b = normal((batch, n, n), "float32"), normal((batch, n, 1), "float32")
    ratios.assert_solves(a, DEVICE.solve(a, b)[0], b)


@pytest.mark.parametrize(
    ("batch", "n", "columns"),
    [(1, 3, 524_291), (2, 20, 30_011), (19, 6, 4099), (1, 64, 10_000), (2, 250, 1000)],
)
def test_very_many_right_hand_sides(batch, n, columns):
    a = assorted(batch, n, "float32")
    ratios.check_solvers(DEVICE, a, DEVICE.lu_factor(a)[:2], columns, [0, 1])
    ratios.check_triangular_solve(DEVICE, batch, n, "float32", columns, variant=2)
