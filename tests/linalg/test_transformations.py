"""`jit`, `vmap`, control flow and export."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

from _shoal_jax_plugin import _native
from shoal import linalg
from support.functions import (
    FUNCTIONS,
    assert_close,
    both_routes,
    count_kernel_calls,
    every_function,
    every_solver,
)
from support.matrices import normal, well_conditioned


@pytest.mark.unoptimised
@every_function
@both_routes
def test_eager_and_jit(function, n):
    if n > 5 and function.kernel_calls > 1 and jax.default_backend() != "cpu":
        pytest.skip("JAX has the Schur form only on a CPU")
    arguments = function.arguments((2, 3), n, "complex128")
    expected = function.expected(*arguments)
    assert count_kernel_calls(function.call, *arguments) == function.kernel_calls * (n == 5)
    assert_close(jax.jit(function.call)(*arguments), expected)
    with jax.disable_jit():
        assert_close(function.call(*map(jnp.asarray, arguments)), expected)


@pytest.mark.parametrize(
    "function", [each for each in FUNCTIONS if each.is_all_kernel], ids=lambda each: each.name
)
@pytest.mark.parametrize("n", [8, 81])
def test_one_call_and_no_temporaries(function, n):
    arguments = function.arguments((64,), n, "float32")
    assert count_kernel_calls(function.call, *arguments) == 1
    compiled = jax.jit(function.call).lower(*arguments).compile()
    # A GPU keeps a table of the addresses of a call's results.
    assert compiled.memory_analysis().temp_size_in_bytes < 64 * 4
    assert not {"transpose(", "copy(", "fusion("} & set(
        compiled.as_text().replace("(", "( ").split()
    )


@every_function
def test_nested_vmap_is_one_call(function):
    arguments = function.arguments((3, 4), 5)
    moved = [np.moveaxis(x, 0, -1) for x in arguments]
    nested = jax.vmap(jax.vmap(function.call), in_axes=-1)
    assert_close(nested(*moved), function.expected(*arguments))
    assert count_kernel_calls(nested, *moved) == function.kernel_calls


@every_function
def test_vmap_that_maps_no_operand(function):
    arguments = function.arguments((), 5)
    mapped = jax.vmap(lambda _, *rest: function.call(*rest), (0, *[None] * len(arguments)))
    assert_close(
        mapped(np.arange(3), *arguments), function.expected(*(np.stack([x] * 3) for x in arguments))
    )


@pytest.mark.unoptimised
@every_solver
@both_routes
def test_vmap_of_some_operands(function, n):
    arguments = function.arguments((3, 4), n)
    shared_matrix = (*[None] * (len(arguments) - 1), 0)
    shared_b = (*[0] * (len(arguments) - 1), None)
    for outer, inner in itertools.permutations([shared_matrix, shared_b]):
        mapped = [x[:, 0] if axis == 0 else x[0] for x, axis in zip(arguments, outer, strict=True)]
        spread = [
            x[:, None] if axis == 0 else x[None] for x, axis in zip(mapped, outer, strict=True)
        ]
        nested = jax.vmap(jax.vmap(function.call, inner), outer)
        assert_close(nested(*mapped), function.expected(*spread))


@every_solver
@pytest.mark.parametrize(
    ("matrices", "sides"),
    [((), (7,)), ((7,), ()), ((2, 1, 3), (5, 1)), ((1, 3, 1), (2, 3, 4))],
    ids=str,
)
def test_broadcasting(function, matrices, sides):
    arguments = [*function.arguments(matrices, 4)[:-1], function.arguments(sides, 4)[-1]]
    assert_close(function.call(*arguments), function.expected(*arguments))


@pytest.mark.parametrize("n", [16, 64])
@pytest.mark.parametrize(
    "solve", [linalg.solve, jax.vmap(linalg.solve, (None, 0))], ids=["broadcast", "vmap"]
)
def test_shared_matrix_is_factored_once(solve, n):
    a, b = well_conditioned((n, n), "float32"), normal((10_000, n, 1), "float32")
    lowered = jax.jit(solve).lower(a, b)
    assert f"10000x{n}x{n}" not in lowered.as_text()
    temporaries = lowered.compile().memory_analysis().temp_size_in_bytes
    assert temporaries < 1.1 * b.nbytes
    assert_close(solve(a, b), np.linalg.solve(a, b[..., 0].T).T[..., None], 1e-5)


@every_function
def test_scan(function):
    # Slices of this size are not aligned to 16 bytes.
    arguments = function.arguments((4, 5), 3, "float32", columns=1)
    _, found = jax.jit(lambda *xs: lax.scan(lambda _, x: (None, function.call(*x)), None, xs))(
        *arguments
    )
    assert_close(found, function.expected(*arguments), 1e-5)


def test_while_loop_under_vmap():
    def square_root(a):
        def step(state):
            y, z = state
            return (y + linalg.inv(z)) / 2, (z + linalg.inv(y)) / 2

        def is_rough(state):
            return jnp.abs(state[0] @ state[0] - a).max() > 1e-12

        return lax.while_loop(is_rough, step, (a, jnp.eye(4)))[0]

    factor = well_conditioned((9, 4, 4), "float64")
    root = jax.vmap(square_root)(factor @ factor.mT)
    assert_close(root @ root, factor @ factor.mT)


@pytest.mark.parametrize(
    "produce",
    [lambda x: x.mT, lambda x: x[1:, 1:4, 2:5], lambda x: x @ x, lambda x: x.transpose(2, 0, 1)],
    ids=["transpose", "slice", "matmul", "batch last"],
)
def test_operand_made_by_another_operation(produce):
    x = normal((6, 6, 6), "float64")
    found = jax.jit(lambda x: linalg.inv(produce(x)).mT)(x)
    assert_close(found, np.linalg.inv(produce(x)).mT)


@every_function
def test_inputs_are_not_written(function):
    arguments = function.arguments((20,), 6)
    on_device = [jnp.array(x) for x in arguments]
    jax.block_until_ready(function.call(*on_device))
    np.testing.assert_equal([np.asarray(x) for x in on_device], arguments)


def _export(function, *specs, **options):
    allowed = [export.DisabledSafetyCheck.custom_call(name) for name in _native.targets("cpu")]
    return export.export(jax.jit(function), disabled_checks=allowed, **options)(*specs)


@every_function
def test_export_with_a_symbolic_batch(function):
    arguments = function.arguments((5,), 4)
    (batch,) = export.symbolic_shape("batch")
    specs = [jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype) for x in arguments]
    exported = _export(function.call, *specs, platforms=function.platforms)
    assert_close(exported.call(*arguments), function.expected(*arguments))


def test_export_with_a_symbolic_size_or_shared_matrix():
    a, b = well_conditioned((4, 4), "float64"), normal((6, 4, 2), "float64")
    for shapes in ["n, n", "6, n, 2"], ["4, 4", "batch, 4, k"]:
        exported = _export(linalg.solve, *export.symbolic_args_specs([a, b], shapes))
        assert_close(exported.call(a, b), np.linalg.solve(a, b))


def _workspace_bytes(function, *shape):
    spec = jax.ShapeDtypeStruct(shape, "float32")
    text = _export(function, spec, platforms=["cuda"]).mlir_module()
    found = re.search(r"tensor<(\d+)x(\d+)xui8>", text)
    return int(found[1]) * int(found[2]) if found else 0


def test_workspace_has_room_for_square_factors():
    assert _workspace_bytes(linalg.qr, 1, 256, 32) == 0
    assert _workspace_bytes(lambda a: linalg.qr(a, "complete"), 1, 256, 32) >= 4 * 256**2
    assert _workspace_bytes(linalg.svd, 1, 32, 256) >= 4 * (256**2 + 32**2)


def test_workspace_does_not_grow_with_the_batch():
    def workspace_bytes(n, batch):
        return _workspace_bytes(linalg.det, batch, n, n)

    assert workspace_bytes(64, 1000) == 0
    assert 4 * 256**2 <= workspace_bytes(256, 1) < 5 * 256**2
    assert workspace_bytes(256, 10**5) == pytest.approx(workspace_bytes(256, 10**3), rel=1e-3)


@pytest.mark.parametrize("function", [linalg.qr, linalg.eigvalsh, linalg.svd])
def test_export_of_a_large_decomposition_names_no_target(function):
    """The first release had no kernel for it, so its users allowed none."""
    a = jax.ShapeDtypeStruct((2, 129, 129), "float32")
    assert "@shoal_" in jax.jit(function).lower(a).as_text()
    assert "@shoal_" not in export.export(jax.jit(function))(a).mlir_module()


def test_export_of_a_matrix_too_large_for_any_chip():
    a = np.tile(1.01 * np.eye(200), (3, 1, 1))
    exported = _export(linalg.det, *export.symbolic_args_specs([a], "batch, 200, 200"))
    assert_close(exported.call(a), np.full(3, 1.01**200))
