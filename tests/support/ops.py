"""Users' operations that several test files need."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import shoal

MATVEC = """
template <class T, int m, int n>
void matvec(const T (&a)[m][n], const T (&x)[n], T (&y)[m]) {
  for (int i = 0; i < m; ++i) {
    y[i] = T(0);
    for (int j = 0; j < n; ++j) y[i] += a[i][j] * x[j];
  }
}
"""
SCALE = "template <class T> void scale(T a, T b, T& c) { c = a * (b + 1); }"


def make_matvec(**options):
    return shoal.Op("matvec", "(m,n),(n)->(m)", MATVEC, **options)


def matvec_in_numpy(a, x):
    return (a * x[..., None, :]).sum(-1)


def matvec_jvp(a, x, da, dx):
    return jnp.sum(da * x[None] + a * dx[None], axis=1)


def matvec_backward(a, x, y_bar):
    return y_bar[:, None] * x[None], jnp.sum(a * y_bar[:, None], axis=0)


# Released kernels may do this, so Shoal's own max, min and fma must not make a call ambiguous.
OPEN_NAMESPACES = """
#include "shoal/solvers.h"
#ifndef SHOAL_ON_GPU
#include <algorithm>
using namespace std;
#endif
using namespace shoal;
template <class T> void clamp_product(T a, T b, T& c) { c = min(max(fma(a, b, a), T(0)), T(1)); }
"""


def normal(*shapes, dtype="float32"):
    random = np.random.default_rng(0)

    def one(shape):
        real, imaginary = random.standard_normal((2, *shape))
        return np.asarray(real + 1j * imaginary if "complex" in dtype else real).astype(dtype)

    return [one(shape) for shape in shapes]


def instance_of(op, platform, *shapes, dtype="float32", **attributes):
    """What lowering gives a kernel, for shapes whose batches have the same rank."""
    operands = [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]
    values = op._declaration.attributes.bind(attributes)
    return op._primitive.instance(
        platform, operands, attributes=values, summed=op._primitive.sum_whole_batch(operands)
    )


# By name: a signature and a source.
PRELUDE_CASES = {
    "reals": (
        "()->(11)",
        """template <class T> void reals(T x, T (&y)[11]) {
          assert(!(x < 0));
          y[0] = INFINITY, y[1] = NAN, y[2] = M_PI, y[3] = M_E, y[4] = M_SQRT2;
          y[5] = min(x, T(1));
          y[6] = max(x, 1.0);
          y[7] = rsqrt(x);
          sincos(x, &y[8], &y[9]);
          if (9 > min(2, 3)) { y[10] = min(2, 3); }
        }""",
    ),
    "complexes": (
        "()->(16)",
        """template <class T> void complexes(T z, T (&y)[16]) {
          const T all[] = {T(real(z)), T(imag(z)), T(abs(z)), T(arg(z)), sqrt(z), exp(z), log(z),
                           sin(z), cos(z), tan(z), sinh(z), cosh(z), tanh(z), pow(z, z), pow(z, 2),
                           pow(2, z)};
          for (int i = 0; i < 16; ++i) y[i] = all[i] * exp(0 * z.re);
        }""",
    ),
    "draws": (
        "uint32(2),()->uint32(k),(k),(k)",
        """#include "shoal/random.h"
        template <class T, int k>
        void draws(const uint32_t (&key)[2], T, uint32_t (&bits)[k], T (&u)[k], T (&g)[k], int) {
          for (int i = 0; i < k; ++i) {
            bits[i] = shoal::random::bits(shoal::random::fold_in(key, 7), i);
            u[i] = shoal::random::uniform<T>(key, i);
            g[i] = shoal::random::normal<T>(key, i);
          }
        }""",
    ),
    "factors": (
        "(4,3)->real(3),(3,3),real(3),(4,3),(3,3),(4,3),real(3),(3,3),real(3),(4,3),(3)",
        """#include "shoal/solvers.h"
        template <class T>
        void factors(const T (&a)[4][3], auto& w, auto& v, auto& values, auto& q, auto& r, auto& u,
                     auto& s, auto& vh, auto& singular, auto& product, auto& column) {
          T top[3][3];
          for (int k = 0; k < 9; ++k) top[k / 3][k % 3] = a[k / 3][k % 3];
          shoal::eigh(top, w, v);
          shoal::eigvalsh(top, values);
          shoal::qr(a, q, r);
          shoal::svd(a, u, s, vh);
          shoal::svdvals(a, singular);
          shoal::matmul(u, vh, product);
          shoal::matmul(vh, a[0], column);
        }""",
    ),
}


def make_prelude_op(name):
    dtypes = "float32", "float64", "complex64", "complex128"
    attributes = {"k": 2} if name == "draws" else {}
    return shoal.Op(name, *PRELUDE_CASES[name], dtypes=dtypes, attributes=attributes)


AUTOMATIC_CASES = {
    "kepler": (
        "(),()->(),int32()",
        """template <class T> void kepler(T mean, T e, T& angle, int& steps, T tolerance) {
          T change;
          angle = mean, steps = 0;
          do {
            T sine, cosine;
            sincos(angle, &sine, &cosine);
            change = (angle - e * sine - mean) / (1 - e * cosine);
            angle -= change;
          } while (++steps < 3 || (max(change, -change) > tolerance && steps < 30));
        }""",
    ),
    "solvers": (
        "(m,n),(n,n)->(n),(n,n),(),(n,n),(n,n),(n),(n,n),(m,k),(k,n),(k),(m,n),(m,k)",
        """#include "shoal/solvers.h"
        template <class T, int m, int n, int k>
        void solvers(const T (&a)[m][n], const T (&b)[n][n], auto& solved, auto& inverse, T& det,
                     auto& factor, auto& x, auto& w, auto& v, auto& q, auto& r, T (&s)[k],
                     auto& polar, auto& u, int) {
          T lu[n][n], spare[n][n], vh[k][n];
          for (int i = 0; i < n; ++i) {
            solved[i] = a[0][i];
            for (int j = 0; j < n; ++j) {
              lu[i][j] = spare[i][j] = inverse[i][j] = x[i][j] = b[i][j];
              factor[i][j] = i == j;
              for (int l = 0; l < n; ++l) factor[i][j] += b[l][i] * b[l][j];
            }
          }
          shoal::solve(lu, solved);
          shoal::inv(inverse);
          det = shoal::det(spare);
          shoal::cholesky(factor);
          shoal::cho_solve(factor, x);
          shoal::eigh(b, w, v);
          shoal::qr(a, q, r);
          shoal::svd(a, u, s, vh);
          shoal::matmul(u, vh, polar);
          // Each vector's sign is free.
          for (int j = 0; j < n; ++j)
            for (int i = n - 1; i >= 0; --i) v[i][j] *= v[0][j];
          for (int j = 0; j < k; ++j) {
            for (T& entry : r[j]) entry *= q[0][j];
            for (int i = m - 1; i >= 0; --i) q[i][j] *= q[0][j], u[i][j] *= u[0][j];
          }
        }""",
    ),
}


def make_automatic_op(name, **attributes):
    op = shoal.Op(name, *AUTOMATIC_CASES[name], attributes=attributes)
    op.define_derivatives(jvp="auto", backward="auto")
    return op


def make_histogram(bins=8, **options):
    """The weights in each bin, how many there are, their total, and each one's square."""
    source = """
        template <class T, int m>
        void histogram(int bin, T weight, shoal::Sum<T[m]> weights, shoal::Sum<int[m]> counts,
                       shoal::Sum<T> total, T& square, int) {
          weights[bin] += weight;
          counts[bin] += 1;
          total -= -weight;
          square = weight * weight;
        }"""
    signature = "int32(),()->(m),int32(m),(),()"
    return shoal.Op(
        "histogram", signature, source, attributes={"m": bins}, sums=[0, 1, 2], **options
    )


