"""Short programs in which JAX is hard to beat, to be timed with the switch on and off.

In most, XLA can hoist, share or prune part of JAX's work, or a derivative multiplies the columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from jax import Array
from jax.numpy.linalg import cholesky, det, eigh, eigvalsh, inv, lstsq, pinv, qr, slogdet, solve

from shoal._cli.bench.libraries import JAX
from shoal._cli.bench.programs import Built, Program

_STEPS = 50
_SOLVES = 8
_TALL_ROWS = 256
_MANY_COLUMNS = 1024

Solver = Callable[[Array, Array], Any]


@dataclass(frozen=True)
class Pattern:
    function: Callable[..., Any]
    """Of one item."""
    operands: tuple[str, ...]
    entries: Callable[[int], int] = lambda n: n * n
    """Of an item's largest array, from n."""

    def as_program(self, n: int, dtype: str) -> Program:
        return Program(self._build, n, dtype, tolerance=float(np.finfo(dtype).eps) ** 0.5 * n)

    def _build(self, batch: int, n: int, dtype: str) -> Built:
        rng = np.random.default_rng(n)

        def normal(*shape: int) -> Any:
            draw = partial(rng.standard_normal, (batch, *shape))
            return draw() + 1j * draw() if np.dtype(dtype).kind == "c" else draw()

        def matrix() -> Any:
            """Positive definite, with eigenvalues from about 1 to 2 that are well apart."""
            noise = normal(n, n) / (16 * n**1.5)
            return np.diag(1 + np.arange(n) / n) + noise + noise.conj().swapaxes(-1, -2)

        makers: dict[str, Callable[[], Any]] = {
            "matrix": matrix,
            "tall": lambda: normal(max(_TALL_ROWS, n), n),
            "vector": lambda: normal(n),
            "long vector": lambda: normal(max(_TALL_ROWS, n)),
            "columns": lambda: normal(n, _MANY_COLUMNS),
        }
        return self.function, [jnp.asarray(makers[kind]().astype(dtype)) for kind in self.operands]


def _solve_pos(a: Array, b: Array) -> Any:
    return JAX.solve(a, b, assume_a="pos")


def _lu_solve(a: Array, b: Array) -> Any:
    return jax.scipy.linalg.lu_solve(jax.scipy.linalg.lu_factor(a), b)


def _cho_solve(a: Array, b: Array) -> Array:
    return jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(a), b)


def _lstsq(a: Array, b: Array) -> Array:
    return lstsq(a, b)[0]


def _in_loop(solver: Solver) -> Solver:
    return lambda a, b: jax.lax.fori_loop(0, _STEPS, lambda _, x: solver(a, x + b), b)


def _in_turn(solver: Solver) -> Solver:
    def run(a: Array, b: Array) -> Array:
        x = b
        for _ in range(_SOLVES):
            x = solver(a, x + b)
        return x

    return run


def _changing(solver: Solver) -> Solver:
    """The matrix depends on the right-hand side, so that no factorization serves twice."""
    return lambda a, b: solver(a + jnp.diag(jnp.abs(b)), b)


def _with_gradient(function: Solver) -> Solver:
    return jax.value_and_grad(lambda a, b: jnp.sum(function(a, b).real ** 2), (0, 1))


def _log_density(a: Array, b: Array) -> Any:
    return jnp.sum(b * solve(a, b)) + slogdet(a)[1]


def _projector(a: Array) -> Array:
    """On the last eigenvector, whose phase it does not depend on."""
    v = eigh(a)[1][:, -1]
    return jnp.outer(v, v.conj())


def _derivative(transform: Callable[..., Any], function: Callable[..., Any]) -> Pattern:
    """In the matrix's real part, of the real part."""

    def run(a: Array) -> Any:
        return transform(lambda real: function(a + (real - a.real)).real)(a.real)

    return Pattern(run, ("matrix",), lambda n: n**4)


def _in_parameters(transform: Callable[..., Any], function: Callable[..., Any]) -> Pattern:
    """In three numbers that the matrix depends on, so that there are few tangents."""

    def run(a: Array) -> Any:
        def evaluate(p: Array) -> Any:
            identity = jnp.eye(len(a), dtype=a.dtype)
            return function(p[0] * a + p[1] * a * a.conj() + p[2] * identity).real

        return transform(evaluate)(a.real.diagonal()[jnp.arange(3) % len(a)])

    return Pattern(run, ("matrix",), lambda n: 4 * n * n)


def _system(function: Solver) -> Pattern:
    return Pattern(function, ("matrix", "vector"))


