"""Times Shoal beside closed formulas written in JAX, which XLA can fuse with their neighbours.

Also shows what the formulas cost in accuracy. All in float32.
"""

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shoal import linalg
from shoal._cli.bench.command import describe_device
from shoal._cli.bench.measure import agree
from shoal._cli.bench.timing import Contender, time_in_turn
from shoal._cli.bench.workloads import FUNCTIONS

SIZES = (2, 3, 4)
Rows = Sequence[Sequence[jax.Array]]


def entries(a: jax.Array) -> Rows:
    return [[a[:, i, j] for j in range(a.shape[2])] for i in range(a.shape[1])]


def stacked(rows: Rows) -> jax.Array:
    return jnp.stack([x for row in rows for x in row], -1).reshape(-1, len(rows), len(rows[0]))


def dot(x: Sequence[jax.Array], y: Sequence[jax.Array]) -> Any:
    return reduce(operator.add, map(operator.mul, x, y), 0)


def cofactor(a: Rows, i: int, j: int) -> Any:
    minor = [[*row[:j], *row[j + 1 :]] for row in [*a[:i], *a[i + 1 :]]]
    return (-1) ** (i + j) * determinant(minor)


def determinant(a: Rows) -> Any:
    return a[0][0] if len(a) == 1 else dot(a[0], [cofactor(a, 0, j) for j in range(len(a))])


def inverse(a: Rows) -> Rows:
    scale = 1 / determinant(a)
    return [[cofactor(a, j, i) * scale for j in range(len(a))] for i in range(len(a))]


def cholesky(a: Rows) -> Rows:
    lower = [[jnp.zeros_like(x) for x in row] for row in a]
    for j, i in itertools.combinations_with_replacement(range(len(a)), 2):
        rest = a[i][j] - dot(lower[i][:j], lower[j][:j])
        lower[i][j] = jnp.sqrt(rest) if i == j else rest / lower[j][j]
    return lower


def solve(a: jax.Array, b: jax.Array) -> jax.Array:
    side = [row[0] for row in entries(b)]
    return stacked([[dot(row, side)] for row in inverse(entries(a))])


FORMULAS = SimpleNamespace(
    det=lambda a: determinant(entries(a)),
    inv=lambda a: stacked(inverse(entries(a))),
    solve=solve,
    cholesky=lambda a: stacked(cholesky(entries(a))),
)


def with_neighbours(run: Callable[..., jax.Array], a: jax.Array, *others: jax.Array) -> jax.Array:
    """Shifts the matrices before, and reduces each result after."""
    result = run(a + jnp.eye(a.shape[-1])[None], *others)
    return (result**2).reshape(len(a), -1).sum(-1)


def speed_ups(name: str, n: int) -> list[float]:
    """The formula's time over Shoal's: alone, and with its neighbours."""
    workload, found = FUNCTIONS[name], []
    batch = (2**28 if jax.default_backend() == "gpu" else 2**22) // n**2
    operands = workload.make_operands(batch, (n, n), "float32")
    runs = {"shoal": partial(workload.run, linalg), "formula": partial(workload.run, FORMULAS)}
    sample = [x[:64] for x in operands]
    ours, theirs = ([np.asarray(run(*sample))] for run in runs.values())
    assert agree(theirs, ours, 1e-4 * workload.condition(np.asarray(sample[0]))), name
    for calls in runs, {key: partial(with_neighbours, run) for key, run in runs.items()}:
        contenders = {key: Contender(partial(jax.jit(f), *operands)) for key, f in calls.items()}
        seconds = time_in_turn(contenders, 5)
        found.append(seconds["formula"] / seconds["shoal"])
    return found


def worst_residuals(n: int) -> list[float]:
    """LAPACK's test ratio for the solves of Shoal and of the formula, at a condition of 10^4."""
    random = np.random.default_rng(n)
    left, _, right = np.linalg.svd(random.standard_normal((1000, n, n)))
    a = (left * np.geomspace(1, 1e-4, n) @ right).astype("float32")
    b = a @ random.standard_normal((1000, n, 1), "float32")
    norm = partial(np.linalg.norm, ord=1, axis=(1, 2))
    solutions = [np.asarray(library.solve(a, b), "float64") for library in (linalg, FORMULAS)]
    return [np.max(norm(a @ x - b) / (norm(a) * norm(x) * 2.0**-24)) for x in solutions]


def main() -> None:
    print(f"{describe_device()}, JAX {jax.__version__}")
    print(f"The formula's time over Shoal's at n = {SIZES}: alone; with neighbours")
    for name in vars(FORMULAS):
        columns = zip(*(speed_ups(name, n) for n in SIZES), strict=True)
        print(f"{name}:", "; ".join(", ".join(f"{x:.2g}" for x in each) for each in columns))
    for n in SIZES:
        ours, theirs = worst_residuals(n)
        print(f"The worst test ratio of solve, n = {n}: Shoal {ours:.2g}, formula {theirs:.2g}")


if __name__ == "__main__":
    main()
