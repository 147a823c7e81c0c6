"""The CPU kernels on Arm, by LAPACK's test ratios."""

import numpy as np
import pytest

from support import orthogonal, ratios
from support.matrices import DTYPES, assorted, assorted_positive
from support.vendors import needs_vendors

pytestmark = [pytest.mark.native, needs_vendors, pytest.mark.parametrize("dtype", DTYPES)]


@pytest.mark.parametrize(
    ("batch", "n", "columns"),
    [
        *[(11, n, 1 + n % 3) for n in (1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 32)],
        *[(1, 7, 1), (1, 31, 1), (5, 12, 70), (3, 33, 1), (2, 65, 9)],
    ],
)
@pytest.mark.rotates("dtype")
def test_lu_and_cholesky_families(aarch64, batch, n, columns, dtype):
    a, variant = assorted(batch, n, dtype), n + 11 * DTYPES.index(dtype)
    factors = ratios.check_single_operand_kernels(aarch64, a, with_adjugate=n <= 32)
    ratios.check_solvers(aarch64, a, factors, columns, [0, 1 + n % 2])
    ratios.check_cholesky_family(aarch64, assorted_positive(batch, n, dtype), columns, variant)
    ratios.check_triangular_solve(aarch64, batch, n, dtype, columns, variant)


def test_rectangular_factors_and_permutations(aarch64, dtype):
    ratios.check_rectangular_factors(aarch64, (19, 70), dtype)
    ratios.check_permutations(aarch64, 11, 3 + 20 * DTYPES.index(dtype))


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (8, 8), (19, 19), (60, 3), (6, 11)], ids=str)
@pytest.mark.rotates("dtype", keep=2)
def test_orthogonal_family(aarch64, shape, dtype):
    a = orthogonal.families(shape, dtype)
    orthogonal.check_factorizations(aarch64, a, DTYPES.index(dtype) + shape[1])
    orthogonal.check_qr_variants(aarch64, shape, dtype, 5, shape[1])


def test_decompositions_of_few_matrices(aarch64, dtype):
    a = orthogonal.families((19, 19), dtype)[:3]
    orthogonal.check_factorizations(aarch64, a, DTYPES.index(dtype))


def test_subnormal_numbers_count_as_zero(aarch64, dtype):
    a = np.tile(np.diag([np.finfo(dtype).tiny / 4, 1, 1]).astype(dtype), (5, 1, 1))
    np.testing.assert_equal(aarch64.lu_factor(a)[-1], 1)
