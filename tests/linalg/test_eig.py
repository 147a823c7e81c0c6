"""The general eigenproblem and the Schur form."""

import re

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

from emulator import Emulator
from shoal import linalg
from support.backends import DefaultDevice
from support.derivatives import check_first_order
from support.functions import assert_close, both_routes, kernels_in
from support.matrices import DTYPES, normal, widen
from support.nonsymmetric import (
    assert_same_values,
    check_eig,
    check_schur,
    hard_matrices,
    ring,
    schur_ratios,
)
from support.processes import INCLUDE
from support.ratios import assert_small, epsilon


def check_all(backend, a):
    check_schur(a, *backend.schur(a))
    w, v = backend.eig(a)
    check_eig(a, w, v)
    alone = backend.eigvals(a)
    if jax.default_backend() == "cpu":
        np.testing.assert_array_equal(alone, w)
    # A GPU's two kernels round differently, which moves each defective value far, but not a sum.
    size = a.shape[-1] * np.abs(widen(a)).max(axis=(1, 2))[:, None] + 1e-300
    for power in 1, 2, 3:
        difference = np.sum((widen(alone) / size) ** power - (widen(w) / size) ** power, axis=1)
        assert_small(np.abs(difference) / epsilon(w))


def hard_batch(n, dtype):
    return np.stack([*hard_matrices(n, dtype).values()])


@pytest.mark.every_isa
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [1, 2, 3, 4, 7, 18, 33, 64])
def test_hard_matrices(n, dtype):
    check_all(DefaultDevice(), hard_batch(n, dtype))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_largest_size(dtype):
    check_all(DefaultDevice(), normal((3, 128, 128), dtype))


@pytest.mark.native
@pytest.mark.parametrize(
    ("n", "dtype", "wave_width", "tuning"),
    [
        (3, "float64", 64, (1, 3)),
        (6, "float32", 32, (2, 2)),
        (7, "complex64", 64, (8, 1)),
        (5, "complex128", 32, (64, 1)),
    ],
)
def test_hard_matrices_in_the_emulator(n, dtype, wave_width, tuning, emulator_folder):
    emulator, a = Emulator(emulator_folder, wave_width, tuning), hard_batch(n, dtype)
    w, v = emulator.eig(a)
    check_eig(a, w, v)
    if wave_width == 32:
        check_schur(a, *emulator.schur(a))
    else:
        np.testing.assert_array_equal(emulator.eigvals(a), w)


def test_a_failure_stays_in_its_matrix_and_bits_ignore_neighbours(backend):
    a = hard_batch(4, "float32")
    order = np.random.default_rng(0).permutation(len(a))
    mixed = a[order]
    mixed[3, 2, 1], mixed[8, 0, 3] = np.nan, -np.inf
    is_spoiled = np.isin(np.arange(len(a)), [3, 8])
    for found, alone in zip(backend.eig(mixed), backend.eig(a), strict=True):
        assert np.isnan(found[is_spoiled].real).all()
        assert found[~is_spoiled].tobytes() == alone[order][~is_spoiled].tobytes()


@pytest.mark.native
def test_a_matrix_that_does_not_converge(emulator_folder, tmp_path):
    """No such matrix is known. But without exceptional shifts, a cyclic one never moves."""
    header = "shoal/linalg/schur/francis.h"
    source, count = re.subn(
        r"(kSweepsBeforeException = )\d+", r"\g<1>1000", (INCLUDE / header).read_text()
    )
    assert count == 1
    (tmp_path / header).parent.mkdir(parents=True)
    (tmp_path / header).write_text(source)
    emulator = Emulator(emulator_folder, 32, (2, 2))
    emulator.kernel_flags = [*emulator.kernel_flags, f"-iquote{tmp_path}"]

    a = normal((3, 4, 4), "float32")
    a[1] = hard_matrices(4, "float32")["cyclic"]
    w, v = emulator.eig(a)
    assert np.isnan(w[1]).all()
    assert np.isnan(v[1]).all()
    check_eig(a[::2], w[::2], v[::2])


@both_routes
def test_matrices_that_are_not_finite(n):
    a = normal((3, n, n), "float64")
    a[1, -1, 0] = np.inf
    for call in linalg.eig, linalg.eigvals, linalg.schur, linalg.sqrtm, linalg.logm:
        if n > 5 and jax.default_backend() != "cpu" and call not in (linalg.eig, linalg.eigvals):
            continue
        for found, alone in zip(*map(jax.tree.leaves, (call(a), call(a[::2]))), strict=True):
            assert np.isnan(found[1].real).all()
            assert_close(found[::2], alone)


