"""Meshes of the four CPU devices, and checks that a program stays split over them."""

import re

import jax
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

both_axis_types = pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)


def make_mesh(axis_type, shape=(4,)):
    names = ("x", "y")[: len(shape)]
    return jax.make_mesh(shape, names, (axis_type,) * len(shape), devices=jax.devices("cpu"))


def place(mesh, arrays, *axes):
    return [jax.device_put(x, NamedSharding(mesh, P(*axes))) for x in arrays]


def collectives_in(compiled):
    pattern = r"all-gather|all-reduce|all-to-all|collective-\w+|reduce-scatter"
    return set(re.findall(pattern, compiled.as_text()))


def run_without_gathering(function, arguments, allowed=()):
    compiled = jax.jit(function).lower(*arguments).compile()
    assert collectives_in(compiled) <= set(allowed)
    return compiled(*arguments)


def assert_sharded(results, mesh, *axes):
    for x in jax.tree.leaves(results):
        assert x.sharding.is_equivalent_to(NamedSharding(mesh, P(*axes)), x.ndim)