def histogram_in_jax(bins, weights, m=8):
    bins, weights = jnp.broadcast_arrays(bins, weights)
    chosen = bins[..., None] == jnp.arange(m, dtype="int32").reshape(*[1] * bins.ndim, m)
    axes = tuple(range(bins.ndim))
    in_bins = jnp.where(chosen, weights[..., None], 0).sum(axes)
    return in_bins, chosen.sum(axes, "int32"), weights.sum(), weights * weights


# Rows of any length, through every function of the header. It needs its barriers.
SMOOTH = """
#include "shoal/lanes.h"
template <class T, int n>
void smooth(const T (&x)[n], T (&y)[n - 1], T& range, T (&centred)[n]) {
  namespace lanes = shoal::lanes;
  const auto entry = [&](int i) { return x[i]; };
  const auto mean = lanes::sum(n, entry) / n;
  lanes::for_each(n, [&](int i) { centred[n - 1 - i] = x[i] - mean; });
  lanes::for_each(n - 1, [&](int i) { y[i] = centred[i] * centred[i + 1]; });
  const auto width = lanes::max(n, entry) - lanes::min(n, entry);
  lanes::once([&] { range = width; });
}
"""


def make_smooth(lanes=64, **options):
    kernel = shoal.kernels.Cpp(SMOOTH, scratch="(n)", lanes=lanes)
    return shoal.Op("smooth", "(n)->(n-1),()", kernel, **options)


def smooth_in_jax(x):
    centred = (x - x.mean(-1, keepdims=True))[..., ::-1]
    return centred[..., :-1] * centred[..., 1:], x.max(-1) - x.min(-1)


def make_update():
    source = """
        template <class T, int n>
        void update(int at, T x, T& before, T (&row)[n], int& count) {
          before = row[at];
          row[at] *= x;
          ++count;
        }"""
    signature = "int32(),(n),(),int32()->(),(n),int32()"
    return shoal.Op("update", signature, source, in_place={1: 1, 3: 2})


def update_in_jax(at, row, x, count):
    return row[at], row.at[at].multiply(x), count + 1


def make_shipped_program():
    """Jitted, with every part of a recipe; the same in plain JAX; and operands for them.

    tests/released/operations.jaxexport is an export of it, so the second must keep its meaning.
    """
    histogram, update, smooth = make_histogram(), make_update(), make_smooth()
    histogram.define_derivatives(backward="auto")
    source = "template <class T> void scale(T x, T& y, T by, const char* s) { y = by * x * *s; }"
    attributes = {"by": 0.25, "letter": "a"}
    scale = shoal.Op("scale", "()->()", shoal.kernels.Cpp(source, simd=True), attributes=attributes)

    def run(histogram, update, smooth, scale, bins, x):
        rows = update(abs(bins) % 7, x, x[:, 0], bins)[1]
        weights = scale(smooth(rows)[1]) / 99
        return jax.value_and_grad(lambda w: (histogram(bins, w)[0] ** 2).sum())(weights)

    in_jax = histogram_in_jax, jax.vmap(update_in_jax), smooth_in_jax, lambda x: x * 97 / 4
    operands = np.arange(500, dtype="int32") % 9, *normal((500, 7))
    with_ops = jax.jit(partial(run, histogram, update, smooth, scale))
    return with_ops, jax.jit(partial(run, *in_jax)), operands
