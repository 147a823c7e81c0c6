"""Turning the switch on and off: by call, by block and by environment variable."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import _shoal_jax_plugin
import shoal
from support.functions import kernels_in
from support.matrices import well_conditioned
from support.processes import run_python

A = well_conditioned((64, 5, 5), "float32")
PRELUDE = """
        import sys, warnings
        import jax, numpy as np
        from jax.numpy.linalg import inv
        a = np.tile(np.eye(5, dtype="float32")[::-1] * 2, (64, 1, 1))
        def kernels():
            text = jax.jit(lambda a: inv(a)).lower(a).as_text()
            return {part.split("_v1")[0] for part in text.split("custom_call @shoal_")[1:]}
"""
LOWERING_LAYER = {"lu_factor", "pivots_to_permutation", "solve_triangular"}


def is_accelerated():
    return kernels_in(jnp.linalg.inv, A) == ("inv",)


def in_another_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def test_accelerate_is_for_the_whole_process():
    shoal.accelerate()
    try:
        assert is_accelerated()
        assert in_another_thread(is_accelerated)
        with shoal.accelerated(False):
            assert not is_accelerated()
    finally:
        shoal.accelerate(False)
    assert not is_accelerated()


def test_accelerated_is_for_one_thread_and_one_block():
    with pytest.raises(KeyError), shoal.accelerated():  # noqa: PT012
        assert is_accelerated()
        assert not in_another_thread(is_accelerated)
        raise KeyError
    assert not is_accelerated()


def test_a_function_that_has_run_follows_the_switch():
    cofactors = jax.jit(jax.grad(jnp.linalg.det))
    a = jnp.diag(jnp.array([0.0, 2, 3, 5]))
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        before = cofactors.lower(a).as_text(), cofactors(a)
        with shoal.accelerated():
            assert "shoal_" in cofactors.lower(a).as_text()
            np.testing.assert_allclose(cofactors(a), np.diag([30.0, 0, 0, 0]))
        np.testing.assert_equal((cofactors.lower(a).as_text(), np.asarray(cofactors(a))), before)


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap, jax.jacfwd])
def test_refused_under_a_trace(transform):
    def enter(x):
        with shoal.accelerated():
            return x

    with pytest.raises(RuntimeError, match="accelerated cannot be used while JAX traces"):
        transform(enter)(jnp.ones(2))
    with pytest.raises(RuntimeError, match="accelerate cannot be used while JAX traces"):
        transform(lambda x: shoal.accelerate())(jnp.ones(2))


def test_needs_a_boolean():
    with pytest.raises(TypeError, match="needs True or False, got 'off'"):
        shoal.accelerate("off")


def test_off_is_jax_exactly():
    code = """
        before = jax.jit(inv).lower(a).as_text(), np.asarray(inv(a))
        assert "shoal" not in sys.modules
        import shoal
        shoal.accelerate()
        assert kernels() == {"inv"}
        shoal.accelerate(False)
        np.testing.assert_equal((jax.jit(inv).lower(a).as_text(), np.asarray(inv(a))), before)
    """
    run_python(PRELUDE + code, SHOAL_ACCELERATE="")


def test_variable_needs_no_import():
    code = """
        jax.devices()
        assert kernels() == {"inv"}
        np.testing.assert_array_equal(inv(a), a / 4)
    """
    run_python(PRELUDE + code, SHOAL_ACCELERATE="ON")


def test_function_traced_before_the_backend_starts_gets_the_lowering_layer():
    code = f"""
        assert kernels() == {LOWERING_LAYER}, kernels()
        np.testing.assert_array_equal(inv(a), a / 4)
        assert kernels() == {{"inv"}}
    """
    run_python(PRELUDE + code, SHOAL_ACCELERATE="1")


@pytest.fixture
def is_requested(monkeypatch):
    def ask(value):
        monkeypatch.setenv("SHOAL_ACCELERATE", value)
        return _shoal_jax_plugin.is_set.__wrapped__("SHOAL_ACCELERATE")

    return ask


def test_values_of_the_variable(is_requested):
    assert all(map(is_requested, ["1", "true", "True", "ON", "yes", " on "]))
    assert not any(map(is_requested, ["", "0", "false", "OFF", "No"]))
    with pytest.warns(RuntimeWarning, match="is 'fast'.*1, true, yes, on.*0, false, no, off"):
        assert not is_requested("fast")


@pytest.mark.parametrize(
    ("removal", "name", "kernels"),
    [
        ("jax._src.scipy.linalg._cho_solve = None", "_cho_solve", {"inv"}),
        ("jax.numpy.linalg.inv = lambda a, new: a", "linalg:inv", {"solve"}),
        ("shoal._compat.PLATFORM_LOWERINGS += '_moved'", "_lowerings_moved", {"inv"}),
    ],
)
def test_moved_name_gives_one_warning(removal, name, kernels):
    code = f"""
        import jax.scipy.linalg, shoal
        {removal}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for enabled in True, False, True:
                shoal.accelerate(enabled)
        (message,) = [str(each.message) for each in caught]
        assert f"JAX {{jax.__version__}} has moved" in message and "{name}" in message, message
        assert kernels() == {kernels}, kernels()
        np.testing.assert_array_equal(inv(a), a / 4)
    """
    run_python(PRELUDE + code)


def test_moved_name_that_the_library_itself_uses():
    code = """
        import pkgutil
        resolve = pkgutil.resolve_name
        pkgutil.resolve_name = lambda name: resolve(name.replace("jax._src", "jax._moved"))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            import shoal
        (message,) = [str(each.message) for each in caught]
        assert "apply_primitive" in message, message
        np.testing.assert_array_equal(shoal.linalg.inv(a), a / 4)
        assert shoal.linalg.slogdet(a).sign[0] == 1
    """
    run_python(PRELUDE + code)
