"""Shows how time and memory grow with the batch, and that calls and shapes leak no memory.

A GPU must be NVIDIA's, and otherwise idle. Exits with 1 if memory outgrows the cache's cap.
"""

import argparse
import ctypes
import gc
import itertools
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import shoal
from _shoal_jax_plugin import _native
from shoal._cli.bench.measure import Bench
from shoal._cli.bench.programs import PROGRAMS
from shoal._cli.bench.timing import Contender, time_in_turn
from shoal._cli.bench.workloads import FUNCTIONS

GROWING = [("solve", 8), ("cholesky", 32), ("solve", 64), ("inv", 256), ("qr", 16), ("svd", 8)]
# On a GPU, one has a thread for each item and the other a group of lanes.
GROWING_FUSED = ("small_kalman_filter", "kalman_filter")
FACTORS = (1, 2, 5, 10)
# Each pair of one of these and a size has a GPU kernel of its own.
VARIED = ("lu_factor", "inv", "slogdet", "det", "cholesky", "qr", "eigh", "eigvalsh", "svdvals")


def report_growth(
    title: str, function: Callable[..., Any], make_operands: Callable[[int], Any], usual: int
) -> None:
    times, sizes = [], []
    for factor in FACTORS:
        operands = make_operands(usual * factor)
        compiled = jax.jit(function).lower(*operands).compile()
        (seconds,) = time_in_turn({title: Contender(partial(compiled, *operands))}, 5).values()
        times.append(f"{seconds / (usual * factor) * 1e9:.3g}")
        memory = compiled.memory_analysis()
        assert memory is not None
        arrays = memory.argument_size_in_bytes + memory.output_size_in_bytes
        sizes.append(f"{arrays / 1e6:.0f} + {memory.temp_size_in_bytes / 1e6:.0f}")
    print(f"{title}, batch {usual}: {', '.join(times)}; {', '.join(sizes)}")


def grow_kernel(bench: Bench, name: str, n: int) -> None:
    workload = FUNCTIONS[name]
    report_growth(
        f"{name}, n = {n}",
        partial(workload.run, shoal.linalg),
        partial(workload.make_operands, shape=(n, n), dtype="float32"),
        bench.default_batch(workload, "float32", (n, n)),
    )


def grow_fused(name: str) -> None:
    program = PROGRAMS[name]
    report_growth(
        f"{name}, fused",
        jax.vmap(shoal.fuse(program.build(1, program.n, program.dtype)[0])),
        lambda batch: program.build(batch, program.n, program.dtype)[1],
        program.batches[jax.default_backend() == "gpu"],
    )


def bytes_in_use() -> dict[str, int]:
    """After JAX and the C library have let go of all that they can."""
    jax.clear_caches()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    used = {"host": resident_pages * os.sysconf("SC_PAGE_SIZE")}
    if jax.default_backend() == "gpu":
        query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        used["device"] = sum(map(int, subprocess.check_output(query).split())) * 2**20
        used["in XLA's pool"] = jax.devices()[0].memory_stats()["bytes_in_use"]
    return used


def stays_within_cap(title: str, work: Callable[[], None]) -> bool:
    before = bytes_in_use()
    work()
    growth = {place: used - before[place] for place, used in bytes_in_use().items()}
    print(f"{title}: {', '.join(f'{place} {x / 1e6:+.1f} MB' for place, x in growth.items())}")
    return max(growth.values()) <= _native.DiskCache.from_environment().capacity


def fused_loop(limit: float) -> Callable[..., Any]:
    """Each limit is a constant of another kernel."""

    def grow(a: jax.Array) -> jax.Array:
        return jax.lax.while_loop(lambda x: x[0, 0] < limit, lambda x: jnp.linalg.inv(a) + x, a)

    return jax.jit(jax.vmap(shoal.fuse(grow)))


def identities(batch: int, n: int) -> Any:
    return np.tile(np.eye(n, dtype="float32"), (batch, 1, 1))


def make_calls(count: int) -> None:
    source = "template <class T> void twice(T x, T& y) { y = 2 * x; }"
    twice = shoal.Op("twice", "()->()", source)
    functions: list[Any] = [shoal.linalg.inv, shoal.linalg.eigh, twice, fused_loop(3)]
    a = jax.device_put(identities(64, 4))
    for function in itertools.islice(itertools.cycle(map(jax.jit, functions)), count):
        jax.block_until_ready(function(a))


def use_each(use: Callable[[int], Any], count: int) -> None:
    with ThreadPoolExecutor(math.ceil(len(os.sched_getaffinity(0)) * 3 / 4)) as pool:
        list(pool.map(lambda index: jax.block_until_ready(use(index)), range(count)))


def use_shape(index: int, *, in_shoal: bool = True) -> Any:
    n, name = 1 + index // len(VARIED), VARIED[index % len(VARIED)]
    function = partial(FUNCTIONS[name].run, shoal.linalg) if in_shoal else lambda a: -a
    return jax.jit(function)(identities(64 + index, n))


def use_fused(index: int) -> Any:
    return fused_loop(4 + index)(identities(1024, 4))


def check_for_leaks(calls: int, shapes: int, fused: int) -> bool:
    # The compilers' own code and pools are no leak.
    make_calls(300)
    use_each(use_shape, min(shapes, 2 * len(VARIED)))
    # JAX itself keeps something of each program.
    stays_within_cap(
        f"{shapes} shapes of -a", partial(use_each, partial(use_shape, in_shoal=False), shapes)
    )
    verdicts = [
        stays_within_cap(f"{calls} calls", partial(make_calls, calls)),
        stays_within_cap(f"{shapes} shapes", partial(use_each, use_shape, shapes)),
        stays_within_cap("the same shapes again", partial(use_each, use_shape, shapes)),
        stays_within_cap(f"{fused} fused functions", partial(use_each, use_fused, fused)),
        stays_within_cap("the same functions again", partial(use_each, use_fused, fused)),
    ]
    cache = _native.DiskCache.from_environment()
    sizes = cache.entry_sizes()
    print(f"On disk: {len(sizes)} kernels, {sum(sizes) / 1e6:.1f} of {cache.capacity / 1e6:.0f} MB")
    return all(verdicts) and sum(sizes) <= cache.capacity


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--shapes", type=int, default=500)
    parser.add_argument("--fused", type=int, default=50)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(SHOAL_CACHE_DIR=folder)
        print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}")
        is_tight = check_for_leaks(arguments.calls, arguments.shapes, arguments.fused)
        print(f"At {FACTORS} times the usual batch: ns for an item; MB of arrays + of temporaries")
        bench = Bench(repeats=5)
        for name, n in GROWING:
            grow_kernel(bench, name, n)
        for name in GROWING_FUSED:
            grow_fused(name)
    return int(not is_tight)


if __name__ == "__main__":
    sys.exit(main())
