"""Finds the shapes where JAX beats Shoal on the default device, which are then left to it.

Updates the dispatch in cpp/linalg/tuning.csv. Build again afterwards.
"""

import argparse
import itertools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from tqdm import tqdm
from tuning_table import Row, Table, sizes_served_by

from _shoal_jax_plugin import _native
from _shoal_jax_plugin._native import Dispatch
from shoal import linalg
from shoal._cli.bench.command import describe_device
from shoal._cli.bench.libraries import JAX
from shoal._cli.bench.workloads import FUNCTIONS
from shoal.linalg._arguments import DTYPES
from shoal.linalg._expm import expm_frechet_p, expm_p

# `det` follows `slogdet` and `schur` follows `eig`. Band matrices have a rule in tuning.cc.
OPERATIONS = [
    name
    for name, row in _native.OPERATIONS.items()
    if name in FUNCTIONS and name not in ("det", "schur") and not row.is_banded
]
# Shoal has its own form of the exponential in JAX, which is faster than JAX's.
PEER = SimpleNamespace(**vars(JAX) | {x.name: x.fallback for x in (expm_p, expm_frechet_p)})
SIZES = (3, 4, 8, 16, 24, 32, 64, 96, 128, 256)
# JAX's time over Shoal's. Below the first is a loss, and above the second no larger batch is.
LOSS, CLEAR_WIN = 0.97, 1.5
# On a GPU, with one right-hand side or none, a small batch mostly times JAX's many launches.
CLEAR_WIN_OVER_LAUNCHES = 3
# A loss is narrow if Shoal takes at most this many times as long, with the overhead of a call.
NARROW, CALL_SECONDS = 1.1, 20e-6
ELEMENTS = 2**18
MOST_CPU_CALLS, MOST_GPU_CALLS = 200, 16
# From here a loop's copying of each call's operands would count for more than a dispatch.
LONE_CPU_CALL_ELEMENTS = 2**14
LARGEST_CALL_ELEMENTS = 17 * 2**20
DISTINCT_ITEMS = 16
FEWEST_REPEATS, MOST_REPEATS = 3, 9
# Cases are compiled in parallel, this many for each core, and then timed on a quiet machine.
CASES_FOR_A_CORE = 4


class Case(NamedTuple):
    operation: str
    dtype: str
    n: int
    columns: int

    def elements(self, batch: int) -> int:
        return batch * self.n * (self.n + self.columns)

    def clear_win(self) -> float:
        times_launches = self.columns == 1 and jax.default_backend() != "cpu"
        return CLEAR_WIN_OVER_LAUNCHES if times_launches else CLEAR_WIN

    def calls(self, batch: int) -> int:
        """A compiled loop of calls is timed, since one small call takes less than its dispatch."""
        is_cpu = jax.default_backend() == "cpu"
        if is_cpu and self.elements(batch) >= LONE_CPU_CALL_ELEMENTS:
            return 1
        most = MOST_CPU_CALLS if is_cpu else MOST_GPU_CALLS
        return int(np.clip(ELEMENTS // self.elements(batch), 2, most))


@cache
def distinct_items(case: Case) -> list[Any]:
    workload, shape = FUNCTIONS[case.operation], (case.n, case.n)
    with jax.default_device(jax.devices("cpu")[0]):
        items = workload.make_operands(DISTINCT_ITEMS, shape, case.dtype, case.columns)
    return list(map(np.asarray, items))


def prepare(batch: int, case: Case) -> list[Callable[[], Any]]:
    """JAX's loop and Shoal's, each of which has run once."""
    shape = case.calls(batch), batch
    operands = [jax.device_put(np.resize(x, (*shape, *x.shape[1:]))) for x in distinct_items(case)]

    def loop(library: Any, operands: list[jax.Array]) -> Any:
        return jax.lax.map(lambda each: FUNCTIONS[case.operation].run(library, *each), operands)

    loops = [partial(jax.jit(partial(loop, library)), operands) for library in (PEER, linalg)]
    jax.block_until_ready([each() for each in loops])
    return list(loops)


def time_both(loops: Sequence[Callable[[], Any]]) -> Any:
    def seconds(loop: Callable[[], Any]) -> float:
        start = time.perf_counter()
        jax.block_until_ready(loop())
        return time.perf_counter() - start

    best = np.full(2, np.inf)
    for repeat in range(1, MOST_REPEATS + 1):
        best = np.minimum(best, list(map(seconds, loops)))
        if repeat >= FEWEST_REPEATS and max(best) > CLEAR_WIN * min(best):
            break
    return best


def judge(jax_seconds: float, shoal_seconds: float) -> Dispatch:
    if jax_seconds >= LOSS * shoal_seconds:
        return Dispatch.SHOAL
    is_narrow = shoal_seconds + CALL_SECONDS <= NARROW * (jax_seconds + CALL_SECONDS)
    return Dispatch.JAX_NARROWLY if is_narrow else Dispatch.JAX


def find_crossovers(
    cases: Sequence[Case], pool: ThreadPoolExecutor
) -> Iterator[tuple[Case, int, Dispatch]]:
    """For each measured batch. Those that are not run have the dispatch of the last that is."""
    found: dict[Case, Dispatch] = {}
    undecided = list(cases)
    for batch in _native.MEASURED_BATCHES:
        running = [case for case in undecided if case.elements(batch) <= LARGEST_CALL_ELEMENTS]
        undecided = []
        for case, loops in zip(
            running, list(pool.map(partial(prepare, batch), running)), strict=True
        ):
            jax_seconds, shoal_seconds = time_both(loops) / case.calls(batch)
            found[case] = judge(jax_seconds, shoal_seconds)
            if jax_seconds <= case.clear_win() * shoal_seconds:
                undecided.append(case)
        yield from ((case, batch, found[case]) for case in cases)


@mock.patch.object(_native, "measured_dispatch", mock.Mock(return_value=Dispatch.SHOAL))
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", nargs="+", choices=OPERATIONS, default=OPERATIONS)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--sizes", nargs="+", type=int, choices=SIZES, default=SIZES)
    arguments = parser.parse_args()
    cases = [
        Case(name, dtype, n, columns)
        for n, name, dtype in itertools.product(
            arguments.sizes, arguments.operations, arguments.dtypes
        )
        for columns in (_native.MEASURED_COLUMNS if "vector" in FUNCTIONS[name].operands else [1])
        if n <= _native.OPERATIONS[name].largest_size
    ]
    jax.config.update("jax_enable_x64", True)
    table, platform = Table(), jax.export.default_export_platform()
    table.machines[platform] = f"{describe_device()}, JAX {jax.__version__}"
    cores = len(os.sched_getaffinity(0))
    step = CASES_FOR_A_CORE * cores
    # JAX's own CPU solvers can deadlock when they run on every core at once.
    with ThreadPoolExecutor(max(cores - 2, 1)) as pool:
        for first in tqdm(range(0, len(cases), step)):
            for case, batch, dispatch in find_crossovers(cases[first : first + step], pool):
                row = Row(platform, case.operation, case.dtype, batch, case.columns)
                table.update(row, sizes_served_by(case.n, SIZES), dispatch=dispatch)
            table.write()
            distinct_items.cache_clear()


if __name__ == "__main__":
    main()
