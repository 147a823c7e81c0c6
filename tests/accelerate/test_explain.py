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
        return too_large, jnp.linalg.eig(small), jax.scipy.linalg.qr(small, pivoting=True)

    calls = shoal.explain(program, matrices(300, 300), matrices(3, 400), small=matrices(4, 4))
    assert [(call.name, call.reason) for call in calls] == [
        ("cholesky", "the kernels are for sizes 1 to 256"),
        ("lu", "the kernels are for sizes 1 to 256"),
        ("svd", "the kernels are for sizes 1 to 128, and to 256 on one side"),
        ("eig", "there is no kernel for this operation"),
        ("qr", "there is no kernel for these options"),
    ]
    assert str(calls).splitlines()[2].split(maxsplit=1) == [
        "lu",
        "float32 (3, 400)    JAX: the kernels are for sizes 1 to 256",
    ]


def test_explains_again_and_leaves_the_switch_off():
    program = jax.jit(lambda a: jnp.linalg.inv(a) + shoal.linalg.det(a)[:, None, None])
    for _ in range(2):
        assert [call.name for call in shoal.explain(program, matrices(9, 4, 4))] == ["inv", "det"]
    assert kernels_in(program, matrices(9, 4, 4)) == ("det",)


def test_closed_forms_are_not_calls():
    assert (
        str(shoal.explain(jnp.linalg.det, matrices(3, 3))) == "There are no linear-algebra calls."
    )


def test_needs_a_function():
    with pytest.raises(TypeError, match="needs a function, got int"):
        shoal.explain(3)
