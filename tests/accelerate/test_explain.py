"""`shoal.explain` says where each call goes."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import pytest

import shoal
from support.functions import kernels_in

pytestmark = pytest.mark.usefixtures("jaxs_defaults")


def matrices(*shape):
    return jax.ShapeDtypeStruct(shape, "float32")


def line_of(function):
    return function.__code__.co_firstlineno


def summary(calls):
    return [(call.name, call.shapes, call.taken) for call in calls]


def test_calls_inside_transformations():
    def step(a, _):
        return jax.vmap(jnp.linalg.solve)(a, jax.lax.linalg.cholesky(a)), None

    calls = shoal.explain(lambda a: jax.lax.scan(step, a, length=3)[0], matrices(50, 6, 6))
    assert summary(calls) == [
        ("cholesky", ((50, 6, 6),), True),
        ("solve", ((50, 6, 6), (50, 6, 6)), True),
    ]


def test_reasons():
    def program(large, wide, *, small):
        too_large = jnp.linalg.cholesky(large), jax.lax.linalg.lu(wide), jnp.linalg.svd(large[:9])
        return (
            too_large,
            jax.lax.linalg.tridiagonal(small),
            jax.scipy.linalg.qr(small, pivoting=True),
        )

    calls = shoal.explain(program, matrices(300, 300), matrices(3, 400), small=matrices(4, 4))
    assert [(call.name, call.reason) for call in calls] == [
        ("cholesky", "the kernels are for sizes 1 to 256"),
        ("lu", "the kernels are for sizes 1 to 256"),
        ("svd", "the kernels are for sizes 1 to 256"),
        ("tridiagonal", "there is no kernel for this operation"),
        ("qr", "there is no kernel for these options"),
    ]
    name, line, count, rest = str(calls).splitlines()[2].split(maxsplit=3)
    assert (name, line, count) == ("lu", f"test_explain.py:{line_of(program) + 1}", "1")
    assert rest == "float32 (3, 400)    JAX: the kernels are for sizes 1 to 256"


def test_counts_and_products():
    def step(x, _):
        y = jnp.linalg.inv(x)
        return y * (y @ x[..., :1]), None

    def program(x):
        jax.debug.print("An effect does not hinder it")
        x = jnp.linalg.inv(jax.lax.scan(step, x, length=7)[0])
        return jax.lax.while_loop(lambda y: y.sum() > 0, jnp.linalg.cholesky, x)

    calls = shoal.explain(program, matrices(9, 5, 5))
    counts = {(x.name, x.in_while_loop): 0 for x in calls}
    for call in calls:
        counts[call.name, call.in_while_loop] += call.count
    assert counts == {("inv", False): 8, ("cholesky", True): 1}
    (product,) = calls.products
    assert (product.shapes, product.count, product.taken) == (((9, 5, 5), (9, 5, 1)), 7, False)
    assert product.line == f"{__file__}:{line_of(step) + 2}"
    assert "1 a step" in str(calls)


def test_the_gain_is_the_whole_programs():
    def beside_a_network(a, weights):
        return jnp.linalg.inv(a), jnp.tanh(weights @ weights) @ weights

    a = matrices(2**16, 4, 4)
    alone = shoal.explain(jnp.linalg.inv, a)
    beside = shoal.explain(beside_a_network, a, matrices(2**14, 2**14))
    assert alone[0].gain == beside[0].gain > alone.gain > 2
    assert beside[0].taken
    assert 1 < beside.gain < 1.05
    assert str(beside).endswith("about 1.0x as fast.")


def test_what_runs_while_it_traces_is_not_disturbed():
    def program(a):
        with jax.ensure_compile_time_eval():
            assert float(jnp.linalg.inv(2 * jnp.eye(7))[0, 0]) == 0.5
        return jnp.linalg.cholesky(a)

    assert [x.name for x in shoal.explain(program, matrices(9, 5, 5))] == ["cholesky"]


def test_explains_again_and_leaves_the_switch_off():
    program = jax.jit(lambda a: jnp.linalg.inv(a) + shoal.linalg.det(a)[:, None, None])
    for _ in range(2):
        assert [call.name for call in shoal.explain(program, matrices(9, 4, 4))] == ["inv", "det"]
    assert kernels_in(program, matrices(9, 4, 4)) == ("det",)


def test_closed_forms_are_not_calls():
    assert (
        str(shoal.explain(jnp.linalg.det, matrices(3, 3))) == "There are no linear-algebra calls."
    )


def test_a_band_solve_with_no_right_hand_sides():
    d = jnp.ones(5)
    (call,) = shoal.explain(shoal.linalg.tridiagonal_solve, d, d, d, jnp.zeros((5, 0)))
    assert call.reason == "there are no right-hand sides"


def test_needs_a_function():
    with pytest.raises(TypeError, match="needs a function, got int"):
        shoal.explain(3)
