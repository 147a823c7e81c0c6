"""Finds the shapes where JAX beats Shoal on the default device, which the switch then leaves to it.

Rewrites that platform's part of src/shoal/linalg/_contest.json.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from shoal import linalg
from shoal._bench.command import describe_device
from shoal._bench.workloads import FUNCTIONS, JAX, Workload
from shoal.linalg import _contest
from shoal.linalg._arguments import DTYPES

TABLE = Path(__file__).parents[1] / "src/shoal/linalg/_contest.json"
OPERATIONS = [name for name in FUNCTIONS if name not in _contest.MEASURED_TWINS]
# JAX's time over Shoal's. Below the first is a loss, and above the second no larger batch is.
LOSS, CLEAR_WIN = 0.97, 1.5
ELEMENTS = 2**18
FEWEST_REPEATS, MOST_REPEATS = 3, 9


def speed_ratio(
    workload: Workload, dtype: str, n: int, batch: int, columns: int, turn: Any
) -> float:
    """Times a compiled loop of calls, since one small call takes less than its dispatch."""
    calls = int(np.clip(ELEMENTS // (batch * n * (n + columns)), 2, 200))
    with jax.default_device(jax.devices("cpu")[0]):
        items = workload.make_operands(batch, n, dtype, columns)
    operands = [jax.device_put(np.stack([x] * calls)) for x in items]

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
    return float(best[0] / best[1])


def find_losses(turn: Any, sizes: list[int], case: tuple[str, str]) -> list[list[int]]:
    jax.config.update("jax_enable_x64", True)
    workload, dtype = FUNCTIONS[case[0]], case[1]
    counts = _contest.COLUMNS if "vector" in workload.operands else (1,)
    losses = []
    for n, columns in itertools.product(sizes, counts):
        for batch in _contest.BATCHES:
            ratio = speed_ratio(workload, dtype, n, batch, columns, turn)
            if ratio > CLEAR_WIN:
                break
            if ratio < LOSS:
                losses.append([n, batch, columns])
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes", nargs="+", type=int, choices=_contest.SIZES, default=_contest.SIZES
    )
    parser.add_argument(
        "--jobs", type=int, default=1, help="for a GPU: processes that compile while one times"
    )
    arguments = parser.parse_args()
    cases = list(itertools.product(OPERATIONS, DTYPES))
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

    table = json.loads(TABLE.read_text())
    entry = table.setdefault(jax.export.default_export_platform(), {"losses": {}, "sizes": []})
    entry["measured_on"] = f"{describe_device()}, JAX {jax.__version__}"
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(arguments.jobs, context) as pool:
        found = pool.map(partial(find_losses, manager.Lock(), arguments.sizes), cases)
        for case, losses in zip(tqdm(cases, disable=None), found, strict=True):
            name = " ".join(case)
            kept = [x for x in entry["losses"].get(name, []) if x[0] not in arguments.sizes]
            entry["losses"][name] = sorted(kept + losses)
            entry["losses"] = {row: points for row, points in entry["losses"].items() if points}
            TABLE.write_text(format_table(table))
    entry["sizes"] = sorted({*entry["sizes"], *arguments.sizes})
    TABLE.write_text(format_table(table))


def format_table(table: Any) -> str:
    """JSON with one line for each operation and type."""
    return re.sub(r"\n +(?=[][\d])", "", json.dumps(table, indent=1, sort_keys=True)) + "\n"


if __name__ == "__main__":
    main()
