"""What follows from a `shoal.Op`'s declaration, for a portable kernel on the default device."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import shoal
from support.functions import assert_close
from support.meshes import assert_sharded, both_axis_types, make_mesh, place, run_without_gathering
from support.ops import SCALE, make_matvec, matvec_backward, matvec_in_numpy, normal

matvec = make_matvec()
matvec.define_derivatives(backward=matvec_backward)
scale = shoal.Op("scale", "(),()->()", SCALE)


@pytest.mark.parametrize(
    ("left", "right"),
    [((), ()), ((67,), (67,)), ((), (67,)), ((5, 1), (7,)), ((2, 1, 3), (4, 3)), ((0, 2), (2,))],
    ids=str,
)
def test_batches_broadcast(left, right):
    a, x = normal((*left, 3, 4), (*right, 4))
    found = matvec(a, x)
    assert found.shape == (*np.broadcast_shapes(left, right), 3)
    np.testing.assert_allclose(found, matvec_in_numpy(a, x), atol=1e-5)


@pytest.mark.parametrize("core", [(1, 1), (3, 3), (8, 8), (40, 50)], ids=str)
def test_large_batch_with_a_remainder(core):
    count = 2**18 + 37 if core[0] < 40 else 301
    a, x = normal((count, *core), (count, core[1]))
    np.testing.assert_allclose(matvec(a, x), matvec_in_numpy(a, x), atol=1e-4)


@pytest.mark.parametrize("dtype", ["int8", "uint64", "bfloat16", "float16", "complex64"])
def test_generic_types(dtype):
    op = shoal.Op("scale", "(),()->()", SCALE, dtypes=[dtype])
    a, b = ((np.abs(x) * 3).astype(dtype) for x in normal((2**18 + 5,), (2**18 + 5,)))
    if dtype == "complex64":
        a, b = a + 1j, b - 2j
    found = op(a, b)
    assert found.dtype == dtype
    exact = a.astype("complex64") * (b.astype("complex64") + 1)
    np.testing.assert_allclose(
        found, exact if dtype == "complex64" else exact.real.astype(dtype), 1e-6
    )


def test_bfloat16_rounds_as_numpy_does():
    op = shoal.Op("narrow", "()->bfloat16()", "void narrow(float x, shoal::BFloat16& y) { y = x; }")
    bits = [0x3F808000, 0x3F818000, 0x3F808001, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0xFFFFFFFF]
    x = np.array(bits, "uint32").view("float32")
    found = np.asarray(op(x)).astype("float32")
    np.testing.assert_array_equal(found, [1, 1.015625, 1.0078125, np.inf, np.inf, np.nan, np.nan])


def test_complex_arithmetic_and_real_results():
    source = """
        template <class R>
        void mix(shoal::Complex<R> a, shoal::Complex<R> b, shoal::Complex<R>& z, R& size) {
          z = (2 - a) / b - 1 / a + (3 * b - 1) / 4;
          z *= a, z -= b, z /= 2, z += 1 + a;
          size = hypot(z.re, z.im) + (a == b);
        }
    """
    a, b = normal((9,), (9,), dtype="complex128")
    z, size = shoal.Op("mix", "(),()->(),real()", source, dtypes=["complex128"])(a, b)
    expected = (((2 - a) / b - 1 / a + (3 * b - 1) / 4) * a - b) / 2 + 1 + a
    assert size.dtype == "float64"
    assert_close((z, size), (expected, abs(expected)))


def test_operands_are_promoted_as_in_jax():
    assert scale(np.float32(2), 3).dtype == "float32"
    assert scale(np.arange(3, dtype="int32"), 1).dtype == "float32"
    assert shoal.Op("scale", "(),()->()", SCALE, dtypes=["float32"])(2.0, 3.0) == 8
    with jax.numpy_dtype_promotion("standard"):
        assert scale(np.float32(2), np.float64(3)).dtype == "float64"


def test_fixed_sizes_own_types_and_a_size_from_an_attribute():
    source = """
        template <class T, int k>
        void pick(const T (&x)[3], int32_t i, T (&y)[k], bool& is_last, int) {
          for (T& each : y) each = x[i];
          is_last = i == 2;
        }
    """
    pick = shoal.Op("pick", "(3),int32()->(k),bool()", source, attributes={"k": int})
    y, is_last = pick(np.array([5.0, 6, 7]), np.array([2, 0], "int8"), k=2)
    np.testing.assert_array_equal(y, [[7, 7], [5, 5]])
    np.testing.assert_array_equal(is_last, [True, False])


ECHO = """
    template <class T>
    void echo(T, double (&y)[7], bool flag, int count, T weight, const char* text, double exact,
              uint8_t byte) {
      int length = 0, sum = 0;
      for (; text[length] != 0; ++length) sum += static_cast<unsigned char>(text[length]);
      y[0] = flag, y[1] = count, y[2] = 1 / weight, y[3] = length, y[4] = sum, y[5] = exact;
      y[6] = byte;
    }
