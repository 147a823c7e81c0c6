"""Times a fused Kalman filter beside JAX as its state grows, with the time that each compiles."""

import argparse
import time
from functools import partial
from typing import Any

import jax
import numpy as np

import shoal
from shoal._cli.bench.command import describe_device
from shoal._cli.bench.measure import agree
from shoal._cli.bench.programs import PROGRAMS
from shoal._cli.bench.timing import Contender, time_in_turn

SAMPLE, TOLERANCE = 256, 1e-3


def race(n: int, is_gradient: bool) -> None:
    """The batch shrinks where JAX's saved state would fill a GPU."""
    program = PROGRAMS["kalman_filter"]
    batch = program.batches[jax.default_backend() == "gpu"] // (4 if n > 32 else 1)
    gradient: Any
    gradient, arguments = program.build(batch, n, program.dtype)
    function = gradient if is_gradient else gradient.__wrapped__
    contenders, cells = {}, []
    for name, each in ("JAX", function), ("fused", shoal.fuse(function, fallback=False)):
        start = time.perf_counter()
        compiled = jax.jit(jax.vmap(each)).lower(*arguments).compile()
        temporaries = compiled.memory_analysis().temp_size_in_bytes  # type: ignore[union-attr]
        cells.append(f"{name} {time.perf_counter() - start:4.1f} s, {temporaries >> 20:5} MiB")
        contenders[name] = Contender(partial(compiled, *arguments))
    call: Any = shoal.explain(jax.vmap(each), *arguments)[0]
    plain, fused = time_in_turn(contenders, 3).values()
    with jax.default_matmul_precision("highest"):  # A GPU's default rounds to TF32.
        expected = jax.tree.leaves(jax.jit(jax.vmap(function))(*(x[:SAMPLE] for x in arguments)))
    found = [np.asarray(x[:SAMPLE]) for x in jax.tree.leaves(contenders["fused"].call())]
    assert agree(found, [*map(np.asarray, expected)], TOLERANCE), n
    print(
        f"n = {n:2}: {fused / batch * 1e9:7.0f} ns an item, {plain / fused:5.1f}x JAX",
        f"(forecast {call.gain:5.1f}x) on {call.lanes:3} lanes. To compile: {'; '.join(cells)}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[2, 4, 8, 12, 16, 20, 24, 28, 32, 64])
    parser.add_argument("--likelihood", action="store_true", help="time that, not its gradient")
    arguments = parser.parse_args()
    print(f"{describe_device()}, JAX {jax.__version__}")
    for n in arguments.sizes:
        race(n, not arguments.likelihood)


if __name__ == "__main__":
    main()
