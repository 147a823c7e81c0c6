"""Solves A x + x³ = b for each item by Newton's method, in one kernel that calls Shoal's LU."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import shoal

STEPS = 8

SOURCE = """
#include "shoal/solvers.h"

template <class T, int n>
void newton(const T (&a)[n][n], const T (&b)[n], T (&x)[n], int steps) {
  for (int i = 0; i < n; ++i) x[i] = 0;
  for (int step = 0; step < steps; ++step) {
    T jacobian[n][n];
    T change[n];
    for (int i = 0; i < n; ++i) {
      change[i] = b[i] - x[i] * x[i] * x[i];
      for (int j = 0; j < n; ++j) {
        change[i] -= a[i][j] * x[j];
        jacobian[i][j] = a[i][j];
      }
      jacobian[i][i] += 3 * x[i] * x[i];
    }
    shoal::solve(jacobian, change);
    for (int i = 0; i < n; ++i) x[i] += change[i];
  }
}
"""

newton = shoal.Op("newton", "(n,n),(n)->(n)", SOURCE, attributes={"steps": STEPS})


def save_solution(a: Array, b: Array, steps: int) -> tuple[Array, Array]:
    x = newton(a, b, steps=steps)
    return x, x


def implicit_jvp(a: Array, x: Array, da: Array, db: Array, steps: int) -> Array:
    """JAX transposes this for reverse mode, and differentiates it for higher orders."""
    return shoal.linalg.solve(a + jnp.diag(3 * x * x), db - jnp.sum(da * x[None], axis=1))


newton.define_derivatives(forward=save_solution, keep=[0], jvp=implicit_jvp)


@jax.vmap
def newton_in_jax(a: Array, b: Array) -> Any:
    def improve(_: int, x: Array) -> Any:
        residual = b - x**3 - jnp.sum(a * x[None], axis=1)
        return x + jnp.linalg.solve(a + jnp.diag(3 * x * x), residual)

    return jax.lax.fori_loop(0, STEPS, improve, jnp.zeros_like(b))


def problems(count: int, n: int) -> tuple[Array, Array]:
    left, right = jax.random.split(jax.random.key(0))
    a = 2 * jnp.eye(n)[None] + jax.random.uniform(left, (count, n, n), minval=-1) / n
    return a, jax.random.normal(right, (count, n))


def seconds(function: Callable[..., Array], *operands: Array) -> float:
    function(*operands).block_until_ready()
    start = time.perf_counter()
    function(*operands).block_until_ready()
    return time.perf_counter() - start


def main() -> None:
    print(shoal.check(newton, *problems(100, 6), reference=lambda a, b, steps: newton_in_jax(a, b)))
    operands = problems(2**20 if jax.default_backend() == "gpu" else 2**14, 6)
    in_jax = jax.jit(newton_in_jax)
    np.testing.assert_allclose(newton(*operands), in_jax(*operands), atol=1e-5)
    print(f"{seconds(in_jax, *operands) / seconds(newton, *operands):.1f} times as fast as in JAX")


if __name__ == "__main__":
    main()
