"""Calls whose buffers are parts of larger arrays: overlapping, or aligned to only 4 bytes."""

import importlib
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shoal
from _shoal_jax_plugin import _native
from shoal import _compat, linalg
from support import ops, sliced
from support.functions import FUNCTIONS, assert_close
from support.jax_calls import CALLS
from support.matrices import normal, well_conditioned
from support.processes import ROOT, activated, run_python
from support.surroundings import check_in_surroundings

# XLA fuses slices into custom calls only on a GPU.
TRIALS = [0, *(pytest.param(trial, marks=pytest.mark.gpu) for trial in range(1, 4))]
SHAPES = [(3, "float32"), (13, "float32"), (5, "complex64"), (35, "float32"), (4, "float64")]
REVERSE = """template <class T, int n> void reverse(const T (&x)[n], T (&y)[n]) {
  for (int i = 0; i < n; ++i) y[i] = x[n - 1 - i];
}"""


@pytest.fixture
def seed(request):
    return zlib.crc32(request.node.name.encode())


@pytest.fixture(params=["isolated", pytest.param("bare", marks=pytest.mark.gpu), "in place"])
def lowering(request):
    with sliced.lowering(request.param):
        yield


@pytest.mark.parametrize("trial", TRIALS)
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda each: each.name)
def test_function(function, trial, lowering, seed):
    n, dtype = SHAPES[seed % len(SHAPES)]
    operands = function.arguments((5,), n, dtype, columns=3)
    check_in_surroundings(seed, function.call, operands, function.expected(*operands), 2e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("trial", range(2))
@pytest.mark.parametrize("case", CALLS, ids=lambda each: each.name)
def test_switch(case, trial, seed, jaxs_defaults):
    n, dtype = SHAPES[seed % len(SHAPES)]
    operands = case.arguments((5,), n, dtype)
    # There JAX calls LAPACK, as NumPy does.
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.device_get(case.call(*operands))
    with shoal.accelerated(), jax.default_matmul_precision("highest"):
        check_in_surroundings(seed, case.call, operands, expected, 2e-3)


@pytest.mark.parametrize("trial", TRIALS)
@pytest.mark.parametrize("n", [3, 300])
@pytest.mark.parametrize("how", ["isolated", "in place"])
def test_op_that_reads_after_it_writes(how, n, trial, seed):
    (x,) = ops.normal((5, n))
    with sliced.lowering(how):
        check_in_surroundings(seed, shoal.Op("reverse", "(n)->(n)", REVERSE), [x], x[:, ::-1], 0)


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["cpp", "ffi", "numpy", "raw", "triton"])
def test_every_form_of_op(form, seed, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "examples/scale")
    monkeypatch.setenv("PATH", activated()["PATH"])
    example = importlib.import_module(f"with_{form}")
    scale = example.load(example.build(tmp_path)) if form == "ffi" else example.scale
    a, b = ops.normal((99,), (99,))
    for trial in range(8):
        check_in_surroundings(seed + trial, scale, [a, b], a * (b + 1), 1e-6)


@pytest.mark.gpu
def test_slices_and_updates_as_users_write_them(jaxs_defaults):
    y = np.tile(well_conditioned((50, 4, 4), "float32"), (4000, 1, 1))
    x = well_conditioned((1025, 3, 3), "float32")
    with shoal.accelerated():
        shifted = jax.jit(lambda y: y.at[64:].set(jnp.linalg.inv(y[:-64])))(y)
        offset = jax.jit(lambda x: jnp.linalg.inv(x[1:]))(x)
    assert_close([shifted[64:], offset], [np.linalg.inv(y[:-64]), np.linalg.inv(x[1:])], 1e-5)

    a, b = well_conditioned((1000, 48, 48), "float32"), normal((2000, 48, 8), "float32")
    solved = jax.jit(lambda a, b: b.at[:1000].set(linalg.solve(a, b[:1000])))(a, b)
    assert_close(solved, np.concatenate([np.linalg.solve(a, b[:1000]), b[1000:]]), 1e-4)

    reverse = shoal.Op("reverse", "(n)->(n)", REVERSE)
    v, w = ops.normal((512, 300), (1025, 3))
    found = jax.jit(lambda v, w: (v.at[:256].set(reverse(v[:256]))[:256], reverse(w[1:])))(v, w)
    assert_close(found, [v[:256, ::-1], w[1:, ::-1]], 0)


def test_program_exported_by_the_first_release():
    sliced.check_stored_program()


@pytest.mark.gpu
@pytest.mark.parametrize(
    "flags",
    [
        "--xla_gpu_enable_command_buffer=",
        "--xla_gpu_graph_min_graph_size=1",
        "--xla_gpu_graph_min_graph_size=1 "
        "--xla_gpu_enable_command_buffer=+WHILE,+DYNAMIC_SLICE_FUSION",
    ],
    ids=["streams", "graphs", "graphs of loops"],
)
def test_host_without_python(flags):
    plugin = _native.Plugin.open(_compat.find_plugins()[jax.export.default_export_platform()]).file
    code = f"""
        import ctypes, sys, jax, _shoal_jax_plugin
        from support import sliced
        _shoal_jax_plugin.initialize = lambda: None
        platform = jax.export.default_export_platform().encode()
        api = ctypes.CFUNCTYPE(ctypes.c_void_p)(("GetPjrtApi", ctypes.CDLL("{plugin}")))()
        register = ctypes.CDLL("{shoal.plugin.library_path()}").shoal_register_handlers
        assert register(ctypes.c_void_p(api), platform, None, 0) == 0
        sliced.check_stored_program()
        assert "shoal" not in sys.modules
    """
    run_python(code, XLA_FLAGS=flags)
