"""`expm`, `sqrtm`, `logm` and Sylvester's equation, against mpmath, SciPy and algebra."""

from functools import cache

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import scipy.linalg

from _shoal_jax_plugin import _native
from emulator import Emulator
from shoal import linalg
from support.backends import DefaultDevice
from support.derivatives import check_first_order, pulled_back
from support.functions import assert_close, frechet_by_blocks, kernels_in
from support.matrices import DTYPES, adjoint, normal, widen
from support.nonsymmetric import hard_matrices
from support.ratios import assert_small, epsilon, norm

# It judges its result by its own, less accurate, exponential.
pytestmark = pytest.mark.filterwarnings("ignore:logm result may be inaccurate")


@pytest.fixture(params=["kernels", "in JAX"])
def each_route(request, monkeypatch):
    def dispatch(_platform, name, *_):
        is_left = request.param == "in JAX" and name != "schur"
        return _native.Dispatch.JAX if is_left else _native.Dispatch.SHOAL

    monkeypatch.setattr(_native, "measured_dispatch", dispatch)
    jax.clear_caches()
    yield
    jax.clear_caches()


def exactly(function, a):
    with mpmath.workdps(60):
        return np.array(function(mpmath.matrix(widen(a).tolist())).tolist(), complex)


def exact_frechet(a, e):
    return exactly(mpmath.expm, np.block([[a, e], [0 * a, a]]))[: len(a), len(a) :]


def assert_accurate(found, expected, condition=1):
    errors = norm(widen(found) - expected) / np.maximum(norm(expected), 1e-300)
    assert_small(errors / (condition * epsilon(found)))


def of_every_norm(n, dtype):
    """They need each degree, and from no squarings to several."""
    scales = np.geomspace(1e-7, 10, 19)[:, None, None]
    return (normal((19, n, n), dtype) * scales / n**0.5).astype(dtype)


@cache
def list_exponentials(n, dtype):
    a, e = of_every_norm(n, dtype), normal((19, n, n), dtype, seed=1)
    if (n, dtype) != (3, "float64"):
        return a, e, *frechet_by_blocks(widen(a), widen(e))
    # SciPy's own ratio here is over 50.
    return (
        a,
        e,
        np.array([exactly(mpmath.expm, x) for x in a]),
        np.array([*map(exact_frechet, a, e)]),
    )


def check_exponentials(backend, n, dtype):
    a, e, values, derivatives = list_exponentials(n, dtype)
    condition = 1 + norm(a)
    assert_accurate(backend.expm(a), values, condition)
    derivative, value = backend.expm_frechet(a, e)
    assert_accurate(value, values, condition)
    assert_accurate(derivative, derivatives, condition)


def check_triangles(backend, n, dtype):
    noise = np.triu(normal((2, 19, n, n), dtype)) / n
    t, other = ((noise + np.eye(n) * 2) * np.geomspace(1e-3, 1e3, 19)[:, None, None]).astype(dtype)
    root = widen(backend.triangular_sqrt(t))
    assert_small(norm(root @ root - t) / (norm(t) * epsilon(t)))
    assert_accurate(backend.triangular_log(t), np.array([*map(scipy.linalg.logm, widen(t))]), 2)
    c, b = normal((19, n, 3), dtype), other[:, :3, :3]
    x = widen(backend.triangular_sylvester(c, t, b))
    assert_small(norm(t @ x + x @ b - c) / (norm(c) * epsilon(t)))


@pytest.mark.every_isa
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [3, 8, 13, 64])
def test_kernels(n, dtype):
    check_exponentials(DefaultDevice(), n, dtype)
    check_triangles(DefaultDevice(), min(n, 33), dtype)


@pytest.mark.native
@pytest.mark.parametrize(
    ("n", "dtype", "wave_width", "tuning"),
    [(3, "float64", 32, (1, 3)), (8, "float32", 32, (8, 4)), (7, "complex64", 64, (128, 2))],
)
def test_kernels_in_the_emulator(n, dtype, wave_width, tuning, emulator_folder):
    emulator = Emulator(emulator_folder, wave_width, tuning)
    check_exponentials(emulator, n, dtype)
    check_triangles(emulator, n, dtype)


