"""Finds the shapes where JAX beats Shoal on the default device, which are then left to it.

Updates the winners in cpp/linalg/choices.inc. Build again afterwards.
"""

import argparse
import itertools
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any
from unittest import mock

import jax
import numpy as np
from choices import Row, Table, sizes_served_by
from tqdm import tqdm

from _shoal_jax_plugin import _native
from _shoal_jax_plugin._native import Winner
from shoal import linalg
from shoal._bench.command import describe_device
from shoal._bench.workloads import FUNCTIONS, JAX, Workload
from shoal.linalg._arguments import DTYPES

# `det` follows `slogdet`.
OPERATIONS = [name for name in FUNCTIONS if name != "det"]
SIZES = (3, 4, 8, 16, 24, 32, 48, 128, 256)
# JAX's time over Shoal's. Below the first is a loss, and above the second no larger batch is.
LOSS, CLEAR_WIN = 0.97, 1.5
# A loss is narrow if Shoal takes at most this many times as long, with the dispatch of a call.
NARROW, DISPATCH_SECONDS = 1.1, 20e-6
ELEMENTS = 2**18
LARGEST_CALL_ELEMENTS = 2**24
DISTINCT_ITEMS = 16
FEWEST_REPEATS, MOST_REPEATS = 3, 9


def time_both(workload: Workload, dtype: str, n: int, batch: int, columns: int, turn: Any) -> Any:
    """JAX's seconds for a call, and Shoal's.

    Times a compiled loop of calls, since one small call takes less than its dispatch.
    """
    calls = int(np.clip(ELEMENTS // (batch * n * (n + columns)), 2, 200))
    with jax.default_device(jax.devices("cpu")[0]):
        items = workload.make_operands(min(batch, DISTINCT_ITEMS), n, dtype, columns)
    operands = [jax.device_put(np.resize(x, (calls, batch, *x.shape[1:]))) for x in items]

    def loop(library: Any, operands: list[jax.Array]) -> Any:
        return jax.lax.map(lambda each: workload.run(library, *each), operands)

    def seconds(program: Any) -> float:
        start = time.perf_counter()
        jax.block_until_ready(program(operands))
        return time.perf_counter() - start

    programs = [jax.jit(partial(loop, library)) for library in (JAX, linalg)]
    best = np.array(list(map(seconds, programs)))
    with turn:
        for repeat in range(1, MOST_REPEATS + 1):
            best = np.minimum(best, list(map(seconds, programs)))
            if repeat >= FEWEST_REPEATS and best[0] / best[1] > CLEAR_WIN:
                break
    return best / calls


def judge(jax_seconds: float, shoal_seconds: float) -> Winner:
    if jax_seconds >= LOSS * shoal_seconds:
        return Winner.SHOAL
    is_narrow = shoal_seconds + DISPATCH_SECONDS <= NARROW * (jax_seconds + DISPATCH_SECONDS)
    return Winner.JAX_NARROWLY if is_narrow else Winner.JAX


@mock.patch.object(_native, "measured_winner", mock.Mock(return_value=Winner.SHOAL))
def find_winners(turn: Any, case: tuple[str, str, int, int]) -> list[Winner]:
    """One for each measured batch."""
    jax.config.update("jax_enable_x64", True)
    name, dtype, n, columns = case
    winners: list[Winner] = []
    for batch in _native.MEASURED_BATCHES:
        if batch * n * (n + columns) > LARGEST_CALL_ELEMENTS:
            break
        jax_seconds, shoal_seconds = time_both(FUNCTIONS[name], dtype, n, batch, columns, turn)
        winners.append(judge(jax_seconds, shoal_seconds))
        if jax_seconds > CLEAR_WIN * shoal_seconds:
            break
    return winners + winners[-1:] * (len(_native.MEASURED_BATCHES) - len(winners))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", nargs="+", choices=OPERATIONS, default=OPERATIONS)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--sizes", nargs="+", type=int, choices=SIZES, default=SIZES)
    parser.add_argument(
        "--jobs", type=int, default=1, help="for a GPU: processes that compile while one times"
    )
    arguments = parser.parse_args()
    cases = [
        (name, dtype, n, columns)
        for n, name, dtype in itertools.product(
            arguments.sizes, arguments.operations, arguments.dtypes
        )
        for columns in (_native.MEASURED_COLUMNS if "vector" in FUNCTIONS[name].operands else [1])
        if n <= _native.largest_size_of(name)
    ]
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

    table, platform = Table(), jax.export.default_export_platform()
    table.machines[platform] = f"{describe_device()}, JAX {jax.__version__}"
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(arguments.jobs, context) as pool:
        found = pool.map(partial(find_winners, manager.Lock()), cases)
        for (name, dtype, n, columns), winners in zip(tqdm(cases), found, strict=True):
            for batch, winner in zip(_native.MEASURED_BATCHES, winners, strict=True):
                row = Row(platform, name, dtype, batch, columns)
                table.update(row, sizes_served_by(n, SIZES), winner=winner)
            table.write()


if __name__ == "__main__":
    main()
