"""NVIDIA's run-time compiler and driver, as far as they need no GPU."""

import ctypes.util
import itertools
import re

import pytest

from _shoal_jax_plugin import _native
from shoal import plugin
from support.matrices import DTYPES
from support.plans import (
    FAMILIES,
    KERNEL,
    OPERATIONS,
    assorted_plans,
    blocks_without_exit,
    check_compiles,
    check_planted_faults,
)
from support.processes import ROOT, compile_cpp, run_python
from support.vendors import NVRTC_12_PACKAGES, needs_vendors

pytestmark = pytest.mark.native

# The most shared memory that a block can have, from CUDA's table of compute capabilities.
SHARED_KIB = {"sm_75": 64, "sm_80": 163, "sm_86": 99, "sm_90": 227, "sm_100": 227, "sm_120": 99}


@pytest.mark.parametrize("architecture", SHARED_KIB)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.rotates("family")
def test_kernels_compile_and_fit(family, architecture):
    device = _native.Device(architecture, 32, 132, SHARED_KIB[architecture] * 1024)
    turn = [*SHARED_KIB].index(architecture) + 1
    for plan in assorted_plans(device, family, turn, [3, 8, 19, 32, (53, 128, 255)[turn % 3]]):
        check_compiles(_native.CUDA, device, plan)


@needs_vendors
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.rotates("family", keep=2)
def test_sm_70_gets_nvrtc_12_beside_13(family):
    code = f"""
        import shoal
        from _shoal_jax_plugin._native import CUDA, Device, add_package_folder
        from support.plans import assorted_plans, check_compiles
        add_package_folder("{NVRTC_12_PACKAGES}")
        print(CUDA.compiler()[0], CUDA.compiler("sm_70")[0], CUDA.compiler("sm_75")[0])
        device = Device("sm_70", 32, 80, 96 * 1024)
        for plan in assorted_plans(device, "{family}", 0, [3, 8, 19, 32, 96]):
            check_compiles(CUDA, device, plan)
    """
    assert re.findall(r"NVRTC (\d+)", run_python(code)) == ["13", "12", "13"]


def test_register_check_catches_planted_faults():
    check_planted_faults(_native.CUDA, "sm_90")


@pytest.mark.parametrize(("operation", "n"), [("svd", 161), ("eigh", 47), ("eig", 13)])
def test_no_loop_is_endless(operation, n):
    """Even if it is never entered, ptxas may then leave a wave divergent at a barrier."""
    device = _native.Device("sm_90", 32, 132, SHARED_KIB["sm_90"] * 1024)
    plan = _native.plan_for_gpu(device, operation, "float64", n, 10**6, 1, {})
    assert not blocks_without_exit(plan.text)


def test_an_endless_loop_is_found():
    assert blocks_without_exit(
        'extern "C" __global__ void spin(volatile int* x) { if (*x) for (;;) *x = 1; }'
    )


@pytest.mark.parametrize("operation", ["lu_solve", "cho_solve", "solve_triangular"])
@pytest.mark.parametrize("trans", [0, 1])
def test_longest_substitution_stays_in_registers(operation, trans):
    device, options = _native.Device("sm_90", 32, 132), {"trans": trans, "upper": trans}
    plan = _native.plan_for_gpu(device, operation, "complex128", 32, 10**6, 1, options)
    assert " 0 bytes stack frame" in _native.CUDA.compile_log(plan.text, "sm_90")


def test_a_block_stores_its_factor_in_wide_accesses():
    plan = _native.plan_for_gpu(_native.Device("sm_90", 32, 132), "cholesky", "float32", 64, 10**4)
    stores = re.findall(rb"st\.global\S*", _native.CUDA.binary(plan.text, "sm_990"))
    narrow = [store for store in stores if not re.search(rb"v4\.|v2\.b64", store)]
    assert len(narrow) == 1 < len(stores)  # the status


def test_right_hand_sides_in_rows_move_in_wide_accesses():
    device = _native.Device("sm_90", 32, 132)
    plan = _native.plan_for_gpu(device, "solve_triangular", "float32", 32, 999, 32, {"by_rows": 1})
    accesses = re.findall(rb"(?:ld|st)\.global\S*", _native.CUDA.binary(plan.text, "sm_990"))
    assert len(accesses) == 16
    assert all(b".v4." in access for access in accesses)


