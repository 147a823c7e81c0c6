"""`lstsq` gives JAX's results, for a batch too."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shoal
from shoal import linalg
from support.derivatives import central_difference, check_first_order, pulled_back, random_like
from support.functions import assert_close
from support.matrices import conditioned, normal

pytestmark = pytest.mark.usefixtures("jaxs_defaults")


def assert_is_jaxs(a, b, **options):
    found, expected = linalg.lstsq(a, b, **options), jnp.linalg.lstsq(a, b, **options)
    for x, y in zip(found, expected, strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-9, atol=1e-12, strict=True)


@pytest.mark.parametrize("shape", [(7, 3), (3, 7), (4, 4), (300, 2)], ids=str)
@pytest.mark.parametrize(("columns", "dtype"), [((), "float64"), ((2,), "complex128")], ids=str)
@pytest.mark.parametrize("numpy_resid", [False, True])
def test_full_rank(shape, columns, dtype, numpy_resid):
    assert_is_jaxs(
        normal(shape, dtype), normal((shape[0], *columns), dtype), numpy_resid=numpy_resid
    )


@pytest.mark.parametrize("rcond", [None, -1, 1e-2, 2])
def test_cutoff(rcond):
    a = np.eye(5, 4) * [1, 0.1, 1e-3, 0]
    assert_is_jaxs(a, normal((5,), "float64"), rcond=rcond)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)], ids=str)
def test_empty(shape):
    assert_is_jaxs(np.ones(shape), np.ones((shape[0], 2)))


def test_each_matrix_has_its_own_rank():
    a = np.array([normal((6, 3), "float64"), np.ones((6, 3)), np.zeros((6, 3))])
    b = normal((3, 6, 2), "float64")
    found = linalg.lstsq(a, b)
    np.testing.assert_array_equal(found[2], [3, 1, 0])
    assert_close(found, jax.vmap(jnp.linalg.lstsq)(a, b))


def test_a_matrix_that_is_not_finite_has_no_solution():
    a = normal((3, 5, 2), "float32")
    a[1, 0, 0] = np.inf
    x = np.asarray(linalg.lstsq(a, np.ones(5, "float32"))[0])
    assert np.isnan(x).tolist() == [[False] * 2, [True] * 2, [False] * 2]


def test_the_condition_number_is_not_squared():
    a = conditioned((20, 5, 5), "float32", 1e4)
    x = normal((20, 5, 1), "float32")
    assert_close(linalg.lstsq(a, a @ x)[0], x, 30 * 1e4 * np.finfo("float32").eps)


def rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


@pytest.mark.parametrize("lstsq", [linalg.lstsq, jnp.linalg.lstsq], ids=["direct", "switch"])
@pytest.mark.parametrize(
    ("a", "b", "first_row"),
    [
        (np.eye(2), [1, 2], [-1, -2]),
        (np.vstack([rotation(0.3), rotation(0.6)]), [1, 2, 3, 5], [-1.965112, -1.503621]),
    ],
    ids=["identity", "rotations"],
)
def test_gradient_at_repeated_singular_values(lstsq, a, b, first_row):
    with shoal.accelerated():
        found = jax.jit(jax.grad(lambda a: lstsq(a, np.array(b, float))[0].sum()))(a)
    np.testing.assert_allclose(found[0], first_row, rtol=1e-6)


def with_singular_values(shape, values):
    u, _, vh = np.linalg.svd(normal(shape, "complex128"), full_matrices=False)
    return u * values @ vh


@pytest.mark.parametrize("shape", [(5, 4), (4, 5)], ids=str)
def test_two_derivatives_with_repeated_values_on_both_sides_of_the_cutoff(shape):
    def solution(lstsq, a, b):
        return [lstsq(a, b, 0.4)[0]]

    a = with_singular_values(shape, [2, 2, 0.5, 0.5])
    primals = a, normal(shape[:1], "complex128")
    call = partial(solution, linalg.lstsq)
    check_first_order(call, partial(solution, np.linalg.lstsq), primals)
    pull_back = pulled_back(call, primals)
    directions = tuple(random_like(primals, 10))
    found = jax.jit(lambda *xs: jax.jvp(pull_back, xs, directions)[1])(*primals)
    assert_close(found, central_difference(pull_back, primals, directions), 1e-6)


@pytest.mark.parametrize("shape", [(4, 3), (3, 4)], ids=str)
def test_gradient_at_the_ends_of_the_range(shape):
    slope = jax.jit(jax.grad(lambda a, b: linalg.lstsq(a, b, 0.4)[0].sum()))
    a, b = np.zeros(shape, "float32"), normal(shape[:1], "float32")
    np.fill_diagonal(a, [2, 2, 0.5])
    for scale in np.float32([1e-25, 1e25]):
        assert_close(slope(scale * a, scale * b) * scale, slope(a, b), 1e-5)


def test_derivative_of_pinv_at_repeated_values():
    a = with_singular_values((5, 3), [2, 2, 0])
    with shoal.accelerated():
        check_first_order(
            lambda a: [jnp.linalg.pinv(a, 0.01)], lambda a: [np.linalg.pinv(a, 0.01)], (a,)
        )
