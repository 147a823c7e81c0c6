"""The kernels for reverse mode. test_derivatives.py holds them and their rules to differences."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shoal
from emulator import Emulator
from shoal import linalg
from support.backends import PRIMITIVES, DefaultDevice
from support.functions import assert_close, gradient, kernels_in
from support.matrices import DTYPES, normal, positive_definite, well_conditioned
from support.pullbacks import pullback_case

pytestmark = pytest.mark.unoptimised

NAMES = ["inv", "cholesky", "qr", "eigh", "slogdet"]


def check_pullback(backend, name, shape, dtype, **options):
    operands, expected = pullback_case(name, shape, dtype, **options)
    if name == "cholesky":  # The cotangents of the factor's zeros must not count.
        operands = operands[0], np.where(operands[0] == 0, np.nan, operands[1]).astype(dtype)
    found = getattr(backend, f"{name}_pullback")(*operands, **options)
    assert found.dtype == dtype
    assert_close(found, expected, 30 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "options"),
    [
        ("inv", (7, 7), "complex64", {}),
        ("cholesky", (32, 32), "float32", {"source": 2, "upper": False}),
        ("qr", (14, 6), "complex128", {}),
        ("eigh", (3, 3), "float64", {}),
        ("slogdet", (13, 13), "complex64", {}),
        ("slogdet", (3, 3), "float32", {}),
    ],
    ids=[*NAMES, "slogdet on a thread"],
)
def test_every_backend(backend, name, shape, dtype, options):
    check_pullback(backend, name, (19, *shape), dtype, **options)


@pytest.mark.every_isa
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n", [2, 5, 8, 16, 27, 32])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.rotates("dtype")
def test_sizes(name, n, dtype):
    options = {"source": n % 3, "upper": n in (5, 16, 27)} if name == "cholesky" else {}
    shape = (n, n - 2 * (n % 2)) if name == "qr" else (n, n)
    check_pullback(DefaultDevice(), name, (37, *shape), dtype, **options)


@pytest.mark.native
@pytest.mark.parametrize(
    ("n", "dtype", "lanes", "source", "upper"),
    [
        pytest.param(13, "complex64", 16, 0, True, id="rows in registers"),
        pytest.param(6, "complex128", 2, 1, False, id="several rows for a lane"),
    ],
)
def test_cholesky_by_a_team(emulator_folder, n, dtype, lanes, source, upper):
    emulator = Emulator(emulator_folder, 32, (lanes, 1))
    check_pullback(emulator, "cholesky", (19, n, n), dtype, source=source, upper=upper)


@pytest.mark.parametrize("source", range(3))
@pytest.mark.parametrize("upper", [False, True])
def test_every_option_of_cholesky(source, upper):
    check_pullback(DefaultDevice(), "cholesky", (5, 6, 6), "complex128", source=source, upper=upper)


@pytest.mark.parametrize("name", NAMES)
def test_which_transformations_take_the_kernel(name):
    function, a = getattr(linalg, name), positive_definite((3, 5, 5), "float64")
    both = (name, f"{name}_pullback")

    def total(x):
        return sum(jnp.sum(each) for each in jax.tree.leaves(function(x)))

    assert kernels_in(gradient(function, [a]), a) == both
    # These cotangents are constants, which `vmap` does not map.
    assert both[1] in kernels_in(jax.vmap(jax.grad(total)), a)
    assert_close(jax.jit(jax.vmap(jax.grad(total)))(a), jax.jit(jax.jacfwd(total))(a))
    assert both[1] not in kernels_in(lambda x: jax.jvp(function, (x,), (x,)), a)
    assert both[1] not in kernels_in(jax.jacrev(function), a)
    with shoal.accelerated():
        assert kernels_in(gradient(getattr(jnp.linalg, name), [a]), a) == both


@pytest.mark.parametrize("name", NAMES)
def test_transposing_a_pullback_gives_forward_mode(name):
    function, a = getattr(linalg, name), positive_definite((3, 4, 4), "complex128")

    @jax.jit
    def both_ways(a, d_a):
        results, pull_back = jax.vjp(function, a)
        return jax.linear_transpose(pull_back, results)((d_a,)), jax.jvp(function, (a,), (d_a,))[1]

    assert_close(*both_ways(a, normal(a.shape, a.dtype, seed=1)))


def test_the_zeros_of_r_have_no_cotangent():
    a = well_conditioned((3, 5, 5), "float64")
    pull_back = jax.jit(lambda c: jax.vjp(partial(linalg.qr, mode="r"), a)[1](c))
    assert_close(pull_back(np.where(np.tri(5, k=-1), np.nan, a)), pull_back(np.triu(a)))


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("n", [5, 33], ids=["kernel", "rule"])
def test_the_zeros_of_a_cholesky_factor_have_no_cotangent(upper, n):
    a = positive_definite((3, n, n), "float64")
    is_zero = np.tri(n, k=-1) if upper else np.tri(n, k=-1).T
    pull_back = jax.jit(lambda c: jax.vjp(partial(linalg.cholesky, upper=upper), a)[1](c))
    assert_close(pull_back(np.where(is_zero, np.inf, a)), pull_back(np.where(is_zero, 0, a)))


def test_the_gradient_of_a_huge_r():
    a = np.tile(np.float32(1e38 * np.eye(2)), (17, 1, 1))
    assert_close(jax.jit(jax.grad(lambda x: linalg.qr(x).R.sum()))(a), np.ones_like(a), 1e-6)


def test_a_repeated_value_spoils_only_a_gradient_that_needs_it():
    vectors, values = np.tile(np.eye(4), (4, 1, 1)), np.tile([1.0, 2, 2, 3], (4, 1))
    of_vectors, of_values = normal((4, 4, 4), "float64"), normal((4, 4), "float64")
    of_vectors[..., 1:3] = of_values[:, 1:3] = 0
    of_vectors[1, 0, 2] = of_vectors[2, 1, 1] = of_values[3, 1] = 1
    operands = vectors, values, of_vectors, of_values
    found = DefaultDevice().eigh_pullback(*operands)
    assert np.isnan(found[1:]).all()
    assert_close(found[0], PRIMITIVES["eigh_pullback"].fallback(*operands)[0][0])
