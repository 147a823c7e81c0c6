"""Inputs that break careless LU kernels, on the default device and in the emulator."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

from support import ratios
from support.backends import every_tier, small_tiers
from support.functions import assert_close
from support.matrices import embed, normal, well_conditioned, widen

pytestmark = pytest.mark.every_isa


def cofactor_adjugate(a):
    n = len(a)
    minors = [[np.delete(np.delete(a, i, 0), j, 1) for i in range(n)] for j in range(n)]
    return np.linalg.det(np.array(minors)) * (-1.0) ** np.add.outer(range(n), range(n))


def test_det_survives_cancellation(backend):
    assert_allclose(backend.det(embed(30000 + 2 * np.eye(3), 3, "float32")), 360008, rtol=0.01)


@every_tier
def test_slogdet_beyond_the_range_of_det(backend, n):
    sign, log = backend.slogdet(embed(1e20 * np.eye(2), n, "float32"))
    assert_array_equal(sign, 1)
    assert_allclose(log, 92.1034, rtol=1e-6)


@every_tier
def test_det_with_partial_products_out_of_range(backend, n):
    assert_allclose(backend.det(embed(np.diag([1e30, 1e30, 1e-30, 2e-30]), n, "float32")), 2, 1e-6)
    assert_array_equal(backend.det(embed(np.diag([1e30, -1e30]), n, "float32")), -np.inf)


def test_slogdet_of_negative_identities(backend):
    sign, log = backend.slogdet(embed(-np.eye(5), 5, "float32", copies=2))
    assert_array_equal(sign, [-1, -1])
    assert_array_equal(log, [0, 0])


@every_tier
@pytest.mark.parametrize("batch", [1, 3, 37])
def test_equal_rows_give_exactly_zero(backend, n, batch):
    a = np.full((batch, n, n), 0.75, "float32")
    a[1::2] = 41  # 41 * (1 / 41) is not 1
    assert_array_equal(backend.det(a), 0)
    sign, log = backend.slogdet(a)
    assert_array_equal(sign, 0)
    assert_array_equal(log, -np.inf)


@small_tiers
def test_adjugate_of_singular_matrices(backend, n):
    diagonals = [np.roll([0, 2, 3, 5, *[1] * (n - 4)], k) for k in range(n)]
    nilpotent = np.eye(n, k=1)
    rank_two_short = np.diag([0, 0, *[1] * (n - 2)])
    a = np.array([*map(np.diag, diagonals), nilpotent, rank_two_short], "float32")
    assert_allclose(backend.adjugate(a), [cofactor_adjugate(widen(x)) for x in a], atol=1e-5)


@every_tier
@pytest.mark.parametrize(
    ("dtype", "block", "lu", "pivots", "status"),
    [
        ("float32", [[0, 2], [0, 0]], [[0, 2], [0, 0]], [0, 1], 1),
        ("float32", [[2, 2, 2]] * 3, [[2, 2, 2], [1, 0, 0], [1, 0, 0]], [0, 1, 2], 2),
        ("float32", [[1, 2], [-1, 1]], [[1, 2], [-1, 3]], [0, 1], 0),
        # By modulus the first row would win.
        (
            "complex64",
            [[3, 1], [2 + 2j, 1]],
            [[2 + 2j, 1], [0.75 - 0.75j, 0.25 + 0.75j]],
            [1, 1],
            0,
        ),
    ],
)
def test_known_factors(backend, n, dtype, block, lu, pivots, status):
    found_lu, found_pivots, found_status = backend.lu_factor(embed(block, n, dtype))
    assert_array_equal(found_lu, embed(lu, n, dtype))
    assert_array_equal(found_pivots, [[*pivots, *range(len(pivots), n)]] * len(found_lu))
    assert_array_equal(found_status, status)


@every_tier
def test_ties_go_to_the_first_row(backend, n):
    # Signed permutations with one more 1 in each column keep the arithmetic exact.
    generator = np.random.default_rng(0)
    rows = np.eye(n) + np.eye(n, k=-1)
    signs = generator.choice([-1, 1], (19, n, 1))
    a = (signs * [generator.permutation(rows) for _ in signs]).astype("float32")
    assert_array_equal(backend.lu_factor(a)[1], [scipy.linalg.lu_factor(x)[1] for x in a])


@every_tier
def test_pivots_that_differ_in_the_last_bit(backend, n):
    a = embed([[1, 0, 0], [1 + 2**-51, 1, 0], [-1 - 2**-52, 0, 1]], n, "float64")
    assert_array_equal(backend.lu_factor(a)[1][:, 0], 1)


@every_tier
def test_zero_pivot_is_reported(backend, n):
    a, b = normal((3 * n, n, n), "float32"), normal((3 * n, n, 1), "float32")
    column = np.arange(3 * n) % n
    a[np.arange(3 * n), :, column] = 0
    lu, pivots, status = backend.lu_factor(a)
    ratios.assert_factors(a, lu, pivots)
    assert_array_equal(status, column + 1)
    for result, status in backend.solve(a, b), backend.inv(a):
        assert_array_equal(status, column + 1)
        assert not np.isfinite(result).all(axis=(1, 2)).any()


def run_all(backend, a, b):
    lu, pivots, _ = factors = backend.lu_factor(a)
    solved = backend.lu_solve(lu, pivots, b, 0)
    return [*factors, solved, *backend.solve(a, b), *backend.inv(a), *backend.slogdet(a)]


@every_tier
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_bits_ignore_neighbours_and_place(backend, n, dtype):
    a, b = normal((37, n, n), dtype), normal((37, n, 1), dtype)
    spoiled = a.copy()
    spoiled[0::8] = 0
    spoiled[2::8, 1, 0] = np.nan
    spoiled[4::8, 0, 1] = np.inf
    spoiled[6::8] = np.nan
    clean, moved = run_all(backend, a, b), run_all(backend, spoiled[::-1].copy(), b[::-1].copy())
    for before, after in zip(clean, moved, strict=True):
        assert before[1::2].tobytes() == after[::-1][1::2].tobytes()


@every_tier
def test_nan_is_never_lost(backend, n):
    a = normal((n * n, n * n), "float32")
    np.fill_diagonal(a, np.nan)
    a = a.reshape(-1, n, n)[:: 1 if n < 32 else n - 3]
    b = normal((len(a), n, 1), "float32")
    assert np.isnan(backend.det(a)).all()
    assert np.isnan(backend.slogdet(a)[1]).all()
    for result in backend.lu_factor(a)[0], backend.solve(a, b)[0], backend.inv(a)[0]:
        assert np.isnan(result).any(axis=(1, 2)).all()


@every_tier
def test_infinite_diagonal_entry(backend, n):
    a = embed([[np.inf, 0], [0, 2]], n, "float32")
    assert_array_equal(backend.det(a), np.inf)
    assert_array_equal(backend.slogdet(a)[1], np.inf)
    x = backend.solve(a, np.ones((len(a), n, 1), "float32"))[0]
    assert_array_equal(x[..., 0], [[0, 0.5, *[1] * (n - 2)]] * len(a))


@every_tier
@pytest.mark.parametrize("trans", [0, 1])
def test_invalid_pivots_give_nan(backend, n, trans):
    a, b = normal((19, n, n), "float32"), normal((19, n, 1), "float32")
    lu, pivots, _ = backend.lu_factor(a)
    pivots = pivots.copy()
    spoiled = [0, 5, 9, 18]
    pivots[spoiled, [0, 1, 2, 3]] = [n, -(2**31), -1, 2**31 - 1]
    x = backend.lu_solve(lu, pivots, b, trans)
    assert np.isnan(x[spoiled]).all()
    ratios.assert_solves(*(np.delete(each, spoiled, 0) for each in (a, x, b)), trans)


@every_tier
@pytest.mark.parametrize("trans", [0, 1])
def test_pivots_may_name_any_row(backend, n, trans):
    lu, pivots, _ = backend.lu_factor(well_conditioned((19, n, n), "float32"))
    b, pivots = normal((19, n, 1), "float32"), pivots.copy()
    pivots[::2] = np.random.default_rng(0).integers(n, size=(10, n))
    pivots[0] = 0
    expected = [scipy.linalg.lu_solve(x[:2], x[2], trans) for x in zip(lu, pivots, b, strict=True)]
    assert_close(backend.lu_solve(lu, pivots, b, trans), np.array(expected), 1e-4)


@every_tier
@pytest.mark.parametrize(
    ("dtype", "exponent"),
    [
        ("float32", 124),
        ("float32", -100),
        ("complex64", 124),
        ("complex64", -100),
        ("float64", 1020),
    ],
)
def test_extreme_scales(backend, n, dtype, exponent):
    unit, x = well_conditioned((19, n, n), dtype), normal((19, n, 1), dtype) / 4
    a, b = unit * 2.0**exponent, (unit @ x) * 2.0**exponent
    assert_allclose(backend.solve(a, b)[0], x, atol=300 * ratios.epsilon(a))
    # Far enough from overflow for the inverse's small entries to be normal numbers.
    scale = 2.0 ** min(exponent, np.finfo(dtype).maxexp - 28)
    assert_allclose(backend.inv(unit * scale)[0] * scale, np.linalg.inv(unit), atol=1e-5)
    sign, log = backend.slogdet(a)
    assert_allclose(sign, np.linalg.slogdet(unit)[0], atol=1e-4)
    assert_allclose(log, np.linalg.slogdet(widen(unit))[1] + n * exponent * np.log(2), rtol=1e-6)


@every_tier
@pytest.mark.parametrize("copies", [1, 19])
def test_subnormal_pivot(backend, n, copies):
    tiny = 2.0**-140
    a = embed([[tiny, 0], [tiny / 2, 1]], n, "float32", copies)
    lu, _, status = backend.lu_factor(a)
    log = backend.slogdet(a)[1]
    if backend.flushes_subnormals:
        assert_array_equal(status, 1)
        assert_array_equal(log, -np.inf)
    else:
        assert_array_equal(status, 0)
        assert_array_equal(lu[:, 1, 0], 0.5)
        assert_allclose(log, np.log(tiny), rtol=1e-6)