"""


def test_attributes_reach_the_kernel_as_values_and_not_as_code(tmp_path, monkeypatch):
    declared = {"flag": False, "count": int, "weight": 0.5, "text": "", "exact": np.float64(0.1)}
    echo = shoal.Op("echo", "()->float64(7)", ECHO, attributes={**declared, "byte": np.uint8})
    x = np.float32(0)
    np.testing.assert_array_equal(echo(x, count=-3, byte=255), [0, -3, 2, 0, 0, 0.1, 255])

    monkeypatch.setenv("CXX", "no-such-compiler")
    text = '"); #error é\n$(touch x) \\'
    found = echo(x, flag=True, count=2**31 - 1, weight=4, text=text, byte=0)
    expected = [1, 2**31 - 1, 0.25, len(text.encode()), sum(text.encode()), 0.1, 0]
    np.testing.assert_array_equal(found, expected)
    assert [echo(x, count=0, byte=0, weight=w)[2] for w in (0.0, -0.0)] == [np.inf, -np.inf]


@pytest.mark.parametrize(
    "axes", list(itertools.product([(0, None), (None, 0)], [(0, None), (0, 0)]))
)
def test_nested_vmap_is_one_call(axes):
    a, x = normal((5, 5, 3, 4), (5, 5, 4))
    a, x = (y[(0,) * [axes[0][i], axes[1][i]].count(None)] for i, y in enumerate((a, x)))
    mapped = jax.jit(jax.vmap(jax.vmap(matvec, axes[1]), axes[0]))
    expected = jax.vmap(jax.vmap(lambda a, x: jnp.sum(a * x[None], 1), axes[1]), axes[0])(a, x)
    assert_close(mapped(a, x), expected, 1e-5)
    assert mapped.lower(a, x).as_text().count("custom_call") == 1


def test_shared_operands_are_not_copied():
    for shapes in [(64, 64), (1000, 64)], [(10, 1, 64, 64), (1000, 64)]:
        compiled = jax.jit(matvec).lower(*normal(*shapes)).compile()
        assert compiled.memory_analysis().temp_size_in_bytes < 4096


def test_inside_scan():
    a, x = normal((6, 3, 3), (6, 3))
    found, _ = jax.lax.scan(lambda x, _: (matvec(a, x), None), x, length=3)
    assert_close(found, matvec_in_numpy(a, matvec_in_numpy(a, matvec_in_numpy(a, x))), 1e-5)


@both_axis_types
@pytest.mark.parametrize("shared", [(), (4, 1), (1, 6), (4, 6)], ids=str)
def test_sharded_batch(axis_type, shared):
    mesh, (a, x) = make_mesh(axis_type, (2, 2)), normal((*shared, 3, 4), (4, 6, 4))
    with jax.set_mesh(mesh):
        found = run_without_gathering(matvec, [a, *place(mesh, [x], "y", "x")])
    assert_sharded(found, mesh, "y", "x")
    assert_close(found, matvec_in_numpy(a, x), 1e-5)


@both_axis_types
def test_sharded_scalars_among_shared_ones(axis_type):
    op = shoal.Op(
        "axpy", "(),(),()->()", "void axpy(auto a, auto x, auto b, auto& y) { y = a * x + b; }"
    )
    mesh, (x,) = make_mesh(axis_type), normal((16, 5))
    with jax.set_mesh(mesh):
        found = run_without_gathering(op, [np.float32(2), *place(mesh, [x], "x"), x[0]])
    assert_sharded(found, mesh, "x")
    assert_close(found, 2 * x + x[0], 1e-6)


def test_shards_of_unequal_size():
    mesh, (a, x) = make_mesh(AxisType.Auto), normal((3, 4), (10, 4))

    def split_then_call(a, x):
        return matvec(a, jax.lax.with_sharding_constraint(x, P("x")))

    with jax.set_mesh(mesh):
        assert_close(jax.jit(split_then_call)(a, x), matvec_in_numpy(a, x), 1e-5)


def loss(a, x):
    return jnp.sum(matvec(a, x) ** 2)


@both_axis_types
def test_sharded_gradient_only_sums_the_shared_operands(axis_type):
    mesh, (a, x) = make_mesh(axis_type), normal((3, 4), (8, 4))
    gradient = jax.grad(loss, (0, 1))
    expected = gradient(a, x)
    with jax.set_mesh(mesh):
        found = run_without_gathering(gradient, [a, *place(mesh, [x], "x")], ["all-reduce"])
    assert_sharded(found[1], mesh, "x")
    assert_close(found, expected, 1e-5)


def test_shard_map_knows_what_varies():
    mesh, (a, x) = make_mesh(AxisType.Auto), normal((3, 4), (8, 4))

    def per_shard(function, out_specs):
        return jax.jit(
            jax.shard_map(function, mesh=mesh, in_specs=(P(), P("x")), out_specs=out_specs)
        )

    assert_close(per_shard(matvec, P("x"))(a, x), matvec_in_numpy(a, x), 1e-5)
    with pytest.raises(ValueError, match="replication"):
        per_shard(matvec, P())(a, x)
    assert_close(per_shard(jax.grad(loss), P())(a, x), jax.grad(loss)(a, x), 1e-5)
    tangent = per_shard(lambda a, x: jax.jvp(matvec, (a, x), (a, x))[1], P("x"))(a, x)
    assert_close(tangent, 2 * matvec_in_numpy(a, x), 1e-5)


SOLVERS = """
    #include "shoal/solvers.h"

    template <class T, int n, int k>
    void solvers(const T (&a)[n][n], const T (&b)[n][k], T (&x)[n][k], T (&y)[n],
                 T (&inverse)[n][n], T (&factor)[n][n], T& determinant, int& status) {
      T lu[n][n], spent[n][n];
      for (int i = 0; i < n; ++i) {
        for (int j = 0; j < n; ++j) lu[i][j] = spent[i][j] = inverse[i][j] = factor[i][j] = a[i][j];
        for (int j = 0; j < k; ++j) x[i][j] = b[i][j];
        y[i] = b[i][0];
      }
      status = shoal::solve(lu, x) + 10 * shoal::inv(inverse) + 100 * shoal::cholesky(factor);
      shoal::cho_solve(factor, y);
      determinant = shoal::det(spent);
    }
