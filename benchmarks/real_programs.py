"""Times programs from several fields plain, with the switch, and as under SHOAL_FUSE=1.

Each is written as a user of its library would, and knows nothing of Shoal. They need blackjax,
diffrax, dynamax, optimistix, ott-jax, qpax and tinygp.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.spatial.transform import Rotation

import shoal
from shoal._cli.bench.command import describe_device
from shoal._cli.bench.measure import agree
from shoal._cli.bench.programs import Built, positive_definite
from shoal._cli.bench.timing import Contender, time_in_turn

TOLERANCE = 1e-4  # An iteration can take one step more or fewer.


def normal(seed: int, *shape: int) -> Array:
    return jax.random.normal(jax.random.key(seed), shape)


def tracking(batch: int) -> Built:
    """The likelihood of 50 positions, under constant velocity in three dimensions."""
    from dynamax.linear_gaussian_ssm import lgssm_filter
    from dynamax.linear_gaussian_ssm.inference import make_lgssm_params

    def likelihood(noise: Array, positions: Array) -> Any:
        model = make_lgssm_params(
            jnp.zeros(6),
            jnp.eye(6),
            jnp.eye(6) + jnp.eye(6, k=3) / 10,
            jnp.eye(6) * jnp.exp(noise[0]),
            jnp.eye(3, 6),
            jnp.eye(3) * jnp.exp(noise[1]),
        )
        return lgssm_filter(model, positions).marginal_loglik

    return likelihood, [normal(0, batch, 2) / 2, normal(1, batch, 50, 3).cumsum(1)]


def regimes(batch: int) -> Built:
    """Smooths a hidden Markov model of 6 states over 100 steps."""
    from dynamax.hidden_markov_model import hmm_smoother

    def smooth(logits: Array, values: Array) -> Any:
        likelihoods = -((values[:, None] - jnp.arange(6.0)) ** 2) / 2
        return hmm_smoother(jnp.full(6, 1 / 6), jax.nn.softmax(logits), likelihoods).smoothed_probs

    return smooth, [normal(0, batch, 6, 6), 2.5 + normal(1, batch, 100)]


def light_curves(batch: int) -> Built:
    """The gradient of a Gaussian process's likelihood, at 100 times, with a Matérn kernel."""
    import tinygp

    times = jnp.linspace(0, 10, 100)

    @jax.jit
    @jax.grad
    def slope(scales: Array, flux: Array) -> Any:
        kernel = tinygp.kernels.quasisep.Matern32(*jnp.exp(scales))
        process = tinygp.GaussianProcess(kernel, times, diag=0.1, assume_sorted=True)
        return process.log_probability(flux)

    return slope, [normal(0, batch, 2) / 4, normal(1, batch, 100)]


def chains(batch: int) -> Built:
    """Ten steps of the No-U-Turn sampler, for a logistic regression with 4 weights."""
    import blackjax

    features, labels = normal(0, 20, 4), jnp.sign(normal(1, 20))

    def density(weights: Array) -> Array:
        return jax.nn.log_sigmoid(features @ weights * labels).sum() - weights @ weights / 2

    nuts = blackjax.nuts(density, 0.2, jnp.ones(4), max_num_doublings=6)

    def sample(key: Array, start: Array) -> Any:
        def step(state: Any, key: Array) -> tuple[Any, None]:
            return nuts.step(key, state)[0], None

        return lax.scan(step, nuts.init(start), jax.random.split(key, 10))[0].position

    return sample, [jax.random.split(jax.random.key(2), batch), normal(3, batch, 4)]


def portfolios(batch: int) -> Built:
    """A quadratic program for 8 weights that are not negative, and sum to 1."""
    import qpax

    def allocate(risk: Array, returns: Array) -> Any:
        budget = jnp.ones((1, 8)), jnp.ones(1)
        return qpax.solve_qp(risk, -returns, *budget, -jnp.eye(8), jnp.zeros(8))[0]

    return allocate, [positive_definite(normal(0, batch, 8, 8)), normal(1, batch, 8)]


def regulators(batch: int) -> Built:
    """The first gain of a linear-quadratic regulator: 8 states, 2 controls, 40 steps."""

    def gain(a: Array, b: Array) -> Array:
        def step(cost: Array, _: None) -> tuple[Array, Array]:
            k = jnp.linalg.solve(jnp.eye(2) + b.T @ cost @ b, b.T @ cost @ a)
            closed = a - b @ k
            return jnp.eye(8) + k.T @ k + closed.T @ cost @ closed, k

        return lax.scan(step, jnp.eye(8), length=40)[1][-1]

    return gain, [jnp.eye(8) + normal(0, batch, 8, 8) / 20, normal(1, batch, 8, 2)]


