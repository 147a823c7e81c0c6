"""What only a real GPU can show."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from _shoal_jax_plugin import _native
from shoal import _compat, linalg, plugin
from support import ops
from support.functions import FUNCTIONS, assert_close
from support.matrices import well_conditioned
from support.processes import run_python

pytestmark = pytest.mark.gpu


def test_calls_are_replayed_from_a_command_buffer(tmp_path):
    code = """
        import jax, numpy as np, shoal
        from support.matrices import well_conditioned
        chain = jax.jit(lambda a: shoal.linalg.inv(shoal.linalg.solve(shoal.linalg.inv(a), a)))
        for seed in range(4):
            a = well_conditioned((50, 9, 9), "float32", seed)
            np.testing.assert_allclose(chain(a), np.linalg.inv(a @ a), atol=1e-3)
    """
    flags = f"--xla_gpu_graph_min_graph_size=1 --xla_dump_to={tmp_path}"
    run_python(code, XLA_FLAGS=flags)
    dumps = [path.read_text() for path in tmp_path.glob("*lambda*thunk_sequence*")]
    assert any("kCommandBuffer" in text for text in dumps), dumps


def check_past_two_to_the_31_elements(call, pair, expected):
    """Only the last item of the batch is the second of `pair`."""
    batch = 2**31 // pair[0][0].size + 3

    @jax.jit
    def first_and_last(*pair):
        is_last = jnp.arange(batch) == batch - 1
        spread = jax.vmap(lambda is_last: [jnp.where(is_last, x[1], x[0]) for x in pair])
        return jax.tree.map(lambda x: jnp.stack([x[0], x[-1]]), call(*spread(is_last)))

    assert_close(first_and_last(*pair), expected, 2e-3)


def check_exact_solves_past_two_to_the_31_elements(n):
    batch = 2**31 // (n * n) + 3

    @jax.jit
    def last_results():
        scale = (jnp.arange(batch, dtype="int32") % 7 + 1).astype("float32")
        a = scale[:, None, None] * jnp.eye(n, dtype="float32")[None, ::-1]
        x = linalg.solve(a, jnp.ones(n, "float32"))
        return scale[-1], x[-1], linalg.inv(a)[-1]

    scale, x, inverse = last_results()
    assert_close(x, np.full(n, 1 / scale), 1e-6)
    assert_close(inverse, np.eye(n)[::-1] / np.asarray(scale), 1e-6)


# One test, since each call needs up to 26 GB.
def test_every_family_past_two_to_the_31_elements():
    functions = {function.name: function for function in FUNCTIONS}
    names = ["lu_factor", "lu_solve0", "solve", "inv", "slogdet", "cholesky", "cho_solve"]
    names += ["solve_pos", "solve_triangular", "qr", "eigh", "svd"]
    # A thread, a group of lanes and a block have each matrix. The last needs a workspace.
    for name, n in [*itertools.product(names, [4, 16, 40]), ("inv", 256)]:
        pair = functions[name].arguments((2,), n, "float32", columns=1)
        check_past_two_to_the_31_elements(
            functions[name].call, pair, functions[name].expected(*pair)
        )
    pair = ops.normal((2, 4, 4), (2, 4))
    check_past_two_to_the_31_elements(ops.make_matvec(), pair, ops.matvec_in_numpy(*pair))
    for n in 4, 32, 64:
        check_exact_solves_past_two_to_the_31_elements(n)


def test_call_without_the_workspace_that_it_needs():
    a = np.eye(256)
    call = jax.ffi.ffi_call("shoal_inv_v1", jax.ShapeDtypeStruct(a.shape, a.dtype))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"needs a workspace of \d+ bytes"):
        call(a).block_until_ready()


def test_workspace_in_a_loop_and_in_independent_calls():
    a = np.tile(np.eye(180) + np.eye(180, k=-1) / 2, (3, 5, 1, 1))
    scales = [1.0, 1.01, 1.02]

    def determinants(x):
        return [linalg.det(scale * x) for scale in scales]

    found = jax.jit(lambda xs: jax.lax.map(determinants, xs))(a)
    assert_close(found, [np.full((3, 5), scale**180) for scale in scales])


def test_missing_compiler_reaches_the_caller(tmp_path):
    code = """
        import jax, numpy, pytest, shoal
        with pytest.raises(jax.errors.JaxRuntimeError, match="shoal det: (NV|hip)RTC.*Install"):
            shoal.linalg.det(numpy.eye(2)).block_until_ready()
    """
    run_python(code, SHOAL_NVRTC=tmp_path / "absent.so", SHOAL_HIPRTC=tmp_path / "absent.so")


def test_switch_does_without_a_compiler(tmp_path):
    code = """
        import jax.numpy as jnp, numpy as np, pytest, shoal
        from _shoal_jax_plugin import _native
        _native.measured_dispatch = lambda *_: _native.Dispatch.SHOAL
        a = np.tile(np.diag([1.0, 4, 16, 64]), (99, 1, 1))
        with shoal.accelerated(), pytest.warns(RuntimeWarning, match="cannot build") as warnings:
            np.testing.assert_allclose(jnp.linalg.inv(a), np.linalg.inv(a))
            np.testing.assert_allclose(jnp.linalg.cholesky(a), np.sqrt(a))
        assert len(warnings) == 1
    """
    run_python(code, SHOAL_NVRTC=tmp_path / "absent.so", SHOAL_HIPRTC=tmp_path / "absent.so")


@pytest.mark.parametrize("n", [3, 13, 32, 50, 128])
def test_code_for_gpus_before_ampere(n):
    """They have no asynchronous copies and no reductions. The driver translates a T4's PTX."""
    code = f"""
        import jax, shoal
        from _shoal_jax_plugin import _native
        from support.functions import FUNCTIONS, assert_close
        _native.CUDA.impersonate(0, _native.Device("compute_75", 32, 40, 64 * 1024))
        _native.measured_dispatch = lambda *_: _native.Dispatch.SHOAL
        for function in FUNCTIONS:
            if function.is_all_kernel:
                arguments = function.arguments((70,), {n}, "float64")
                assert_close(function.call(*arguments), function.expected(*arguments), 1e-8)
        assert _native.CUDA.device(0).architecture == "compute_75"
    """
    if jax.export.default_export_platform() != "cuda":
        pytest.skip("needs an NVIDIA GPU")
    run_python(code, JAX_ENABLE_X64=1)


