"""Whole programs that know nothing of Shoal, to be timed plain, with the switch, and fused.

Each builder returns a function of one item, and a batch of its arguments. It imports its library
itself, since Shoal does not depend on them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import Array

Built = tuple[Callable[..., Any], list[Array]]


@dataclass(frozen=True)
class Program:
    build: Callable[[int, int, str], Built]
    """Takes the batch, n and the type."""
    n: int
    dtype: str
    tolerance: float
    """How far rounding may move a result. An iteration can take one step more or fewer."""
    batches: tuple[int, int] = (512, 16_384)
    """The usual ones on a CPU and on a GPU."""
    most_for_jax_on_gpu: int | None = None
    """For a program that JAX runs one item at a time."""

    def count_for_jax(self, batch: int) -> int:
        most = None if jax.default_backend() == "cpu" else self.most_for_jax_on_gpu
        return min(batch, most or batch)


def _ensemble(
    change: Callable[..., Array],
    solver: str,
    start: list[float],
    rates: list[float],
    end: float,
    batch: int,
    dtype: str,
    **tolerances: float,
) -> Built:
    """An ODE by diffrax with adaptive steps, whose parameters vary by 10% over the batch."""
    import diffrax

    def integrate(own: Array) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(change),
            getattr(diffrax, solver)(),
            t0=0,
            t1=end,
            dt0=1e-3,
            y0=jnp.array(start, dtype),
            args=own,
            stepsize_controller=diffrax.PIDController(tolerances["rtol"], tolerances["atol"]),
        ).ys

    scales = jax.random.uniform(jax.random.key(0), (batch, len(rates)), dtype, 0.9, 1.1)
    return integrate, [scales * jnp.array([rates], dtype)]


def _lorenz(batch: int, _: int, dtype: str) -> Built:
    def change(_: Any, u: Array, p: Array) -> Array:
        x, y, z = u
        return jnp.stack([p[0] * (y - x), x * (p[1] - z) - y, x * y - p[2] * z])

    return _ensemble(
        change, "Tsit5", [1, 1, 1], [10, 28, 8 / 3], 1, batch, dtype, rtol=1e-8, atol=1e-8
    )


def _robertson(batch: int, _: int, dtype: str) -> Built:
    def change(_: Any, u: Array, k: Array) -> Array:
        decay, pairing, exchange = k[0] * u[0], k[1] * u[1] ** 2, k[2] * u[1] * u[2]
        return jnp.stack([exchange - decay, decay - exchange - pairing, pairing])

    return _ensemble(
        change, "Kvaerno5", [1, 0, 0], [0.04, 3e7, 1e4], 100, batch, dtype, rtol=1e-6, atol=1e-9
    )


def _stiff_ode(batch: int, n: int, dtype: str) -> Built:
    """A reaction and diffusion in n cells, by diffrax's Kvaerno5 with adaptive steps."""
    import diffrax

    def change(_: Any, u: Array, rates: Array) -> Array:
        padded = jnp.pad(u, 1)
        return rates[0] * n**2 * (padded[:-2] - 2 * u + padded[2:]) + rates[1] * u * (1 - u)

    def integrate(rates: Array) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(change),
            diffrax.Kvaerno5(),
            t0=0,
            t1=1,
            dt0=1e-3,
            y0=jnp.full(n, 0.5, dtype),
            args=rates,
            stepsize_controller=diffrax.PIDController(rtol=1e-6, atol=1e-8),
        ).ys

    scales = jax.random.uniform(jax.random.key(0), (batch, 2), dtype, 0.5, 1.5)
    return integrate, [scales * jnp.array([[1, 20]], dtype)]


def _curve_fit(batch: int, n: int, dtype: str) -> Built:
    """Two peaks on a sloping line, by optimistix's Levenberg-Marquardt on the normal equations."""
    import lineax
    import optimistix

    x = jnp.linspace(0, 1, 32, dtype=dtype)
    guess = jnp.array([0.2, 0.1, 1.0, 0.3, 0.1, 0.7, 0.7, 0.1], dtype)

    def model(p: Array) -> Array:
        peaks = (p[i] / (1 + ((x - p[i + 1]) / p[i + 2]) ** 2) for i in (2, 5))
        return sum(peaks, p[0] + p[1] * x)

    def fit(samples: Array) -> Any:
        solver: Any = optimistix.LevenbergMarquardt(
            rtol=1e-3, atol=1e-3, linear_solver=lineax.Normal(lineax.Cholesky())
        )
        return optimistix.least_squares(
            lambda p, _: model(p) - samples, solver, guess, max_steps=32, throw=False
        ).value

    scales = jax.random.uniform(jax.random.key(0), (batch, n), dtype, 0.9, 1.1)
    return fit, [jax.vmap(model)(guess[None] * scales)]


def _normal_density(batch: int, n: int, dtype: str) -> Built:
    """NumPyro's multivariate normal: `log_prob`, and its gradient in the mean and covariance."""
    from numpyro.distributions import MultivariateNormal

    def log_prob(mean: Array, covariance: Array, value: Array) -> Any:
        return MultivariateNormal(mean, covariance, validate_args=False).log_prob(value)

    left, right = jax.random.split(jax.random.key(0))
    mean, value = jax.random.normal(left, (2, batch, n), dtype)
    covariance = positive_definite(jax.random.normal(right, (batch, n, n), dtype))
    return jax.value_and_grad(log_prob, (0, 1)), [mean, covariance, value]


