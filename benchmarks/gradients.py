"""What a function's results and its reverse-mode derivative cost, over its results alone.

The cotangents are given, so no loss is timed. "By rule" runs the derivative rule's own steps in
place of a pullback kernel.
"""

import argparse
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from unittest import mock

import jax

from _shoal_jax_plugin import _native
from _shoal_jax_plugin._native import Dispatch
from shoal import linalg
from shoal._cli.bench.command import describe_device
from shoal._cli.bench.timing import Contender, time_in_turn
from shoal._cli.bench.workloads import FUNCTIONS

NAMES = ("cholesky", "solve", "inv", "slogdet", "qr", "eigh")


def differentiate(function: Callable[..., Any], cotangents: Any, *operands: Any) -> Any:
    results, pull_back = jax.vjp(function, *operands)
    return results, pull_back(cotangents)


def lower(function: Callable[..., Any], operands: list[Any], pullbacks: Dispatch) -> Any:
    def dispatch(_platform: str, name: str, *_: object) -> Dispatch:
        return pullbacks if name.endswith("_pullback") else Dispatch.SHOAL

    with mock.patch.object(_native, "measured_dispatch", dispatch):
        return jax.jit(partial(function)).lower(*operands)


def measure(name: str, dtype: str, n: int, batch: int | None) -> dict[str, float]:
    """In seconds for a matrix."""
    batch = batch or 2 ** (21 if jax.default_backend() == "cpu" else 25) // n**2
    forward = partial(FUNCTIONS[name].run, linalg)
    operands = FUNCTIONS[name].make_operands(batch, (n, n), dtype)
    reverse = partial(differentiate, forward), [forward(*operands), *operands]
    programs = {
        "forward": (forward, operands, Dispatch.SHOAL),
        "reverse": (*reverse, Dispatch.SHOAL),
    }
    if f"{name}_pullback" in _native.OPERATIONS:
        programs["by rule"] = *reverse, Dispatch.JAX
    with ThreadPoolExecutor() as pool:
        compiled = {key: pool.submit(lower(*each).compile) for key, each in programs.items()}
    calls = {key: Contender(partial(x.result(), *programs[key][1])) for key, x in compiled.items()}
    return {key: seconds / batch for key, seconds in time_in_turn(calls, repeats=3).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--dtypes", nargs="+", default=["float32"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[4, 8, 16, 32])
    parser.add_argument("--batch", type=int)
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    print(f"{describe_device()}, JAX {jax.__version__}")
    for case in itertools.product(arguments.operations, arguments.dtypes, arguments.sizes):
        seconds = measure(*case, arguments.batch)
        forward = seconds.pop("forward")
        ratios = (f"{key} {each / forward:5.2f}x" for key, each in seconds.items())
        print(
            "{:9} {:10} {:3}".format(*case), f"forward {forward * 1e9:8.3g} ns", *ratios, sep="  "
        )


if __name__ == "__main__":
    main()
