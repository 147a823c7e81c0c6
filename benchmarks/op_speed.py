"""Times the operations of op_workloads.py beside plain JAX, and on a CPU beside Warp."""

import argparse
import importlib.util
import os
import statistics
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from op_workloads import WORKLOADS, Workload

from shoal._cli.bench.timing import Contender, time_in_turn

REPEATS = 9


def prepare(workload: Workload, function: Callable[..., Any]) -> Callable[[], Any]:
    operands = [jax.numpy.array(x) for x in workload.operands]
    compiled = jax.jit(function, donate_argnums=[0] * workload.donates)

    def call() -> Any:
        results = compiled(*operands)
        if workload.donates:
            operands[0] = results
        return results

    return call


def require_agreement(name: str, found: Any, expected: Any, tolerance: float) -> None:
    for x, y in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        x, y = np.asarray(x, np.float32), np.asarray(y, np.float32)
        np.testing.assert_allclose(x, y, 0, tolerance * np.abs(y).max(), err_msg=name)


def measure(name: str, races_warp: bool) -> float:
    make, on_cpu, on_gpu = WORKLOADS[name]
    workload = make(*(on_cpu if jax.default_backend() == "cpu" else on_gpu))
    functions = {"Op": workload.with_op, **workload.in_jax}
    calls = {form: prepare(workload, function) for form, function in functions.items()}
    if races_warp:
        from op_warp import IN_WARP

        calls["Warp"] = IN_WARP[name](*workload.operands)
    seconds = time_in_turn({form: Contender(call) for form, call in calls.items()}, REPEATS)
    expected = calls["Op"]()
    for form in [*calls][1:]:
        # Warp's eigenvectors are good to only a few digits.
        tolerance = max(workload.tolerance, 1e-2 * (form == "Warp"))
        require_agreement(f"{name}, {form}", calls[form](), expected, tolerance)

    gain = min(seconds[form] for form in workload.in_jax) / seconds["Op"]
    times = ", ".join(f"{form} {x * 1e3:.3g} ms" for form, x in seconds.items())
    print(f"{name}: {gain:.2f}x JAX ({times})", flush=True)
    return gain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(WORKLOADS)}")
    names = parser.parse_args().names or WORKLOADS
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}")
    races_warp = jax.default_backend() == "cpu" and importlib.util.find_spec("warp") is not None
    gains = [measure(name, races_warp) for name in names]
    print(f"Geometric mean: {statistics.geometric_mean(gains):.2f}x JAX")


if __name__ == "__main__":
    main()