def test_a_failure_stays_in_its_matrix_and_bits_ignore_neighbours(backend):
    a = of_every_norm(4, "float32")
    mixed = a[::-1].copy()
    mixed[3, 2, 1], mixed[8, 0, 3], mixed[9] = np.nan, -np.inf, 1e30
    found, is_spoiled = backend.expm(mixed), np.isin(np.arange(19), [3, 8, 9])
    assert np.isnan(found[[3, 8]]).all()
    assert not np.isfinite(found[9]).any()
    assert found[~is_spoiled].tobytes() == backend.expm(a)[::-1][~is_spoiled].tobytes()


@pytest.mark.usefixtures("each_route")
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_hard_matrices(dtype):
    named = hard_matrices(4, dtype)
    del named["huge"]
    a, e = np.stack([*named.values()]), normal((4, 4), dtype, seed=1)
    condition = 1 + np.abs(np.linalg.eigvals(widen(a))).max(axis=-1)
    value, derivative = linalg.expm_frechet(a, e)
    exact = np.array([exactly(mpmath.expm, x) for x in a])
    assert_accurate(linalg.expm(a), exact, condition)
    assert_accurate(value, exact, condition)
    assert_accurate(derivative, np.array([exact_frechet(x, e) for x in a]), condition)

    x = widen(linalg.solve_sylvester(a, e, e, tol=0))
    assert_small(norm(a @ x + x @ e - e) / ((norm(a) + norm(e)) * norm(x) * 4 * epsilon(a)))

    a = np.stack([x for name, x in named.items() if name not in ("sparse", "zero")])
    root = widen(linalg.sqrtm(a))
    assert_small(norm(root @ root - a) / (norm(root) ** 2 * 4 * epsilon(a)))
    assert np.all(np.linalg.eigvals(root[0]).real > -10 * epsilon(a))

    names = "random", "unitary", "Jordan", "hidden Jordan", "defective pairs", "tiny"
    for a in map(named.get, names):
        back = exactly(mpmath.expm, linalg.logm(a))
        assert_small(norm(back - a) / (norm(a) * (4 + abs(np.log(norm(a)))) * epsilon(a)))


def test_known_exponentials(each_route):
    flip = np.array([[0, 1], [1, 0]])
    for t in 7.75, 62, 125:
        found = linalg.expm((1j * t * flip).astype("complex64"))
        assert_close(found, np.cos(t) * np.eye(2) + 1j * np.sin(t) * flip, 2e-7 * t)

    cos, sin, e = np.cos(1), np.sin(1), np.e
    cases = [
        (1e6 * (2 * flip - 1), np.full((2, 2), 0.5)),
        ([[0, 1e18], [-1e-18, 0]], [[cos, 1e18 * sin], [-1e-18 * sin, cos]]),
        ([[1, 1e8], [0, -1]], [[e, 1e8 * np.sinh(1)], [0, 1 / e]]),
        ([[-1e30, 0], [0, 1]], [[0, 0], [0, e]]),
        (np.zeros((2, 2)), np.eye(2)),
    ]
    for dtype in "float32", "float64":
        a, expected = map(np.array, zip(*cases, strict=True))
        found = linalg.expm(a.astype(dtype))
        np.testing.assert_allclose(found, expected, rtol=8 * np.finfo(dtype).eps)
    found = linalg.expm(np.array([[-200.0, 0], [6000, -6000]]))
    np.testing.assert_allclose(found, np.exp(-200) * np.array([[1, 0], [30 / 29, 0]]), rtol=1e-13)


