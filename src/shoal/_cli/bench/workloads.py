"""What is timed, written once for each library."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shoal._cli.bench.libraries import JAX, Library
from shoal._cli.bench.programs import positive_definite

SCAN_STEPS = 100


def _condition(a: Any) -> Any:
    """In the 1-norm, for any shape."""
    return np.linalg.norm(a, 1, (-2, -1)) * np.linalg.norm(np.linalg.pinv(a, 0), 1, (-2, -1))


def _condition_of_pivoted_factors(a: Any) -> Any:
    """Infinite where two candidates for a pivot nearly tie, since rounding may choose either."""
    lu = np.asarray(JAX.lu_factor(a)[0])
    pivots = np.diagonal(lu, axis1=-2, axis2=-1)[:, None]
    rivals = np.tril(lu[..., : pivots.shape[-1]], -1) * pivots
    rival, pivot = (abs(x.real) + abs(x.imag) for x in (rivals, pivots))
    tied = abs(rival - pivot) < 4 * a.shape[-1] * np.finfo(a.dtype).eps * pivot
    return np.where(tied.any(axis=(-2, -1)), np.inf, _condition(a))


def _condition_of_moving_vectors(a: Any) -> Any:
    """Their derivative divides by the gaps between values, which rounding changes."""
    s = np.linalg.svdvals(a)
    return (s[..., 0] / -np.diff(s, append=0).max(axis=-1)) ** 2


@dataclass(frozen=True)
class Workload:
    run: Callable[..., Any]
    """Takes a library, then the operands."""
    operands: tuple[str, ...]
    steps: int = 1
    """How many times one run goes over the batch."""
    in_torch: bool = True
    needs_square: bool = True
    gpu_batch: Callable[[int], int] = lambda entries: 2**26 // entries
    """From a matrix's entries. A CPU gets a sixteenth."""
    invariants: Callable[..., Sequence[Any]] | None = None
    """What is compared, if the results are unique only up to a phase."""
    condition: Callable[[Any], Any] = _condition
    """How much the results magnify rounding errors, from the first operand."""
    jax_batch: Callable[[int, str], int | None] = lambda _n, _platform: None
    """From n, where JAX cannot take the usual batch. It is 0 if JAX lacks the function there."""
    has_gradient_in_jax: bool = True

    def make_operands(
        self, batch: int, shape: tuple[int, int], dtype: str, columns: int = 1
    ) -> list[jax.Array]:
        n = shape[1]
        left, right = jax.random.split(jax.random.key(n))
        is_banded = self.operands[0] in ("tridiagonal", "pentadiagonal")
        a = jax.random.normal(left, (batch, 5, n) if is_banded else (batch, *shape), dtype)
        makers: dict[str, Callable[[], list[jax.Array]]] = {
            "matrix": lambda: [a],
            # Repeated solves with these neither overflow nor vanish.
            "near identity": lambda: [jnp.eye(n, dtype=dtype)[None] + a / (SCAN_STEPS * n)],
            "factors": lambda: list(JAX.lu_factor(a)),
            "hermitian": lambda: [a + a.mT.conj()],
            "positive": lambda: [positive_definite(a)],
            "triangle": lambda: [JAX.cholesky(positive_definite(a))],
            # Their eigenvalues are within about 1 of 2, and so clear of a branch cut.
            "shifted": lambda: [2 * jnp.eye(n, dtype=dtype)[None] + a / (2 * n**0.5)],
            # These are dominant, since on a GPU JAX may not pivot.
            "tridiagonal": lambda: [
                a[:, 0].at[:, 0].set(0),
                a[:, 1] + 10,
                a[:, 2].at[:, -1].set(0),
            ],
            "pentadiagonal": lambda: [a.at[:, 2].add(12)],
            "vector": lambda: [jax.random.normal(right, (batch, n, columns), dtype)],
            "columns": lambda: [jax.random.normal(right, (batch, n, n), dtype)],
        }
        return [array for kind in self.operands for array in makers[kind]()]