HADAMARD = np.kron(np.kron(h := np.array([[1, 1], [1, -1]]), h), h)
TURNS = 1j ** np.arange(4)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("a", "values"),
    [
        (np.roll(np.eye(4), 1, axis=0), TURNS),
        (HADAMARD, np.repeat([8**0.5, -(8**0.5)], 4)),
        (ring(4, 1e-3), np.outer([1, -1], np.sqrt(1 + 1e-3 * TURNS)).ravel()),
    ],
    ids=["cyclic shift", "Hadamard", "ring"],
)
def test_matrices_that_stall_plain_shifts(a, values, dtype):
    assert_same_values(linalg.eigvals(a.astype(dtype)), values, atol=40 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_permuted_triangles_have_exact_values(dtype):
    named = hard_matrices(7, dtype)
    for name in "permuted triangle", "lower Jordan":
        assert_same_values(linalg.eigvals(named[name]), np.diag(named[name]))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_balancing_keeps_the_values_of_a_similar_matrix(dtype):
    a, scales = normal((7, 7), dtype), 2.0 ** np.array([0, 40, -13, 25, -40, 7, -30])
    found = linalg.eigvals((scales[:, None] * a / scales).astype(dtype))
    assert_same_values(found, np.linalg.eigvals(widen(a)), atol=1e-5)


@pytest.mark.parametrize(
    ("a", "values"),
    [
        ([[0, 1e30], [-1e-30, 0]], [1j, -1j]),
        (np.diag([1e20, 1e-20]), [1e20, 1e-20]),
        ([[1e-12, 1e-7], [2e-7, 1]], [9.8e-13, 1]),
        ([[1, 0, 0], [0, 2e-30, 1e-30], [0, 1e-30, 2e-30]], [1, 1e-30, 3e-30]),
        ([[2e38, 2e38], [-2e38, 2e38]], [2e38 + 2e38j, 2e38 - 2e38j]),
    ],
)
def test_extreme_scales(a, values):
    assert_same_values(linalg.eigvals(np.array(a, "float32")), values, rtol=1e-6)


def test_small_values_of_a_graded_matrix():
    grades = np.geomspace(1, 1e-20, 7)
    a = grades[:, None] * (normal((7, 7), "float64") + 4 * np.eye(7)) * grades
    with mpmath.workdps(80):
        exact = np.array(mpmath.eig(mpmath.matrix(a.tolist()), right=False), complex)
    assert_same_values(linalg.eigvals(a), exact, rtol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_complex_form_of_a_real_matrix(dtype):
    a = hard_batch(7, dtype)
    t, z = map(np.asarray, linalg.schur(a, "complex"))
    assert t.dtype == z.dtype == np.result_type(dtype, np.complex64)
    assert not np.tril(t, -1).any()
    assert_small(schur_ratios(a, t, z))


def test_schur_is_one_call_under_vmap_and_has_no_derivative():
    a = normal((2, 3, 5, 5), "float64")
    nested = jax.vmap(jax.vmap(linalg.schur))
    assert kernels_in(nested, a) == ("schur",)
    check_schur(a[1], *(np.asarray(x[1]) for x in nested(a)))
    with pytest.raises(NotImplementedError, match="schur has no derivative"):
        jax.jvp(linalg.schur, (a,), (a,))


@pytest.mark.parametrize("call", [linalg.schur, linalg.sqrtm])
def test_a_gpu_states_its_limit(call):
    traced = jax.jit(call).trace(jax.ShapeDtypeStruct((129, 129), "float32"))
    with pytest.raises(NotImplementedError, match=r"size of at most 128.*\(129, 129\)"):
        traced.lower(lowering_platforms=("cuda",))
    assert "gees" in traced.lower(lowering_platforms=("cpu",)).as_text()


def test_a_simple_vector_has_a_derivative_beside_repeated_values():
    def corner(a):
        w, v = linalg.eig(a)
        top = v[:, jnp.argmax(w.real)]
        return (top[0] * top[2]).real

    expected = np.zeros((3, 3))
    expected[0, 2] = 0.2
    assert_close(jax.grad(corner)(np.diag([2.0, 2, 7])), expected)
    _, (_, d_v) = jax.jvp(linalg.eig, (np.diag([2.0, 2, 7]),), (np.ones((3, 3)),))
    assert np.isnan(d_v).any(axis=0).tolist() == [True, True, False]


def test_sums_of_values_have_derivatives_where_they_repeat():
    gradient = jax.grad(lambda a: jnp.sum(linalg.eigvals(a) ** 2).real)(3 * np.eye(4))
    assert_close(gradient, 6 * np.eye(4))


def test_derivative_of_vectors_whose_entries_tie():
    """The vectors of a circulant matrix have entries of one size, and their sizes do move."""
    call = jax.jit(
        lambda a: [jnp.sum(jnp.abs(linalg.eig(a)[1]) ** 4 * jnp.arange(3.0)[:, None], 1)]
    )
    check_first_order(call, call, (np.roll(np.eye(3), 1, axis=0),))
