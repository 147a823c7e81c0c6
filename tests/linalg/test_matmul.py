"""`matmul`, on every backend and in the derivative rules."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shoal import linalg
from shoal.linalg._matmul import by_kernel
from support.backends import DefaultDevice
from support.functions import all_kernels_in, assert_close, gradient
from support.matrices import DTYPES, normal, well_conditioned, widen

LAYOUTS = list(itertools.product([0, 1], repeat=2))


@pytest.mark.every_isa
@pytest.mark.parametrize(
    ("dtype", "m", "n", "k", "layouts"),
    [
        ("float32", 3, 3, 3, 0),
        ("float32", 32, 32, 32, 1),
        ("float32", 5, 8, 19, 2),
        ("float64", 16, 7, 1, 3),
        ("complex64", 2, 6, 8, 2),
        ("complex128", 1, 32, 11, 1),
    ],
)
def test_product_is_within_its_rounding_bound(backend, dtype, m, n, k, layouts):
    a, b = normal((37, m, n), dtype), normal((37, n, k), dtype, seed=1)
    found = backend.matmul(a, b, *LAYOUTS[layouts])
    bound = (n + 2) * np.finfo(dtype).eps * (np.abs(a) @ np.abs(b))
    assert found.dtype == dtype
    assert np.all(np.abs(found - widen(a) @ widen(b)) <= bound)


@pytest.mark.every_isa
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_width_of_a_row_on_a_cpu(dtype):
    """The sums of small integers are exact. Each width takes other vectors, or overlaps them."""
    shapes = [(n, n, n) for n in range(1, 9)] + [(k % 7 + 1, 33 - k, k) for k in range(1, 33)]
    pairs = [
        [np.round(4 * normal((3, *x), dtype, seed=i)) for i, x in enumerate([(m, n), (n, k)])]
        for m, n, k in shapes
    ]
    found = multiply_in_two_layouts(jax.device_put(pairs, jax.devices("cpu")[0]))
    np.testing.assert_equal(jax.device_get(found), [[a @ b] * 2 for a, b in pairs])


@jax.jit
def multiply_in_two_layouts(pairs):
    return [[by_kernel(a, b, (x, x, False)) for x in (False, True)] for a, b in pairs]


@pytest.mark.every_isa
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_bits_do_not_depend_on_the_batch_or_the_layout(dtype):
    a, b = normal((40, 6, 9), dtype), normal((40, 9, 3), dtype, seed=1)
    a[7, 2, 4] = np.nan
    whole = np.asarray(linalg.matmul(a, b))
    assert np.argwhere(np.isnan(whole))[:, :2].tolist() == [[7, 2]] * 3
    np.testing.assert_array_equal(linalg.matmul(a[6:9], b[6:9]), whole[6:9])
    for layouts in LAYOUTS:
        np.testing.assert_array_equal(DefaultDevice().matmul(a, b, *layouts), whole)


@pytest.mark.parametrize(
    ("left", "right", "has_kernel"),
    [
        ((5,), (5,), True),
        ((5,), (2, 5, 3), False),
        ((2, 3, 5), (5,), False),
        ((2, 32, 32), (2, 32, 32), True),
        ((2, 3, 5), (2, 5, 33), False),
        ((2, 33, 5), (2, 5, 3), False),
        ((2, 3, 0), (2, 0, 4), False),
        ((0, 3, 5), (0, 5, 4), None),
    ],
    ids=str,
)
def test_shapes(left, right, has_kernel):
    a, b = normal(left, "float64"), normal(right, "float64", seed=1)
    assert_close(linalg.matmul(a, b), a @ b)
    assert has_kernel in (None, all_kernels_in(linalg.matmul, a, b) == ("matmul",))


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        ((3, 4), (3, 4), r"matmul needs shapes .* got \(3, 4\) and \(3, 4\)"),
        ((), (3,), r"got \(\) and \(3,\)"),
        ((2, 3, 3), (5, 3, 3), r"broadcast, got \(2,\) for x1 and \(5,\) for x2"),
    ],
    ids=["terms", "scalar", "batch"],
)
def test_bad_shapes(left, right, message):
    with pytest.raises(ValueError, match=message):
        linalg.matmul(np.ones(left), np.ones(right))


def test_handler_refuses_too_many_columns():
    call = jax.ffi.ffi_call("shoal_matmul_v1", jax.ShapeDtypeStruct((2, 33), "float64"))
    flags = {"transpose_a": np.int32(0), "transpose_b": np.int32(0)}
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="at most 32 columns"):
        call(np.ones((2, 3)), np.ones((3, 33)), **flags).block_until_ready()


def test_gradient_needs_no_transposes():
    arguments = normal((64, 8, 5), "float32"), normal((64, 5, 7), "float32", seed=1)
    differentiate = jax.jit(gradient(linalg.matmul, arguments))
    assert all_kernels_in(differentiate, *arguments) == ("matmul",) * 3
    assert " transpose(" not in differentiate.lower(*arguments).compile().as_text()
    expected = gradient(lambda a, b: jnp.matmul(a, b, precision="highest"), arguments)(*arguments)
    assert_close(differentiate(*arguments), expected, 1e-5)


def test_derivative_rules_take_the_kernel_on_a_cpu_unless_exported():
    a = well_conditioned((20, 6, 6), "float32")
    differentiate = jax.jit(lambda x: jax.jvp(linalg.inv, (x,), (x,)))
    assert "shoal_matmul" in differentiate.trace(a).lower(lowering_platforms=("cpu",)).as_text()
    allowed = [jax.export.DisabledSafetyCheck.custom_call("shoal_inv_v1")]
    exported = jax.export.export(differentiate, disabled_checks=allowed)(a)
    assert_close(exported.call(a), differentiate(a), 1e-5)