def _gradient_of(workload: Workload) -> Workload:
    def loss(library: Library, *operands: jax.Array) -> jax.Array:
        results = jax.tree.leaves(workload.run(library, *operands))
        inexact = [x for x in results if jnp.issubdtype(x.dtype, jnp.inexact)]
        if workload.invariants:
            return jnp.sum((inexact[-1] * inexact[-1].conj()).real ** 2)
        return jnp.sum(inexact[-1].real ** 2)

    def run(library: Library, *operands: jax.Array) -> Any:
        places = [i + 1 for i, x in enumerate(operands) if jnp.issubdtype(x.dtype, jnp.inexact)]
        return jax.grad(loss, places)(library, *operands)

    def condition(a: Any) -> Any:
        if workload.condition is _condition_of_vectors:
            return _condition_of_vectors(a) ** 2
        return _condition_of_moving_vectors(a) if workload.invariants else workload.condition(a)

    return replace(workload, run=run, in_torch=False, invariants=None, condition=condition)


def _solve_in_scan(library: Library, a: jax.Array, b: jax.Array) -> jax.Array:
    # The matrix depends on the state, so that its factorization cannot leave the loop.
    def step(x: jax.Array, _: None) -> tuple[jax.Array, None]:
        return library.solve(a + x * 1e-6, x), None

    return jax.lax.scan(step, b, length=SCAN_STEPS)[0]


def _power_sums(w: Any) -> Any:
    """They do not depend on the order of the values."""
    return np.stack([np.sum(w**k, axis=-1) for k in (1, 2, 3)], axis=-1)


def _condition_of_vectors(a: Any) -> Any:
    return a.shape[-1] * np.linalg.cond(np.linalg.eig(a)[1])


def _grows_with_size(a: Any) -> Any:
    return np.full(len(a), a.shape[-1])


def _few_on_a_gpu(_: int, platform: str) -> int | None:
    """There JAX takes half a millisecond or more for each matrix."""
    return None if platform == "cpu" else 16


