"""Times every plausible tuning of the GPU kernels, and enters the fastest in the table.

python benchmarks/tune_gpu.py measure timings.json    # needs an NVIDIA GPU
python benchmarks/tune_gpu.py table timings.json      # updates cpp/linalg/tuning.csv
"""

import argparse
import ctypes
import itertools
import json
import multiprocessing
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm
from tuning_table import Row, Table, sizes_served_by

from _shoal_jax_plugin import _native
from shoal._primitive import Signature
from shoal.linalg._arguments import DTYPES

WITH_PANELS = ("lu_factor", "solve", "slogdet")
WITH_FACTORS = ("lu_solve", "cho_solve", "solve_triangular")
DECOMPOSITIONS = ("qr", "eigh", "eigvalsh", "svd", "svdvals", "eig", "eigvals", "triangular_log")
HELD = ("qr", "eigh", "eigvalsh")
EXPONENTIALS = ("expm", "expm_frechet")
PULLBACKS = ("inv_pullback", "cholesky_pullback", "qr_pullback")
PRODUCTS = ("matmul", "inv_pullback", "qr_pullback")
WITH_TEAMS = (*DECOMPOSITIONS, *EXPONENTIALS, "matmul", *PULLBACKS)
OPERATIONS = (*WITH_PANELS, *WITH_FACTORS, "inv", "cholesky", "solve_pos", *WITH_TEAMS)
BLOCK_SIZES = (40, 48, 64, 72, 80, 96, 128, 160, 192, _native.LARGEST_SIZE)
SIZES = (*range(1, _native.LARGEST_SMALL_SIZE + 1), *BLOCK_SIZES)
TEAM_SIZES = (3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, _native.LARGEST_SIZE)
PRODUCT_SIZES = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 15, 16, 20, 24, 28, 32)
PULLBACK_SIZES = (2, 3, 4, 6, 8, 12, 16, 24, 32)
EXPONENTIAL_SIZES = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128)
FULL_BATCH = _native.MEASURED_BATCHES[-1]
# The only attribute that is not 0 in the usual call.
SOURCES = {"cholesky": 2, "solve_pos": 1, "eigh": 2, "eigvalsh": 2, "cholesky_pullback": 2}
BATCH_BYTES = 2**28
# A lane's part of a matrix. Below the first a thread always wins, and above the last it spills.
THREAD_BYTES, FEWEST_LANE_BYTES, MOST_LANE_BYTES = 256, 64, 600
MOST_ROWS = 6
MOST_PANEL_ROW_BYTES = 128
MOST_UNROLLED_ENTRIES = 1024
# One launch that takes this long is measurement enough.
STEADY_SECONDS = 2e-3
# A tuning stays in use for larger sizes while it is this close to their best.
SLACK = 1.03
# To size 32 and above it, with every core compiling, which about doubles the time.
LONGEST_COMPILE_SECONDS = 4, 10


class Variant(NamedTuple):
    operation: str
    dtype: str
    n: int
    lanes: int
    panel: int

    @property
    def full_batch(self) -> int:
        total = BATCH_BYTES // (4 if self.operation in (*DECOMPOSITIONS, *EXPONENTIALS) else 1)
        return total // (self.n * (self.n + 1) * np.dtype(self.dtype).itemsize)

    @property
    def batches(self) -> list[int]:
        """Those of the table. Lanes of one wave spread out by a rule when the batch is small."""
        return _native.MEASURED_BATCHES if self.n > _native.LARGEST_SMALL_SIZE else [FULL_BATCH]

    @property
    def columns(self) -> int:
        return self.n if self.operation == "matmul" else 1

    def plan(self, device: _native.Device, batch: int) -> _native.GpuPlan:
        attributes = {"source": SOURCES.get(self.operation, 0)}
        problem = self.operation, self.dtype, self.n, batch
        tuning = self.lanes, self.panel
        return _native.plan_for_gpu(device, *problem, self.columns, attributes, tuning)


