"""The benchmark's seven operations give what plain JAX does."""

import jax
import numpy as np
import pytest

from support.functions import assert_close
from support.processes import ROOT

SIZES = {
    "kepler": [999],
    "selective_scan": [2, 37, 19],
    "deposit": [999, 7],
    "neighbour_list": [4],
    "return_mapping": [99],
    "softmax": [5, 1001],
    "cache_update": [33, 5],
}


@pytest.mark.parametrize("name", SIZES)
def test_workload(name, monkeypatch, jaxs_defaults):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    workload = __import__("op_workloads").WORKLOADS[name][0](*SIZES[name])
    found, expected = (
        jax.tree.map(np.float32, jax.jit(function)(*workload.operands))
        for function in (workload.with_op, next(iter(workload.in_jax.values())))
    )
    assert_close(found, expected, workload.tolerance)
