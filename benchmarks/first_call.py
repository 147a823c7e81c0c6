"""Times how long a new process waits for a GPU kernel: compiled afresh, then from the disk cache.

Needs an NVIDIA GPU.
"""

import itertools
import multiprocessing
import os
import statistics
import tempfile
import time

from _shoal_jax_plugin import _native
from shoal.linalg._arguments import DTYPES

OPERATIONS = ("lu_factor", "solve", "inv", "cholesky", "qr", "eigh", "svd", "eig", "expm_frechet")
KERNELS = [*((operation, 1) for operation in OPERATIONS), ("solve", 32)]
SIZES = (8, 12, 32, 53, 128)


def seconds_to_load(operation: str, columns: int) -> list[tuple[float, int, str]]:
    def load(operation: str, dtype: str, n: int) -> tuple[float, int, str]:
        start = time.perf_counter()
        _native.dry_run_on_gpu(_native.CUDA, 0, operation, dtype, n, 10**6, columns)
        return time.perf_counter() - start, n, f"{operation}, {dtype}, {columns} columns"

    load("det", "float32", 1)  # JAX would have opened the libraries and the context.
    return [load(operation, dtype, n) for dtype, n in itertools.product(DTYPES, SIZES)]


def report(title: str, timings: list[tuple[float, int, str]]) -> None:
    median = statistics.median(seconds for seconds, _, _ in timings)
    print(f"{title}: median {median * 1e3:.1f} ms. The longest:")
    for seconds, n, kernel in sorted(timings)[-5:]:
        print(f"{seconds * 1e3:10.1f} ms for n = {n}, {kernel}")


def main() -> None:
    # Each compile has a core to itself.
    processes = min(len(KERNELS), max(1, len(os.sched_getaffinity(0)) // 2))
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(SHOAL_CACHE_DIR=folder, CUDA_CACHE_DISABLE="1")
        for state in "cold", "cached":
            with multiprocessing.get_context("spawn").Pool(processes) as pool:
                timings = list(itertools.chain(*pool.starmap(seconds_to_load, KERNELS, 1)))
            report(f"{state}, to size 32", [each for each in timings if each[1] <= 32])
            report(f"{state}, above size 32", [each for each in timings if each[1] > 32])


if __name__ == "__main__":
    main()
