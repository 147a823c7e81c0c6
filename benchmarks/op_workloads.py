"""Seven typical operations, each as a `shoal.Op` and in plain JAX. Their C++ is in kernels/."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import shoal
from shoal.kernels import Cpp

KERNELS = Path(__file__).parent / "kernels"


class Workload(NamedTuple):
    operands: Sequence[Any]
    with_op: Callable[..., Any]
    in_jax: Mapping[str, Callable[..., Any]]
    """The usual ways to write it. The fastest is the peer."""
    tolerance: float = 1e-4
    donates: bool = False
    """Whether the result replaces the first operand."""


def uniform(seed: int, shape: Sequence[int], low: float = -1, high: float = 1) -> Any:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def kepler(count: int) -> Workload:
    tolerance = 2e-6
    kernel = Cpp(KERNELS / "kepler.h", simd=True)
    op = shoal.Op("kepler", "(),()->()", kernel, attributes={"tolerance": tolerance})

    def step(mean: Array, e: Array, angle: Array) -> Array:
        return angle - (angle - e * jnp.sin(angle) - mean) / (1 - e * jnp.cos(angle))

    def until_converged(mean: Array, e: Array) -> Array:
        def is_far(angle: Array) -> Array:
            return jnp.abs(angle - e * jnp.sin(angle) - mean) > tolerance

        return lax.while_loop(is_far, partial(step, mean, e), mean + e * jnp.sin(mean))

    def unrolled(mean: Array, e: Array) -> Array:
        """Five steps are the fewest that serve all these orbits."""
        start = mean + e * jnp.sin(mean)
        angle: Array = lax.fori_loop(0, 5, lambda _, x: step(mean, e, x), start, unroll=True)
        return angle

    operands = uniform(0, [count], -np.pi, np.pi), uniform(1, [count], 0, 0.9)
    return Workload(operands, op, {"while": jax.vmap(until_converged), "unrolled": unrolled})


def selective_scan(batch: int, channels: int, length: int, states: int = 16) -> Workload:
    source, given = KERNELS / "selective_scan.h", "(t),(t),(n),(t,n),(t,n)"
    op = shoal.Op("scan", f"{given}->(t)", Cpp(source, lanes=states, scratch="(n)"))
    kernel = Cpp(source, lanes=states, scratch="(n),(n),(t,n)")
    backward = shoal.Op("scan_backward", f"{given},(t)->{given}", kernel, sums=[3, 4])
    op.define_derivatives(backward=backward)

    def sequential(x: Array, dt: Array, a: Array, b: Array, c: Array) -> Array:
        def step(h: Array, inputs: Sequence[Array]) -> tuple[Array, Array]:
            x, dt, b, c = inputs
            h = jnp.exp(dt * a) * h + dt * x * b
            return h, jnp.sum(c * h)

        return lax.scan(step, jnp.zeros_like(a), (x, dt, b, c))[1]

    def associative(x: Array, dt: Array, a: Array, b: Array, c: Array) -> Array:
        def compose(first: Sequence[Array], second: Sequence[Array]) -> Sequence[Array]:
            return first[0] * second[0], second[0] * first[1] + second[1]

        maps = jnp.exp(dt[:, None] * a[None]), (dt * x)[:, None] * b
        return jnp.sum(c * lax.associative_scan(compose, maps)[1], axis=1)

    def with_gradient(channel: Callable[..., Array]) -> Callable[..., Any]:
        layer = jax.vmap(jax.vmap(channel, (0, 0, 0, None, None)), (0, 0, None, 0, 0))
        return jax.value_and_grad(lambda *x: jnp.sum(layer(*x) ** 2), range(5))

    operands = (
        uniform(0, [batch, channels, length]),
        uniform(1, [batch, channels, length], 0.01, 0.2),
        uniform(2, [channels, states], -4, -0.5),
        *uniform(3, [2, batch, length, states]),
    )
    forms = {"scan": with_gradient(sequential), "associative": with_gradient(associative)}
    return Workload(operands, with_gradient(op), forms)


def deposit(particles: int, cells: int) -> Workload:
    kernel = Cpp(KERNELS / "deposit.h", lanes=4)
    op = shoal.Op("deposit", "(3),()->(g,g,g)", kernel, attributes={"g": cells}, sums=[0])

    def stencil(position: Array, mass: Array) -> tuple[Array, Array]:
        nearest = jnp.floor(position + 0.5)
        offset = position - nearest
        weights = [(0.5 - offset) ** 2 / 2, 0.75 - offset**2, (0.5 + offset) ** 2 / 2]
        places = (
            nearest.astype(jnp.int32)[:, None] + jnp.arange(-1, 2, dtype=jnp.int32)[None]
        ) % cells
        (i, j, k), (u, v, w) = (
            jnp.meshgrid(*x, indexing="ij") for x in (places, jnp.stack(weights, axis=1))
        )
        return (i * cells + j) * cells + k, mass * u * v * w

    def scatter(positions: Array, masses: Array) -> Array:
        places, terms = jax.vmap(stencil)(positions, masses)
        return jnp.zeros(cells**3, terms.dtype).at[places].add(terms).reshape([cells] * 3)

    operands = uniform(0, [particles, 3], 0, cells), uniform(1, [particles], 0.5, 1)
    return Workload(operands, op, {"scatter": scatter})


def neighbour_list(side: int) -> Workload:
    """Atoms near the points of a cubic lattice, each with the 26 around it."""
    source, given = KERNELS / "neighbours.h", "(3),(m,3),int32(k)"
    op = shoal.Op("energy", f"{given}->()", source)
    backward = shoal.Op("energy_backward", f"{given},()->(3),(m,3)", source, sums=[1])
    op.define_derivatives(backward=backward)

    def gather(own: Array, positions: Array, neighbours: Array) -> Array:
        s = 1 / jnp.sum((own[:, None] - positions[neighbours]) ** 2, axis=-1)
        return jnp.sum(2 * s**3 * (s**3 - 1), axis=-1)

    def with_gradient(shares: Callable[..., Array]) -> Callable[..., Any]:
        return jax.value_and_grad(lambda x, neighbours: shares(x, x, neighbours).sum())

    points = np.indices([side] * 3).reshape(3, -1).T
    steps = np.array([x for x in np.ndindex(3, 3, 3) if x != (1, 1, 1)]) - 1
    neighbours = (points[:, None] + steps) % side @ [side**2, side, 1]
    positions = 1.1 * points.astype(np.float32) + uniform(0, points.shape, -0.05, 0.05)
    operands = positions, neighbours.astype(np.int32)
    return Workload(operands, with_gradient(op), {"gather": with_gradient(gather)})


def return_mapping(count: int) -> Workload:
    shear, bulk, limit = 80.0, 160.0, 20.0
    kernel = Cpp(KERNELS / "return_mapping.h", simd=True)
    attributes = {"shear": shear, "bulk": bulk, "limit": limit}
    op = shoal.Op("return_mapping", "(3,3)->(3,3)", kernel, attributes=attributes)

    def with_eigh(b: Array) -> Array:
        values, axes = jnp.linalg.eigh(b)
        strain = jnp.log(values) / 2
        deviation = strain - strain.mean()
        stiffness = jnp.minimum(2 * shear, limit / jnp.linalg.norm(deviation))
        principal = 3 * bulk * strain.mean() + stiffness * deviation
        return jnp.sum(axes[:, None] * axes[None] * principal[None, None], axis=-1)

    gradient = np.eye(3, dtype=np.float32) + uniform(0, [count, 3, 3], -0.2, 0.2)
    return Workload([gradient @ gradient.mT], op, {"eigh": jax.vmap(with_eigh)})


def softmax(rows: int, length: int) -> Workload:
    source = KERNELS / "softmax.h"
    on_cpu = Cpp(source, platforms="cpu", simd=True, scratch="float32(n)")
    op = shoal.Op("softmax", "(n)->(n)", on_cpu, Cpp(source, lanes=512), dtypes=["bfloat16"])

    def in_jax(x: Array) -> Array:
        return jax.nn.softmax(x.astype(jnp.float32)).astype(x.dtype)

    x = uniform(0, [rows, length], -8, 8).astype(jnp.bfloat16)
    return Workload([x], op, {"softmax": in_jax}, tolerance=1e-2)


def cache_update(heads: int, rows: int, width: int = 128) -> Workload:
    """Each head has its own length so far, and gets one more row."""
    kernel = Cpp(KERNELS / "append.h", lanes=32)
    op = shoal.Op("append", "(r,n),int32(),(n)->(r,n)", kernel, in_place={0: 0})
    forms = {
        "scatter": lambda cache, at, row: cache.at[jnp.arange(heads), at].set(row),
        "slice": jax.vmap(
            lambda cache, at, row: lax.dynamic_update_index_in_dim(cache, row, at, 0)
        ),
    }
    lengths = np.random.default_rng(0).integers(0, rows, heads, np.int32)
    operands = np.zeros((heads, rows, width), np.float32), lengths, uniform(1, [heads, width])
    return Workload(operands, op, forms, donates=True)


# By name: what makes it, and its sizes for a CPU and for a GPU.
WORKLOADS: dict[str, tuple[Callable[..., Workload], Sequence[int], Sequence[int]]] = {
    "kepler": (kepler, [2**20], [2**24]),
    "selective_scan": (selective_scan, [2, 128, 512], [8, 1024, 512]),
    "deposit": (deposit, [2**18, 64], [2**22, 128]),
    "neighbour_list": (neighbour_list, [40], [100]),
    "return_mapping": (return_mapping, [2**16], [2**20]),
    "softmax": (softmax, [256, 8192], [16384, 8192]),
    "cache_update": (cache_update, [4096, 64], [2**17, 32]),
}
