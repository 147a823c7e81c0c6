"""A problem for each kernel, built from its answer."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from shoal import linalg
from shoal.linalg._adjugate import adjugate_p
from shoal.linalg._cholesky import cholesky_derivative
from shoal.linalg._determinant import slogdet_derivative
from shoal.linalg._eigh import eigh_derivative
from shoal.linalg._inverse import inv_derivative
from shoal.linalg._logm import triangular_log_p
from shoal.linalg._matmul import product
from shoal.linalg._matrices import Uplo, adjoint
from shoal.linalg._pivots import pivots_to_permutation_p
from shoal.linalg._qr import apply_reflectors_p, qr_derivative
from shoal.linalg._sqrtm import triangular_sqrt_p
from shoal.linalg._sylvester import triangular_sylvester_p

# On a GPU one thread takes the first, a group of lanes the second, and a block the third.
CASES = ((4, "float32"), (13, "complex128"), (45, "float64"))
# Whole waves and packs, and some left over.
_BATCH = 133


class Problem(NamedTuple):
    kernel: str
    call: Callable[..., Any]
    operands: tuple[Any, ...]
    answer: Any

    def is_solved_on(self, device: jax.Device, dtype: str) -> bool | None:
        """None if the device leaves such a call to JAX."""
        operands = [x if x.dtype.kind == "i" else x.astype(dtype) for x in self.operands]
        with jax.enable_x64(True):
            operands = jax.device_put(operands, device)
            lowered = jax.jit(self.call).lower(*operands)
            if f"shoal_{self.kernel}_v1" not in lowered.as_text():
                return None
            results = lowered.compile()(*operands)
        tolerance = 1000 * np.finfo(dtype).eps
        return all(
            np.abs(np.asarray(found) - expected).max() <= tolerance * max(np.abs(expected).max(), 1)
            for found, expected in zip(*map(jax.tree.leaves, (results, self.answer)), strict=True)
        )


def problems(n: int, dtype: str) -> Iterator[Problem]:
    yield from _eliminations(n, dtype)
    yield from _orthogonal_factorizations(n, dtype)
    yield from _matrix_functions(n, dtype)
    yield from _band_solves(n, dtype)
    yield from _pullbacks(n, dtype)


def _noise(dtype: str, *shape: int) -> Any:
    real, imaginary = np.random.default_rng(shape).uniform(-1, 1, (2, _BATCH, *shape))
    return real + 1j * imaginary if np.dtype(dtype).kind == "c" else real


def _matrix_functions(n: int, dtype: str) -> Iterator[Problem]:
    noise, values = _noise(dtype, n, n), np.linspace(1, 2, n)
    upper = np.triu(noise, 1) / n**2 + np.eye(n)
    vectors = np.linalg.qr(noise)[0] @ upper

    def of_values(found: Any, basis: Any = vectors) -> Any:
        return basis * found @ np.linalg.inv(basis)

    def eig(x: jax.Array) -> Any:
        w, v = linalg.eig(x)
        residual = product(x.astype(v.dtype), v) - v * w[:, None]
        return w.real.sort(), residual, (abs(v) ** 2).sum(axis=-2)

    def schur(x: jax.Array) -> Any:
        t, z = linalg.schur(x)
        return jnp.tril(t, -1), product(product(z, t), adjoint(z))

    a, exponential, t = of_values(values), of_values(np.exp(values)), of_values(values, upper)
    yield Problem("schur", schur, (a,), (0, a))
    yield Problem("eig", eig, (a,), (values, 0, 1))
    yield Problem("eigvals", lambda x: linalg.eigvals(x).real.sort(), (a,), values)
    yield Problem("expm", linalg.expm, (a,), exponential)
    yield Problem("expm_frechet", linalg.expm_frechet, (a, a), (exponential, a @ exponential))
    yield Problem("triangular_sqrt", triangular_sqrt_p, (t @ t,), t)
    yield Problem("triangular_log", triangular_log_p, (t,), of_values(np.log(values), upper))
    constant = t @ noise + noise @ upper
    yield Problem("triangular_sylvester", triangular_sylvester_p, (constant, t, upper), noise)


def _band_solves(n: int, dtype: str) -> Iterator[Problem]:
    """Pairs of rows must be exchanged, and on a GPU the longer take several segments."""
    length = 2 * n
    below, middle, above, x = _noise(dtype, 4, length).swapaxes(0, 1) / 4
    below[:, 1::2], above[:, ::2], below[:, 0], above[:, -1] = 1, 1, 0, 0
    b = below * np.roll(x, 1, -1) + middle * x + above * np.roll(x, -1, -1)
    ab = np.stack([np.roll(above, 1, -1), middle, np.roll(below, -1, -1), 0 * x], axis=1)
    b, x = b[..., None], x[..., None]
    yield Problem("tridiagonal_solve", linalg.tridiagonal_solve, (below, middle, above, b), x)
    yield Problem("solve_banded", partial(linalg.solve_banded, (2, 1)), (ab, b), x)


def _pullbacks(n: int, dtype: str) -> Iterator[Problem]:
    """With the cotangents of half the operand's squared norm, the answer is the operand."""
    a = _noise(dtype, n, n) / n + np.eye(n)
    (q, r), w = np.linalg.qr(a), np.broadcast_to(np.linspace(1, 2, n), (_BATCH, n))
    inverse, lower = np.linalg.inv(a), np.linalg.cholesky(a @ a.mT.conj())
    hermitian, positive = q * w[:, None] @ q.mT.conj(), lower @ lower.mT.conj()
    cholesky = partial(cholesky_derivative.pullback, source=int(Uplo.MEAN), upper=False)

    def problem(name: str, call: Any, results: Any, gradients: Any, answer: Any) -> Problem:
        return Problem(
            f"{name}_pullback", call, (*results, *map(np.conj, gradients)), answer.conj()
        )

    yield problem("inv", inv_derivative.pullback, [inverse], [-a.mT.conj() @ positive], a)
    yield problem("cholesky", cholesky, [lower], [2 * positive @ lower], positive)
    yield problem("qr", qr_derivative.pullback, [q, r], [a @ r.mT.conj(), r], a)
    yield problem("eigh", eigh_derivative.pullback, [q, w], [2 * q * w[:, None] ** 2, w], hermitian)
    yield Problem("slogdet_pullback", slogdet_derivative.pullback, (a, w[:, -1]), 2 * inverse.mT)


