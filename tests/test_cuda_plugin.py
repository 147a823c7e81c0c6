"""Registration with JAX's real CUDA plugin, which loads and compiles without a GPU."""

import subprocess
from functools import partial

import pytest

from support.manual import samples
from support.processes import ROOT, activated, build_foreign_handlers, run_python
from support.vendors import CUDA_PLUGIN, CUDA_PLUGINS_HEADERS, needs_vendors

pytestmark = needs_vendors

PRELUDE = """
        import ctypes, jax, pytest, shoal
        from support.absent_gpu import compile_for_gpu, load_plugin
        api = load_plugin()
"""


@pytest.mark.parametrize("route", ["python", "c"])
def test_program_compiles_only_once_registered(route):
    code = f"""
        from support.vendors import CUDA_PLUGIN
        problem = shoal.linalg.solve, (9, 4, 4), (9, 4, 1)
        with pytest.raises(jax.errors.JaxRuntimeError, match="No FFI handler.*shoal_solve_v1"):
            compile_for_gpu(*problem)
        for _ in range(2):
            if {route == "python"}:
                for name, handler in shoal.plugin.registrations()["cuda"].items():
                    shoal.plugin.register_custom_call_target("cuda", name, handler)
            else:
                get_api = ctypes.CDLL(CUDA_PLUGIN).GetPjrtApi
                get_api.restype = ctypes.c_void_p
                register = ctypes.CDLL(shoal.plugin.library_path()).shoal_register_handlers
                assert register(ctypes.c_void_p(get_api()), b"cuda", None, 0) == 0
        assert "shoal_solve_v1" in compile_for_gpu(*problem).as_text()
    """
    run_python(PRELUDE + code, JAX_PLATFORMS="cpu")


def test_another_projects_handlers(tmp_path):
    foreign_handlers = build_foreign_handlers(tmp_path, CUDA_PLUGINS_HEADERS)
    code = f"""
        from support.fake_plugin import capsule
        names = {{extension.name for extension in shoal.plugin.extensions("cuda")}}
        assert names >= {{"Gpu_Custom_Call", "FFI"}}
        library = ctypes.CDLL({str(foreign_handlers)!r})
        library.state_id.restype = library.state_info.restype = ctypes.c_void_p
        type_id, info = capsule(library.state_id()), capsule(library.state_info())
        def register_type(type_id):
            capsules = {{"type_id": type_id, "type_info": info}}
            return shoal.plugin.register_custom_type(api, "state", capsules)
        assert register_type(type_id) > 0
        another = ctypes.c_int64(12345)
        with pytest.raises(RuntimeError, match="state"):
            register_type(capsule(ctypes.addressof(another)))

        stages = {{key: jax.ffi.pycapsule(library[key]) for key in ("instantiate", "execute")}}
        shoal.plugin.register_custom_call_target(api, "stateful", stages)
        shoal.plugin.register_custom_call_target(api, "untyped", stages["execute"], api_version=0)
        call = jax.ffi.ffi_call("stateful", jax.ShapeDtypeStruct((2,), "float32"))
        compile_for_gpu(call)
        with pytest.raises(jax.errors.JaxRuntimeError, match="state refused"):
            compile_for_gpu(lambda: call(refuse=True))
    """
    run_python(PRELUDE + code, JAX_PLATFORMS="cpu")


def test_example_host_as_the_manual_builds_it(tmp_path):
    (commands,) = samples("docs/plugin.md", "sh")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "path").mkdir()
    (tmp_path / "path/to").symlink_to(CUDA_PLUGIN.parents[2])
    run = partial(subprocess.run, cwd=tmp_path, env=activated(), capture_output=True, text=True)
    done = run(["bash", "-ec", commands])
    assert (done.returncode, done.stdout) == (0, "Registered Shoal's handlers.\n"), done.stderr
    done = run(["./host", CUDA_PLUGIN, "metal"])
    assert done.returncode == 1
    assert 'got "metal"' in done.stderr
