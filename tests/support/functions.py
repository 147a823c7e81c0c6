"""One table of the public functions, which the tests of each transformation go through."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
import scipy.linalg

from _shoal_jax_plugin import _native
from shoal import linalg
from support.matrices import adjoint, normal, positive_definite, well_conditioned, widen
from support.orthogonal import leading_entries


@dataclass(frozen=True)
class Function:
    name: str
    call: Callable
    reference: Callable  # for one item, in NumPy
    # A letter for each: Matrix, Lu, Pivots, Hermitian, Triangles or right-hand B. S and E are a
    # matrix and a Hermitian one whose singular values and eigenvalues are well apart. G is a
    # general one whose eigenvalues are, D a direction, W a band matrix, and 1 to 3 are diagonals.
    operands: str
    needs_hermitian_tangent: bool = False
    is_all_kernel: bool = True
    kernel_calls: int = 1
    platforms: tuple[str, ...] = ("cpu", "cuda", "tpu")
    loops_over_batch: bool = False  # Without kernels, devices then agree on when to stop.

    def arguments(self, batch, n, dtype="float64", columns=2):
        shape = (*batch, n, n)
        if n <= _native.LARGEST_SMALL_SIZE:
            a, positive = well_conditioned(shape, dtype), positive_definite(shape, dtype)
        else:
            # On a GPU, JAX has its own rule for complex pivots. Here every rule picks the same.
            noise = normal(shape, dtype) / (10 * n**0.5)
            a = noise + np.roll(np.eye(n, dtype=dtype), 1, axis=0)
            positive = (noise + adjoint(noise)) / 2 + np.eye(n, dtype=dtype)
        lu, pivots = np.vectorize(scipy.linalg.lu_factor, signature="(n,n)->(n,n),(n)")(a)
        arrays = {"M": a, "L": lu, "P": pivots, "B": normal((*batch, n, columns), dtype, seed=1)}
        arrays["H"] = positive
        arrays["T"] = a / 4 + np.eye(n, dtype=dtype)
        arrays["S"], arrays["E"] = well_conditioned(shape, dtype), positive_definite(shape, dtype)
        q, arrays["D"] = np.linalg.qr(normal(shape, dtype, 2))[0], normal(shape, dtype, 3)
        arrays["G"] = q @ (np.roll(np.eye(n, dtype=dtype), 1, 0) + a / (4 * n**0.5)) @ adjoint(q)
        arrays["W"] = normal((*batch, 7, n), dtype) / 16 + (np.arange(7) == 2)[:, None]
        arrays |= {str(i): arrays["W"][..., i, :].copy() for i in (1, 2, 3)}
        return [arrays[letter] for letter in self.operands]

    def for_any_tangent(self):
        def made_hermitian(call):
            return lambda a, *rest: call((a + adjoint(a)) / 2, *rest)

        if not self.needs_hermitian_tangent:
            return self
        return replace(
            self, call=made_hermitian(self.call), reference=made_hermitian(self.reference)
        )

    def expected(self, *arguments):
        """The reference, in double precision, over broadcast batch dimensions."""
        ranks = [1 if letter in "P123" else 2 for letter in self.operands]
        arrays = [widen(x) if is_inexact(x) else np.asarray(x) for x in arguments]
        batch = np.broadcast_shapes(*(x.shape[:-r] for x, r in zip(arrays, ranks, strict=True)))
        arrays = [
            np.broadcast_to(x, batch + x.shape[-r:]) for x, r in zip(arrays, ranks, strict=True)
        ]
        items = [self.reference(*(x[index].copy() for x in arrays)) for index in np.ndindex(batch)]
        return jax.tree.map(lambda *xs: np.reshape(xs, batch + np.shape(xs[0])), *items)


def _lu_solve(trans):
    return Function(
        f"lu_solve{trans}",
        lambda lu, pivots, b: linalg.lu_solve((lu, pivots), b, trans),
        lambda lu, pivots, b: scipy.linalg.lu_solve((lu, pivots), b, trans),
        "LPB",
    )


def _phases(vectors):
    leading = leading_entries(vectors)
    return leading.conj() / np.abs(leading)


def conventional_eigh(a):
    w, v = np.linalg.eigh((a + adjoint(a)) / 2)
    return w, v * _phases(v)


def conventional_svd(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return u * _phases(vh.mT).conj(), s, vh * _phases(vh.mT).mT


def _lstsq(a, b):
    x, _, rank, s = linalg.lstsq(a, b)  # A square system's residuals are only rounding.
    return x, rank, s


def _combine(w, v):
    """It depends on the vectors' lengths and phases, and not on their order."""
    return ((v * w[..., None, :])[..., :, None, :] * v[..., None, :, :]).sum(axis=-1)


def _conventional_eig(a):
    w, v = scipy.linalg.eig(a)
    largest = v[np.abs(v).argmax(axis=0), np.arange(len(a))]
    return _combine(w, v * np.abs(largest) / largest)


def frechet_by_blocks(a, e):
    """A large direction would make SciPy square, and lose digits, where `a` needs no squaring."""
    scale, n = 2.0**-20, a.shape[-1]
    whole = scipy.linalg.expm(np.block([[a, scale * e], [0 * a, a]]))
    return whole[..., :n, :n], whole[..., :n, n:] / scale


def _tridiagonal_solve(below, middle, above, b):
    return np.linalg.solve(np.diag(below[1:], -1) + np.diag(middle) + np.diag(above[:-1], 1), b)


def _solve_banded(ab, b):
    n = ab.shape[-1]
    return np.linalg.solve(sum(np.eye(n, k=2 - i) * row for i, row in enumerate(ab)), b)


