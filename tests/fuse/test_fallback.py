"""What `shoal.fuse` leaves to JAX, how it says so, and what it must survive."""

import inspect
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import jit, lax, vmap

import shoal
from shoal._codegen import host_compiler
from shoal._fuse import lowering
from support.fused import (
    assert_agree,
    assert_fuses,
    on_every_scope,
    plan_for_gpu,
    strictly,
    with_lanes,
)

pytestmark = [pytest.mark.unoptimised, pytest.mark.usefixtures("jaxs_defaults")]

X = np.random.default_rng(0).normal(size=(6, 4))


@jax.custom_batching.custom_vmap
def centred(x):
    return x


@centred.def_vmap
def _(_size, _mapped, x):
    return x - x.mean(0), True


def on_the_host(x):
    return jax.pure_callback(np.cos, x, x, vmap_method="expand_dims")


def long_text(x):
    def block(y):
        for i in range(40):
            y = y * y + i
        return y

    for _ in range(30):
        block = jit(lambda y, inner=block: inner(inner(y)))
    return block(x)


UNFUSED = {
    "fft": lambda x: jnp.fft.fft(x),
    "custom_vmap": centred,
    "host callback that is not in a branch": on_the_host,
    "effects": lambda x: x - lax.pmean(x, "items"),
    "rng_bit_generator": lambda x: jax.random.uniform(jax.random.key(x[0].astype(int), impl="rbg")),
    "type": lambda x: x.astype(jnp.float8_e5m2).astype(x.dtype),
    "as large as 70 x 70": lambda x: jnp.linalg.cholesky(jnp.eye(70) * x[0] ** 2)[0],
    "cholesky, since the kernels are for sizes 1 to 256": lambda x: jnp.linalg.cholesky(
        jnp.eye(257) * x[0] ** 2
    )[0],
    "needs 8 MiB": lambda x: jnp.zeros(2**20).at[x.astype(int)].add(1)[x.astype(int)],
}


@pytest.mark.parametrize("reason", UNFUSED)
def test_what_cannot_be_fused_is_plain_jax(reason, monkeypatch):
    monkeypatch.setattr(host_compiler, "load", None)  # It is decided before any compiling.
    function = UNFUSED[reason]
    fused, strict, plain = (
        vmap(f, axis_name="items") for f in (shoal.fuse(function), strictly(function), function)
    )
    assert_agree(jit(fused)(X), jit(plain)(X))
    assert not shoal.explain(fused, X)[0].taken
    with pytest.raises(NotImplementedError, match=f"shoal.fuse cannot fuse .*{reason}"):
        jit(strict).lower(X)


LOSERS = {
    "few large items": (2, lambda x: jnp.tanh(jnp.outer(jnp.arange(9999.0), x)).sum(0)),
    "a large product": (2000, lambda x: np.eye(256) @ jnp.resize(x, 256)),
    "shared work": (2000, lambda x: x * jnp.linalg.det(jnp.eye(24) * 2)),
}


@pytest.mark.as_measured
@pytest.mark.parametrize("name", LOSERS)
def test_what_would_lose_is_fused_only_if_asked(name):
    count, function = LOSERS[name]
    x = np.resize(X, (count, 4))
    assert "JAX is about as fast" in shoal.explain(vmap(shoal.fuse(function)), x)[0].reason
    assert plan_for_gpu(vmap(strictly(function)), x)[0].results == [0]


def test_the_error_names_the_users_line():
    def reduced(x):
        return lax.linalg.hessenberg(x.reshape(2, 2))

    line = inspect.getsourcelines(reduced)[1] + 1
    with pytest.raises(
        NotImplementedError, match=rf"reduced: it uses hessenberg, at .*fallback.py:{line}\b"
    ):
        jit(vmap(strictly(reduced))).lower(X)


def test_code_that_is_too_long_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(host_compiler, "load", None)
    monkeypatch.setattr("shoal._fuse.compiler.read._MOST_OPERATIONS", 2000)
    with pytest.raises(NotImplementedError, match="more than 2000 operations"):
        jit(vmap(strictly(long_text))).lower(X)


def test_the_fallbacks_gradient_is_jaxs_own():
    def total(f, w):
        return jnp.sum(vmap(f, (None, 0))(w, X))

    def item(w, x):
        return lax.fori_loop(0, 3, lambda _, y: y + jnp.abs(jnp.fft.fft(w @ y)).sum(), x)

    fused, plain = (jit(jax.value_and_grad(partial(total, f))) for f in (shoal.fuse(item), item))
    assert_agree(fused(X), plain(X), ulps=100)
    assert [each.lower(X).as_text().count("stablehlo.while") for each in (fused, plain)] == [2, 2]
    assert "fft" in shoal.explain(jax.grad(partial(total, shoal.fuse(item))), X)[0].reason


