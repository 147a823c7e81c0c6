"""Fused kernels for GPUs that are not here: through the vendors' compilers, and in the emulator."""

import json
import re
from functools import partial

import diffrax
import jax
import jax.numpy as jnp
import pytest

import shoal
from _shoal_jax_plugin import _native
from emulator import Emulator
from shoal._cli.bench.programs import PROGRAMS
from support.fused import assert_agree, check_divisions, emulate, plan_for_gpu, strictly
from support.fused_cases import CASES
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
        yield plan_for_gpu(jax.vmap(strictly(function)), *arguments, platform=platform)[2].text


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


def test_a_gradient_with_a_workspace_in_the_emulator(emulator_folder):
    fused, plain, arguments = kalman_filter(300)
    assert plan_for_gpu(fused, *arguments)[0].memory.workspace_bytes > 0
    found = emulate(Emulator(emulator_folder, wave_width=32), fused, *arguments)
    assert_agree(found, [x.reshape(300, -1) for x in plain(*arguments)], ulps=1e4, scale=10)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_grouped_divisions_in_the_emulator(emulator_folder, dtype):
    check_divisions(partial(emulate, Emulator(emulator_folder, wave_width=32)), dtype, 4000)


@pytest.mark.parametrize(
    "function",
    [
        jax.nn.softmax,
        lambda x: jnp.linalg.eigvalsh(x.reshape(16, 16)),
        lambda x: jax.lax.fori_loop(0, 20, lambda _, y: jnp.sin(y[::-1]), jnp.tile(x, 2)),
    ],
)
def test_large_arrays_are_left_to_jax(function):
    x = jax.ShapeDtypeStruct((2**14, 256), "float32")
    lowered = jax.jit(jax.vmap(shoal.fuse(function))).trace(x).lower(lowering_platforms=("cuda",))
    assert "shoal_op" not in lowered.as_text()
    strict = jax.jit(jax.vmap(strictly(function))).trace(x).lower(lowering_platforms=("cuda",))
    assert "shoal_op" in strict.as_text()
