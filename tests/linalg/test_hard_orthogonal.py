"""Inputs that have broken other libraries' QR, eigh and SVD."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shoal import linalg
from shoal.linalg import _eigenpairs, _eigh, _qr, _reflectors
from support import orthogonal
from support.backends import DefaultDevice
from support.functions import assert_close
from support.matrices import DTYPES, embed, normal

pytestmark = pytest.mark.every_isa

kernel_and_fallback = pytest.mark.parametrize(
    "n", [3, 12, 34, pytest.param(36, marks=pytest.mark.without_kernels), 257]
)


def factorizations(backend, a):
    return [*backend.qr(a), *backend.eigh(a), *backend.svd(a)]


@pytest.mark.timeout(120)
@kernel_and_fallback
def test_svd_of_an_infinity_ends(n):
    a = embed([[2, 1, 1], [1, 3, 1], [1, 1, 4]], n, "float32", copies=4)
    a[2, 0, 0] = np.inf
    for s in np.asarray(linalg.svdvals(a)), np.asarray(linalg.svd(a).S):
        assert np.isnan(s[2]).all()
        assert_close(s[[0, 1, 3], :3], np.tile([5.21432, 2.46081, 1.32487], (3, 1)), 1e-5)


@pytest.mark.parametrize(("n", "dtype"), [(3, "complex64"), (12, "float32")])
def test_a_matrix_that_is_not_finite_spoils_only_itself(backend, n, dtype):
    a = normal((19, n, n), dtype)
    expected = factorizations(backend, a)
    a[1, 0, 0], a[7, -1, 0], a[18, 0, -1] = np.inf, np.nan, -np.inf
    a[9, 1, 2] = complex(1, np.nan) if dtype == "complex64" else np.nan
    is_bad = ~np.isfinite(a).all(axis=(1, 2))
    found = factorizations(backend, a)
    for i, (x, y) in enumerate(zip(found, expected, strict=True)):
        assert x[~is_bad].tobytes() == y[~is_bad].tobytes()
        is_kept_zero = np.tri(n, k=-1, dtype=bool) if i == 1 else False
        assert np.all(np.where(is_kept_zero, x[is_bad] == 0, np.isnan(x[is_bad])))


@pytest.mark.parametrize(("n", "dtype"), [(3, "complex64"), (12, "float32")])
def test_bits_do_not_depend_on_neighbours(backend, n, dtype):
    a = orthogonal.families((n, n), dtype, copies=3)
    a[::2] *= -1
    order = np.random.default_rng(0).permutation(len(a))
    for x, y in zip(factorizations(backend, a), factorizations(backend, a[order]), strict=True):
        assert x[order].tobytes() == y.tobytes()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_vectors_agree_with_the_fallback(dtype, monkeypatch):
    # The second difference has vectors whose entries tie in size.
    a = normal((3, 6, 6), dtype)
    a[0] = 2 * np.eye(6) - np.eye(6, k=1) - np.eye(6, k=-1)
    expected = factorizations(DefaultDevice(), a)
    monkeypatch.setattr("shoal.linalg._operations.has_kernel", lambda *_, **__: False)
    jax.clear_caches()
    assert_close(factorizations(DefaultDevice(), a), expected)
    jax.clear_caches()


@kernel_and_fallback
def test_eigh_averages_the_triangles(n):
    w = linalg.eigvalsh(embed([[4, 100], [2, 5]], n, "float32", copies=2))
    assert_close(w[:, np.array([0, -1])], np.tile([-46.50245, 55.50245], (2, 1)), 1e-5)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(9, 9), (12, 4), (4, 12)], ids=str)
@pytest.mark.without_kernels
def test_bad_reflectors_from_jax_are_retried(shape, dtype, monkeypatch):
    def spoiled(a):
        packed_t, taus = jnp.linalg.qr(a, "raw")
        return _reflectors.checked(a, (packed_t.mT, taus.at[:, 0].add(faults)))

    def traced_anew():
        fallback = jax.jit(lambda a, full: _qr.qr_p.fallback(a, full=full), static_argnums=1)
        return lambda a, full: map(np.asarray, fallback(a, full))

    a = orthogonal.families(shape, dtype, copies=3)
    faults = np.resize([0, np.nan, 500 * np.finfo(dtype).eps], len(a)).astype(dtype)
    expected = [x[:3] for x in traced_anew()(a, True)]
    monkeypatch.setattr(_qr, "find_reflectors", spoiled)
    qr = traced_anew()
    orthogonal.check_qr(SimpleNamespace(qr=qr), a, full=True)
    assert_close([x[:3] for x in qr(a, True)], expected, 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [4, 9, 40])
@pytest.mark.without_kernels
def test_bad_eigenpairs_from_jax_are_retried(n, dtype, monkeypatch):
    def spoiled(a):
        w, v = jnp.linalg.eigh(a)
        return _eigenpairs.checked(a, (w + faults[:, :1].real, v + faults[:, 1:, None]))

    def traced_anew():
        fallback = jax.jit(lambda a, x: _eigh.eigh_p.fallback(a, source=x), static_argnums=1)
        return lambda a, source: [*map(np.asarray, fallback(a, source))]

    a, error = orthogonal.families((n, n), dtype, copies=4), 30 * n**2 * np.finfo(dtype).eps
    faults = np.resize([[0, 0], [np.nan, 0], [error, 0], [0, error]], (len(a), 2)).astype(dtype)
    monkeypatch.setattr(_eigh, "find_eigenpairs", spoiled)
    eigh = traced_anew()
    orthogonal.check_eigh(SimpleNamespace(eigh=eigh, eigvalsh=lambda *x: eigh(*x)[0]), a)

    monkeypatch.setattr(_eigenpairs, "_decompose_mixed", lambda a: (a[:, 0].real + 9, a))
    values, vectors = traced_anew()(a[:1].repeat(len(a), 0), 2)
    for x in values, vectors:
        np.testing.assert_array_equal(np.isnan(x).reshape(len(a), -1).all(1), faults.any(1))


def test_signs_of_qr():
    """A column that is already clear is left alone, and a zero's sign counts."""
    a = np.array([[[2, 1], [0, -3]], [[-0.0, 1], [2, 0]], [[0, 1], [2, 0]], [[1, 0], [1e-30, 1]]])
    assert_close(linalg.qr(a.astype("float32")), np.linalg.qr(a), 1e-6)


def test_qr_keeps_columns_of_very_different_sizes():
    a = normal((5, 6, 3), "float32")
    sizes = np.array([1e30, 1e-30, 1], "float32")
    q, r = linalg.qr(a * sizes)
    assert_close((q, np.asarray(r) / sizes), np.linalg.qr(a), 1e-5)


@pytest.mark.parametrize("n", [3, 40])
def test_diagonal_matrices_are_exact(n):
    values = np.arange(n, dtype="float32")
    np.testing.assert_array_equal(linalg.eigvalsh(np.diag(values[::-1])), values)
    np.testing.assert_array_equal(linalg.svdvals(np.diag(-values)), values[::-1])
    np.testing.assert_array_equal(linalg.polar(np.eye(n))[0], np.eye(n))
