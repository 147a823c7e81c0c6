"""Programs without the barriers that keep XLA from passing parts of arrays. Imports no Shoal."""

import itertools
from contextlib import contextmanager
from unittest import mock

import jax
import numpy as np

from support.matrices import normal, well_conditioned
from support.processes import ROOT


@contextmanager
def lowering(how):
    """Calls are "isolated" as usual, "bare" as the first release made them, or "in place".

    In place, the first result that can be is written over an operand, on any platform.
    """
    usual = jax.ffi.ffi_lowering

    def altered(target, **options):
        def lower(context, *operands, **attributes):
            if how == "bare":
                attributes.pop("isolated", None)
                return usual(target, **options)(context, *operands, **attributes)
            pairs = itertools.product(enumerate(context.avals_in), enumerate(context.avals_out))
            alike = [(i, j) for (i, x), (j, y) in pairs if (x.shape, x.dtype) == (y.shape, y.dtype)]
            rule = usual(target, **options | {"operand_output_aliases": dict(alike[:1])})
            return rule(context, *operands, **attributes)

        return lower if target.startswith("shoal_") else usual(target, **options)

    if how == "isolated":
        yield
        return
    with (
        mock.patch("jax.ffi.ffi_lowering", altered),
        mock.patch("shoal._primitive.custom_call._barrier", lambda array: array),
    ):
        yield


def slice_and_update(linalg, y, x, a, b, xs):
    """released/slices.jaxexport is an export of this, for `operands()`."""
    return (
        y.at[64:].set(linalg.inv(y[:-64])),
        linalg.inv(x[1:]),
        b.at[: len(a)].set(linalg.solve(a, b[: len(a)])),
        # Only some steps' slices are aligned.
        jax.lax.map(linalg.inv, xs),
    )


def operands():
    return (
        np.tile(well_conditioned((50, 4, 4), "float32"), (4000, 1, 1)),
        well_conditioned((1025, 3, 3), "float32"),
        well_conditioned((200, 48, 48), "float32"),
        normal((400, 48, 8), "float32"),
        well_conditioned((9, 77, 3, 3), "float32"),
    )


def check_stored_program():
    stored = (ROOT / "tests/released/slices.jaxexport").read_bytes()
    program = jax.export.deserialize(bytearray(stored))
    assert "optimization_barrier" not in program.mlir_module()
    y, x, a, b, xs = given = operands()
    expected = (
        np.concatenate([y[:64], np.linalg.inv(y[:-64])]),
        np.linalg.inv(x[1:]),
        np.concatenate([np.linalg.solve(a, b[: len(a)]), b[len(a) :]]),
        np.linalg.inv(xs),
    )
    for call in jax.jit(program.call), jax.jit(program.call, donate_argnums=[0, 3, 4]):
        for _ in range(3):
            results = call(*jax.device_put(given, may_alias=False))
            for found, right in zip(results, expected, strict=True):
                np.testing.assert_allclose(found, right, rtol=0, atol=1e-3)
