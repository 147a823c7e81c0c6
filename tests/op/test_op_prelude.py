"""What a user's C++ can count on, on every platform."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shoal
from shoal import linalg
from support.functions import assert_close
from support.ops import make_prelude_op, normal


def test_constants_and_real_functions():
    x = np.array([0.25, 4, np.nan], "float32")
    constants = [np.inf, np.nan, np.pi, np.e, 2**0.5]
    functions = [np.fmin(x, 1), np.fmax(x, 1), x**-0.5, np.sin(x), np.cos(x)]
    expected = np.stack([*np.broadcast_arrays(*constants, *functions), [2, 2, 2]], axis=1)
    op = make_prelude_op("reals")
    for call in op, jax.vmap(shoal.fuse(op, fallback=False)):
        np.testing.assert_allclose(call(x), expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_functions(dtype):
    (z,) = normal((20,), dtype=dtype)
    parts = "real", "imag", "abs", "angle"
    names = *parts, "sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh"
    expected = [*(getattr(np, name)(z.astype(complex)) for name in names), z**z, z**2, 2**z]
    found = make_prelude_op("complexes")(z)
    np.testing.assert_allclose(found, np.stack(expected, 1), rtol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "declaration",
    [
        "double min(double a, double b) { return a + b; }",
        "template <class T> const T& min(const T& a, const T&) { return a; }",
        "#define min(a, b) ((a) + (b))",
        "constexpr auto min = [](auto a, auto) { return a; };",
    ],
)
def test_a_source_keeps_its_own_names(declaration):
    source = f"""#ifndef SHOAL_ON_GPU
        {declaration}
        const float max = 1;
        #endif
        void own(float x, float& y) {{ y = max * min(x, 0.0F); }}"""
    with jax.default_device(jax.devices("cpu")[0]):
        assert shoal.Op("own", "()->()", source)(np.float32(3)) == 3


def test_a_source_keeps_its_own_complex_function():
    source = """
        template <class R> shoal::Complex<R> exp(shoal::Complex<R> z) { return z + z; }
        template <class T> void own(T z, T& w) { w = exp(z); }"""
    assert shoal.Op("own", "()->()", source, dtypes=["complex64"])(np.complex64(1j)) == 2j


def test_an_assertion_ends_only_the_call():
    op = shoal.Op(
        "root", "()->()", "void root(double x, double& y) { assert(x >= 0); y = sqrt(x); }"
    )
    with jax.default_device(jax.devices("cpu")[0]):
        with pytest.raises(jax.errors.JaxRuntimeError, match="the assertion x >= 0 failed"):
            op(-1.0).block_until_ready()
        assert op(4.0) == 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_random_numbers_are_jaxs(dtype):
    keys = jax.random.split(jax.random.key(3), 200)
    bits, uniform, gauss = make_prelude_op("draws")(keys, np.zeros((), dtype), k=100)

    def draw(key):
        words = jax.random.bits(jax.random.fold_in(key, 7), (100,), "uint32")
        return words, jax.random.uniform(key, (100,), dtype)

    np.testing.assert_equal(jax.device_get((bits, uniform)), jax.device_get(jax.vmap(draw)(keys)))
    expected = jax.vmap(lambda key: jax.random.normal(key, (100,), dtype))(keys)
    # The difference is mostly JAX's error, in the tails.
    np.testing.assert_allclose(gauss, expected, rtol={"float32": 2e-5, "float64": 1e-11}[dtype])


def test_a_key_needs_its_place_in_the_signature():
    op, key = make_prelude_op("draws"), jax.random.key(0)
    with pytest.raises(TypeError, match=r"draws got a random key as operand 1.*write uint32\(2\)"):
        op(key, key, k=1)
    with pytest.raises(TypeError, match="default kind and not rbg"):
        op(jax.random.key(0, impl="rbg"), 0.0, k=1)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_decompositions(dtype):
    (a,) = normal((19, 4, 3), dtype=dtype)
    w, v = linalg.eigh(a[:, :3])
    u, s, vh = linalg.svd(a, full_matrices=False)
    products = linalg.matmul(u, vh), linalg.matmul(vh, a[:, 0, :, None])[..., 0]
    found = make_prelude_op("factors")(jnp.asarray(a))
    assert_close(found, [w, v, w, *linalg.qr(a), u, s, vh, s, *products], 200 * np.finfo(dtype).eps)


@pytest.mark.native
def test_the_tallest_decomposition():
    """Its largest row is the last, so pivoting names that one."""
    source = """
        #include "shoal/solvers.h"
        template <class T, int m>
        void f(const T (&a)[m][2], T (&u)[m][2], T (&s)[2], T (&vh)[2][2]) {
          shoal::svd(a, u, s, vh);
        }"""
    op = shoal.Op("f", "(m,2)->(m,2),(2),(2,2)", source)
    (a,) = normal((1023, 2), dtype="float64")
    a = a * np.append(np.full(1022, 1e-9), 1)[:, None]
    with jax.default_device(jax.devices("cpu")[0]):
        u, s, vh = op(np.asarray(a))
        assert_close(u * s[None] @ vh, a, 1e-13)
        with pytest.raises(RuntimeError, match="at most 1,023 rows"):
            op(np.ones((1024, 2)))