@pytest.mark.parametrize("wave_width", [32, 64])
def test_every_problem_has_a_plan(wave_width):
    device = _native.Device("any", wave_width, 132)
    for operation, dtype, batch in itertools.product(OPERATIONS, DTYPES, [1, 10**7]):
        for n in range(1, _native.OPERATIONS[operation].largest_size + 1):
            for columns in [1, 2, 8, 9, 10**6] if "solve" in operation else [1]:
                plan = _native.plan_for_gpu(device, operation, dtype, n, batch, columns)
                assert plan.shared_bytes <= device.shared_bytes
                # A block takes as many large matrices as it must, and so does a team.
                loops = n > 32 or _native.OPERATIONS[operation].is_for_teams
                assert plan.blocks * plan.threads >= (1 if loops else batch * plan.slices)


@pytest.mark.parametrize(
    ("architecture", "operation", "dtype"),
    [
        ("sm_75", "cholesky", "float64"),
        ("sm_75", "solve", "complex64"),
        ("sm_75", "svd", "float32"),
        ("sm_80", "eigh", "complex128"),
        ("sm_86", "solve", "float32"),
        ("sm_86", "solve", "complex128"),
        ("sm_120", "qr", "float64"),
    ],
)
def test_fullest_shared_memory_leaves_room_for_the_rest(architecture, operation, dtype):
    device = _native.Device(architecture, 32, 84, SHARED_KIB[architecture] * 1024)
    sizes, columns = (
        range(33, _native.OPERATIONS[operation].largest_size + 1),
        4 ** (operation == "solve"),
    )
    plans = (_native.plan_for_gpu(device, operation, dtype, n, 1, columns) for n in sizes)
    check_compiles(_native.CUDA, device, max(plans, key=lambda plan: plan.shared_bytes))


def test_compiler_errors_are_exceptions():
    with pytest.raises(RuntimeError, match=r'(?s)NVRTC .* failed.*"oops" is undefined'):
        _native.CUDA.binary(KERNEL.replace("1", "oops"), "sm_90")
    with pytest.raises(RuntimeError, match=r"cannot compile for sm_20|need NVRTC 12.*cuda12"):
        _native.CUDA.binary(KERNEL, "sm_20")


def test_gpu_newer_than_the_compiler_gets_ptx():
    assert b".entry one" in _native.CUDA.binary(KERNEL, "sm_990")


def test_missing_compiler_says_what_to_install(tmp_path):
    code = f"""
        import pytest, shoal
        from _shoal_jax_plugin import _native
        with pytest.raises(RuntimeError, match=r"NVRTC.*absent.so.*Install .jax.cuda13."):
            _native.CUDA.binary({KERNEL!r}, "sm_90")
    """
    run_python(code, SHOAL_NVRTC=tmp_path / "absent.so")


def test_missing_driver_says_what_to_install(tmp_path):
    if ctypes.util.find_library("cuda"):
        # Hide the real driver behind a file that is no library.
        (tmp_path / "libcuda.so.1").write_text("not a library, though long enough to be one " * 9)
    code = """
        import pytest, shoal
        from _shoal_jax_plugin import _native
        with pytest.raises(RuntimeError, match="driver could not be loaded.*Install a driver"):
            _native.CUDA.device(0)
    """
    run_python(code, LD_LIBRARY_PATH=tmp_path)


@pytest.fixture(scope="module")
def fake_driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = ROOT / "tests/support/fake_cuda_driver.cc"
    compile_cpp("-shared", "-fPIC", source, "-o", folder / "libcuda.so.1")
    return folder


def test_each_device_gets_its_own_kernel(fake_driver, tmp_path):
    code = """
        import pytest, shoal
        from _shoal_jax_plugin import _native
        plan = _native.plan_for_gpu(_native.CUDA.device(0), "det", "float32", 2, 100)
        for ordinal in 0, 1, 0, 1:
            _native.CUDA.launch(plan, ordinal, 0x10 + ordinal, bytes(80))
        with pytest.raises(RuntimeError, match="cuDeviceGet failed with CUDA_ERROR_INVALID_DEVICE"):
            _native.CUDA.launch(plan, 2, 0, bytes(80))
    """
    first, second = "launch 1 on sm_80 in stream 0x10", "launch 1 on sm_90 in stream 0x11"
    cache = tmp_path / "cache"
    calls = run_python(code, LD_LIBRARY_PATH=fake_driver, SHOAL_CACHE_DIR=cache).splitlines()
    assert calls == ["load on sm_80", first, "load on sm_90", second, first, second]
    assert len(list(cache.iterdir())) == 2


