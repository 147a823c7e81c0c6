"""Libraries' own code, and users' C++, inside a fused function."""

from functools import partial

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optimistix
import pytest
from jax import lax
from numpyro import distributions

import shoal
from support.fused import assert_agree, assert_fuses, on_every_scope, strictly, with_lanes

pytestmark = [pytest.mark.unoptimised, pytest.mark.usefixtures("jaxs_defaults")]

RATES = np.linspace(0.5, 3, 9)


def decay(rate, solver=None, **options):
    term = diffrax.ODETerm(lambda t, y, _: -rate * y * y[::-1] + jnp.sin(t))
    controller = diffrax.PIDController(rtol=1e-6, atol=1e-8)
    solver, start = solver or diffrax.Bosh3(), jnp.array([1.0, 2.0])
    return diffrax.diffeqsolve(
        term, solver, 0, 1, 0.1, start, stepsize_controller=controller, **options
    )


def test_diffrax_saves_points_and_raises_its_own_error():
    def solve(rate):
        solution = decay(
            rate,
            diffrax.Kvaerno3(),
            saveat=diffrax.SaveAt(ts=jnp.linspace(0, 1, 12)),
            max_steps=500,
        )
        return solution.ys, solution.stats["num_steps"]

    fused = jax.jit(jax.vmap(strictly(solve)))
    assert_agree(fused(RATES), jax.jit(jax.vmap(solve))(RATES), ulps=1e6, scale=1)
    with pytest.raises(Exception, match="maximum number of solver steps"):
        jax.block_until_ready(fused(np.where(RATES[5] == RATES, np.nan, RATES)))


def test_gradient_through_diffraxs_checkpointed_loop():
    def gradient(fuse):
        solve = fuse(lambda rate: decay(rate, max_steps=128, throw=False).ys[0, 0])
        return jax.jit(jax.grad(lambda rates: jnp.sum(jax.vmap(solve)(rates))))(RATES)

    assert_agree(gradient(strictly), gradient(lambda f: f), ulps=1e6)


def test_optimistixs_solvers():
    def solve(rate):
        def residual(y, _):
            return jnp.array([y[0] ** 3 + y[1] - rate, y[1] - y[0] / 2])

        start, solver = jnp.ones(2), {"rtol": 1e-9, "atol": 1e-9}
        return [
            optimistix.root_find(residual, optimistix.Newton(**solver), start).value,
            optimistix.least_squares(
                residual, optimistix.LevenbergMarquardt(**solver), start
            ).value,
            optimistix.minimise(
                lambda *x: jnp.sum(residual(*x) ** 2), optimistix.BFGS(**solver), start
            ).value,
        ]

    assert_fuses(solve, RATES, ulps=1e8)


def test_numpyros_log_densities():
    def log_density(x):
        covariance = jnp.eye(3) * x + 0.2
        return (
            distributions.MultivariateNormal(jnp.zeros(3), covariance).log_prob(jnp.arange(3.0))
            + distributions.StudentT(x + 2, 1, 2).log_prob(x)
            + distributions.Categorical(logits=covariance[0]).log_prob(1)
        )

    assert_fuses(jax.value_and_grad(log_density), RATES, ulps=1000, scale=1)


COLLATZ = """
inline int next(int n) { return n % 2 ? 3 * n + 1 : n / 2; }
void count_steps(int n, int& count, const char* label) {
  for (count = label[1]; n != 1; ++count) n = next(n);
}"""
PRODUCT = (
    "template <class T> void product(const T (&a)[2][2], T& b, T c) { b = a[0][1] * a[1][0] + c; }"
)


@on_every_scope
def test_cpp_operations_are_inlined_and_run_only_for_their_own_items(lanes):
    steps = shoal.Op(
        "count_steps", "()->()", COLLATZ, dtypes=["int32"], attributes={"label": '\\"'}
    )
    product = shoal.Op("product", "(2,2)->()", PRODUCT, attributes={"c": 0.5})

    def item(n):
        # It would never end for 0.
        count = lax.cond(n > 0, steps, lambda n: n, n)
        return count, product(jnp.arange(12.0).reshape(3, 2, 2) * n)

    n = np.array([6, 0, 27, 1, 0], "int32")
    with with_lanes(lanes):
        counts, products = jax.vmap(strictly(item))(n)
    np.testing.assert_array_equal(counts, np.array([8, 0, 111, 0, 0]) + ord('"') * (n > 0))
    np.testing.assert_array_equal(products, np.outer(n * n, [2, 30, 90]) + 0.5)


def test_sources_that_could_capture_each_others_calls_are_not_inlined():
    def make(name, helper):
        return shoal.Op(
            name, "()->()", f"{helper} void {name}(double x, double& y) {{ y = h(x); }}"
        )

    first = make("first", "inline double h(double x) { return x; }")
    second = make("second", "template <class T> T h(T x) { return -x; }")
    with pytest.raises(NotImplementedError, match="both have the name h"):
        jax.jit(strictly(lambda x: first(x) + second(x))).lower(1.0)


def test_a_solver_runs_only_in_the_branch_that_needs_it():
    def function(a, b, rows):
        def step(carry, row):
            a, x = carry
            inverse = jnp.linalg.inv(a + 30 * jnp.eye(9))
            a = a.at[0].add(row)  # This overwrites what the solver was made from.
            repeat = partial(lax.fori_loop, 0, 20, lambda _, y: inverse @ y + row)
            return (a, lax.cond(row[0] > 0, repeat, jnp.cos, x)), None

        return lax.scan(step, (a, b), rows)[0]

    rng = np.random.default_rng(0)
    arguments = [rng.normal(size=(13, *x)) for x in [(9, 9), (9,), (12, 9)]]
    assert_fuses(function, *arguments, ulps=1e4, scale=1)
