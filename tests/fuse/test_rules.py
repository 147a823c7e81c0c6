"""Each rule against XLA."""

import jax
import numpy as np
import pytest

from support.fused import assert_fuses, check_divisions, with_lanes
from support.fused_cases import CASES, FOR_GROUPS

pytestmark = [
    pytest.mark.every_case,
    pytest.mark.unoptimised,
    pytest.mark.usefixtures("jaxs_defaults"),
]


@pytest.mark.parametrize("name", CASES)
def test_against_xla(name):
    function, arguments, ulps, scale, reference = CASES[name]()
    with with_lanes(1):
        assert_fuses(function, *arguments, reference=reference, ulps=ulps, scale=scale)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "lanes"),
    [
        (x, lanes)
        for x in FOR_GROUPS
        for lanes in (4, 32, 128)
        # Those are too long.
        if lanes > 4 or x not in ("large solvers", "larger decompositions", "matrix functions")
    ],
)
def test_on_groups(name, lanes):
    function, arguments, ulps, scale, reference = FOR_GROUPS[name]()
    with with_lanes(lanes):
        assert_fuses(function, *arguments, reference=reference, ulps=ulps, scale=scale)


def test_a_product_whose_tiles_do_not_divide_it():
    a, b = (np.random.default_rng(0).integers(9, size=(5, *x)) for x in [(17, 7), (7, 19)])
    assert_fuses(jax.numpy.matmul, a, b)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_grouped_divisions_round_correctly(dtype):
    check_divisions(lambda function, *x: jax.jit(function)(*x), dtype, 2**19)
