"""Triton kernels: compiled everywhere, and run on a GPU."""

import inspect
import linecache
import re
import runpy
import sys

import jax
import numpy as np
import pytest
import triton
import triton.language as tl

import shoal
from shoal import kernels
from support.functions import assert_close
from support.ops import instance_of, normal


@triton.jit
def weigh(x, w, y, count, gain, n: tl.constexpr, w_stride: tl.constexpr, mode: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, n)
    total = tl.sum(tl.load(x + row * n + i) * tl.load(w + row * w_stride + i))
    if mode == "negate":
        total = -total
    tl.store(y + row, gain * total + count)


@triton.jit
def broken(x, y):
    value = tl.load(x)
    tl.store(y, value + misspelt)  # noqa: F821


def make_weigh(**options):
    kernel = kernels.Triton(weigh, items_per_block=1, options={"num_warps": 2})
    return shoal.Op("weigh", "(n),(n)->()", kernel, **options)


ATTRIBUTES = {"mode": "plain", "gain": 1.0}


@pytest.mark.parametrize("architecture", ["sm_90", "gfx942"])
def test_compiles(architecture):
    op = make_weigh(attributes=ATTRIBUTES)
    (kernel,) = op._primitive.kernels
    instance = instance_of(op, "cuda" if "sm" in architecture else "rocm", (5, 256), (1, 256))
    binding = kernel._bind(instance)
    assert binding.constants == {"n": 256, "w_stride": 0, "mode": "plain"}
    # The pointers, the count, the gain after a string's 64 bytes, and twice the closing zeros.
    assert binding.offsets == [8, 16, 24, 0, 128, 136, 136]
    fresh, cached = (kernel._binary(instance, binding, architecture) for _ in range(2))
    assert fresh == cached
    assert fresh.code.startswith(b"\x7fELF")
    assert (fresh.entry, fresh.threads) == ("weigh", 64 if "sm" in architecture else 128)


@pytest.mark.gpu
@pytest.mark.parametrize("batches", [((6, 1), (1, 4)), ((32,), ()), ((5,), (5,))], ids=str)
def test_runs(batches):
    x, w = normal(*[(*batch, 256) for batch in batches])
    found = make_weigh(attributes=ATTRIBUTES)(x, w, gain=3.0, mode="negate")
    assert_close(found, found.size - 3 * (x * w).sum(-1), 1e-4)


def test_compile_error_names_the_file_and_line():
    op = shoal.Op("broken", "()->()", kernels.Triton(broken, items_per_block=1))
    line = inspect.getsourcelines(broken.fn)[1] + 3
    with pytest.raises(RuntimeError, match=rf"(?s){re.escape(__file__)}:{line}:.*misspelt"):
        shoal.check(op, 1.0, compile_for=["sm_90"])


def test_bad_kernels(monkeypatch):
    def lower(op, dtype="float32"):
        jax.jit(op).trace(*normal((4,), (4,), dtype=dtype)).lower(lowering_platforms=("cuda",))

    with pytest.raises(TypeError, match="nothing gives the Triton kernel's parameter gain"):
        lower(make_weigh())
    with pytest.raises(TypeError, match="Triton has no complex64"):
        lower(make_weigh(dtypes=["complex64"]), "complex64")
    with pytest.raises(TypeError, match=r"only decorator is triton\.jit, got ufunc"):
        kernels.Triton(np.sin, items_per_block=1)
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ImportError, match=r"jax-shoal\[triton\]"):
        kernels.Triton(weigh, items_per_block=1)


@triton.jit
def apply(x, y, step: tl.constexpr, steps: tl.constexpr):
    tl.store(y, steps[0](step(tl.load(x))))


def test_cache_follows_functions_in_constants_and_the_environment(tmp_path, monkeypatch):
    def edited(name, factor):
        """Always in the same file and line."""
        path = tmp_path / f"{name}.py"
        path.write_text(f"import triton\n@triton.jit\ndef {name}(x):\n    return x * {factor}\n")
        linecache.clearcache()
        return runpy.run_path(str(path), run_name=__name__)[name]

    def build(first, second):
        constants = {"step": edited("first", first), "steps": (edited("second", second),)}
        kernel = kernels.Triton(apply, items_per_block=1, constants=constants)
        op = shoal.Op("apply", "()->()", kernel)
        instance = instance_of(op, "cuda", (1,))
        return kernel._identity(kernel._bind(instance)), kernel._compile(instance, "sm_90")

    original = build(3, 5)
    assert build(3, 5) == original
    built = [original, build(7, 5), build(3, 7)]
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    identities, binaries = zip(*built, build(3, 5), strict=True)
    assert len(set(identities)) == len(set(binaries)) == 4
