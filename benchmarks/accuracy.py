"""Prints the worst LAPACK test ratio of each function, type and device, beside JAX's.

Then it prints the worst relative error of a graded matrix's values, beside that of JAX on the CPU.
The matrices and the bounds are those of the tests. Exits with 1 if Shoal is outside a bound.
"""

import argparse
import itertools
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from _shoal_jax_plugin import _native
from shoal import linalg
from shoal._cli.bench.libraries import JAX
from shoal._cli.bench.workloads import FUNCTIONS
from shoal.linalg._arguments import DTYPES

sys.path.append(str(Path(__file__).parents[1] / "tests"))
graded, matrices, nonsymmetric, orthogonal, ratios = (
    import_module(f"support.{name}")
    for name in ("graded", "matrices", "nonsymmetric", "orthogonal", "ratios")
)

COPIES = 8  # of each family
GRADED_COPIES = {3: 64, 8: 16, 32: 2}  # by size, since mpmath is slow

Column = tuple[Any, str]  # a device and a type


def general(n: int, dtype: str) -> Any:
    nearly_singular = matrices.conditioned((COPIES, n, n), dtype, 0.1 / np.finfo(dtype).eps)
    return np.concatenate([matrices.assorted(3 * COPIES, n, dtype), nearly_singular])


def positive(n: int, dtype: str) -> Any:
    return matrices.assorted_positive(3 * COPIES, n, dtype)