"""


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_kernel_calls_shoals_solvers(dtype):
    signature = "(n,n),(n,k)->(n,k),(n),(n,n),(n,n),(),int32()"
    root, b = normal((3, 4, 4), (3, 4, 2), dtype=dtype)
    a = root @ root.conj().mT + np.diag([0.5, 9, 1, 20]).astype(dtype)
    a[2] = np.diag([1, 0, 1, 1])
    *found, status = shoal.Op("solvers", signature, SOLVERS, dtypes=[dtype])(a, b)
    np.testing.assert_array_equal(status, [0, 0, 222])
    for i in range(2):
        x, factor = scipy.linalg.solve(a[i], b[i]), scipy.linalg.cholesky(a[i], lower=True)
        expected = x, x[:, 0], scipy.linalg.inv(a[i]), factor, scipy.linalg.det(a[i])
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours[i], theirs, 1e-4, 1e-5)


def test_sizes_that_follow_from_others():
    source = """
        template <class T, int n>
        void spread(const T (&x)[n], const T (&edges)[n + 1], T (&steps)[n - 1], auto& pairs,
                    auto& padded, int) {
          for (int i = 1; i < n; ++i) steps[i - 1] = x[i] - x[i - 1];
          for (auto& each : pairs) each = edges[n];
          for (auto& each : padded) each = 1;
        }"""
    signature = "(n),(n+1)->(n - 1),(n*(n+1)//2),(n+2*pad)"
    op = shoal.Op("spread", signature, source, attributes={"pad": 3})
    x, edges = normal((5, 4), (5,))
    assert_close(op(x, edges), [np.diff(x), np.full((5, 10), edges[4]), np.ones((5, 10))])
    with pytest.raises(ValueError, match=r"n\+1 is 5, and an operand has 4 in its place"):
        op(x, x)
    with pytest.raises(ValueError, match="the size n-1 is -1 at n = 0"):
        op(x[:, :0], edges[:1])
    with pytest.raises(ValueError, match="n//k divides by zero at k = 0, n = 4"):
        shoal.Op("f", "(n)->(n//k)", source, attributes={"k": 0})(x)