def _kalman_filter(batch: int, n: int, dtype: str) -> Built:
    """The likelihood of 20 observations of n / 2 values: its gradient in the model's matrices."""

    def log_likelihood(dynamics: Array, sensor: Array, observations: Array) -> Array:
        def step(state: tuple[Array, Array], observed: Array) -> tuple[tuple[Array, Array], Array]:
            mean = dynamics @ state[0]
            covariance = dynamics @ state[1] @ dynamics.T + jnp.eye(n, dtype=dtype) / 10
            innovation, cross = observed - sensor @ mean, sensor @ covariance
            factor = jnp.linalg.cholesky(cross @ sensor.T + jnp.eye(n // 2, dtype=dtype))
            gain = jax.scipy.linalg.cho_solve((factor, True), cross).T
            whitened = jax.scipy.linalg.solve_triangular(factor, innovation, lower=True)
            term = -whitened @ whitened / 2 - jnp.sum(jnp.log(jnp.diag(factor)))
            return (mean + gain @ innovation, covariance - gain @ cross), term

        start = jnp.zeros(n, dtype), jnp.eye(n, dtype=dtype)
        return jnp.sum(jax.lax.scan(step, start, observations)[1])

    keys = jax.random.split(jax.random.key(0), 3)
    return jax.grad(log_likelihood, (0, 1)), [
        jax.random.normal(keys[0], (batch, n, n), dtype) * 0.7 / n**0.5,
        jax.random.normal(keys[1], (batch, n // 2, n), dtype) / n**0.5,
        jax.random.normal(keys[2], (batch, 20, n // 2), dtype),
    ]


def _gate_fidelity(batch: int, n: int, dtype: str) -> Built:
    """Ten pulses of four controls drive n levels: the gradient of the fidelity to a target gate."""
    keys = jax.random.split(jax.random.key(0), 3)
    noise = jax.random.normal(keys[0], (5, n, n), dtype) / n**0.5
    drift, *controls = noise + noise.mT.conj()
    target = jnp.linalg.qr(jax.random.normal(keys[1], (n, n), dtype))[0]

    def fidelity(pulses: Array) -> Array:
        def step(gate: Array, pulse: Array) -> tuple[Array, None]:
            hamiltonian = drift + sum(
                x * h for x, h in zip(pulse.astype(dtype), controls, strict=True)
            )
            turn = jax.scipy.linalg.expm(-0.25j * hamiltonian)
            return jnp.matmul(turn, gate, precision="highest"), None

        overlap = (
            jnp.sum(target.conj() * jax.lax.scan(step, jnp.eye(n, dtype=dtype), pulses)[0]) / n
        )
        return overlap.real**2 + overlap.imag**2

    pulses = jax.random.normal(keys[2], (batch, 10, 4), jnp.finfo(dtype).dtype)
    return jax.grad(fidelity), [pulses]


def _grating_modes(batch: int, n: int, dtype: str) -> Built:
    """A lossy grating in n harmonics, swept over wavelength and angle: its modes' mean decay."""
    orders = jnp.arange(n, dtype=jnp.finfo(dtype).dtype) - n // 2
    apart = orders[:, None] - orders[None]
    permittivity = jnp.eye(n, dtype=dtype) + (2.2 + 0.4j) * jnp.sinc(0.4 * apart).astype(dtype)

    def decay(wavelength: Array, sine: Array) -> Array:
        along = (sine + orders * wavelength).astype(dtype)
        squares, modes = jnp.linalg.eig(jnp.diag(along**2) - permittivity)
        shares = jnp.abs(modes[n // 2]) ** 2
        return jnp.sum(shares * jnp.sqrt(squares).real) / jnp.sum(shares)

    wavelengths, sines = jax.random.uniform(jax.random.key(0), (2, batch), orders.dtype, 0.2, 0.7)
    return decay, [wavelengths, sines]


def positive_definite(a: Array) -> Array:
    """Well-conditioned matrices, from normal random ones."""
    n = a.shape[-1]
    gram = jnp.matmul(a, jnp.conj(a.mT), precision="highest")
    return gram / n + jnp.eye(n, dtype=a.dtype)[None]


PROGRAMS = {
    "stiff_ode": Program(_stiff_ode, n=20, dtype="float64", tolerance=1e-6),
    "curve_fit": Program(_curve_fit, n=8, dtype="float32", tolerance=1e-3),
    "normal_density": Program(_normal_density, n=16, dtype="float32", tolerance=1e-4),
    # On a GPU, the program's own products round to TF32.
    "kalman_filter": Program(_kalman_filter, n=12, dtype="float32", tolerance=1e-2),
    "lorenz": Program(_lorenz, n=3, dtype="float64", tolerance=1e-6, batches=(4096, 262_144)),
    "robertson": Program(_robertson, n=3, dtype="float64", tolerance=1e-5, batches=(512, 65_536)),
    "small_stiff_ode": Program(_stiff_ode, n=8, dtype="float64", tolerance=1e-6),
    "small_kalman_filter": Program(_kalman_filter, n=4, dtype="float32", tolerance=1e-2),
    "gate_fidelity": Program(_gate_fidelity, n=8, dtype="complex64", tolerance=1e-3),
    "grating_modes": Program(
        _grating_modes, n=18, dtype="complex128", tolerance=1e-8, most_for_jax_on_gpu=64
    ),
}