def test_a_function_that_needs_a_shared_arrays_value_is_plain_jax():
    def item(x, mask):
        return x[mask]

    mask = np.array([True, False, True, False])
    np.testing.assert_array_equal(vmap(shoal.fuse(item), (0, None))(X, mask), X[:, mask])
    with pytest.raises(NotImplementedError, match="needs an array's value"):
        vmap(strictly(item), (0, None))(X, mask)


def test_an_effect_in_a_derivative_rule_is_not_lost():
    seen = []
    watched = jax.custom_vjp(lambda x: x)
    watched.defvjp(lambda x: (x, None), lambda _, g: (jax.debug.callback(seen.append, g) or g,))
    jit(jax.grad(lambda x: jnp.sum(vmap(shoal.fuse(watched))(x))))(X).block_until_ready()
    jax.effects_barrier()
    assert len(seen) == len(X)


def test_what_is_not_needed_need_not_be_supported():
    fused = vmap(strictly(lambda x: (x + 1, jnp.fft.fft(x))))
    assert plan_for_gpu(lambda x: fused(x)[0], X)[0].results == [0]


def test_an_exported_program_and_an_empty_batch_are_plain_jax():
    fused = jit(vmap(strictly(jnp.cumsum)))
    exported = jax.export.export(fused)(
        jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 4"), "f8")
    )
    assert "shoal" not in exported.mlir_module().partition("#loc")[0]
    np.testing.assert_allclose(exported.call(X), X.cumsum(1))
    assert fused(X[:0]).shape == (0, 4)


def test_with_no_compiler_there_is_one_warning(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    lowering._warn_once.cache_clear()
    with jax.default_device(jax.devices("cpu")[0]), pytest.warns(RuntimeWarning) as warned:
        found = [vmap(shoal.fuse(f))(X) for f in (jnp.sum, jnp.max)]
    np.testing.assert_allclose(found, [X.sum(1), X.max(1)])
    assert ["no-such-compiler" in str(x.message) for x in warned] == [True]


def test_a_compiler_that_fails_gives_a_warning(monkeypatch):
    monkeypatch.setenv("CXX", "false")
    with (
        jax.default_device(jax.devices("cpu")[0]),
        pytest.warns(RuntimeWarning, match="not be built"),
    ):
        np.testing.assert_allclose(vmap(shoal.fuse(jnp.cumprod))(X), X.cumprod(1))


@on_every_scope
def test_a_callback_in_a_branch_runs_only_if_an_item_takes_it(lanes):
    calls = []

    def report(x):
        calls.append(x)
        return -x

    def item(x):
        on_host = lambda: jax.pure_callback(report, x, x, vmap_method="expand_dims")  # noqa: E731
        return lax.cond(x[0] > 50, on_host, lambda: 2 * x)

    fused = jit(vmap(strictly(item)))
    with with_lanes(lanes):
        np.testing.assert_array_equal(fused(X), 2 * X)
    assert not calls
    y = X + 100 * (np.arange(6) == 4)[:, None]
    np.testing.assert_array_equal(fused(y), np.where(y > 50, -y, 2 * y))


def test_a_failure_stays_in_its_item_and_large_arrays_stay_off_the_stack():
    table = np.arange(5000.0)

    def item(x):
        def step(state):
            return state[0] + 1, state[1].at[state[0] * 997].add(x[1]), state[2] / 2

        start = 0, jnp.zeros(100_000), jnp.abs(x[0])
        count, history, _ = lax.while_loop(lambda state: state[2] > 1e-9, step, start)
        return count, history[997 * count - 997], jnp.asarray(table)[(x[2] * 1e4).astype(int)]

    spoilt = X.copy()
    spoilt[1], spoilt[3, 1:] = np.nan, np.inf
    assert_fuses(item, spoilt)


def test_names_never_become_source():
    def item(x):
        with jax.named_scope("*/ evil"):
            return jnp.sin(x)

    item.__name__ = '"); evil('
    assert "evil" not in plan_for_gpu(vmap(strictly(item)), X)[2].text


def test_explain_says_how_an_item_runs():
    (call,) = explanation = shoal.explain(vmap(strictly(jnp.cumsum)), X)
    assert (call.name, call.shapes, call.taken) == ("fuse(cumsum)", ((6, 4),), True)
    assert call.scope == ("SIMD lane" if jax.default_backend() == "cpu" else "thread")
    assert f"an item in each {call.scope}" in repr(explanation)


@pytest.mark.parametrize(("f", "fallback"), [(3, True), (jnp.sin, "no")])
def test_wrong_arguments(f, fallback):
    with pytest.raises(TypeError, match=r"shoal\.fuse needs"):
        shoal.fuse(f, fallback=fallback)
