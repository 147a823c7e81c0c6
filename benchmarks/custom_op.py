"""Times `shoal.Op` on the examples: bandwidth, a call's cost, a first use, and Newton's method."""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from shoal._cli.bench.timing import Contender, time_in_turn

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path += [str(EXAMPLES), str(EXAMPLES / "scale")]

REPEATS = 15
LOOP_STEPS = 100


def seconds_in_turn(calls: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    return time_in_turn({name: Contender(call) for name, call in calls.items()}, REPEATS)


def report_bandwidth(forms: dict[str, Any]) -> None:
    a, b = jax.random.normal(jax.random.key(0), (2, 2**26))
    calls = {name: partial(jax.jit(op), a, b) for name, op in forms.items()}
    large = jnp.concatenate([a, b, a, b])
    seconds = seconds_in_turn({**calls, "copy": partial(jax.jit(jnp.negative), large)})
    copy_rate = 2 * large.nbytes / seconds.pop("copy")
    shares = [f"{name} {3 * a.nbytes / x / copy_rate:.0%}" for name, x in seconds.items()]
    print(f"Of the copy rate, {copy_rate / 1e9:.0f} GB/s, at 2^26 elements: {', '.join(shares)}")


def report_call_cost(forms: dict[str, Any]) -> None:
    a, b = jnp.ones(256), jnp.zeros(256)
    (target,) = [
        word.removeprefix("@").split("(")[0]
        for word in jax.jit(forms["Ffi"]).lower(a, b).as_text().split()
        if word.startswith("@scale_c")
    ]
    contenders = {"bare": jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(a.shape, a.dtype)), **forms}

    def in_loop(function: Any, a: jax.Array, b: jax.Array) -> Any:
        return jax.lax.fori_loop(0, LOOP_STEPS, lambda _, x: function(x, b), a)

    ways: list[tuple[str, Callable[[Any], Any], int]] = [
        ("eager", lambda function: function, 1),
        ("jitted", jax.jit, 1),
        ("in a loop", lambda function: jax.jit(partial(in_loop, function)), LOOP_STEPS),
    ]
    for way, transform, steps in ways:
        calls = {name: partial(transform(each), a, b) for name, each in contenders.items()}
        seconds = seconds_in_turn(calls)
        bare = seconds.pop("bare")
        ratios = ", ".join(f"{name} {x / bare:.2f}" for name, x in seconds.items())
        print(f"Over a bare ffi_call, {bare / steps * 1e6:.2f} us {way}: {ratios}")


def time_first_use() -> float:
    a = jnp.ones(2**20)
    jax.jit(jnp.add)(a, a).block_until_ready()  # JAX's own start is not Shoal's.
    start = time.perf_counter()
    import_module("with_cpp").scale(a, a).block_until_ready()
    return time.perf_counter() - start


def report_first_use() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(SHOAL_CACHE_DIR=folder, CUDA_CACHE_DISABLE="1")
        for state in "cold", "cached":
            with multiprocessing.get_context("spawn").Pool(1) as process:
                print(f"First use, {state}: {process.apply(time_first_use) * 1e3:.0f} ms")
    del os.environ["SHOAL_CACHE_DIR"]


def report_newton() -> None:
    example = import_module("newton")
    for n in 4, 6, 8:
        operands = example.problems(2**20 if jax.default_backend() == "gpu" else 2**12, n)
        functions = {"Shoal": example.newton, "JAX": jax.jit(example.newton_in_jax)}
        seconds = seconds_in_turn({k: partial(f, *operands) for k, f in functions.items()})
        print(f"Newton's method, n = {n}: {seconds['JAX'] / seconds['Shoal']:.1f}x plain JAX")


def main() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        with_ffi = import_module("with_ffi")
        forms = {"Cpp": import_module("with_cpp").scale}
        forms["Ffi"] = with_ffi.load(with_ffi.build(Path(folder)))
        if jax.default_backend() == "gpu":
            forms["Raw"] = import_module("with_raw").scale
            forms["Triton"] = import_module("with_triton").scale
            report_bandwidth(forms)
        report_call_cost(forms)
    report_newton()
    report_first_use()


if __name__ == "__main__":
    main()