def _tall(function: Callable[..., Any], *others: str) -> Pattern:
    return Pattern(function, ("tall", *others), lambda n: n * _TALL_ROWS)


def _many_columns(function: Solver) -> Pattern:
    return Pattern(function, ("matrix", "columns"), lambda n: n * _MANY_COLUMNS)


def _shared(solver: Solver) -> Pattern:
    """`vmap` over vectors, which makes them rows."""
    return _many_columns(lambda a, b: jax.vmap(partial(solver, a))(b.reshape(-1, len(a))))


_DIFFERENTIATED: dict[str, Callable[[Array], Any]] = {
    "inv": inv,
    "solve": lambda a: solve(a, a[0] ** 2),
    "slogdet": lambda a: slogdet(a)[1],
    "cholesky": cholesky,
    "lu_factor": lambda a: jax.scipy.linalg.lu_factor(a)[0],
    "qr_triangle": partial(qr, mode="r"),
    "eigh": _projector,
    "eigvalsh": eigvalsh,
    "polar": lambda a: jax.scipy.linalg.polar(jnp.triu(a), method="svd")[1],
}
_SCALARS: dict[str, Callable[[Array], Array]] = {
    "slogdet": lambda a: slogdet(a)[1],
    "det": det,
    "cholesky": lambda a: jnp.sum(jnp.log(jnp.diag(cholesky(a)))),
    "solve": lambda a: jnp.sum(solve(a, a[0] ** 2) ** 2),
    "eigvalsh": lambda a: eigvalsh(a)[-1],
}

PATTERNS = {
    "loop_solve": _system(_in_loop(solve)),
    "loop_solve_pos": _system(_in_loop(_solve_pos)),
    "loop_lu_solve": _system(_in_loop(_lu_solve)),
    "loop_cho_solve": _system(_in_loop(_cho_solve)),
    "loop_triangular": _system(_in_loop(jax.scipy.linalg.solve_triangular)),
    "loop_lstsq": _system(_in_loop(_lstsq)),
    "loop_changing": _system(_in_loop(_changing(solve))),
    "grad_loop_solve": _system(_with_gradient(_in_loop(solve))),
    "grad_loop_solve_pos": _system(_with_gradient(_in_loop(_solve_pos))),
    "several_solves": _system(_in_turn(solve)),
    "several_solves_pos": _system(_in_turn(_solve_pos)),
    "solve_and_slogdet": _system(_log_density),
    "grad_solve_and_slogdet": _system(_with_gradient(_log_density)),
    "solve_inv_and_det": _system(lambda a, b: (solve(a, b), inv(a), det(a), slogdet(a))),
    "eigh_and_eigvalsh": Pattern(lambda a: (_projector(a), eigvalsh(a)), ("matrix",)),
    "qr_without_q": Pattern(lambda a: qr(a)[1], ("matrix",)),
    **{
        f"{transform.__name__}_{name}": _derivative(transform, function)
        for transform in (jax.jacfwd, jax.jacrev)
        for name, function in _DIFFERENTIATED.items()
    },
    **{f"hessian_{name}": _derivative(jax.hessian, each) for name, each in _SCALARS.items()},
    **{
        f"parameters_{name}": _in_parameters(jax.jacfwd, _DIFFERENTIATED[name])
        for name in ("inv", "cholesky", "eigh")
    },
    "parameters_slogdet": _in_parameters(jax.hessian, _SCALARS["slogdet"]),
    "tall_lu_factor": _tall(lambda a: jnp.matmul(*jax.scipy.linalg.lu(a, permute_l=True))),
    "tall_qr": _tall(qr),
    "tall_qr_triangle": _tall(partial(qr, mode="r")),
    "tall_svdvals": _tall(jnp.linalg.svdvals),
    "tall_pinv": _tall(pinv),
    "tall_lstsq": _tall(_lstsq, "long vector"),
    "columns_solve": _many_columns(solve),
    "columns_solve_pos": _many_columns(_solve_pos),
    "columns_triangular": _many_columns(jax.scipy.linalg.solve_triangular),
    "grad_columns_solve": _many_columns(_with_gradient(solve)),
    "shared_solve": _shared(solve),
    "shared_cho_solve": _shared(_cho_solve),
    "shared_triangular": _shared(jax.scipy.linalg.solve_triangular),
    "transposed_solve": _many_columns(lambda a, b: solve(a, b.reshape(-1, len(a)).T).T),
    "grad_shared_solve": _many_columns(_with_gradient(_shared(solve).function)),
}
