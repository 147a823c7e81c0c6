"""A fused function among JAX's transformations. Each must give what it gives for the plain one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import grad, jit, lax, vmap
from jax.sharding import NamedSharding, PartitionSpec

import shoal
from shoal._fuse import sums
from support.fused import assert_agree, assert_fuses, recording_plans, strictly

pytestmark = [pytest.mark.unoptimised, pytest.mark.usefixtures("jaxs_defaults")]

RNG = np.random.default_rng(0)
W, X = RNG.normal(size=(3, 3)) / 2, RNG.normal(size=(24, 3))
COLLECTIVES = "all-reduce", "all-gather", "all-to-all", "collective-permute"


def recurrence(w, x):
    def step(h, t):
        h = lax.cond(h[0] > 0, jnp.tanh, jnp.sin, w @ h + t * x)
        return h, h[1]

    h, path = lax.scan(step, x, jnp.linspace(0, 1, 20))
    return h * jnp.sum(path), jnp.argmax(h)


def batched(f):
    return lambda w, x: vmap(f, (None, 0))(w, x)[0]


def loss(f):
    return lambda w, x: jnp.sum(batched(f)(w, x) ** 2)


def in_a_scan(f):
    return lambda w, x: lax.scan(
        lambda h, _: (jax.checkpoint(batched(f))(w, h), None), x, length=2
    )[0]


def transposed_twice(f):
    def run(w, x):
        _, pull_back = jax.vjp(lambda x: batched(f)(w, x), x)
        return jax.linear_transpose(pull_back, x)((x,))

    return run


TRANSFORMATIONS = {
    "nested vmap": lambda f: (
        lambda w, x: vmap(vmap(f, (2, None)), (None, 1), 1)(jnp.dstack([w, w.T]), x.T)
    ),
    "gradient of a shared operand": lambda f: jax.value_and_grad(loss(f), (0, 1)),
    "vmap of grad": lambda f: vmap(grad(lambda w, x: f(w, x)[0][0]), (None, 0)),
    "jacfwd": lambda f: vmap(jax.jacfwd(lambda w, x: f(w, x)[0], 1), (None, 0)),
    "second order": lambda f: lambda w, x: jax.jvp(lambda w: grad(loss(f))(w, x), (w,), (w,))[1],
    "checkpoint in scan": lambda f: grad(lambda w, x: jnp.sum(in_a_scan(f)(w, x) ** 2), (0, 1)),
    "transposed twice": transposed_twice,
    "one item": lambda f: lambda w, x: f(w, x[0]),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_transformation(name):
    found, expected = (
        jit(TRANSFORMATIONS[name](f))(W, X) for f in (strictly(recurrence), recurrence)
    )
    assert_agree(found, expected, ulps=10_000, scale=1)


def test_custom_vjp_keeps_its_rule():
    @jax.custom_vjp
    def doubling(x):
        return lax.while_loop(lambda y: jnp.abs(y[0]) < 9, lambda y: 2 * y, x)

    doubling.defvjp(lambda x: (doubling(x), x), lambda x, g: (g * x,))
    found = grad(lambda x: jnp.sum(vmap(strictly(doubling))(x)))(X)
    np.testing.assert_array_equal(found, X)


def test_trees_keywords_closures_and_results_that_are_not_mapped():
    def run(fuse, scale, x, keys):
        def f(tree, *, power, label):
            y = scale * tree["x"] ** power + W[0] + jax.random.uniform(tree["key"])
            return {"y": y, "key": jax.random.fold_in(tree["key"], 1)}, scale + 1, label

        def g(x, key):
            *arrays, label = fuse(f)({"x": x, "key": key}, power=2, label="text")
            assert label == "text"
            return arrays

        first, second = vmap(g, out_axes=[0, None])(x, keys)
        return first["y"], jax.random.key_data(first["key"]), second

    arguments = 1.5, X, jax.random.split(jax.random.key(0), len(X))
    found, expected = (jit(run, static_argnums=0)(x, *arguments) for x in (shoal.fuse, lambda f: f))
    assert_agree(found, expected, ulps=4, scale=1)


def test_a_result_that_is_not_mapped_is_computed_beside_a_real_item():
    def item(w, x):
        def step(state):
            # It would never end for a zero.
            grown = lax.while_loop(lambda y: jnp.abs(y) < 9, lambda y: 2 * y, state[1])
            return state[0] + 1, grown

        return lax.while_loop(lambda state: state[0] < 3, step, (w, x))

    found, expected = (
        vmap(f, (None, 0), (None, 0))(W[0, 0], X[:, 0]) for f in (strictly(item), item)
    )
    assert_agree(found, expected)


def test_calls_outside_jit_compile_once_for_each_constant():
    fused = vmap(strictly(lambda x, sign: jnp.copysign(x, sign)), (0, None))
    with recording_plans() as plans:
        for sign in 0.0, 0.0, -0.0:
            np.testing.assert_array_equal(fused(X, sign), np.copysign(X, sign))
    assert len(plans) == 2


def test_a_shared_operands_gradient_is_summed_in_runs(monkeypatch):
    monkeypatch.setattr(sums, "_MOST_BYTES", {"cpu": 0, "gpu": 0})
    monkeypatch.setattr(sums, "_FEWEST_SUMS", {"cpu": 5, "gpu": 5})
    with recording_plans() as plans:
        found = jit(grad(loss(strictly(recurrence)), (0, 1)))(W, X[:23])
    assert_agree(found, jit(grad(loss(recurrence), (0, 1)))(W, X[:23]), ulps=10_000, scale=1)
    assert sorted(instance.count for _, instance, _ in plans) == [5, 23]


def test_memory_does_not_grow_as_the_batch_times_a_shared_operand():
    def total(w, x):
        return jnp.sum(vmap(strictly(lambda x: jnp.tanh(w @ x)))(x))

    w, x = (jax.ShapeDtypeStruct(shape, "float32") for shape in [(24, 24), (2**20, 24)])
    memory = jit(grad(total)).lower(w, x).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 3 * x.size * 4


@pytest.mark.parametrize("mode", ["Auto", "Explicit", "shard_map"])
def test_batches_shard_with_no_communication_but_a_sum(mode, monkeypatch):
    monkeypatch.setattr(sums, "_MOST_BYTES", {"cpu": 0, "gpu": 0})
    monkeypatch.setattr(sums, "_FEWEST_SUMS", {"cpu": 2, "gpu": 2})
    kind = getattr(jax.sharding.AxisType, "Auto" if mode == "Auto" else "Explicit")
    mesh = jax.make_mesh((4,), ("x",), (kind,), devices=jax.devices("cpu"))
    split = PartitionSpec("x")

    def item(w, x):
        return lax.fori_loop(0, 9, lambda _, h: jnp.sin(w @ h), x), jnp.arange(2)

    def run(f):
        function = batched(f)
        if mode == "shard_map" and f is not item:
            function = jax.shard_map(function, in_specs=(PartitionSpec(), split), out_specs=split)
        return function, grad(lambda w, x: jnp.sum(function(w, x)), (0, 1))

    expected = [jit(f)(W, X[:20]) for f in run(item)]
    with jax.set_mesh(mesh):
        x = jax.device_put(X[:20], NamedSharding(mesh, split))
        programs = [jit(f).lower(W, x).compile() for f in run(strictly(item))]
        found = [program(W, x) for program in programs]
    assert_agree(found, expected, ulps=1000, scale=1)
    assert found[0].sharding.is_equivalent_to(x.sharding, 2)
    used = [{name for name in COLLECTIVES if name in each.as_text()} for each in programs]
    assert used == [set(), {"all-reduce"}]


@pytest.mark.parametrize("reverse", [False, True])
def test_a_backward_scan_recomputes_from_the_state(reverse):
    def loss(start, rows):
        def step(x, row):
            return jnp.tanh(x * row) * jnp.cos(x) + jnp.exp(-x * x), jnp.sin(x).sum()

        return jax.lax.scan(step, start, rows, reverse=reverse)[1] @ jnp.arange(40.0)

    rng = np.random.default_rng(0)
    arguments = rng.normal(size=(9, 8)), rng.normal(size=(9, 40, 8))
    with recording_plans() as plans:
        assert_fuses(jax.grad(loss, (0, 1)), *arguments, ulps=1e4, scale=100)
    kernel = plans[-1].kernel
    memory = kernel.memory.local_bytes + kernel.memory.workspace_bytes + kernel.memory.shared_bytes
    assert memory / kernel.lanes < 4 * arguments[1][0].nbytes  # Two are an operand and a result.