def _only_on_a_cpu(n: int, platform: str) -> int:
    return max(2**14 // n**2, 4) if platform == "cpu" else 0


def _by_schur_form(run: Callable[..., Any], *operands: str, **fields: Any) -> Workload:
    return Workload(
        run,
        operands,
        in_torch=False,
        gpu_batch=_orthogonal_batch,
        jax_batch=_only_on_a_cpu,
        has_gradient_in_jax=False,
        **{"condition": _condition_of_vectors, **fields},
    )


def _banded(run: Callable[..., Any], matrix: str, **fields: Any) -> Workload:
    """Its size is its length."""
    return Workload(
        run,
        (matrix, "vector"),
        in_torch=False,
        gpu_batch=lambda entries: 2**26 // math.isqrt(entries),
        condition=lambda a: np.full(len(a), 4),
        **fields,
    )


def _orthogonal_batch(entries: int) -> int:
    return min(2**22 // entries, 2**18)


def _svd_batch(entries: int) -> int:
    """Above size 32, JAX takes a millisecond or more for each matrix."""
    return _orthogonal_batch(entries) if entries <= 32 * 32 else 64


FUNCTIONS = {
    "lu_factor": Workload(
        lambda library, a: library.lu_factor(a),
        ("matrix",),
        needs_square=False,
        condition=_condition_of_pivoted_factors,
    ),
    "lu_solve": Workload(
        lambda library, lu, pivots, b: library.lu_solve((lu, pivots), b), ("factors", "vector")
    ),
    "solve": Workload(lambda library, a, b: library.solve(a, b), ("matrix", "vector")),
    "inv": Workload(lambda library, a: library.inv(a), ("matrix",)),
    "det": Workload(lambda library, a: library.det(a), ("matrix",)),
    "slogdet": Workload(lambda library, a: library.slogdet(a), ("matrix",)),
    "cholesky": Workload(lambda library, a: library.cholesky(a), ("positive",)),
    "cho_solve": Workload(
        lambda library, factor, b: library.cho_solve((factor, True), b), ("triangle", "vector")
    ),
    "solve_pos": Workload(
        lambda library, a, b: library.solve(a, b, assume_a="pos"), ("positive", "vector")
    ),
    "solve_triangular": Workload(
        lambda library, a, b: library.solve_triangular(a, b, lower=True), ("triangle", "vector")
    ),
    "qr": Workload(
        lambda library, a: library.qr(a),
        ("matrix",),
        needs_square=False,
        gpu_batch=_orthogonal_batch,
    ),
    "eigh": Workload(
        lambda library, a: library.eigh(a),
        ("hermitian",),
        gpu_batch=_orthogonal_batch,
        invariants=lambda w, v: [w, v * w[:, None] @ v.mT.conj()],
    ),
    "eigvalsh": Workload(
        lambda library, a: library.eigvalsh(a), ("hermitian",), gpu_batch=_orthogonal_batch
    ),
    "svd": Workload(
        lambda library, a: library.svd(a, full_matrices=False),
        ("matrix",),
        needs_square=False,
        gpu_batch=_svd_batch,
        invariants=lambda u, s, vh: [s, u * s[:, None] @ vh],
    ),
    "svdvals": Workload(
        lambda library, a: library.svdvals(a), ("matrix",), needs_square=False, gpu_batch=_svd_batch
    ),
    "matmul": Workload(
        lambda library, a, b: library.matmul(a, b),
        ("matrix", "columns"),
        needs_square=False,
        condition=_grows_with_size,
    ),
    "eig": Workload(
        lambda library, a: library.eig(a),
        ("matrix",),
        gpu_batch=_orthogonal_batch,
        jax_batch=_few_on_a_gpu,
        invariants=lambda w, v: [_power_sums(w), v * w[:, None] @ np.linalg.inv(v)],
        condition=_condition_of_vectors,
    ),
    "eigvals": Workload(
        lambda library, a: library.eigvals(a),
        ("matrix",),
        gpu_batch=_orthogonal_batch,
        jax_batch=_few_on_a_gpu,
        invariants=lambda w: [_power_sums(w)],
        condition=_condition_of_vectors,
    ),
    "schur": _by_schur_form(
        lambda library, a: library.schur(a),
        "matrix",
        invariants=lambda t, z: [z @ t @ z.mT.conj(), np.tril(t, -2)],
    ),
    "expm": Workload(
        lambda library, a: library.expm(a),
        ("matrix",),
        gpu_batch=_orthogonal_batch,
        # It is JAX that loses these digits.
        condition=lambda a: 1000 * _grows_with_size(a),
    ),
    "expm_frechet": Workload(
        lambda library, a, e: library.expm_frechet(a, e),
        ("matrix", "columns"),
        in_torch=False,
        gpu_batch=_orthogonal_batch,
        condition=lambda a: 1000 * _grows_with_size(a),
    ),
    "sqrtm": _by_schur_form(lambda library, a: library.sqrtm(a), "shifted"),
    "logm": _by_schur_form(lambda library, a: library.logm(a), "shifted"),
    "solve_sylvester": _by_schur_form(
        lambda library, a, c: library.solve_sylvester(a, a.mT, c), "shifted", "columns"
    ),
    "tridiagonal_solve": _banded(
        lambda library, *operands: library.tridiagonal_solve(*operands), "tridiagonal"
    ),
    "solve_banded": _banded(
        lambda library, ab, b: library.solve_banded((2, 2), ab, b),
        "pentadiagonal",
        jax_batch=lambda n, _: max(2**22 // n**2, 1),
    ),
}

WORKLOADS = {
    **FUNCTIONS,
    **{
        f"{name}_columns": replace(
            workload, operands=(workload.operands[0], "columns"), gpu_batch=Workload.gpu_batch
        )
        for name, workload in FUNCTIONS.items()
        if "vector" in workload.operands
    },
    **{
        f"grad_{name}": _gradient_of(workload)
        for name, workload in FUNCTIONS.items()
        if workload.has_gradient_in_jax
    },
    "scan_solve": Workload(_solve_in_scan, ("near identity", "vector"), SCAN_STEPS, in_torch=False),
}
