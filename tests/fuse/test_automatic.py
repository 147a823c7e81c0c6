"""Programs that are fused with no edit."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify

import shoal
from shoal._cli.bench.programs import PROGRAMS
from support.fused import assert_agree
from support.processes import run_python

pytestmark = [pytest.mark.unoptimised, pytest.mark.usefixtures("jaxs_defaults")]
X = np.random.default_rng(0).uniform(1, 2, (37, 3))


def root(x):
    return lax.while_loop(lambda y: abs(y * y - x).max() > 1e-9, lambda y: (y + x / y) / 2, x)


def decay(x, rate=0.9):
    return lax.scan(lambda y, _: (jnp.sin(y) * rate,) * 2, x, length=20, reverse=True)[1].sum()


@jax.jit
def both(x):
    return jnp.linalg.solve(jnp.diag(root(x)) + 0.1, x) * decay(x)


def compare(program, *arguments):
    """Returns the fused calls that are taken."""
    expected = jax.jit(program)(*arguments)
    with shoal.accelerated(fuse=True):
        assert_agree(jax.jit(program)(*arguments), expected, ulps=1e3, scale=1)
        calls = shoal.explain(program, *arguments)
    return [x.name for x in calls if x.taken and x.name.startswith("fuse")]


def test_the_plain_switch_does_not_fuse():
    assert not any(x.name.startswith("fuse") for x in shoal.explain(jax.vmap(both), X))


def test_a_jitted_function_is_one_kernel():
    assert compare(jax.vmap(both, 1, 1), X.T) == ["fuse(both)"]


@pytest.mark.as_measured
def test_explain_foresees_the_gain():
    with shoal.accelerated(fuse=True):
        (call,) = calls = shoal.explain(jax.vmap(both), jax.ShapeDtypeStruct((2**14, 3), "f4"))
    assert (call.taken, call.count) == (True, 1)
    assert call.gain > calls.gain > 2


def test_its_loops_are_fused_if_it_cannot_be():
    program = jax.jit(lambda x: jnp.fft.fft(root(x)).real + decay(x))
    assert sorted(compare(jax.vmap(program), X)) == ["fuse(scan)", "fuse(while)"]


def test_gradients_on_either_side():
    def program(x, rate):
        outside = jax.grad(lambda *given: jax.vmap(decay, (0, None))(*given).sum(), (0, 1))
        return outside(x, rate), jax.vmap(jax.grad(decay))(x)

    assert len(compare(program, X, 0.8)) >= 2


def test_a_filters_gradient():
    """GCC 12 misaligns the stack of one of its kernels, if it may use the red zone."""
    function, arguments = PROGRAMS["small_kalman_filter"].build(20, 4, "float32")
    with shoal.accelerated(fuse=True):
        found = jax.jit(jax.vmap(function))(*arguments)
    with jax.default_matmul_precision("highest"):
        assert_agree(found, jax.jit(jax.vmap(function))(*arguments), ulps=1e4, scale=100)


def test_a_result_that_the_items_share_is_not_mapped():
    @jax.custom_jvp
    def pair(x, y):
        return 2 * x, y + 1

    pair.defjvp(lambda primals, tangents: (pair(*primals), (2 * tangents[0], tangents[1])))

    def item(x):
        return lax.fori_loop(0, 20, lambda _, state: pair(*state), (x, 1.0))

    assert compare(jax.vmap(item, out_axes=(0, None)), X)


def test_what_means_more_in_a_batch_is_left():
    @jax.custom_batching.custom_vmap
    def centred(x):
        return x

    centred.def_vmap(lambda _, __, x: (x - x.mean(0), True))

    def repeat(step):
        return jax.vmap(lambda x: lax.fori_loop(0, 9, lambda _, y: step(y), x), axis_name="i")

    keys = jax.random.split(jax.random.key(0, impl="rbg"), 8)
    draw = jax.jit(lambda key: root(jax.random.uniform(key, (3,)) + 1))
    assert not compare(repeat(centred), X)
    assert not compare(repeat(lambda y: y / lax.psum(y, "i") + lax.axis_index("i")), X)
    assert compare(jax.vmap(draw), keys) == ["fuse(while)"]


def test_printing_and_checks_keep_working(capsys):
    def noisy(x):
        return lax.fori_loop(0, 2, lambda i, y: jax.debug.print("step {}", i) or y + 1, x)

    def spoilt(x):
        return lax.scan(lambda y, _: (jnp.log(y), None), x, length=9)[0]

    with shoal.accelerated(fuse=True):
        jax.block_until_ready(jax.jit(jax.vmap(noisy))(X))
        jax.effects_barrier()
        assert capsys.readouterr().out == "step 0\nstep 1\n"
        error, _ = jax.jit(checkify.checkify(jax.vmap(spoilt), checkify.nan_checks))(X)
        with jax.debug_nans(True), pytest.raises(FloatingPointError):
            jax.jit(jax.vmap(spoilt))(X)
    assert "primitive: log" in error.get()


def test_the_variable():
    code = """
        import jax
        count = jax.vmap(lambda x: jax.lax.while_loop(lambda y: y < 9, lambda y: y + 2, x))
        x = jax.numpy.arange(8)
        assert "shoal_op" in jax.jit(count).lower(x).as_text()
        assert count(x).tolist() == [10, 9] * 4
    """
    run_python(code, SHOAL_FUSE="1")


def test_fuse_must_be_a_boolean():
    with pytest.raises(TypeError, match="fuse=True or False, got 'all'"):
        shoal.accelerate(fuse="all")