_by_schur_form = partial(Function, is_all_kernel=False, platforms=("cpu", "cuda"))

FUNCTIONS = [
    Function("lu_factor", linalg.lu_factor, scipy.linalg.lu_factor, "M"),
    *map(_lu_solve, range(3)),
    Function("solve", linalg.solve, np.linalg.solve, "MB"),
    Function(
        "solve_info",
        partial(linalg.solve, return_info=True),
        lambda a, b: (np.linalg.solve(a, b), 0),
        "MB",
    ),
    Function("inv", linalg.inv, np.linalg.inv, "M"),
    Function("det", linalg.det, np.linalg.det, "M"),
    Function("slogdet", linalg.slogdet, np.linalg.slogdet, "M"),
    Function("cholesky", linalg.cholesky, lambda a: np.linalg.cholesky((a + adjoint(a)) / 2), "H"),
    Function("cho_factor", lambda a: linalg.cho_factor(a)[0], scipy.linalg.cholesky, "H"),
    Function(
        "cho_solve",
        lambda factor, b: linalg.cho_solve((factor, False), b),
        lambda factor, b: scipy.linalg.cho_solve((factor, False), b),
        "TB",
    ),
    Function(
        "solve_pos",
        partial(linalg.solve, assume_a="pos"),
        np.linalg.solve,
        "HB",
        needs_hermitian_tangent=True,
    ),
    Function(
        "solve_triangular",
        partial(linalg.solve_triangular, trans="C", lower=True),
        partial(scipy.linalg.solve_triangular, trans="C", lower=True),
        "TB",
    ),
    Function("matmul", linalg.matmul, np.matmul, "MB", is_all_kernel=False),
    Function("qr", linalg.qr, np.linalg.qr, "S"),
    Function("eigh", linalg.eigh, conventional_eigh, "E"),
    Function("svd", linalg.svd, conventional_svd, "S"),
    Function(
        "lstsq",
        _lstsq,
        lambda a, b: (np.linalg.solve(a, b), len(a), np.linalg.svdvals(a)),
        "SB",
        is_all_kernel=False,
    ),
    Function("polar", linalg.polar, scipy.linalg.polar, "M", is_all_kernel=False),
    Function(
        "hermitian_function",
        partial(linalg.hermitian_function, jnp.exp),
        lambda a: scipy.linalg.expm((a + adjoint(a)) / 2),
        "H",
        is_all_kernel=False,
    ),
    _by_schur_form("eig", lambda a: _combine(*linalg.eig(a)), _conventional_eig, "G"),
    _by_schur_form(
        "eigvals",
        lambda a: jnp.sum(jnp.exp(linalg.eigvals(a)), axis=-1),
        lambda a: np.trace(scipy.linalg.expm(a)),
        "G",
    ),
    Function("expm", linalg.expm, scipy.linalg.expm, "M", loops_over_batch=True),
    Function(
        "expm_frechet",
        linalg.expm_frechet,
        frechet_by_blocks,
        "MD",
        is_all_kernel=False,
        loops_over_batch=True,
    ),
    _by_schur_form("sqrtm", linalg.sqrtm, scipy.linalg.sqrtm, "T", kernel_calls=2),
    _by_schur_form(
        "logm", linalg.logm, scipy.linalg.logm, "T", kernel_calls=2, loops_over_batch=True
    ),
    _by_schur_form(
        "solve_sylvester",
        linalg.solve_sylvester,
        scipy.linalg.solve_sylvester,
        "THD",
        kernel_calls=3,
    ),
    Function("tridiagonal_solve", linalg.tridiagonal_solve, _tridiagonal_solve, "123B"),
    Function("solve_banded", partial(linalg.solve_banded, (4, 2)), _solve_banded, "WB"),
]

every_function = pytest.mark.parametrize("function", FUNCTIONS, ids=lambda each: each.name)
every_solver = pytest.mark.parametrize(
    "function", [each for each in FUNCTIONS if "B" in each.operands], ids=lambda each: each.name
)
# With a kernel, and left to JAX as a size above 256 is. At such a size, JAX's own CPU solvers can
# deadlock. No other test uses 36, whose lowerings JAX will have cached.
without_kernels = pytest.param(36, marks=pytest.mark.without_kernels)
both_routes = pytest.mark.parametrize("n", [5, without_kernels])


def assert_close(found, expected, tolerance=1e-9):
    """Compares two trees of arrays, relative to the largest entry of each."""
    for x, y in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert x.shape == np.shape(y)
        np.testing.assert_allclose(
            x, y, rtol=0, atol=tolerance * np.abs(y).max(initial=1e-300), equal_nan=False
        )


def is_inexact(array):
    return jnp.issubdtype(array.dtype, jnp.inexact)


def loss(function):
    """A real scalar that depends on every differentiable result."""

    def evaluate(*arguments):
        results = filter(is_inexact, jax.tree.leaves(function(*arguments)))
        return sum(jnp.sum(jnp.sin(x.real) + x.imag / 3) for x in results)

    return evaluate


def gradient(function, arguments):
    """The gradient of `loss` in every argument that has one."""
    return jax.grad(loss(function), [i for i, x in enumerate(arguments) if is_inexact(x)])


def all_kernels_in(function, *arguments):
    """The names of Shoal's kernels in a program, in order."""
    text = jax.jit(function).lower(*arguments).as_text()
    return tuple(part.split("_v1")[0] for part in text.split("custom_call @shoal_")[1:])


def kernels_in(function, *arguments):
    """Leaves out the products around other kernels, which take one only on some devices."""
    names = all_kernels_in(function, *arguments)
    return tuple(name for name in names if name != "matmul") or names


def count_kernel_calls(function, *arguments):
    return len(kernels_in(function, *arguments))
