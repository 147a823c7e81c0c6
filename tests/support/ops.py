"""Users' operations that several test files need."""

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
    return op._primitive.instance(platform, operands, attributes=values)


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