def test_a_direction_of_any_size(each_route):
    a, e = 3 * normal((4, 4), "float32"), normal((4, 4), "float32", seed=1)
    sizes = np.array([0, 1e-30, 1, 1e30, np.nan], "float32")[:, None, None]
    value, derivative = linalg.expm_frechet(a, e * sizes)
    assert_accurate(derivative[:4], exact_frechet(a, e) * sizes[:4], 10)
    assert np.isnan(derivative[4]).all()
    assert_accurate(value[4], exactly(mpmath.expm, a), 10)


def test_known_roots_and_logarithms(each_route):
    assert_close(linalg.sqrtm(np.ones((3, 3))), np.full((3, 3), 3**-0.5), 1e-7)
    a = np.array([[[0.0, 1], [0, 0]], np.diag([4, 1e-40]), np.zeros((2, 2)), [[-4, 3], [0, -1]]])
    roots, logarithms = linalg.sqrtm(a), linalg.logm(a)
    assert not np.isfinite(roots[0]).all()
    np.testing.assert_allclose(roots[1:], [np.sqrt(a[1]), a[2], [[2j, -1j], [0, 1j]]], rtol=1e-15)
    assert np.isnan(logarithms[::2].real).all()
    np.testing.assert_allclose(logarithms[1], np.diag(np.log([4, 1e-40])), rtol=1e-14)
    assert_close(logarithms[3], np.log(4) * np.array([[1, -1], [0, 0]]) + np.pi * 1j * np.eye(2))
    near_one = np.array([[1 + 2.0**-40, 1e10], [0, 1]])
    np.testing.assert_allclose(linalg.logm(near_one)[0, 0], np.log1p(2.0**-40), rtol=1e-14)


def test_real_matrices_keep_to_one_side_of_the_cut():
    q = np.linalg.qr(normal((20, 5, 5), "float64"))[0]
    values = np.array([-9, -4, -1, 1, 4])
    assert_close(linalg.sqrtm(q * values @ q.mT), q * np.emath.sqrt(values) @ q.mT)
    assert_close(linalg.logm(q * values @ q.mT), q * np.emath.log(values) @ q.mT)
    for call in linalg.sqrtm, linalg.logm:
        assert not np.asarray(call(q + 2 * np.eye(5))).imag.any()


def test_rectangles_and_singular_equations():
    a, b, c = (normal(shape, "float64") for shape in [(3, 3), (4, 7, 7), (2, 1, 3, 7)])
    b[2] = np.diag([-np.linalg.eigvals(a).real[np.linalg.eigvals(a).imag == 0][0], *range(6)])
    x = np.asarray(linalg.solve_sylvester(a, b, c))
    assert np.isnan(x).any(axis=(2, 3)).tolist() == [[False, False, True, False]] * 2
    assert_close(np.delete(a @ x + x @ b, 2, axis=1), np.broadcast_to(c, (2, 3, 3, 7)))


def test_gradient_of_a_root():
    found = jax.grad(lambda a: linalg.sqrtm(a).real.sum())(np.diag([1.0, 4]))
    assert_close(found, 1 / np.array([[2, 3], [3, 4]]))


@pytest.mark.unoptimised
@pytest.mark.parametrize("call", [linalg.expm, linalg.sqrtm, linalg.logm])
def test_three_derivatives_at_repeated_and_defective_values(call):
    q = np.linalg.qr(normal((3, 3), "float64"))[0]
    jordan = 2 * np.eye(3) + np.eye(3, k=1)
    a = np.array([np.eye(3), jordan, q @ jordan @ adjoint(q)])
    function = jax.jit(lambda a: [call(a)])
    for _ in range(3):
        check_first_order(function, function, (a,))
        function = pulled_back(function, (a,))


def test_a_gradient_repeats_no_decomposition():
    a = normal((5, 4, 4), "float64")

    def kernels(call):
        return sorted(kernels_in(jax.grad(lambda a: jnp.sum(call(a).real ** 2)), a))

    assert kernels(linalg.expm) == ["expm", "expm_frechet"]
    assert kernels(linalg.sqrtm) == ["schur", "triangular_sqrt", "triangular_sylvester"]
    assert kernels(linalg.logm) == ["schur", "triangular_log", "triangular_log"]
