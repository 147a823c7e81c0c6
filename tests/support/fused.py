"""Runs fused functions beside plain JAX, and gets at the kernels for a GPU that is not here."""

import os
from contextlib import contextmanager
from unittest import mock

import jax
import numpy as np
import pytest

import shoal
from shoal._fuse import choice, launch
from shoal._fuse.compiler import occupancy


def strictly(function):
    return shoal.fuse(function, fallback=False)


def assert_agree(found, expected, ulps=0, scale=0.0):
    """Floats may differ by `ulps` of their own size, or of `scale` if that is more."""
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    problems = []
    for (path, x), y in zip(
        jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True
    ):
        assert (x.shape, x.dtype) == (y.shape, y.dtype), path
        is_inexact = jax.numpy.issubdtype(x.dtype, np.inexact)
        tolerance = ulps * float(jax.numpy.finfo(x.dtype).eps) if is_inexact else 0
        x, y = (np.asarray(each, np.complex128 if is_inexact else None) for each in (x, y))
        agree = x == y
        if is_inexact:
            with np.errstate(all="ignore"):
                agree |= np.isfinite(y) & (abs(x - y) <= tolerance * np.maximum(abs(y), scale))
            agree |= np.isnan(x) & np.isnan(y)
        if not agree.all():
            places = np.argwhere(~agree)[:4]
            pairs = [(*map(int, i), x[(*i,)].item(), y[(*i,)].item()) for i in places]
            problems.append(f"{jax.tree_util.keystr(path)}: {(~agree).sum()} differ, as {pairs}")
    assert not problems, "\n".join(problems)


def on_cpu(function, in_axes=0):
    def run(*arguments):
        with jax.default_device(cpu := jax.devices("cpu")[0]):
            return jax.jit(jax.vmap(function, in_axes))(*jax.device_put(arguments, cpu))

    return run


def assert_fuses(function, *arguments, in_axes=0, reference=None, **tolerance):
    found = jax.jit(jax.vmap(strictly(function), in_axes))(*arguments)
    if reference is None and os.environ.get("SHOAL_TEST_REFERENCE") == "cpu":
        reference = on_cpu(function, in_axes)
    expected = (reference or jax.jit(jax.vmap(function, in_axes)))(*arguments)
    assert_agree(found, expected, **tolerance)
    return found


def check_divisions(run, dtype, count):
    """Usual operands, quotients that nearly tie, and every exponent, among zeros and infinities."""
    rng, info, shape = np.random.default_rng(0), np.finfo(dtype), (2, count, 4)
    odd = 2 * rng.integers(2**4, size=shape) + 1
    fractions = [1 + rng.random(shape), 2 - odd * info.eps, 1 + (odd - 1) * info.eps]
    fractions = np.choose(rng.integers(3, size=shape), fractions) * rng.choice([-1, 1], shape)
    exponents = rng.integers(info.minexp - info.nmant, info.maxexp, shape)
    exponents[:, ::2] //= 8
    exponents[:, :, 1:] *= rng.integers(2, size=(count, 1))  # Then one entry decides for a group.
    with np.errstate(all="ignore"):
        x, y = operands = np.ldexp(fractions, exponents).astype(dtype)
        edges = [0.0, -0.0, np.inf, -np.inf, np.nan, info.max, info.tiny, 1 / info.tiny]
        np.copyto(operands, rng.choice(edges, shape), where=rng.random(shape) < 0.03)
        expected = [x / y, x / y[:, :1]]
    with with_lanes(1):
        found = run(jax.vmap(strictly(lambda x, y: [x / y, x / y[0]])), x, y)
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
        np.testing.assert_array_equal(np.signbit(got)[wanted == 0], np.signbit(wanted)[wanted == 0])


@contextmanager
def recording_plans():
    """Collects each kernel, with its instance and its source."""
    plans, prepare = [], launch.prepare
    with mock.patch.object(launch, "prepare", lambda *x: plans.append(x[1]) or prepare(*x)):
        yield plans


def with_lanes(lanes):
    """Has a GPU give each item so many, whatever would be faster."""
    return mock.patch.object(choice, "_list_lanes", return_value=[lanes])


on_every_scope = pytest.mark.parametrize(
    "lanes", [1, *(pytest.param(x, marks=pytest.mark.gpu) for x in (8, 128))]
)


def plan_for_gpu(function, *arguments, platform="cuda"):
    with recording_plans() as plans:
        # A new function, whose lowering no cache holds.
        jax.jit(lambda *x: function(*x)).trace(*arguments).lower(lowering_platforms=(platform,))
    return plans[-1]


def emulate(emulator, function, *arguments):
    """The results of the function's last kernel, whose operands must be the arguments."""
    platform = "cuda" if emulator.device.wave_width == 32 else "rocm"
    kernel, instance, source = plan_for_gpu(function, *arguments, platform=platform)
    operands = {f"operand{i}": np.asarray(arguments[x]) for i, x in enumerate(kernel.operands)}
    results = {
        f"result{i}": np.full((instance.count, *x.core), 77, x.dtype)
        for i, x in enumerate(instance.results)
    }
    pointers = [f"(void*)x.operands[{i}]" for i in range(len(operands))]
    pointers += [f"x.results[{i}]" for i in range(len(results))]
    text = f"""#include "shoal/launch/arguments.h"
        {source.text}
        extern "C" void run(shoal::launch::Arguments x) {{
          shoal_op_fused({{x.batch, {{{", ".join(pointers)}}}}});
        }}"""
    # With a workspace there are fewer blocks than items need, as in a large batch.
    block = occupancy.plan_block(kernel, platform)
    blocks = min(-(-instance.count // block.items), 2 if block.workspace_bytes else instance.count)
    grid = blocks, block.threads, block.shared_bytes
    after = emulator.launch(text, "run", grid, operands | results, instance.count)
    return [after[name] for name in results][: len(kernel.results)]
