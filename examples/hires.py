"""Integrates an ensemble of stiff chemical systems, with JAX, with Shoal's solvers, and fused.

HIRES models a plant's response to light with eight equations (Schäfer, J. Math. Biology 2, 1975;
Hairer and Wanner, Solving Ordinary Differential Equations II, section IV.10). Each member of the
ensemble has its own rate for the one nonlinear reaction.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from scipy.integrate import solve_ivp

import shoal

START = np.array([1, 0, 0, 0, 0, 0, 0, 0.0057])
END_TIME = 321.8122
PUBLISHED_RATE = 280.0

STEPS = 600
NEWTON_ITERATIONS = 3
GAMMA = 1 - 0.5**0.5  # makes the two-stage method second-order and L-stable
TOLERANCE = 1e-4  # for the method's error at this number of steps


def slopes(y: Any, rate: Any) -> list[Any]:
    binding = rate * y[5] * y[7]
    return [
        -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
        1.71 * y[0] - 8.75 * y[1],
        -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
        8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
        -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
        -binding + 0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6],
        binding - 1.81 * y[6],
        -binding + 1.81 * y[6],
    ]


def integrate(linalg: ModuleType, rate: jax.Array) -> jax.Array:
    """One member, by a diagonally implicit Runge-Kutta method with Newton's iteration."""

    def field(y: jax.Array) -> jax.Array:
        return jnp.stack(slopes(y, rate))

    def step(y: jax.Array, h: jax.Array) -> tuple[jax.Array, None]:
        factors = linalg.lu_factor(jnp.eye(len(y)) - GAMMA * h * jax.jacfwd(field)(y))

        def solve_stage(known: jax.Array, z: jax.Array) -> jax.Array:
            for _ in range(NEWTON_ITERATIONS):
                z -= linalg.lu_solve(factors, z - known - GAMMA * h * field(z))
            return z

        first = solve_stage(y, y)
        return solve_stage(y + (1 - GAMMA) / GAMMA * (first - y), first), None

    # The solution changes fastest at the two ends.
    times = END_TIME * (1 - np.cos(np.linspace(0, np.pi, STEPS + 1))) / 2
    return jax.lax.scan(step, jnp.asarray(START), jnp.diff(times))[0]


def reference(rate: float) -> Any:
    solution = solve_ivp(
        lambda _, y: slopes(y, rate), (0, END_TIME), START, "Radau", rtol=1e-10, atol=1e-13
    )
    return solution.y[:, -1]


def main() -> int:
    jax.config.update("jax_enable_x64", True)
    device = jax.devices()[0]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, default=1024 if device.platform == "cpu" else 65536)
    members = parser.parse_args().members
    if members < 1:
        parser.error("--members must be at least 1")

    rates = PUBLISHED_RATE * np.linspace(0.9, 1.1, members)
    checked = np.unique(np.linspace(0, members - 1, 5).astype(int))
    expected = np.array([reference(rate) for rate in rates[checked]])
    print(
        f"HIRES: {members} systems of 8 equations, {STEPS} implicit steps, on {device.device_kind}"
    )

    seconds, errors = {}, {}
    forms: dict[str, Callable[[jax.Array], jax.Array]] = {
        "JAX": partial(integrate, jax.scipy.linalg),
        "shoal.linalg": partial(integrate, shoal.linalg),
        "shoal.fuse": shoal.fuse(partial(integrate, jax.scipy.linalg)),
    }
    for name, form in forms.items():
        run = jax.jit(jax.vmap(form))
        errors[name] = np.abs(np.asarray(run(rates))[checked] / expected - 1).max()
        start = time.perf_counter()
        run(rates).block_until_ready()
        seconds[name] = time.perf_counter() - start
        print(f"{name:>12}: {seconds[name]:.3f} s, within {errors[name]:.1e} of SciPy's Radau")

    if not (errors["shoal.linalg"] < TOLERANCE and errors["shoal.fuse"] < TOLERANCE):
        print(f"Shoal's result is not within {TOLERANCE} of SciPy's", file=sys.stderr)
        return 1
    solvers, fused = (seconds["JAX"] / seconds[name] for name in ("shoal.linalg", "shoal.fuse"))
    print(f"Shoal is {solvers:.1f} times as fast with its solvers, and {fused:.1f} times fused.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
