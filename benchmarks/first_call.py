"""Times how long a new process waits for a GPU kernel: compiled afresh, then from the disk cache.

Needs an NVIDIA GPU.
"""

import itertools
import multiprocessing
import os
import tempfile
import time

from _shoal_jax_plugin import _native
from shoal.linalg._arguments import DTYPES

KERNELS = [("lu_factor", 1), ("solve", 1), ("solve", 32), ("inv", 1), ("cholesky", 1)]
SIZES = (8, 12, 32)


def seconds_to_load() -> list[float]:
    def load(operation: str, dtype: str, n: int, columns: int) -> float:
        start = time.perf_counter()
        _native.rehearse_on_gpu(_native.CUDA, 0, operation, dtype, n, 10**6, columns)
        return time.perf_counter() - start

    load("det", "float32", 1, 1)  # JAX would have opened the libraries and the context.
    return [load(operation, dtype, n, columns) for (operation, columns), dtype, n in cases()]


def cases() -> list[tuple[tuple[str, int], str, int]]:
    return list(itertools.product(KERNELS, DTYPES, SIZES))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(SHOAL_CACHE_DIR=folder, CUDA_CACHE_DISABLE="1")
        for state in "cold", "cached":
            with multiprocessing.get_context("spawn").Pool(1) as process:
                ranked = sorted(zip(process.apply(seconds_to_load), cases(), strict=True))
            print(f"{state}: median {ranked[len(ranked) // 2][0] * 1e3:.1f} ms. The longest:")
            for seconds, case in ranked[-5:]:
                print(f"{seconds * 1e3:10.1f} ms for {case}")


if __name__ == "__main__":
    main()