def arms(batch: int) -> Built:
    """The inverse kinematics of an arm with 6 joints, by damped least squares."""
    axes, link = np.eye(3)[[2, 1, 1, 0, 1, 0]], jnp.array([0.3, 0, 0.1])
    rest = jnp.array([0.1, -0.6, 1.1, 0.3, 0.8, 0.2])

    def hand(angles: Array) -> tuple[Array, Rotation]:
        position, rotation = jnp.zeros(3), Rotation.identity(dtype=float)
        for angle, axis in zip(angles, axes, strict=True):
            rotation *= Rotation.from_rotvec(angle * axis)
            position += rotation.apply(link)
        return position, rotation

    def reach(offsets: Array) -> Any:
        goal, heading = hand(rest + offsets)

        def step(_: int, angles: Array) -> Any:
            def miss(angles: Array) -> Array:
                position, rotation = hand(angles)
                return jnp.concatenate([position - goal, (heading.inv() * rotation).as_quat()[:3]])

            slope = jax.jacfwd(miss)(angles)
            damped = slope.T @ slope + jnp.eye(6) / 1000
            return angles - jnp.linalg.solve(damped, slope.T @ miss(angles))

        return lax.fori_loop(0, 10, step, rest)

    return reach, [normal(0, batch, 6) / 8]


def qutrits(batch: int) -> Built:
    """The populations of a driven, decaying qutrit, from the Lindblad equation."""
    import diffrax

    lower = jnp.diag(jnp.sqrt(jnp.array([1, 2], complex)), 1)
    number = lower.T @ lower

    def change(t: Any, parts: Array, pulse: Array) -> Array:
        rho = lax.complex(*parts)
        h = pulse[0] * number + (2 + pulse[1]) * jnp.sin(t) * (lower + lower.T)
        loss = lower @ rho @ lower.T - (number @ rho + rho @ number) / 2
        rate = -1j * (h @ rho - rho @ h) + loss / 10
        return jnp.stack([rate.real, rate.imag])

    def evolve(pulse: Array) -> Any:
        start, control = jnp.zeros((2, 3, 3)).at[0, 0, 0].set(1), diffrax.PIDController(1e-7, 1e-7)
        term, solver = diffrax.ODETerm(change), diffrax.Tsit5()
        end = diffrax.diffeqsolve(
            term, solver, 0, 3, 0.01, start, pulse, stepsize_controller=control
        )
        return jnp.diag(end.ys[0, 0])

    return evolve, [normal(0, batch, 2) / 2]


def matchings(batch: int) -> Built:
    """The cost of entropic optimal transport between two clouds of 12 points."""
    from ott.geometry.pointcloud import PointCloud
    from ott.solvers import linear

    def cost(x: Array, y: Array) -> Any:
        return linear.solve(PointCloud(x, y, epsilon=0.5)).reg_ot_cost

    return cost, [normal(0, batch, 12, 2), normal(1, batch, 12, 2)]


def plasticity(batch: int) -> Built:
    """Von Mises stress with saturating hardening, by return mapping over 20 steps of strain."""
    import optimistix

    def strength(history: Array) -> Array:
        return 2 - jnp.exp(-10 * history)

    def excess(slip: Array, given: tuple[Array, Array]) -> Array:
        return given[0] - 300 * slip - strength(given[1] + slip)

    def step(state: tuple[Array, Array], strain: Array) -> tuple[tuple[Array, Array], None]:
        stress, history = state
        trial = stress + 100 * (strain + strain.T - 2 / 3 * jnp.trace(strain) * jnp.eye(3))
        size = jnp.sqrt(1.5 * jnp.sum(trial**2))

        def flow() -> Any:
            newton: Any = optimistix.Newton(1e-9, 1e-9)
            return optimistix.root_find(excess, newton, jnp.zeros(()), (size, history)).value

        slip = lax.cond(size > strength(history), flow, lambda: jnp.zeros(()))
        return (trial * (1 - 300 * slip / size), history + slip), None

    def load(strains: Array) -> Array:
        return lax.scan(step, (jnp.zeros((3, 3)), jnp.zeros(())), strains)[0][0]

    return load, [normal(0, batch, 20, 3, 3) / 1000]


PROGRAMS: list[Callable[[int], Built]] = [
    *(tracking, regimes, light_curves, chains, portfolios),
    *(regulators, arms, qutrits, matchings, plasticity),
]


def race(build: Callable[[int], Built], batch: int) -> float:
    """Prints a row, and returns the gain from fusing."""
    function, arguments = build(batch)
    contenders = {}
    for name in "JAX", "switch", "fused":
        with shoal.accelerated(name != "JAX", fuse=name == "fused"):
            compiled = jax.jit(jax.vmap(function)).lower(*arguments).compile()
        contenders[name] = Contender(partial(compiled, *arguments))
    expected, *others = ([np.asarray(each.call())] for each in contenders.values())
    assert all(agree(found, expected, TOLERANCE) for found in others), build.__name__
    plain, switched, fused = time_in_turn(contenders, 3).values()
    gains = f"switch {plain / switched:5.1f}x, fused {plain / fused:5.1f}x"
    print(f"{build.__name__:13}JAX {plain * 1e3:8.1f} ms, {gains}", flush=True)
    return plain / fused


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the programs to run, if not all")
    names = parser.parse_args().names
    jax.config.update("jax_enable_x64", True)
    batch = 8192 if jax.default_backend() == "gpu" else 512
    print(f"{describe_device()}, JAX {jax.__version__}, float64, batch {batch}")
    gains = [race(each, batch) for each in PROGRAMS if each.__name__ in names or not names]
    print(f"Geometric mean: {statistics.geometric_mean(gains):.1f}x")


if __name__ == "__main__":
    main()
