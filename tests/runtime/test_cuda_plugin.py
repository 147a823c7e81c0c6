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


def test_slices_are_not_fused_into_calls():
    code = r"""
        import re
        from _shoal_jax_plugin import _native
        from support import sliced
        from support.functions import FUNCTIONS
        from support.ops import make_matvec
        from support.surroundings import Surroundings
        for name, handler in (_native.targets("cuda") | _native.op_targets("cuda")).items():
            shoal.plugin.register_custom_call_target("cuda", name, handler)

        def is_fused(seed, call, operands):
            results = jax.tree.leaves(jax.device_get(call(*operands)))
            surroundings = Surroundings.draw(seed, 4096, operands, results)
            arrays, _ = surroundings.arrays(operands, results)
            text = compile_for_gpu(surroundings.program(call), arrays).as_text()
            assert 'custom_call_target="shoal_' in text
            bodies = dict(re.findall(r"(?ms)^%(\S+) [^\n]*{$(.*?)^}", text))
            fusions = re.findall(r"kind=kCustom, calls=%([\w.-]+)", text)
            return any('"shoal_' in bodies[name] for name in fusions)

        names, matvec = ("inv", "lu_solve0", "solve", "cholesky", "svd"), make_matvec()
        cases = [(x.call, x.arguments((5,), 4, "float32", 4)) for x in FUNCTIONS if x.name in names]
        a = cases[-1][1]
        cases += [(jax.numpy.linalg.inv, a), (matvec, [a[0], a[0][:, 0]])]
        _native.measured_dispatch = lambda *_: _native.Dispatch.SHOAL
        shoal.accelerate()
        assert not any(is_fused(seed, *case) for seed, case in enumerate(cases))
        if jax.__version_info__ >= (0, 11, 1):
            with sliced.lowering("bare"):
                assert any(is_fused(seed, *case) for seed, case in enumerate(cases))

        # The barriers do not keep XLA from sharing calls.
        twice = compile_for_gpu(lambda a: shoal.linalg.inv(a) + shoal.linalg.inv(a), (9, 4, 4))
        assert twice.as_text().count('custom_call_target="shoal_') == 1
    """
    run_python(PRELUDE + code, JAX_PLATFORMS="cpu")
