"""Seeded random shapes and entries, against SciPy."""

import numpy as np
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from support import ratios
from support.backends import DefaultDevice
from support.functions import FUNCTIONS, assert_close
from support.matrices import DTYPES


@given(
    function=st.sampled_from(FUNCTIONS),
    dtype=st.sampled_from(DTYPES),
    n=st.integers(1, 35) | st.integers(37, 70),
    columns=st.integers(1, 40),
    batches=arrays.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=4),
)
def test_any_shape_agrees_with_scipy(function, dtype, n, columns, batches):
    left, right = (function.arguments(batch, n, dtype, columns) for batch in batches.input_shapes)
    arguments = [*left[:-1], right[-1]]
    tolerance = ratios.THRESHOLD * n * np.finfo(dtype).eps
    assert_close(function.call(*arguments), function.expected(*arguments), tolerance)


@given(
    st.sampled_from([3, 4, 9]).flatmap(
        lambda n: arrays.arrays("float64", (20, n, n), elements=st.integers(-2, 2))
    )
)
def test_small_integers_with_their_ties_and_zero_pivots(a):
    device = DefaultDevice()
    a[:, -1, -1] += 3  # so that no matrix is zero
    lu, pivots, status = device.lu_factor(a)
    ratios.assert_factors(a, lu, pivots)
    is_zero = np.diagonal(lu, axis1=1, axis2=2) == 0
    np.testing.assert_array_equal(status, np.where(is_zero.any(1), is_zero.argmax(1) + 1, 0))
    np.testing.assert_allclose(device.det(a), np.round(scipy.linalg.det(a)), atol=1e-8)
    identity = np.eye(a.shape[-1])
    np.testing.assert_allclose(
        device.adjugate(a) @ a, device.det(a)[:, None, None] * identity, atol=1e-7
    )
