"""Batches split over four CPU devices, with no communication."""

from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

from shoal import linalg
from shoal.linalg._inverse import inv_p
from support.functions import assert_close, both_routes, every_function, every_solver, gradient
from support.matrices import well_conditioned
from support.meshes import assert_sharded, both_axis_types, make_mesh, place, run_without_gathering

pytestmark = pytest.mark.unoptimised


def exchanges(function, n):
    return ["all-reduce"] * (function.loops_over_batch and n != 5)


@every_function
@both_axis_types
@both_routes
@pytest.mark.rotates("axis_type")
def test_batch(function, axis_type, n):
    mesh, arguments = make_mesh(axis_type, (2, 2)), function.arguments((4, 6), n)
    with jax.set_mesh(mesh):
        for call in function.call, jax.vmap(function.call):
            placed = place(mesh, arguments, "y", "x")
            found = run_without_gathering(call, placed, exchanges(function, n))
            assert_sharded(found, mesh, "y", "x")
            assert_close(found, function.expected(*arguments))


@cache
def plain_gradient(function):
    """The same for both types of axis, so that JAX traces and compiles the reference once."""
    return jax.jit(gradient(function.call, function.arguments((), 1)))


@both_axis_types
@every_function
@pytest.mark.parametrize("n", [3, 5])
@pytest.mark.rotates("axis_type")
def test_gradient(function, axis_type, n):
    mesh, arguments = make_mesh(axis_type), function.arguments((8,), n, "complex128")
    derivative = gradient(function.call, arguments)
    expected = plain_gradient(function)(*arguments)
    with jax.set_mesh(mesh):
        found = run_without_gathering(derivative, place(mesh, arguments, "x"))
    assert_sharded(found, mesh, "x")
    assert_close(found, expected)


@pytest.mark.parametrize("n", [3, 5])
def test_second_derivative_of_det(n):
    def curvature(a):
        return jax.jvp(jax.vmap(jax.grad(linalg.det)), (a,), (a,))[1]

    mesh, a = make_mesh(AxisType.Explicit), well_conditioned((8, n, n), "float64")
    with jax.set_mesh(mesh):
        found = run_without_gathering(curvature, place(mesh, [a], "x"))
    assert_close(found, (n - 1) * np.linalg.det(a)[:, None, None] * np.linalg.inv(a).mT)


@both_axis_types
@every_solver
@both_routes
@pytest.mark.parametrize("shared", ["matrix", "b"])
@pytest.mark.rotates("axis_type")
def test_shared_operand(function, axis_type, n, shared):
    mesh = make_mesh(axis_type)
    one, many = function.arguments((), n), function.arguments((12,), n)
    plain = [*one[:-1], many[-1]] if shared == "matrix" else [*many[:-1], one[-1]]
    derivative = gradient(function.call, plain)
    expected = plain_gradient(function)(*plain)
    with jax.set_mesh(mesh):
        one, many = place(mesh, one), place(mesh, many, "x")
        placed = [*one[:-1], many[-1]] if shared == "matrix" else [*many[:-1], one[-1]]
        found = run_without_gathering(function.call, placed)
        # The shared operand's gradient is a sum over the devices.
        assert_close(run_without_gathering(derivative, placed, ["all-reduce"]), expected)
    assert_close(found, function.expected(*plain))
    assert_sharded(jax.tree.leaves(found)[0], mesh, "x")


@every_function
@both_routes
@pytest.mark.rotates("n")
def test_scan_inside_shard_map(function, n):
    mesh, arguments = make_mesh(AxisType.Auto), function.arguments((8,), n)

    def local(*shards):
        first = function.call(*shards)
        return jax.lax.scan(lambda *_: (function.call(*shards), None), first, length=2)[0]

    mapped = jax.shard_map(local, mesh=mesh, in_specs=P("x"), out_specs=P("x"))
    placed = place(mesh, arguments, "x")
    assert_close(run_without_gathering(mapped, placed), function.expected(*arguments))
    # Only there has JAX a Schur form.
    with jax.default_device(jax.devices("cpu")[0]):
        expected = plain_gradient(function)(*arguments)
    assert_close(run_without_gathering(gradient(mapped, arguments), placed), expected)


@both_routes
def test_shard_map_with_one_varying_operand(n):
    mesh = make_mesh(AxisType.Auto)
    a, b = well_conditioned((n, n), "float64"), well_conditioned((8, n, n), "float64")
    placed = *place(mesh, [a]), *place(mesh, [b], "x")

    def mapped(out_specs):
        return jax.shard_map(linalg.solve, mesh=mesh, in_specs=(P(), P("x")), out_specs=out_specs)

    assert_close(jax.jit(mapped(P("x")))(*placed), np.linalg.solve(a, b))
    expected = gradient(linalg.solve, (a, b))(a, b)
    assert_close(jax.jit(gradient(mapped(P("x")), (a, b)))(*placed), expected)
    with pytest.raises(ValueError, match="out_specs"):
        jax.jit(mapped(P()))(*placed)


@both_axis_types
def test_workspace_is_split_with_the_batch(axis_type, monkeypatch):
    """A CPU's kernels ignore the workspace that they get here."""
    kernel = replace(inv_p.kernel, workspace_bytes=lambda *_: 1000)
    monkeypatch.setattr(inv_p, "kernel", kernel)
    mesh, a = make_mesh(axis_type), well_conditioned((8, 37, 37), "float64")
    with jax.set_mesh(mesh):
        placed = place(mesh, [a], "x")
        assert "u8[2,1000]" in jax.jit(linalg.inv).lower(*placed).compile().as_text()
        assert_close(run_without_gathering(linalg.inv, placed), np.linalg.inv(a))


def test_matrix_split_on_an_automatic_axis():
    mesh, a = make_mesh(AxisType.Auto), well_conditioned((3, 8, 8), "float64")
    assert_close(linalg.inv(*place(mesh, [a], None, "x")), np.linalg.inv(a))


def test_explicit_shardings_that_cannot_work():
    mesh = make_mesh(AxisType.Explicit, (2, 2))
    a = jnp.ones((4, 4, 4))
    with pytest.raises(TypeError, match=r"inv needs each item whole.*4@x"):
        linalg.inv(*place(mesh, [a], None, "x"))
    with pytest.raises(TypeError, match=r"solve needs batch dimensions sharded alike.*@x.*@y"):
        linalg.solve(*place(mesh, [a], "x"), *place(mesh, [a], "y"))