def hard(n: int, dtype: str) -> Any:
    return orthogonal.families((n, n), dtype, COPIES // 4)


def hard_general(n: int, dtype: str) -> Any:
    return np.stack([*nonsymmetric.hard_matrices(n, dtype).values()])


def exponents(n: int, dtype: str) -> Any:
    """General ones of norms to about 10, and the generators of rotations by up to 300 radians."""
    a = matrices.normal((COPIES, n, n), dtype) / n**0.5
    a[::2] = 10 * (a[::2] - a[::2].mT.conj())
    return (a * np.geomspace(1e-2, 10, COPIES)[:, None, None]).astype(dtype)


def expm_ratio(a: Any, exponential: Any) -> Any:
    """Against a series for exp(a) - 1 in extended precision. The error may grow with the norm."""
    halvings, identity = 16, np.eye(a.shape[-1])
    x = a.astype(np.result_type(a.dtype, np.longdouble)) / 2**halvings
    f = x
    for k in range(8, 1, -1):
        f = x + x @ f / k
    for _ in range(halvings):
        f = 2 * f + f @ f
    error = ratios.norm(f + identity - exponential) / ratios.norm(f + identity)
    return (error / ((1 + ratios.norm(a)) * ratios.epsilon(a))).astype(float)


def sylvester_ratio(a: Any, c: Any, x: Any) -> Any:
    a, norm = matrices.widen(a), ratios.norm
    return norm(a @ x + x @ a.mT - c) / (a.shape[1] * norm(a) * norm(x) * ratios.epsilon(x))


def hermitian(a: Any) -> Any:
    return a / 2 + a.mT.conj() / 2


def with_side(a: Any) -> list[Any]:
    return [a, matrices.normal((*a.shape[:-1], 1), a.dtype)]


def lstsq_ratio(a: Any, b: Any, x: Any) -> Any:
    """Of the normal equations' residual."""
    a, norm = matrices.widen(a), ratios.norm
    bound = a.shape[1] * norm(a) * (norm(a) * norm(x) + norm(b)) * ratios.epsilon(x)
    return norm(a.mT.conj() @ (a @ x - b)) / bound


def square_ratio(a: Any, square: Any) -> Any:
    a, norm = matrices.widen(a), ratios.norm
    return norm(a @ a - square) / (a.shape[1] * norm(a) ** 2 * ratios.epsilon(square))


def true_values(find: Callable[[Any], Any], a: Any) -> Any:
    scale = orthogonal.scale_of(a)
    return find(a * scale) / scale[:, 0]


def hermitian_function_in_jax(f: Callable[[jax.Array], jax.Array], a: jax.Array) -> jax.Array:
    w, v = jnp.linalg.eigh(a)
    return jnp.matmul(v * f(w)[:, None], v.mT.conj(), precision="highest")


class Test(NamedTuple):
    operands: Callable[[int, str], Sequence[Any]]
    ratio: Callable[..., Any]
    """Takes the operands, then the results."""
    run: Callable[..., Any] | None = None
    """Takes a library, then the operands. The default is the benchmark's."""
    is_lapacks: bool = False
    """Whether JAX runs on the CPU, since on a GPU it is absent or very slow."""


def solver(matrix: Callable[[int, str], Any], run: Callable[..., Any] | None = None) -> Test:
    return Test(
        lambda *kind: with_side(matrix(*kind)), lambda a, b, x: ratios.solve_ratio(a, x, b), run
    )


TESTS = {
    "lu_factor": Test(lambda *kind: [general(*kind)], ratios.factor_ratio),
    "lu_solve": solver(general, lambda library, a, b: library.lu_solve(library.lu_factor(a), b)),
    "solve": solver(general),
    "inv": Test(lambda *kind: [general(*kind)], ratios.inverse_ratio),
    "det": Test(lambda *kind: [matrices.with_unit_determinant(general(*kind))], ratios.det_ratio),
    "slogdet": Test(lambda *kind: [general(*kind)], ratios.slogdet_ratio),
    "cholesky": Test(lambda *kind: [positive(*kind)], ratios.cholesky_ratio),
    "cho_solve": solver(
        positive, lambda library, a, b: library.cho_solve((library.cholesky(a), True), b)
    ),
    "solve_pos": solver(positive),
    "solve_triangular": solver(lambda *kind: np.linalg.qr(general(*kind)).R.mT),
    "qr": Test(lambda *kind: [hard(*kind)], orthogonal.qr_ratio),
    "eigh": Test(lambda *kind: [hermitian(hard(*kind))], orthogonal.eigh_ratio),
    "eigvalsh": Test(
        lambda *kind: [hermitian(hard(*kind))],
        lambda a, w: orthogonal.values_ratio(a, w, true_values(np.linalg.eigvalsh, a)),
    ),
    "svd": Test(lambda *kind: [hard(*kind)], orthogonal.svd_ratio),
    "svdvals": Test(
        lambda *kind: [hard(*kind)],
        lambda a, s: orthogonal.values_ratio(a, s, true_values(np.linalg.svdvals, a)),
    ),
    "lstsq": Test(
        lambda n, dtype: with_side(general(n, dtype)[..., : n - n // 3]),
        lstsq_ratio,
        lambda library, a, b: library.lstsq(a, b)[0],
    ),
    "polar": Test(
        lambda *kind: [general(*kind)], orthogonal.qr_ratio, lambda library, a: library.polar(a)
    ),
    "hermitian_function": Test(
        lambda *kind: [hermitian(general(*kind))],
        square_ratio,
        lambda library, a: library.hermitian_function(jnp.square, a),
    ),
    "eig": Test(lambda *kind: [hard_general(*kind)], nonsymmetric.eig_ratios, is_lapacks=True),
    "schur": Test(lambda *kind: [hard_general(*kind)], nonsymmetric.schur_ratios, is_lapacks=True),
    "expm": Test(lambda *kind: [exponents(*kind)], expm_ratio),
    "sqrtm": Test(
        lambda *kind: [general(*kind)], lambda a, root: square_ratio(root, a), is_lapacks=True
    ),
    "solve_sylvester": Test(
        lambda *kind: [general(*kind), general(*kind)[::-1]],
        sylvester_ratio,
        lambda library, a, c: library.solve_sylvester(a, a.mT, c, tol=0),
        is_lapacks=True,
    ),
}

PEER = SimpleNamespace(
    **vars(JAX),
    lstsq=jax.vmap(jnp.linalg.lstsq),
    polar=jax.vmap(partial(jax.scipy.linalg.polar, method="svd")),
    hermitian_function=hermitian_function_in_jax,
)


def find_ratios(name: str, device: Any, dtype: str, n: int) -> list[Any]:
    """Shoal's and JAX's, for each matrix."""
    test, found = TESTS[name], []
    operands = test.operands(n, dtype)
    for library in linalg, PEER:
        call = jax.jit(partial(test.run or FUNCTIONS[name].run, library))
        place = jax.devices("cpu")[0] if library is PEER and test.is_lapacks else device
        results = map(np.asarray, jax.tree.leaves(call(*jax.device_put(operands, place))))
        with np.errstate(all="ignore"):
            found.append(np.ravel(test.ratio(*operands, *results)))
    return found


def find_errors(name: str, device: Any, dtype: str, n: int) -> list[Any]:
    """Shoal's and those of JAX on the CPU, for each order, matrix and value."""
    is_hermitian = name.startswith("eig")
    shape, found = (n if is_hermitian else n + n // 3, n), []
    a, exact = graded.family(shape, dtype, GRADED_COPIES[n], is_hermitian)
    for library, place in (linalg, device), (PEER, jax.devices("cpu")[0]):
        results = jax.jit(partial(FUNCTIONS[name].run, library))(jax.device_put(a, place))
        (values,) = (x for x in jax.tree.leaves(results) if x.ndim == 2)
        found.append(graded.relative_errors(np.asarray(values), exact))
    return found


def describe(found: Any) -> str:
    """The worst of the finite ratios. A star says that there were others."""
    worst = found[np.isfinite(found)].max(initial=0)
    digits = f"{worst:.1f}" if worst < 100 else f"{worst:.0e}".replace("e+0", "e").replace("+", "")
    return digits + ("" if np.isfinite(found).all() else "\\*")


def find_all(
    find: Callable[..., list[Any]],
    names: Iterable[str],
    columns: list[Column],
    sizes: Iterable[int],
) -> dict[tuple[str, Column], list[list[Any]]]:
    """For each function and column, what `find` gives at each size."""
    cases = list(itertools.product(names, columns, sizes))
    found = defaultdict(list)
    # JAX's own CPU solvers can deadlock when they run on every core at once.
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) - 2, 1)) as pool:
        work = pool.map(lambda case: find(case[0], *case[1], case[2]), cases)
        for case, pair in zip(cases, tqdm(work, total=len(cases), disable=None), strict=True):
            found[case[:2]].append(pair)
    return found


def print_heading(title: str, columns: list[Column], sizes: Iterable[int]) -> None:
    print(f"\n{title}, at n = {', '.join(map(str, sizes))}\n")
    print("| |", " | ".join(f"{device.device_kind} {dtype}" for device, dtype in columns), "|")
    print("|---" * (len(columns) + 1) + "|")


def print_row(label: str, cells: Iterable[Any]) -> None:
    """A cell has Shoal's figures, then JAX's."""
    print(f"| {label} |", " | ".join(" / ".join(map(describe, cell)) for cell in cells), "|")


def compare_ratios(names: list[str], columns: list[Column], sizes: list[int]) -> bool:
    found = find_all(find_ratios, names, columns, sizes)
    print_heading(f"Test ratios of Shoal / JAX {jax.__version__}", columns, sizes)
    for name in names:
        print_row(f"`{name}`", (np.hstack(found[name, column]) for column in columns))
    return all(np.all(shoal < ratios.THRESHOLD) for cell in found.values() for shoal, _ in cell)


def compare_small_values(names: list[str], columns: list[Column]) -> bool:
    found = find_all(find_errors, names, columns, GRADED_COPIES)
    title = f"Relative errors over epsilon of Shoal / JAX {jax.__version__} on the CPU"
    print_heading(title, columns, GRADED_COPIES)
    for name, (i, order) in itertools.product(names, enumerate(graded.ORDERS)):
        cells = ([[x[i].ravel() for x in pair] for pair in found[name, c]] for c in columns)
        print_row(f"`{name}`, {order}", map(np.hstack, cells))
    return all(graded.is_as_accurate(*pair) for cell in found.values() for pair in cell)


# The batches are small, and must reach the kernels whatever was measured.
@mock.patch.object(_native, "measured_dispatch", mock.Mock(return_value=_native.Dispatch.SHOAL))
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", nargs="+", choices=TESTS, default=list(TESTS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[3, 8, 32, 100])
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    devices = dict.fromkeys([jax.devices()[0], jax.devices("cpu")[0]])
    columns = list(itertools.product(devices, arguments.dtypes))
    passes = compare_ratios(arguments.functions, columns, arguments.sizes)
    if spectral := [
        name for name in arguments.functions if name.startswith(("eigh", "eigvalsh", "svd"))
    ]:
        passes &= compare_small_values(spectral, columns)
    return int(not passes)


if __name__ == "__main__":
    sys.exit(main())
