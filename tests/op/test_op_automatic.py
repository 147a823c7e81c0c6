"""Derivatives that Shoal finds from a user's C++."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import shoal
from shoal import kernels
from support.functions import assert_close
from support.ops import MATVEC, make_automatic_op, make_matvec, matvec_in_numpy, normal


def automatic(name, signature, source, **options):
    op = shoal.Op(name, signature, source, **options)
    op.define_derivatives(jvp="auto", backward="auto")
    return op


def assert_same_derivatives(op, reference, *operands, tolerance=1e-11):
    for transform in jax.jacfwd, jax.jacrev:
        found, expected = (
            jax.jit(jax.vmap(transform(f, range(len(operands)))))(*operands)
            for f in (op, reference)
        )
        assert_close(found, expected, tolerance)


@pytest.mark.native
def test_every_function():
    unary = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh"
    calls = [f"{name}(x)" for name in f"{unary} tanh asinh atanh erf erfc rsqrt".split()]
    calls += [f"{name}(9 * y)" for name in ("abs", "fabs", "floor", "ceil", "trunc", "rint")]
    binary = "pow", "hypot", "atan2", "fmod", "copysign", "fmax", "fmin", "max", "min"
    calls += [f"{name}(x, y)" for name in binary]
    calls += ["acosh(1 + x)", "pow(y, 3)", "pow(2, y)", "max(y, 0)", "fma(x, y, -x)", "x / y - 2"]
    source = f"""template <class T, int n> void every(T x, T y, T (&z)[n]) {{
      const T all[] = {{{", ".join(calls)}}};
      for (int i = 0; i < n; ++i) z[i] = all[i];
    }}"""
    op = automatic("every", f"(),()->({len(calls)})", source)
    x, y = np.array([[0.3, 0.7, 0.45], [-0.53, 0.21, 0.8]])
    names = vars(np) | vars(scipy.special) | {"max": np.maximum, "min": np.minimum}
    names |= {"rsqrt": lambda x: x**-0.5, "fma": lambda x, y, z: x * y + z}

    def evaluate(x, y):
        return np.stack([eval(call, names | {"x": x, "y": y}) for call in calls], 1)

    step = 1e-6
    differences = [evaluate(x + a, y + b) - evaluate(x - a, y - b) for a, b in step * np.eye(2)]
    for transform in jax.jacfwd, jax.jacrev:
        found = jax.vmap(transform(op, (0, 1)))(x, y)
        np.testing.assert_allclose(found, np.array(differences) / (2 * step), 1e-7, 1e-8)


def kepler_in_jax(mean, eccentricity):
    def improve(_, angle):
        return angle - (angle - eccentricity * jnp.sin(angle) - mean) / (
            1 - eccentricity * jnp.cos(angle)
        )

    return jax.lax.fori_loop(0, 12, improve, mean)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_loops_attributes_and_integer_results(dtype):
    eps = float(np.finfo(dtype).eps)
    op = make_automatic_op("kepler", tolerance=8 * eps)
    mean, eccentricity = np.linspace(0.1, 3, 70, dtype=dtype), np.linspace(0, 0.6, 70, dtype=dtype)
    assert_same_derivatives(
        lambda *x: op(*x)[0],
        kepler_in_jax,
        mean,
        eccentricity,
        tolerance=50 * eps,
    )


@pytest.mark.native
@pytest.mark.parametrize(("m", "n"), [(4, 3), (2, 3)])
def test_through_the_solvers(m, n):
    op = make_automatic_op("solvers", k=min(m, n))

    def reference(a, b):
        w, v = jnp.linalg.eigh(b)
        q, r = jnp.linalg.qr(a)
        u, s, vh = jnp.linalg.svd(a, full_matrices=False)
        gram = b.T @ b + jnp.eye(n)
        solved = jnp.linalg.solve(b, a[0]), jnp.linalg.inv(b), jnp.linalg.det(b)
        factor, x = jnp.linalg.cholesky(gram), jnp.linalg.solve(gram, b)
        return *solved, factor, x, w, v * v[:1], q * q[:1], r * q[0, :, None], s, u @ vh, u * u[:1]

    assert_same_derivatives(op, reference, *normal((3, m, n), (3, n, n), dtype="float64"))


def test_an_infinite_slope_stays_with_its_own_entry():
    source = "template <class T> void f(const T (&x)[2], T& y) { y = sqrt(x[0]) + 3 * x[1]; }"
    gradient = jax.grad(automatic("f", "(2)->()", source))(np.zeros(2))
    np.testing.assert_array_equal(gradient, [np.inf, 3])


def test_a_branch_goes_as_it_does_for_the_value():
    source = "template <class T> void f(T x, T& y) { y = x > 0.1 ? 2 * x : x; }"
    x = np.float32(0.1)
    assert jax.value_and_grad(automatic("f", "()->()", source))(x) == (2 * x, 2)


def test_in_a_fused_program_with_a_shared_operand():
    op = pickle.loads(pickle.dumps(automatic("matvec", "(m,n),(n)->(m)", MATVEC)))
    a, x = normal((50, 3, 4), (4,), dtype="float64")

    def loss(multiply, a, x):
        return jnp.sin(multiply(a, x * x)).sum()

    expected = jax.grad(loss, (1, 2))(jnp.matmul, a, x)
    assert_close(jax.grad(loss, (1, 2))(op, a, x), expected)
    fused = shoal.fuse(jax.grad(lambda a: loss(op, a, x)), fallback=False)
    assert_close(jax.vmap(fused)(a), expected[0])
    assert "vjp" in " ".join(shoal.check(op, a, x).passed)


def test_the_rules_follow_an_edit(tmp_path):
    file = tmp_path / "f.h"
    file.write_text("template <class T> void f(T x, T& y) { y = 2 * x; }")
    op = automatic("f", "()->()", file)
    assert jax.grad(op)(1.0) == 2
    file.write_text("template <class T>\nvoid f(T x, T& y) {\n  y = double(x); }")
    with pytest.raises(RuntimeError, match=r"f_backward did not compile.*f\.h:3"):
        jax.grad(op)(1.0)


def test_what_is_refused():
    op = automatic("matvec", "(m,n),(n)->(m)", MATVEC)
    with pytest.raises(ValueError, match=r"would run matvec 1640 times.*limit is 1024"):
        jax.eval_shape(jax.grad(lambda *x: op(*x).sum()), *normal((40, 40), (40,)))
    a, x = normal((3, 4), (4,))
    for outer in jax.jacfwd, jax.jacrev:
        with pytest.raises(NotImplementedError, match="first order only"):
            jax.jit(outer(jax.grad(lambda x: op(a, x).sum()))).lower(x)
    with pytest.raises(TypeError, match="takes neither forward nor keep"):
        make_matvec().define_derivatives(jvp="auto", keep=[0])
    with pytest.raises(TypeError, match="has no Cpp kernel"):
        automatic("f", "(m,n),(n)->(m)", kernels.NumPy(matvec_in_numpy))
    with pytest.raises(TypeError, match="in complex64, but only in float32 and float64"):
        automatic("matvec", "(m,n),(n)->(m)", MATVEC, dtypes=["float32", "complex64"])