def test_each_problem_gets_its_own_launch(fake_driver):
    code = """
        import shoal
        from _shoal_jax_plugin import _native
        first = {"ordinal": 0, "operation": "solve", "dtype": "float32", "n": 2, "batch": 1}
        changes = [{}, {"batch": 999}, {"attributes": {"trans": 1}}, {"columns": 2}, {"n": 3}]
        changes += [{"dtype": "float64"}, {"operation": "inv"}, {"ordinal": 1}]
        for change in changes * 2:
            _native.dry_run_on_gpu(_native.CUDA, **first | change)
    """
    calls = run_python(code, LD_LIBRARY_PATH=fake_driver).splitlines()
    launches = [call for call in calls if call.startswith("launch")]
    assert len(calls) - len(launches) == 7  # Another batch needs no other kernel.
    assert [int(call.split()[1]) for call in launches] == [1, 8, 1, 1, 1, 1, 1, 1] * 2


@pytest.mark.parametrize("fault", ["no compiler", "one kernel"])
def test_switch_leaves_to_jax_what_cannot_be_built(fake_driver, tmp_path, fault):
    code = f"""
        import jax, jax.numpy as jnp, pytest, re, shoal
        from _shoal_jax_plugin import _native
        from shoal.linalg import _operations
        _operations.local_ordinals = lambda _: [0]
        _native.measured_dispatch = lambda *_: _native.Dispatch.SHOAL

        def refuse_inv(runtime, ordinal, name, *rest, prepare=_native.prepare_on_gpu):
            if name == "inv":
                raise RuntimeError("NVRTC failed")
            prepare(runtime, ordinal, name, *rest)

        def kernels(*calls):
            traced = jax.jit(lambda a: [call(a) for call in calls]).trace(jnp.ones((99, 2, 2)))
            text = traced.lower(lowering_platforms=("cuda",)).as_text()
            return set(re.findall(r"shoal_(\\w+)_v1", text))

        if {fault == "one kernel"}:
            _native.prepare_on_gpu = refuse_inv
        with shoal.accelerated(), pytest.warns(RuntimeWarning, match="inv kernel.*NVRTC") as caught:
            taken = kernels(jnp.linalg.inv, jnp.linalg.cholesky, jax.lax.linalg.lu)
            assert kernels(shoal.linalg.inv) == {{"inv"}}
        assert len(caught) == 1
        assert "inv" not in taken
        assert taken >= {{"cholesky", "lu_factor"}} if {fault == "one kernel"} else not taken
    """
    variables = {"SHOAL_NVRTC": tmp_path / "absent.so"} if fault == "no compiler" else {}
    run_python(code, LD_LIBRARY_PATH=fake_driver, JAX_PLATFORMS="cpu", **variables)


def test_device_pointers(fake_driver):
    code = """
        import pytest, shoal
        from shoal.plugin import get_device_ordinal
        assert [get_device_ordinal(pointer) for pointer in (0xD1, 0xD0, 0)] == [1, 0, 0]
        for pinned_or_unknown in 0xA0, 0xB0:
            with pytest.raises(RuntimeError, match="CUDA_ERROR_INVALID_VALUE: refused"):
                get_device_ordinal(pinned_or_unknown, "cuda")
    """
    run_python(code, LD_LIBRARY_PATH=fake_driver)


def test_pointers_that_need_no_driver():
    assert plugin.get_device_ordinal(0) == 0
    with pytest.raises(ValueError, match="-8 is not an address"):
        plugin.get_device_ordinal(-8)
    with pytest.raises(ValueError, match="got 'tpu'"):
        plugin.get_device_ordinal(8, "tpu")
    with pytest.raises(TypeError):
        plugin.get_device_ordinal("8")