def block_variants(operation: str, dtype: str, n: int) -> Iterator[Variant]:
    threads = [count for count in (32, 64, 128, 256, 512) if n / 3 <= count < 6 * n]
    if operation in WITH_FACTORS:
        threads = [32, -(-n // 32) * 32]
    for lanes, panel in itertools.product(threads, [8, 16]):
        if panel * np.dtype(dtype).itemsize <= MOST_PANEL_ROW_BYTES:
            yield Variant(operation, dtype, n, lanes, panel)


def list_lanes(operation: str, dtype: str, n: int) -> list[int]:
    """Whole waves, and those for which a wave's scratch fits in any GPU's shared memory."""
    entries = _native.scratch_entries(operation, dtype, n, n if operation == "matmul" else 1, {})
    most_teams = _native.LEAST_SHARED_BYTES // (entries * np.dtype(dtype).itemsize)
    return [lanes for lanes in (2**i for i in range(10)) if 32 // lanes <= max(most_teams, 1)]


def team_variants(operation: str, dtype: str, n: int) -> Iterator[Variant]:
    if operation == "triangular_log" and np.dtype(dtype).kind != "c":
        return  # The Schur form that it gets is complex.
    for lanes in list_lanes(operation, dtype, n):
        # Two lanes can share a column that is too long for the registers of one.
        if n / 8 <= lanes < (4 if n >= 48 and operation in HELD else 2) * n:
            panels = {1, min(max(n // lanes, 1), 4)}
            yield from (Variant(operation, dtype, n, lanes, panel) for panel in sorted(panels))


def product_variants(operation: str, dtype: str, n: int) -> Iterator[Variant]:
    """A lane takes about one tile, or a few. That of a Frechet derivative is half its panel."""
    for lanes, side in itertools.product(list_lanes(operation, dtype, n), (1, 2, 3, 4)):
        tiles = (-(-n // side)) ** 2
        if min(n / 16, 2) <= side <= n and min(tiles / 4, 256) <= lanes < 2 * tiles:
            yield Variant(
                operation, dtype, n, lanes, side * (2 if operation == "expm_frechet" else 1)
            )


def measured_sizes(operation: str) -> tuple[int, ...]:
    if operation in (*PRODUCTS, *PULLBACKS):
        return PRODUCT_SIZES if operation == "matmul" else PULLBACK_SIZES
    if operation in EXPONENTIALS:
        return EXPONENTIAL_SIZES
    sizes = TEAM_SIZES if operation in WITH_TEAMS else SIZES
    return tuple(n for n in sizes if n <= _native.OPERATIONS[operation].largest_size)


def variants(operation: str, dtype: str, n: int) -> Iterator[Variant]:
    if n not in measured_sizes(operation):
        return
    if operation in (*PRODUCTS, *EXPONENTIALS):
        yield from product_variants(operation, dtype, n)
        return
    if operation in WITH_TEAMS:
        yield from team_variants(operation, dtype, n)
        return
    if n > _native.LARGEST_SMALL_SIZE:
        yield from block_variants(operation, dtype, n)
        return
    row_bytes = n * np.dtype(dtype).itemsize
    for lanes in [1] if n * row_bytes <= THREAD_BYTES else [1, 2, 4, 8, 16, 32]:
        rows = -(-n // lanes)
        if rows * row_bytes > MOST_LANE_BYTES:
            continue
        if lanes == 1:
            yield Variant(operation, dtype, n, lanes, 1)
        elif rows * row_bytes >= FEWEST_LANE_BYTES and rows <= MOST_ROWS and lanes < 2 * n:
            # The narrowest panel whose code is not too long, and the next.
            narrowest = next(p for p in (1, 2, 4) if rows * n * n / p <= MOST_UNROLLED_ENTRIES)
            panels = [narrowest, 2 * narrowest] if operation in WITH_PANELS else [1]
            yield from (
                Variant(operation, dtype, n, lanes, panel) for panel in panels if panel <= 4
            )


def compile_into_cache(job: tuple[str, str]) -> float:
    start = time.perf_counter()
    _native.CUDA.binary(*job)
    return time.perf_counter() - start


class Stopwatch:
    """Launches kernels on random matrices without going through XLA."""

    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        self.driver.cuCtxSetCurrent(context)
        jax.config.update("jax_enable_x64", True)
        self.inputs = {
            bits: jax.random.normal(
                jax.random.key(0), (2 * BATCH_BYTES * 8 // bits,), f"float{bits}"
            )
            for bits in (32, 64)
        }
        self.positive: tuple[object, jax.Array] | None = None
        self.last_rows: tuple[int, jax.Array] | None = None
        self.outputs = [jnp.full(BATCH_BYTES, i, np.uint8) for i in range(4)]
        jax.block_until_ready([self.inputs, self.outputs])

    def positive_definite(self, variant: Variant) -> jax.Array:
        """A failed factorization would time the slow paths that NaN takes."""
        key = variant.dtype, variant.n
        if self.positive is None or self.positive[0] != key:
            matrix = (np.eye(variant.n) + 0.5).astype(variant.dtype)
            batch = jnp.broadcast_to(matrix, (variant.full_batch, *matrix.shape))
            self.positive = key, batch.block_until_ready()
        return self.positive[1]

    def pivots(self, n: int) -> jax.Array:
        if self.last_rows is None or self.last_rows[0] != n:
            self.last_rows = n, jnp.full(BATCH_BYTES // 8, n - 1, np.int32).block_until_ready()
        return self.last_rows[1]

    def nanoseconds(self, variant: Variant, batch: int) -> float:
        batch = variant.full_batch if batch == FULL_BATCH else min(batch, variant.full_batch)
        plan = variant.plan(_native.CUDA.device(0), batch)
        a = self.inputs[np.finfo(variant.dtype).bits].unsafe_buffer_pointer()
        b = a + BATCH_BYTES
        if variant.operation in ("cholesky", "solve_pos"):
            a = self.positive_definite(variant).unsafe_buffer_pointer()
        *results, workspace = (x.unsafe_buffer_pointer() for x in self.outputs)
        signature = Signature.parse(_native.OPERATIONS[variant.operation].signature)
        words, count = signature.types, len(signature.operands)
        pivots = self.pivots(variant.n).unsafe_buffer_pointer()
        operands = [a, *(pivots if word == "int32" else b for word in words[1:count])]
        results = results[: sum(word != "status" for word in words[count:])]
        # launch::Arguments
        pointers = [*operands, *[0] * (_native.MOST_OPERANDS - count), *results]
        pointers += [*[0] * (_native.MOST_RESULTS - len(results)), workspace]
        arguments = struct.pack(f"{len(pointers)}P3q", *pointers, batch, variant.columns, 1)

        def seconds(launches: int) -> float:
            start = time.perf_counter()
            for _ in range(launches):
                _native.CUDA.launch(plan, 0, 0, arguments)
            if code := self.driver.cuCtxSynchronize():
                raise RuntimeError(f"{variant} failed with CUDA error {code}")
            return (time.perf_counter() - start) / launches

        seconds(1)
        best = seconds(1)
        if best < STEADY_SECONDS:
            best = min(seconds(3) for _ in range(2))
        return best / batch * 1e9


def measure(arguments: argparse.Namespace) -> None:
    device = _native.CUDA.device(0)
    cases = itertools.product(arguments.dtypes, arguments.sizes, arguments.operations)
    tried = [each for dtype, n, operation in cases for each in variants(operation, dtype, n)]
    jobs = [(each.plan(device, each.full_batch).text, device.architecture) for each in tried]
    with multiprocessing.get_context("spawn").Pool() as pool:
        compile_seconds = list(
            tqdm(pool.imap(compile_into_cache, jobs), total=len(jobs), disable=None)
        )
    stopwatch = Stopwatch()
    rows = []
    try:
        for variant, seconds in zip(tried, compile_seconds, strict=True):
            facts = {**variant._asdict(), "compile_seconds": seconds}
            rows += [
                {**facts, "batch": batch, "ns": stopwatch.nanoseconds(variant, batch)}
                for batch in variant.batches
            ]
    finally:
        arguments.timings.write_text(json.dumps(rows))


def good_tunings(rows: list[dict[str, Any]]) -> dict[tuple[int, int], float]:
    """Those of one kernel that are nearly the fastest, with their times."""
    longest = LONGEST_COMPILE_SECONDS[rows[0]["n"] > _native.LARGEST_SMALL_SIZE]
    quick = [row for row in rows if row["compile_seconds"] < longest]
    quick = quick or [min(rows, key=lambda row: row["compile_seconds"])]
    limit = SLACK * min(row["ns"] for row in quick)
    return {(row["lanes"], row["panel"]): row["ns"] for row in quick if row["ns"] <= limit}


def choose_steps(rows: list[dict[str, Any]]) -> Iterator[tuple[list[int], int, int]]:
    """Yields (sizes, lanes, panel) for each run of sizes that one tuning serves."""
    runs: list[tuple[list[int], dict[tuple[int, int], float]]] = []
    for n, group in itertools.groupby(rows, lambda row: row["n"]):
        good = good_tunings(list(group))
        is_new_tier = not runs or runs[-1][0][-1] == _native.LARGEST_SMALL_SIZE
        if not is_new_tier and (common := {key: good[key] for key in good if key in runs[-1][1]}):
            runs[-1] = [*runs[-1][0], n], common
        else:
            runs.append(([n], good))
    for sizes, good in runs:
        yield sizes, *min(good, key=good.__getitem__)


def update_table(arguments: argparse.Namespace) -> None:
    def row_of(timing: dict[str, Any]) -> Row:
        return Row("cuda", timing["operation"], timing["dtype"], timing["batch"], 1)

    table = Table()
    timings = sorted(json.loads(arguments.timings.read_text()), key=lambda x: (row_of(x), x["n"]))
    for row, group in itertools.groupby(timings, row_of):
        for sizes, lanes, panel in choose_steps(list(group)):
            for n in sizes:
                served = sizes_served_by(n, measured_sizes(row.operation))
                table.update(row, served, lanes=lanes, panel=panel)
    table.write()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["measure", "table"])
    parser.add_argument("timings", type=Path)
    parser.add_argument("--operations", nargs="+", default=OPERATIONS)
    parser.add_argument("--dtypes", nargs="+", default=DTYPES)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    arguments = parser.parse_args()
    (measure if arguments.action == "measure" else update_table)(arguments)


if __name__ == "__main__":
    main()
