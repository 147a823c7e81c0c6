"""All of the ROCm path that can be shown without an AMD GPU."""

from pathlib import Path

import jax
import pytest

import shoal
from support.plans import FAMILIES
from support.processes import ROOT, compile_cpp, run_python
from support.vendors import HIP_HEADERS, ROCM_VARIABLES, needs_vendors

WAVE_WIDTHS = {"gfx90a": 64, "gfx942": 64, "gfx1100": 32}


def test_lowers_to_the_kernels(jaxs_defaults):
    def program(a):
        return shoal.linalg.det(a), jax.numpy.linalg.inv(a), jax.lax.linalg.cholesky(a)

    with shoal.accelerated():
        traced = jax.jit(program).trace(jax.ShapeDtypeStruct((99, 4, 4), "float32"))
        text = traced.lower(lowering_platforms=("rocm",)).as_text()
    assert all(f"shoal_{name}_v1" in text for name in ("det", "inv", "cholesky"))


@needs_vendors
@pytest.mark.native
@pytest.mark.parametrize("architecture", WAVE_WIDTHS)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.rotates("architecture")
def test_kernels_compile(family, architecture):
    code = f"""
        from _shoal_jax_plugin._native import ROCM, Device
        from support.plans import assorted_plans, check_compiles
        device = Device("{architecture}", {WAVE_WIDTHS[architecture]}, 100, 65536)
        turn = {list(WAVE_WIDTHS).index(architecture)}
        for plan in assorted_plans(device, "{family}", turn, [3, 8, 19, 32, (255, 53, 96)[turn]]):
            check_compiles(ROCM, device, plan)
            print(plan.name)
    """
    assert len(run_python(code, **ROCM_VARIABLES).split()) >= len(FAMILIES[family])


@needs_vendors
@pytest.mark.native
def test_matrices_stay_in_registers():
    """Clang has left each of these in scratch memory."""
    code = """
        from _shoal_jax_plugin._native import ROCM, Device, plan_for_gpu
        from support.plans import check_planted_faults
        check_planted_faults(ROCM, "gfx942")
        for problem in [
            *(("solve", "float32", n) for n in (8, 12)),
            *(("cholesky", "float32", n) for n in (24, 32)),
            ("inv", "complex128", 8),
        ]:
            plan = plan_for_gpu(Device("gfx942", 64, 100, 65536), *problem, 10**6)
            assert "ScratchSize [bytes/lane]: 0" in ROCM.compile_log(plan.text, "gfx942"), problem
    """
    run_python(code, **ROCM_VARIABLES)


@needs_vendors
@pytest.mark.native
def test_real_runtime_without_a_device():
    code = """
        import pytest, shoal
        from _shoal_jax_plugin import _native
        no_device = "hipErrorNoDevice: no ROCm-capable device.*/dev/kfd"
        with pytest.raises(RuntimeError, match=no_device):
            _native.ROCM.device(0)
        with pytest.raises(RuntimeError, match=no_device):
            shoal.plugin.get_device_ordinal(16, "rocm")
        # A kernel refuses to be built for waves that the device does not have.
        plan = _native.plan_for_gpu(_native.Device("gfx90a", 32, 1), "det", "float32", 2, 1)
        with pytest.raises(RuntimeError, match="(?s)hipRTC 6.* failed.*kWidth == 32"):
            _native.ROCM.binary(plan.text, "gfx90a")
    """
    run_python(code, **ROCM_VARIABLES, HIP_VISIBLE_DEVICES="-1")


@pytest.mark.native
def test_missing_libraries_say_what_to_install(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so.9").write_text("not a library, though long enough for one " * 9)
    code = """
        import pytest
        from _shoal_jax_plugin import _native
        with pytest.raises(RuntimeError, match="hipRTC.*absent.so.*Install ROCm"):
            _native.ROCM.binary("", "gfx90a")
        try:
            print(_native.ROCM.driver())
        except RuntimeError as error:
            print(error)
    """
    output = run_python(code, ROCM_PATH=tmp_path, SHOAL_HIPRTC=tmp_path / "absent.so")
    if not Path("/opt/rocm").exists():
        assert "libamdhip64.so.9: invalid ELF header). Install ROCm" in output


@pytest.fixture(scope="module")
def fake_runtime(tmp_path_factory):
    """The variables for the real compiler and a runtime that records."""
    library = tmp_path_factory.mktemp("rocm") / "lib/libamdhip64.so.6"
    library.parent.mkdir()
    source = ROOT / "tests/support/fake_hip_runtime.cc"
    compile_cpp(
        "-shared", "-fPIC", "-D__HIP_PLATFORM_AMD__", "-isystem", HIP_HEADERS, source, "-o", library
    )
    compiler = ROCM_VARIABLES["ROCM_PATH"] / "lib/libhiprtc.so.6"
    return {**ROCM_VARIABLES, "ROCM_PATH": library.parents[1], "SHOAL_HIPRTC": compiler}


@needs_vendors
@pytest.mark.native
def test_load_and_launch(fake_runtime, tmp_path):
    code = """
        import ctypes, struct, pytest
        from _shoal_jax_plugin._native import ROCM, plan_for_gpu
        title, file = ROCM.driver()
        assert title == "HIP 6.3"
        devices = [ROCM.device(0), ROCM.device(1)]
        described = [(x.architecture, x.wave_width, x.multiprocessors) for x in devices]
        assert described == [("gfx90a:sramecc+:xnack-", 64, 104), ("gfx1100", 32, 48)], described
        assert devices[0].shared_bytes == 65536
        for ordinal in 1, 0, 1:
            plan = plan_for_gpu(devices[ordinal], "det", "float32", 2, 1000)
            ROCM.launch(plan, ordinal, 0x10 + ordinal, struct.pack("11q", *range(77, 88)))
        with pytest.raises(RuntimeError, match="Properties failed with hipErrorInvalidDevice"):
            ROCM.launch(plan, 2, 0, bytes(80))
        with pytest.raises(RuntimeError, match="more than one HIP launch can have"):
            ROCM.launch(plan_for_gpu(devices[1], "det", "float32", 2, 2**32), 1, 0, bytes(80))

        runtime, current = ctypes.CDLL(file), ctypes.c_int(-1)
        assert (runtime.hipGetLastError(), runtime.hipGetDevice(ctypes.byref(current))) == (0, 0)
        assert current.value == 0
    """
    find, on_second = "find shoal_det_float32_2", "launch 8 x 128 on 1 in stream 0x11 with 77"
    assert run_python(code, **fake_runtime, SHOAL_CACHE_DIR=tmp_path).splitlines() == [
        *("load code for 41 on 1", find, on_second),  # EF_AMDGPU_MACH_AMDGCN_GFX1100
        *("load code for 3f on 0", find, "launch 4 x 256 on 0 in stream 0x10 with 77"),  # GFX90A
        on_second,
    ]
    assert len(list(tmp_path.iterdir())) == 2


@needs_vendors
@pytest.mark.native
def test_device_pointers(fake_runtime):
    code = """
        import pytest
        from shoal.plugin import get_device_ordinal
        assert [get_device_ordinal(pointer, "rocm") for pointer in (0xD1, 0xD0, 0)] == [1, 0, 0]
        for pinned_or_unknown in 0xA0, 0xB0:
            with pytest.raises(RuntimeError, match="hipErrorInvalidValue: refused"):
                get_device_ordinal(pinned_or_unknown, "rocm")
    """
    run_python(code, **fake_runtime)