def _orthogonal_factorizations(n: int, dtype: str) -> Iterator[Problem]:
    a = (_noise(dtype, n, n) / (4 * n**0.5) + np.eye(n)) / 2
    q, r = np.linalg.qr(a)
    packed_t, taus = np.linalg.qr(a, "raw")
    values = np.linspace(0.5, 1, n)
    hermitian = q * values @ q.mT.conj()
    general = q * values @ q

    # Vectors are right only up to a phase, so they are checked by what they multiply out to.
    def eigh(x: jax.Array) -> Any:
        w, v = linalg.eigh(x)
        return w, product(v * w[:, None].astype(dtype), adjoint(v))

    def svd(x: jax.Array) -> Any:
        u, s, vh = linalg.svd(x)
        return s, product(u * s[:, None].astype(dtype), vh)

    apply = partial(apply_reflectors_p, adjoint=False)
    yield Problem("qr", linalg.qr, (a,), (q, r))
    yield Problem("qr_triangle", partial(linalg.qr, mode="r"), (a,), r)
    yield Problem("qr_reflectors", partial(linalg.qr, mode="raw"), (a,), (packed_t, taus))
    yield Problem("apply_reflectors", apply, (packed_t.mT, taus, r), a)
    yield Problem("eigh", eigh, (hermitian,), (values, hermitian))
    yield Problem("eigvalsh", linalg.eigvalsh, (hermitian,), values)
    yield Problem("svd", svd, (general,), (values[::-1], general))
    yield Problem("svdvals", linalg.svdvals, (general,), values[::-1])


def _eliminations(n: int, dtype: str) -> Iterator[Problem]:
    noise = _noise(dtype, n, n) / n
    # Multipliers this small leave no doubt about the pivots: each is in the last row.
    lower = np.tril(noise, -1) + np.eye(n)
    diagonal = 1.5 + _noise("float64", n) / 2
    upper = np.triu(noise, 1) + diagonal[..., None] * np.eye(n)
    a = np.roll(lower @ upper, -1, axis=-2)
    lu = lower + upper - np.eye(n)
    pivots = np.full((_BATCH, n), n - 1, np.int32)
    det = (-1) ** (n - 1) * diagonal.prod(axis=-1)
    inverse, x = np.linalg.inv(a), _noise(dtype, n, 1)
    factor = upper.mT.conj()
    positive = factor @ upper

    yield Problem("lu_factor", linalg.lu_factor, (a,), (lu, pivots))
    yield Problem("lu_solve", lambda f, p, b: linalg.lu_solve((f, p), b), (lu, pivots, a @ x), x)
    yield Problem("solve", linalg.solve, (a, a @ x), x)
    yield Problem("matmul", linalg.matmul, (lower, upper), lower @ upper)
    yield Problem("inv", linalg.inv, (a,), inverse)
    yield Problem("adjugate", adjugate_p, (a,), det[:, None, None] * inverse)
    yield Problem("det", linalg.det, (a,), det)
    yield Problem("slogdet", linalg.slogdet, (a,), (np.sign(det), np.log(np.abs(det))))
    permutation = np.roll(np.arange(n), 1)
    yield Problem("pivots_to_permutation", pivots_to_permutation_p, (pivots,), permutation)
    yield Problem("cholesky", linalg.cholesky, (positive,), factor)
    yield Problem(
        "cho_solve", lambda f, b: linalg.cho_solve((f, True), b), (factor, positive @ x), x
    )
    yield Problem(
        "solve_pos", lambda h, b: linalg.solve(h, b, assume_a="pos"), (positive, positive @ x), x
    )
    yield Problem("solve_triangular", linalg.solve_triangular, (upper, upper @ x), x)
