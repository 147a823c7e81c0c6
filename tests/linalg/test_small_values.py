"""The small eigenvalues and singular values of graded matrices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from emulator import Emulator
from shoal import linalg
from support import graded, orthogonal
from support.backends import DefaultDevice, OneAtATime
from support.matrices import normal

DEVICE = DefaultDevice()


def on_cpu(function, a):
    return np.asarray(function(jax.device_put(a, jax.devices("cpu")[0])))


def assert_accurate(found, jaxs, exact):
    """In every order, as JAX is in the order that suits it best."""
    errors, jaxs_errors = (graded.relative_errors(x, exact) for x in (found, jaxs))
    best = jaxs_errors[[jaxs_errors.max(axis=(1, 2)).argmin()]]
    assert graded.is_as_accurate(errors, best), (errors.max(axis=1), best.max(axis=1))


def check_eigh(backend, n, dtype, copies):
    a, exact = graded.family((n, n), dtype, copies, True)
    assert_accurate(backend.eigh(a)[0], on_cpu(jnp.linalg.eigvalsh, a), exact)
    assert_accurate(backend.eigvalsh(a), on_cpu(jnp.linalg.eigvalsh, a), exact)
    orthogonal.check_eigh(backend, a)


def check_svd(backend, shape, dtype, copies):
    a, exact = graded.family(shape, dtype, copies, False)
    assert_accurate(backend.svd(a)[1], on_cpu(jnp.linalg.svdvals, a), exact)
    assert_accurate(backend.svdvals(a), on_cpu(jnp.linalg.svdvals, a), exact)
    orthogonal.check_svd(backend, a, full=True)


@pytest.mark.parametrize(
    ("n", "dtype", "copies"),
    [(2, "float64", 32), (3, "float32", 32), (5, "complex64", 8), (34, "float32", 1)],
)
def test_graded_covariances(n, dtype, copies):
    check_eigh(DEVICE, n, dtype, copies)


@pytest.mark.parametrize(
    ("shape", "dtype", "copies"),
    [
        ((2, 2), "float32", 32),
        ((4, 3), "float64", 32),
        ((4, 7), "complex64", 8),
        ((40, 33), "float32", 1),
    ],
    ids=str,
)
def test_graded_columns_and_rows(shape, dtype, copies):
    check_svd(DEVICE, shape, dtype, copies)


def test_lone_graded_matrices():
    check_eigh(OneAtATime(DEVICE), 34, "float32", 1)
    check_svd(OneAtATime(DEVICE), (9, 8), "complex64", 2)


@pytest.mark.native
@pytest.mark.parametrize(("wave_width", "lanes"), [(32, 4), (64, 128)])
def test_teams_pivot_together(emulator_folder, wave_width, lanes):
    emulator = Emulator(emulator_folder, wave_width, (lanes, 1))
    check_eigh(emulator, 6, "float32", 16)
    check_svd(emulator, (7, 5), "float32", 4)


@pytest.mark.parametrize("n", [3, 12])
def test_covariances_in_mixed_units_are_positive(n):
    a = graded.covariances(256, np.geomspace(1, 1e-4, n), "float32")
    assert np.all(DEVICE.eigvalsh(graded.in_every_order(a, True)) > 0)


@pytest.mark.parametrize("ratio", [1, 1e-2, 1e2])
def test_every_value_of_a_bidiagonal_matrix_is_accurate(ratio):
    sizes = ratio ** np.arange(8) * 10 ** np.random.default_rng(0).uniform(-6, 0, (8, 8))
    a = (normal((8, 8, 8), "float64") * sizes[..., None] * (np.eye(8) + np.eye(8, k=1))).astype("f")
    np.testing.assert_allclose(DEVICE.svdvals(a), graded.exact_values(a, False), rtol=4e-6)


def test_known_small_values():
    correlation, d = np.array([[1, 0.5, 0.5], [0.5, 1, 0.25], [0.5, 0.25, 1]]), [1e-4, 1e-2, 1]
    a = (correlation * np.outer(d, d)).astype("float32")
    np.testing.assert_allclose(DEVICE.eigvalsh(np.stack([a, a[::-1, ::-1]]))[:, 0], 6e-9, rtol=1e-4)

    a = np.array([[1, 1, 1], [1, 2, -1], [2, -1, 1], [1, 0, 2]]) * [1e-16, 1e-8, 1]
    np.testing.assert_allclose(DEVICE.svdvals(a)[-1], 1.96683e-16, rtol=1e-5)

    a = np.array([[1, 5e-8], [5e-8, 1e-15]], "float32")
    np.testing.assert_allclose(
        DEVICE.eigvalsh(np.stack([a, a[::-1, ::-1]]))[:, 0], -1.5e-15, rtol=1e-5
    )


def separate_blocks(sizes):
    """For each pair x and y, a matrix with the values y, 3 y and x."""
    a = np.zeros((len(sizes), 3, 3), "float32")
    for matrix, (x, y) in zip(a, sizes, strict=True):
        matrix[0, 0], matrix[1:, 1:] = x, np.array([[2, 1], [1, 2]]) * y
    return a, np.array([[y, 3 * y, x] for x, y in sizes])


def test_small_values_of_separate_blocks_are_kept():
    a, values = separate_blocks([(1, 1e-10), (1, 1e-16), (1, 1e-35), (1e20, 1e-20)])
    for x in a, a[:, ::-1, ::-1]:
        np.testing.assert_allclose(DEVICE.eigvalsh(x), values, rtol=1e-6)
        np.testing.assert_allclose(DEVICE.svdvals(x), values[:, ::-1], rtol=1e-6)


@pytest.mark.parametrize("n", [2, pytest.param(7, marks=pytest.mark.without_kernels)])
def test_scaling_keeps_small_values(n):
    diagonal = np.geomspace(1e-20, 1e20, n, dtype="float32")
    a = np.diag(diagonal[::-1])
    for values in linalg.eigh(a)[0], linalg.svdvals(a)[::-1], linalg.svd(a).S[::-1]:
        # cuSOLVER scales by itself, and the least value then has a subnormal's digits.
        np.testing.assert_allclose(values, diagonal, rtol=1e-6 if n == 2 else 1e-5)


@pytest.mark.parametrize(("n", "dtype"), [(2, "float32"), (3, "float64"), (6, "complex64")])
def test_entries_of_any_size_converge(n, dtype):
    generator, limit = np.random.default_rng(n), np.finfo(dtype).maxexp - 8
    a = normal((4000, n, n), dtype) * 2 ** generator.uniform(-limit, limit, (4000, n, n))
    a[::2] *= np.eye(n) + np.eye(n, k=1)
    a[:, 0, -1] += 1
    orthogonal.check_eigh(DEVICE, a.astype(dtype))
    orthogonal.check_svd(DEVICE, a.astype(dtype))