def test_gpu_and_cpu_in_one_process():
    a = np.array([[0, 2], [4, 0]], "float32")
    for device in *jax.devices(), jax.devices("cpu")[1]:
        determinant = linalg.det(jax.device_put(a, device))
        assert determinant.devices() == {device}
        assert determinant == -8


def test_device_pointers():
    for device in jax.local_devices():
        array = jax.device_put(np.ones(9), device)
        assert plugin.get_device_ordinal(array.unsafe_buffer_pointer()) == device.local_hardware_id
    with pytest.raises(RuntimeError, match=r"CUDA_ERROR_INVALID_VALUE|hipErrorInvalidValue"):
        plugin.get_device_ordinal(np.ones(9).ctypes.data)


def test_stale_pointer():
    code = """
        import jax, numpy, pytest, shoal
        array = jax.device_put(numpy.ones(2**24, "float32")).block_until_ready()
        pointer = array.unsafe_buffer_pointer()
        assert shoal.plugin.get_device_ordinal(pointer) == 0
        array.delete()
        with pytest.raises(RuntimeError, match="CUDA_ERROR_INVALID_VALUE|hipErrorInvalidValue"):
            shoal.plugin.get_device_ordinal(pointer)
    """
    # XLA's own allocator would keep the memory.
    run_python(code, XLA_PYTHON_CLIENT_ALLOCATOR="platform")


def test_c_entry_point_alone_makes_an_exported_program_run(tmp_path):
    a, b = well_conditioned((50, 9, 9), "float32"), np.ones((50, 9, 1), "float32")
    allowed = [jax.export.DisabledSafetyCheck.custom_call("shoal_solve_v1")]
    exported = jax.export.export(jax.jit(linalg.solve), disabled_checks=allowed)(a, b)
    (tmp_path / "program").write_bytes(exported.serialize())
    platform = exported.platforms[0]
    code = f"""
        import ctypes, pathlib, sys, jax, numpy as np, pytest, _shoal_jax_plugin
        from support.matrices import well_conditioned
        _shoal_jax_plugin.initialize = lambda: None
        program = jax.export.deserialize(bytearray(pathlib.Path("{tmp_path}/program").read_bytes()))
        a, b = well_conditioned((50, 9, 9), "float32"), np.ones((50, 9, 1), "float32")
        with pytest.raises(jax.errors.JaxRuntimeError, match="No FFI handler"):
            jax.jit(lambda: program.call(a, b))()

        plugin = ctypes.CDLL("{_native.Plugin.open(_compat.find_plugins()[platform]).file}")
        api = ctypes.CFUNCTYPE(ctypes.c_void_p)(("GetPjrtApi", plugin))()
        register = ctypes.CDLL("{plugin.library_path()}").shoal_register_handlers
        assert register(ctypes.c_void_p(api), b"{platform}", None, 0) == 0
        np.testing.assert_allclose(program.call(a, b), np.linalg.solve(a, b), atol=1e-4)
        assert not {{"shoal", "_shoal_jax_plugin._native"}} & sys.modules.keys()
    """
    run_python(code, SHOAL_CACHE_DIR=tmp_path / "kernels")
