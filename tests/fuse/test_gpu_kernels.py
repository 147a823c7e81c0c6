"""Fused kernels for GPUs that are not here: through the vendors' compilers, and in the emulator."""

import itertools
import json
import re
from dataclasses import replace
from functools import partial

import diffrax
import jax
import numpy as np
import pytest

import shoal
from _shoal_jax_plugin import _native
from emulator import Emulator
from shoal._cli.bench.programs import PROGRAMS
from shoal._fuse import launch
from shoal._fuse.compiler.solver_call import plan_solver
from support.fused import assert_agree, check_divisions, emulate, plan_for_gpu, strictly, with_lanes
from support.fused_cases import CASES, FOR_GROUPS
from support.processes import run_python
from support.vendors import ROCM_VARIABLES, needs_vendors

pytestmark = [pytest.mark.native, pytest.mark.usefixtures("jaxs_defaults")]

# Between them they call every function of shoal/fuse.
SAMPLE = (
    "narrow integers",
    "exact float64",
    "elementary float32",
    "complex64",
    "half",
    "real solvers",
)


def sources(platform, names=SAMPLE):
    for name in names:
        function, arguments, *_ = CASES[name]()
        with with_lanes(1):
            plan = plan_for_gpu(jax.vmap(strictly(function)), *arguments, platform=platform)
        yield plan.source.text
    function, arguments, *_ = FOR_GROUPS["complex solvers"]()
    with with_lanes(8):
        plan = plan_for_gpu(jax.vmap(strictly(function)), *arguments, platform=platform)
    yield plan.source.text


def kalman_filter(batch):
    function, arguments = PROGRAMS["small_kalman_filter"].build(batch, 2, "float64")
    return jax.vmap(strictly(function)), jax.vmap(function), arguments


def test_nvrtc_compiles_them():
    for text in sources("cuda"):
        assert "warning" not in _native.CUDA.compile_log(text, "sm_90")


@needs_vendors
def test_hiprtc_compiles_them(tmp_path):
    fused, _, arguments = kalman_filter(100)
    texts = [*sources("rocm"), plan_for_gpu(fused, *arguments, platform="rocm")[2].text]
    (tmp_path / "texts").write_text(json.dumps(texts))
    code = f"""
        import json
        from _shoal_jax_plugin import _native
        for i, text in enumerate(json.load(open({str(tmp_path / "texts")!r}))):
            assert _native.ROCM.binary(text, ("gfx90a", "gfx1100")[i % 2])
    """
    run_python(code, **ROCM_VARIABLES)


def test_a_small_ode_stays_in_registers(monkeypatch):
    # JAX cannot lower a callback for a GPU that is not here.
    monkeypatch.setattr(diffrax, "diffeqsolve", partial(diffrax.diffeqsolve, throw=False))
    function, arguments = PROGRAMS["lorenz"].build(100, 3, "float64")
    kernel, _, source = plan_for_gpu(jax.vmap(strictly(function)), *arguments)
    assert "Table" not in kernel.item  # The stages are unrolled.
    log = _native.CUDA.compile_log(source.text, "sm_90")
    assert {*re.findall(r"(\d+) bytes stack frame", log)} == {"0"}


def test_a_gradient_with_a_workspace_in_the_emulator(emulator_folder, monkeypatch):
    monkeypatch.setattr(launch, "GPU", replace(launch.GPU, most_local_bytes=0))
    fused, plain, arguments = kalman_filter(300)
    with with_lanes(1):
        assert plan_for_gpu(fused, *arguments)[0].memory.workspace_bytes > 0
        found = emulate(Emulator(emulator_folder, wave_width=32), fused, *arguments)
    assert_agree(found, [x.reshape(300, -1) for x in plain(*arguments)], ulps=1e4, scale=10)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_grouped_divisions_in_the_emulator(emulator_folder, dtype):
    check_divisions(partial(emulate, Emulator(emulator_folder, wave_width=32)), dtype, 4000)


