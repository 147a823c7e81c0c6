"""Solves with band matrices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

from emulator import Emulator
from shoal import linalg
from support.backends import DefaultDevice
from support.functions import assert_close, kernels_in, loss
from support.matrices import DTYPES, normal, widen
from support.ratios import assert_small, epsilon


def random_band(batch, lower, upper, n, dtype):
    """It needs pivoting, and has NaN wherever its storage is outside it."""
    ab = normal((batch, lower + upper + 1, n), dtype)
    if 0 in (lower, upper):
        ab[:, upper] += 3 * (lower + upper + 1) ** 0.5  # or its inverse would overflow
    rows = np.arange(n) + np.arange(-upper, lower + 1)[:, None]
    return np.where((rows < 0) | (rows >= n), np.nan, ab)


def as_diagonals(ab):
    return np.roll(ab[:, 2], 1, -1), ab[:, 1], np.roll(ab[:, 0], -1, -1)


def assert_solves(ab, lower, x, b):
    (count, n), upper = ab.shape[1:], ab.shape[1] - 1 - lower
    for band, solution, sides in zip(widen(np.nan_to_num(ab)), widen(x), b, strict=True):
        a = scipy.sparse.dia_array((band, upper - np.arange(count)), shape=(n, n))
        size = np.abs(band).sum(axis=0).max() * np.abs(solution).max(axis=0)
        assert_small(np.abs(a @ solution - sides).max(axis=0) / (size * epsilon(x)))


def check(backend, lower, upper, n, columns, dtype, batch=19):
    ab, b = random_band(batch, lower, upper, n, dtype), normal((batch, n, columns), dtype, 1)
    if (lower, upper) == (1, 1):
        assert_solves(ab, 1, backend.tridiagonal_solve(*as_diagonals(ab), b), b)
    else:
        assert_solves(ab, lower, backend.solve_banded(ab, b, lower), b)


# A segment has 8 to 32 rows on a GPU, and 256 to 1024 on a CPU.
SHAPES = [
    *((1, 1, n, 1) for n in (1, 2, 32, 33, 1024, 2049)),
    *((1, 1, 70, 5), (1, 1, 2100, 33), (0, 0, 40, 1), (0, 3, 1030, 2), (3, 0, 1030, 2)),
    *((2, 2, 2049, 1), (5, 4, 3, 1), (7, 9, 2200, 40), (32, 32, 100, 1), (60, 4, 70, 2)),
]


@pytest.mark.every_isa
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_shapes(shape, dtype):
    check(DefaultDevice(), *shape, dtype)


def test_widest_band_in_several_segments():
    check(DefaultDevice(), 32, 32, 6500, 1, "complex128", batch=2)


@pytest.mark.native
@pytest.mark.parametrize(
    ("shape", "dtype", "wave_width", "tuning"),
    [
        ((1, 1, 97, 1), "float32", 32, None),
        ((1, 1, 5, 3), "float64", 64, None),
        ((1, 1, 26, 35), "complex128", 32, None),
        ((2, 3, 50, 2), "complex64", 64, (4, 1)),
        ((0, 2, 40, 1), "float64", 32, None),
        ((3, 0, 50, 1), "float64", 32, (64, 1)),
    ],
    ids=str,
)
def test_shapes_in_the_emulator(shape, dtype, wave_width, tuning, emulator_folder):
    check(Emulator(emulator_folder, wave_width, tuning), *shape, dtype, batch=5)


@pytest.mark.native
def test_right_hand_sides_are_divided_among_waves(emulator_folder):
    emulator = Emulator(emulator_folder, 32)
    emulator.device = type(emulator.device)("emulator", 32, multiprocessors=2)
    check(emulator, 1, 1, 50, 100, "float64", batch=2)


def test_a_zero_diagonal_needs_pivots_and_a_failure_stays_in_its_system(backend):
    ones, b = np.ones((19, 4), "float32"), np.tile(np.float32([[2], [4], [6], [3]]), (19, 1, 1))
    below, middle = ones.copy(), 0 * ones
    below[3], middle[8, 2] = 0, np.nan
    x = backend.tridiagonal_solve(below, middle, ones, b)[..., 0]
    assert np.flatnonzero(~np.isfinite(x).all(axis=1)).tolist() == [3, 8]
    np.testing.assert_array_equal(np.delete(x, [3, 8], axis=0), np.tile([1, 2, 3, 4], (17, 1)))


def test_a_band_too_wide_for_a_kernel():
    ab, b = random_band(2, 40, 30, 90, "complex128"), normal((2, 90, 2), "complex128")
    assert kernels_in(lambda *x: linalg.solve_banded((40, 30), *x), ab, b) == ()
    assert_solves(ab, 40, np.asarray(linalg.solve_banded((40, 30), ab, b)), b)


def test_what_is_outside_the_matrix_reaches_no_derivative():
    ab, b = random_band(2, 1, 1, 6, "float64"), normal((2, 6, 1), "float64")
    for call in (
        lambda ab: linalg.solve_banded((1, 1), ab, b),
        lambda ab: linalg.tridiagonal_solve(
            jnp.roll(ab[:, 2], 1, -1), ab[:, 1], jnp.roll(ab[:, 0], -1, -1), b
        ),
    ):
        found = np.asarray(jax.grad(loss(call))(ab))
        assert_close(found, jax.grad(loss(call))(np.nan_to_num(ab)))
        np.testing.assert_array_equal(found == 0, np.isnan(ab))
        assert np.isfinite(jax.jvp(call, (ab,), (ab,))[1]).all()


def test_one_vector_and_a_perturbed_singular_system():
    below, middle, above = np.array([[0.0, 1, 1], [1, 2, 1], [1, 1, 0]])
    assert_close(
        linalg.tridiagonal_solve(below, middle + 1, above, np.array([3, 5, 3.0])), np.ones(3)
    )
    x = linalg.tridiagonal_solve(below, middle, above, np.ones((2, 3, 1)), perturb_singular=True)
    assert_close(x / x[:, :1], np.tile([[1], [-1], [1]], (2, 1, 1)))


def test_no_memory_grows_with_the_length():
    diagonal = jax.ShapeDtypeStruct((64, 10**5), "float32")
    sides = jax.ShapeDtypeStruct((64, 10**5, 2), "float32")
    compiled = jax.jit(linalg.tridiagonal_solve).lower(*[diagonal] * 3, sides).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 1024
