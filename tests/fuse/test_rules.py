"""Each rule against XLA."""

import jax
import pytest

from support.fused import assert_fuses, check_divisions
from support.fused_cases import CASES

pytestmark = [pytest.mark.unoptimised, pytest.mark.usefixtures("jaxs_defaults")]


@pytest.mark.parametrize("name", CASES)
def test_against_xla(name):
    function, arguments, ulps, scale, reference = CASES[name]()
    assert_fuses(function, *arguments, reference=reference, ulps=ulps, scale=scale)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_grouped_divisions_round_correctly(dtype):
    check_divisions(lambda function, *x: jax.jit(function)(*x), dtype, 2**19)
