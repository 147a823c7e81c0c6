"""`lstsq` gives JAX's results, for a batch too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shoal import linalg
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