@pytest.mark.parametrize(
    ("name", "lanes", "wave_width"),
    [
        ("real solvers", 4, 64),
        ("real solvers", 32, 32),
        ("real solvers", 128, 64),
        ("large solvers", 128, 32),
        ("larger decompositions", 32, 32),
    ],
)
def test_solvers_on_groups_in_the_emulator(emulator_folder, name, lanes, wave_width):
    function, arguments, ulps, scale, reference = FOR_GROUPS[name]()
    with with_lanes(lanes):
        emulator = Emulator(emulator_folder, wave_width)
        found = emulate(emulator, jax.vmap(strictly(function)), *arguments)
    reference = reference or jax.jit(jax.vmap(function))
    expected = [x.reshape(len(x), -1) for x in reference(*arguments)]
    assert_agree(found, expected, ulps, scale)


def test_solvers_get_enough_scratch():
    types = {"float32": "float", "float64": "double", "complex128": "Complex<double>"}
    lines = ['#include "shoal/fuse/block.h"', "using namespace shoal;"]
    groups = itertools.product(["solve"], (4, 8, 32), [*range(5, 18), 20, 24, 32, 63, 64])
    blocks = itertools.product(["solve", "solve_pos"], [256], (33, 64))
    for dtype, (name, lanes, n) in itertools.product(types, [*groups, *blocks]):
        arrays = [(n, n), (n, 1)]
        size = plan_solver(name, {}, np.dtype(dtype), arrays, arrays[1:], lanes).scratch_bytes
        head = f"{types[dtype]}, Spec{{{n}, {n}, 1}}"
        needed = f"sizeof(group::Solver<{head}, {lanes}, 1>::Scratch) * {lanes} / 32"
        if lanes > 32:
            has_pivots = "true" if name == "solve" else "false"
            solver = f"block::Solver<{head}, block::Config{{256, 8, true, 0, 4}}, {has_pivots}>"
            copy = f"{solver}::kCopyEntries * sizeof({types[dtype]})"
            needed = f"sizeof({solver}::Scratch) + 16 + {copy}"
        lines.append(f"static_assert({needed} <= {size});")
    assert "warning" not in _native.CUDA.compile_log("\n".join(lines), "sm_90")


@pytest.mark.parametrize(
    ("name", "n", "batch", "lanes"),
    [
        ("kalman_filter", 4, 2**14, [1]),
        ("kalman_filter", 8, 16, [4, 8, 16]),
        ("normal_density", 16, 2**14, [8, 16]),
        ("normal_density", 64, 2**10, [128, 256]),
    ],
)
def test_larger_items_and_smaller_batches_get_groups(name, n, batch, lanes):
    function, arguments = PROGRAMS[name].build(batch, n, "float32")
    assert plan_for_gpu(jax.vmap(shoal.fuse(function)), *arguments).kernel.group in lanes


@pytest.mark.as_measured
def test_what_xla_does_as_fast_is_left_to_it():
    x = jax.ShapeDtypeStruct((2**14, 256), "float32")
    for fallback in True, False:
        traced = jax.jit(jax.vmap(shoal.fuse(jax.nn.softmax, fallback=fallback))).trace(x)
        assert ("shoal_op" in traced.lower(lowering_platforms=("cuda",)).as_text()) != fallback


def test_a_gradient_saves_only_the_state():
    function, arguments = PROGRAMS["kalman_filter"].build(2**14, 8, "float32")
    memory = plan_for_gpu(jax.vmap(strictly(function)), *arguments).kernel.memory
    assert memory.workspace_bytes <= 20 * (8 * 8 + 8) * 4


def test_unrolled_decompositions_count_as_long_code():
    def chain(a):
        for _ in range(8):
            a = shoal.linalg.eigh(a)[1]
        return a

    a = jax.ShapeDtypeStruct((10**5, 8, 8), "complex64")
    with with_lanes(1), pytest.raises(NotImplementedError, match="too long to compile"):
        plan_for_gpu(jax.vmap(strictly(chain)), a)
    assert plan_for_gpu(jax.vmap(strictly(chain)), a).kernel.group > 1
