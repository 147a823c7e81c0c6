"""Every rule of `shoal.fuse`, on edge values. A case is one function of many operations, since each
kernel takes seconds to compile.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from jax import lax
from jax.scipy import special

from shoal import linalg
from support.fused import on_cpu


class Case(NamedTuple):
    function: Callable
    arguments: list
    ulps: int = 0
    scale: float = 0.0
    reference: Callable | None = None
    """Of the batch, where XLA on a GPU is less exact than is asked of Shoal."""


def pairs(values, dtype):
    """Every pair of them, as two batches."""
    return [*np.array([*itertools.product(values, values)], dtype).T.copy()]


def named(module, names, *operands):
    return {name: getattr(module, name)(*operands) for name in names.split()}


def integers(dtype):
    info = np.iinfo(dtype)
    values = [0, 1, 2, 7, info.bits - 1, info.bits, info.bits + 1, info.max, info.max - 1]
    values += [-1, -2, -7, info.min, info.min + 1] * (info.min < 0)

    def function(x, y):
        binary = "add sub mul div rem max min lt ge eq bitwise_and bitwise_or bitwise_xor"
        shifts = "shift_left shift_right_logical shift_right_arithmetic"
        return {
            **named(lax, f"{binary} {shifts}", x, y),
            **named(lax, "neg sign bitwise_not population_count clz", x),
            **named(jnp, "floor_divide mod", x, y),
            "abs": jnp.abs(x),
            "power": jnp.power(x, y & 7),
            "bounded": (x & 3).astype("int8") * 100 > 0,
            **{
                to: x.astype(to) for to in ("bool", "int8", "uint32", "int64", "float32", "float64")
            },
        }

    return Case(function, pairs(values, dtype))


def several_integers(*dtypes):
    cases = [integers(dtype) for dtype in dtypes]
    count = max(len(case.arguments[0]) for case in cases)
    arguments = [[np.resize(x, count) for x in case.arguments] for case in cases]
    return Case(lambda *all_: [c.function(*x) for c, x in zip(cases, all_, strict=True)], arguments)


def _real_edges(dtype):
    info = jnp.finfo(dtype)
    values = [0, 0.5, 1, 1.5, 2.5, 0.3, 7.25, 200, 2.0**31, 2.0**63, info.tiny, info.max, np.inf]
    with np.errstate(over="ignore"):
        return pairs([*values, *(-float(x) for x in values), np.nan], jnp.dtype(dtype))


def exact_reals(dtype):
    """Those that IEEE 754 or StableHLO defines to the bit."""

    def function(x, y, widen=lambda x: x):
        with_zeros_sign = {
            **named(lax, "add sub mul rem max min", x, y),
            **named(lax, "neg abs sign floor ceil round", x),
            "div": (widen(x) / widen(y)).astype(dtype),
            "sqrt": lax.sqrt(widen(x)).astype(dtype),
            "even": jnp.round(x),
            "clamp": lax.clamp(-abs(y), x, abs(y)),
            "narrower": lax.reduce_precision(x, 5, 3),
        }
        words = lax.bitcast_convert_type(x, "uint8")
        return {
            **with_zeros_sign,
            "signs": jnp.stack([jnp.signbit(z) & (z == 0) for z in with_zeros_sign.values()]),
            **named(lax, "lt le gt ge eq ne", x, y),
            "next": lax.nextafter(jnp.where(abs(x) < 1e-3, 1, x), y),
            "finite": lax.is_finite(x),
            "words": (words, lax.bitcast_convert_type(words[::-1], f"int{8 * x.itemsize}")),
            **{to: x.astype(to) for to in ("bool", "int8", "uint8", "int32", "uint32", "int64")},
            **{to: x.astype(to) for to in ("uint64", "float32", "bfloat16", "complex64")},
        }

    # On a GPU, XLA's float32 division and root are approximate. By way of float64 they are exact.
    exact = partial(function, widen=lambda x: lax.optimization_barrier(x.astype("float64")))
    return Case(function, _real_edges(dtype), reference=jax.jit(jax.vmap(exact)))


def elementary(dtype):
    def function(x, y):
        unary = "exp expm1 log log1p sin cos tan tanh rsqrt logistic"
        return (
            named(lax, unary, x)
            | named(lax, "pow atan2", x, y)
            | {"cube": x**3, "cbrt": lax.cbrt(jnp.clip(x, -1e6, 1e6))}
        )

    return Case(function, _real_edges(dtype), ulps=16, scale=1e-30)


def special_functions():
    def function(x):
        inverse = "arcsin arccos arctan sinh cosh arcsinh arccosh arctanh exp2 log2"
        return {
            **named(jnp, inverse, x),
            **named(special, "erf erfc erfinv gammaln digamma i0e i1e ndtr", x),
            "incomplete": special.gammainc(x * x + 1, abs(x)),
        }

    values = np.array([0, 1e-5, 0.3, 0.999, 1, 1.7, 4.5, 11.25, np.inf, np.nan], "float32")

    # Near its zeros, the formula for `gammaln` magnifies a GPU's approximate division.
    return Case(function, [np.concatenate([values, -values])], 64, 1e-2, on_cpu(function))


def complex_numbers(dtype):
    parts = pairs([0.0, 1e-9, 0.3, -0.7, 1, -1, 2.5, -12], "float64")
    z = (parts[0] + 1j * parts[1]).astype(dtype)[1:]

    def function(x, y):
        unary = "exp exp2 expm1 log sqrt sin cos tan tanh abs sign conj real imag negative square"
        return {
            **named(jnp, unary, x),
            **named(jnp, "add subtract multiply divide power maximum equal less", x, y),
            "logs": (jnp.log1p(x / 2), jnp.log2(x * 3)),
            "rsqrt": lax.rsqrt(x),
            "scaled": [(x * scale) / (y * scale) for scale in (1e-25, 1e25)],
            "others": (x.astype("bool"), x.astype("complex64"), lax.complex(x.imag, y.real)),
            # The sign of a zero part picks the side.
            "cuts": [
                [jnp.sqrt(each), jnp.log(each).imag, lax.rsqrt(each).imag]
                for size in [jnp.abs(x).astype(dtype)]
                for each in (-1 * size, -2 * size, -size, -size - 1, -size + 1e-20, 1j * size * 1j)
            ],
            "table": jnp.asarray(z)[jnp.abs(x).astype("int32")],
        }

    return Case(function, [z, np.roll(z, 11)], ulps=200, scale=1e-20)


def half_precision():
    def each(x, y):
        return {
            **named(lax, "add mul div max lt", x[0], y[0]),
            **named(lax, "exp neg floor", x[1]),
            "dot": jnp.dot(x, y, preferred_element_type="float32"),
            "sorted": jnp.sort(x),
            "table": jnp.array([1.5, np.inf, -3], x.dtype)[jnp.argmax(y)],
            "bits": lax.bitcast_convert_type(x, "int16"),
            "integer": x.astype("int32"),
        }

    x, y = np.random.default_rng(0).normal(size=(2, 19, 3)) * 3
    halves = [[x.astype(dtype), y.astype(dtype)] for dtype in (jnp.bfloat16, jnp.float16)]
    return Case(lambda *both: [each(*x) for x in both], halves, ulps=2, scale=1)


def arrays(rows):
    """Unrolled with few rows, and in loops with many."""

    def function(a, places, key):
        i, v, spoilt = places[0], a[:, 0], jnp.where(a > 5, jnp.nan, jnp.where(a == 1, -0.0, a))
        gather = lax.GatherDimensionNumbers((1, 2), (), (1, 0))
        scatter = lax.ScatterDimensionNumbers((1, 2), (), (1, 0))
        corners, windows = places.reshape(2, 2), jnp.stack([a[:2, :2], a[1:3, 1:]])
        return {
            "pad": lax.pad(a, v[0], [(-1, 2, 1), (2, -3, 2)]),
            "moves": (a[::-2, 1:].T.reshape(-1, 1), jnp.concatenate([a, a[:0], a * 2], 0)[1:]),
            "iota": a + jnp.arange(rows, dtype=a.dtype)[:, None],
            "slice": lax.dynamic_slice(a, (i.astype("uint8"), places[1].astype("uint8")), (2, 2)),
            "update": (lax.dynamic_update_slice(a, a[:2, 1:], (i, places[1])), a[1]),
            "gather": lax.gather(a, corners, gather, (2, 2), mode="clip"),
            "take": (a.at[places].get(mode="fill"), jnp.take_along_axis(a, places[None, :3], 0)),
            "scatter": lax.scatter_add(a, corners, windows, scatter, mode="drop"),
            "scatters": (v.at[places].mul(2), v.at[places].min(v[0]), v.at[i].set(9, mode="clip")),
            "reduce": named(jnp, "max argmax argmin sum", spoilt, 0)
            | named(jnp, "any all", a > 0, 1),
            "empty": (jnp.sum(a[:0], 0), a[:, :0] @ a[:0], a[:0]),
            "cumulative": (
                lax.cummax(spoilt[:, 0]),
                lax.cumprod(a, 1, reverse=True),
                jnp.cumsum(a > 0),
            ),
            "window": lax.reduce_window(
                a, -jnp.inf, lax.max, (2, 2), (2, 1), [(1, 0), (0, 2)], (1, 2), (2, 1)
            ),
            "sort": (jnp.argsort(spoilt[:, 1]), jnp.sort(a, 1, descending=True), lax.top_k(v, 2)),
            "products": (a.T @ a, jnp.einsum("ij,ik->kij", a, a[:, :2]), (a > 0).T @ (a < 3)),
            "integers": a.astype("int32") @ places[:3],
            "carries": lax.fori_loop(
                0, i % 5, lambda _, x: (x[1], x[0][::-1], x[2][::-1]), (a, -a, a)
            ),
            "barrier": lax.optimization_barrier((a * 2, i)),
            "random": jax.random.bits(jax.random.fold_in(key, i), (rows,), "uint32"),
        }

    rng, count = np.random.default_rng(rows), 21
    places = rng.integers(-rows - 2, rows + 2, (count, 4)).astype("int32")
    places[:3, 0] = [2**31 - 1, -(2**31), rows]
    places[::2, 2] = places[::2, 0] = places[::2, 0] % 2
    a = rng.integers(-7, 8, (count, rows, 3)).astype("float32")
    return Case(function, [a, places, jax.random.split(jax.random.key(0), count)])


def random_numbers():
    def function(key):
        first, second, third = jax.random.split(key, 3)
        return {
            "uniform": jax.random.uniform(first, (2,)),
            "normal": jax.random.normal(second, (2,), "float32"),
            "integers": jax.random.randint(third, (), 0, 1000),
            "order": jax.random.permutation(first, 4),
            "key": jax.random.key_data(jax.random.fold_in(key, 5)),
        }

    return Case(function, [jax.random.split(jax.random.key(1), 37)], ulps=16, scale=1)


def _matrices(dtype, *shape):
    real, imaginary = np.random.default_rng(0).normal(size=(2, 11, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def solvers(dtype):
    """One item is singular, and one has a NaN."""

    def function(a, b):
        scipy, gram = jax.scipy.linalg, jnp.matmul(a, a.conj().T, precision="highest")
        gram = gram + jnp.eye(3, dtype=dtype) * (a[0, 0].real - 0.5).astype(dtype) * 0.1
        results = {
            "solve": jnp.linalg.solve(a, b),
            "lu": scipy.lu(b),
            "cholesky": jnp.linalg.cholesky(gram),
            "right": lax.linalg.triangular_solve(a, b.T, transpose_a=True, conjugate_a=True),
            "own": (linalg.inv(jnp.stack([a, a.T])), linalg.slogdet(a), linalg.matmul(a, b)),
            "factors": linalg.lu_solve(linalg.lu_factor(a), b[:, 0], trans=2),
        }
        # Libraries differ in which of a failed result's entries show it.
        return jax.tree.map(lambda x: jnp.where(jnp.isfinite(x).all(), x, jnp.nan), results)

    a, b = _matrices(dtype, 3, 3) + 3 * np.eye(3, dtype=dtype), _matrices(dtype, 3, 2)
    a[4, :, 0], a[7, 1, 1] = 0, np.nan
    return Case(function, [a, b], ulps=200, scale=1)


def decompositions(dtype, n=3):
    def function(a):
        w, v = jnp.linalg.eigh(a[:n] + a[:n].conj().T)
        (q, r), (u, s, vh) = jnp.linalg.qr(a), linalg.svd(a, full_matrices=False)
        return jnp.stack([w, s]), jnp.abs(jnp.stack([v, r])), jnp.abs(q), linalg.matmul(u, vh)

    return Case(function, [_matrices(dtype, n + 1, n)], ulps=500, scale=1)


def matrix_functions(dtype, n):
    """A loop that items leave at different times is around one. One item has a NaN."""

    def function(a, band, steps):
        identity = jnp.eye(n, dtype=dtype)
        w, v = linalg.eig(a)
        moved = lax.fori_loop(0, steps, lambda _, x: linalg.expm(-x @ x / 16), a)
        slope = jax.grad(lambda x: linalg.expm(x)[0, 1].real)(a)
        root, logarithm = (f(a + 3 * n**0.5 * identity) for f in (linalg.sqrtm, linalg.logm))
        x = linalg.solve_sylvester(a + 3 * n**0.5 * identity, identity[:2, :2], a[:, :2])
        y = linalg.tridiagonal_solve(band[0], band[1] + 4, band[2], band[3:].T)
        z = linalg.solve_banded((1, 2), band.at[2].add(6), band[0])
        return jnp.sum(v**2 * w, axis=1), moved, slope, root, logarithm, x, y, z

    a = _matrices(dtype, n, n)
    a[3, 1, 0] = np.nan
    return Case(function, [a, _matrices(dtype, 4, 37), np.arange(11) % 3], ulps=2000, scale=1)


def larger_solvers(dtype, n):
    """They are in a loop that items leave at different times. One item has a NaN."""

    def function(a, b, steps):
        scipy, identity = jax.scipy.linalg, jnp.eye(n, dtype=dtype)
        gram = jnp.matmul(a, a.conj().T, precision="highest") / n + identity
        factors = scipy.lu_factor(a[::-1] + n**0.5 * 3 * identity[::-1])
        cholesky = jnp.linalg.cholesky(gram)

        def step(_, x):
            x = scipy.lu_solve(factors, x) + scipy.cho_solve((cholesky, True), x)
            return x + scipy.solve_triangular(cholesky, x[:, 0], trans=1, lower=True)[:, None]

        small = jax.vmap(jnp.linalg.solve)(gram[:2, :2] + a[:6, :1, None] / 100, b[:6, :2])
        return lax.fori_loop(0, steps, step, b), jnp.linalg.eigvalsh(gram), small

    def reference(a, b, steps):
        """LAPACK and cuSOLVER find some finite eigenvalues beside a NaN."""
        x, values, small = function(a, b, steps)
        return x, jnp.where(jnp.isnan(a).any(), jnp.nan, values), small

    a = _matrices(dtype, n, n)
    a[3, 1, 1] = np.nan
    arguments = [a, _matrices(dtype, n, 3), np.arange(11, dtype="i4") % 4]
    return Case(function, arguments, 1000, 1, on_cpu(reference))


CASES = {
    "narrow integers": lambda: several_integers("int8", "uint16", "int32"),
    "wide integers": lambda: several_integers("uint32", "int64", "uint64"),
    "exact float32": lambda: exact_reals("float32"),
    "exact float64": lambda: exact_reals("float64"),
    "elementary float32": lambda: elementary("float32"),
    "elementary float64": lambda: elementary("float64"),
    "special": special_functions,
    "complex64": lambda: complex_numbers("complex64"),
    "complex128": lambda: complex_numbers("complex128"),
    "half": half_precision,
    "small arrays": lambda: arrays(4),
    "large arrays": lambda: arrays(70),
    "random": random_numbers,
    "real solvers": lambda: solvers("float64"),
    "complex solvers": lambda: solvers("complex64"),
    "decompositions": lambda: decompositions("float32"),
    "matrix functions": lambda: matrix_functions("float64", 3),
}
FOR_GROUPS = {
    **{name: CASES[name] for name in ("small arrays", "large arrays", "half", "decompositions")},
    "real solvers": lambda: larger_solvers("float64", 10),
    "complex solvers": lambda: larger_solvers("complex64", 7),
    "matrix functions": lambda: matrix_functions("float64", 6),
    "larger decompositions": lambda: decompositions("float64", 17),
    "large solvers": lambda: larger_solvers("float32", 35),
}
