"""`simd=True`: a CPU runs a template on several items at once."""

import math

import jax
import numpy as np
import pytest

import shoal
from _shoal_jax_plugin import _native
from shoal import kernels
from support.functions import assert_close
from support.ops import AUTOMATIC_CASES, normal

pytestmark = pytest.mark.native


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def both_ways(name, signature, source, scratch=None, **options):
    forms = [kernels.Cpp(source, scratch=scratch, simd=simd) for simd in (True, False)]
    return [shoal.Op(name, signature, form, **options) for form in forms]


# Every way in which lanes can part, in arithmetic that rounds alike either way.
WAYWARD = """
#include "shoal/simd.h"
template <class T, int n>
void wayward(T x, const T (&table)[n], int mode, T& y, int (&steps)[2], T (&row)[5], T (&work)[n],
             T limit) {
  assert(x != 77);
  steps[0] = 0;
  for (y = fabs(x); y < limit && steps[0] < 9; ++steps[0]) y = 2 * y + 1;
  for (int i = 0; i < n; ++i) work[i] = x > table[i] ? x : table[i];
  steps[1] = isnan(x) ? 0 : int(min(fabs(x) * 2, T(n - 1)));
  row[mode] += work[steps[1]] + T(x < 0);
  if (mode == 1 || !x) return;
  for (auto is_large = y > 1; shoal::simd::any(is_large); is_large &= (y > 1) & !isinf(y))
    y = shoal::simd::select(is_large, y / 2, y);
}
"""


@pytest.mark.parametrize(
    ("isa", "dtype"), [(None, "float32"), ("avx2", "float64"), ("baseline", "float32")]
)
def test_items_that_go_different_ways(isa, dtype, request):
    best = _native.active_isa()
    request.addfinalizer(lambda: _native.use_isa(best))
    _native.use_isa(isa if isa in _native.supported_isas() else best)
    signature = "(),(n),int32(),(5)->(),int32(2),(5)"
    options = {"attributes": {"limit": 5.0}, "in_place": {3: 2}}
    packed, plain = both_ways("wayward", signature, WAYWARD, "(n)", **options)
    x, tables, rows = normal((3, 1001), (3, 1, 4), (3, 1001, 5), dtype=dtype)
    x[0, :5], x[1] = [np.nan, np.inf, 0, -0.0, 1e30], 0.3
    operands = x, tables, (np.arange(1001) // 11 % 3).astype("int32"), rows
    for found, expected in zip(packed(*operands), plain(*operands), strict=True):
        np.testing.assert_array_equal(found, expected)
    x[2, 500] = 77
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="assertion x != 77 failed"):
        jax.block_until_ready(packed(*operands))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_function(dtype):
    unary = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh"
    calls = [f"{name}(x)" for name in f"{unary} tanh asinh atanh erf erfc rsqrt".split()]
    calls += [
        f"{name}(8 * y)" for name in ("abs", "fabs", "floor", "ceil", "trunc", "rint", "round")
    ]
    binary = "pow", "hypot", "atan2", "fmod", "copysign", "fmax", "fmin", "max", "min"
    calls += [f"{name}(x, y)" for name in binary] + ["acosh(2 + x)", "pow(y, 3)", "fma(x, x, x)"]
    source = f"""template <class T, int n> void every(T x, T y, T (&z)[n]) {{
      static_assert(sizeof(T) >= 16);
      const T all[] = {{{", ".join(calls)}}};
      for (int i = 0; i < n; ++i) z[i] = all[i];
    }}"""
    op = shoal.Op("every", f"(),()->({len(calls)})", kernels.Cpp(source, simd=True))
    x, y = np.random.default_rng(0).uniform([[0.01], [-1]], 0.99, (2, 99)).astype(dtype)
    names = vars(np) | {"max": np.maximum, "min": np.minimum}
    names |= {"erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc)}
    names |= {"rsqrt": lambda x: x**-0.5, "fma": lambda x, y, z: x * y + z}
    names |= {"x": x.astype("float64"), "y": y.astype("float64")}
    found = op(x, y)
    expected = np.stack([eval(call, names) for call in calls], 1)
    np.testing.assert_allclose(found, expected, 5 * np.finfo(dtype).eps)
    # An item's bits do not depend on its place.
    np.testing.assert_array_equal(op(x[5:], y[5:]), found[5:])


def test_solvers():
    ops = both_ways("solvers", *AUTOMATIC_CASES["solvers"], attributes={"k": 3})
    operands = normal((37, 4, 3), (37, 3, 3), dtype="float64")
    assert_close(*(op(*operands) for op in ops))


@pytest.mark.parametrize("n", [11, 70])
def test_solvers_on_matrices_that_exceed_the_registers(n):
    source = """
        #include "shoal/solvers.h"
        template <class T, int n> void f(const T (&x)[n], T (&first_row)[n], T& det) {
          T a[n][n], lu[n][n];
          for (int i = 0; i < n; ++i)
            for (int j = 0; j < n; ++j) a[i][j] = lu[i][j] = x[(i + j) % n];
          shoal::inv(a);
          for (int j = 0; j < n; ++j) first_row[j] = a[0][j];
          det = shoal::det(lu);
        }"""
    (x,) = normal((19, n), dtype="float64")
    a = np.asarray(x)[:, np.add.outer(range(n), range(n)) % n]
    found = both_ways("f", "(n)->(n),()", source)[0](x)
    assert_close(found, (np.linalg.inv(a)[:, 0], np.linalg.det(a)), 1e-10)


def test_automatic_derivatives():
    source = """
        #include "shoal/simd.h"
        #include "shoal/solvers.h"
        template <class T> void f(const T (&a)[2][2], T x, T& y) {
          T values[2], lu[2][2] = {{a[0][0], x}, {a[1][0], a[1][1]}};
          shoal::eigvalsh(a, values);
          y = shoal::simd::select(x > 0, sqrt(x), 0) * max(values[0], -1) + shoal::det(lu);
          if (y < 0) y = exp(y);
        }"""
    ops, operands = (
        both_ways("f", "(2,2),()->()", source),
        normal((99, 2, 2), (99,), dtype="float64"),
    )
    for op in ops:
        op.define_derivatives(backward="auto")
    assert_close(*(jax.vmap(jax.value_and_grad(op, (0, 1)))(*operands) for op in ops))


def test_an_array_whose_type_is_named_is_not_packed():
    source = "template <class T> void f(T x, float by, T& y, float& z) { y = x * by, z = -by; }"
    x, by = normal((99,), (99,))
    found = both_ways("f", "(),float32()->(),float32()", source)[0](x, by)
    np.testing.assert_array_equal(found, [x * by, -by])


def test_an_error_says_that_t_is_a_pack():
    source = "template <class T> void f(T x, T& y) { y = expf(x); }"
    with pytest.raises(RuntimeError, match=r"Shoal calls f\(const <a pack of doubles>&"):
        both_ways("f", "()->()", source)[0](1.0)


def test_without_it_a_vectorised_loop_rounds_as_one_item_does():
    source = """template <class T> void f(T a, T b, T& y) {
      y = a;
      for (int i = 0; i < 40; ++i) y = y * b * (1 - y) + a / 3;
      y = y < 0.2 ? exp(y) : y;
    }"""
    a, b = np.random.default_rng(0).uniform(0, 1, (2, 70)).astype("float32")
    op = shoal.Op("f", "(),()->()", source)
    expected = [op(x, y) for x, y in zip(a, b, strict=True)]
    np.testing.assert_array_equal(np.diagonal(op(a[:, None], b)), expected)
