"""The run-time compiler, the kernel cache and the driver, none of which needs a GPU."""

import ctypes.util
import itertools
import os
import re
from pathlib import Path

import pytest

from shoal import _native
from support.matrices import DTYPES
from support.processes import compile_cpp, finish, run_python, start_python

pytestmark = pytest.mark.native

OPERATIONS = sorted({name[len("shoal_") : -len("_v1")] for name, _, _ in _native.targets()})
ARCHITECTURES = ("sm_80", "sm_90", "sm_100")
KERNEL = 'extern "C" __global__ void one(int* x) { *x = 1; }'


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_kernels_compile_and_stay_in_registers(operation, architecture):
    device = _native.Device(architecture, 32, 132)
    turn = OPERATIONS.index(operation) + ARCHITECTURES.index(architecture)
    for i, n in enumerate([3, 8, 19, 32], turn):
        columns = 40 if "solve" in operation and i % 3 == 0 else 1
        options = {"trans": i % 4, "upper": i % 2, "source": i % 3, "by_rows": i // 2 % 2}
        plan = _native.plan_for_gpu(device, operation, DTYPES[i % 4], n, 10**6, columns, options)
        log = _native.cuda_compile_log(plan.text, architecture)
        assert "warning" not in log
        assert f"for '{architecture}'" in log
        # The compiler may trade a few spills for occupancy, but must not move a matrix there.
        assert max(map(int, re.findall(r"(\d+) bytes stack frame", log))) < 256, log


@pytest.mark.parametrize("wave_width", [32, 64])
def test_every_problem_has_a_plan(wave_width):
    device = _native.Device("any", wave_width, 132)
    sizes = range(1, _native.LARGEST_SIZE + 1)
    for operation, dtype, n, batch in itertools.product(OPERATIONS, DTYPES, sizes, [1, 10**7]):
        for columns in [1, 2, 8, 9, 10**6] if "solve" in operation else [1]:
            plan = _native.plan_for_gpu(device, operation, dtype, n, batch, columns)
            assert plan.blocks * plan.threads >= batch * plan.slices


def test_compiler_errors_are_exceptions():
    with pytest.raises(RuntimeError, match=r'(?s)NVRTC .* failed.*"oops" is undefined'):
        _native.cuda_binary(KERNEL.replace("1", "oops"), "sm_90")
    with pytest.raises(RuntimeError, match="cannot compile for sm_20"):
        _native.cuda_binary(KERNEL, "sm_20")


def test_gpu_newer_than_the_compiler_gets_ptx():
    assert b".entry one" in _native.cuda_binary(KERNEL, "sm_990")


def test_missing_compiler_says_what_to_install(tmp_path):
    code = f"""
        import pytest
        from shoal import _native
        with pytest.raises(RuntimeError, match=r"NVRTC.*absent.so.*Install .jax.cuda13."):
            _native.cuda_binary({KERNEL!r}, "sm_90")
    """
    run_python(code, SHOAL_NVRTC=tmp_path / "absent.so")


def test_missing_driver_says_what_to_install(tmp_path):
    if ctypes.util.find_library("cuda"):
        # Hide the real driver behind a file that is no library.
        (tmp_path / "libcuda.so.1").write_text("not a library, though long enough to be one " * 9)
    code = """
        import pytest
        from shoal import _native
        with pytest.raises(RuntimeError, match="driver could not be loaded.*Install a driver"):
            _native.cuda_device(0)
    """
    run_python(code, LD_LIBRARY_PATH=tmp_path)


def test_each_device_gets_its_own_kernel(tmp_path):
    source = Path(__file__).parent / "support" / "fake_cuda_driver.cc"
    compile_cpp("-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so.1")
    code = """
        import pytest
        from shoal import _native
        plan = _native.plan_for_gpu(_native.cuda_device(0), "det", "float32", 2, 100)
        for ordinal in 0, 1, 0, 1:
            _native.cuda_launch(plan, ordinal, 0x10 + ordinal, bytes(80))
        with pytest.raises(RuntimeError, match="cuDeviceGet failed with CUDA_ERROR_INVALID_DEVICE"):
            _native.cuda_launch(plan, 2, 0, bytes(80))
    """
    first, second = "launch on sm_80 in stream 0x10", "launch on sm_90 in stream 0x11"
    cache = tmp_path / "cache"
    calls = run_python(code, LD_LIBRARY_PATH=tmp_path, SHOAL_CACHE_DIR=cache).splitlines()
    assert calls == ["load on sm_80", first, "load on sm_90", second, first, second]
    assert len(list(cache.iterdir())) == 2


def start_compiling(**variables):
    code = f"""
        import hashlib
        from shoal import _native
        print(hashlib.sha256(_native.cuda_binary({KERNEL!r}, "sm_90")).hexdigest())
    """
    return start_python(code, **variables)


def compile_in_new_process(cache):
    return finish(start_compiling(SHOAL_CACHE_DIR=cache))


def test_cache_serves_later_processes(tmp_path):
    processes = [start_compiling(SHOAL_CACHE_DIR=tmp_path / "new" / "cache") for _ in range(4)]
    (digest,) = set(map(finish, processes))
    (entry,) = (tmp_path / "new" / "cache").iterdir()
    written = entry.stat()
    assert compile_in_new_process(entry.parent) == digest
    assert (entry.stat().st_ino, entry.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    for part in b"NVRTC 1", b"sm_90", b"--fmad=false", KERNEL.encode():
        assert part in entry.read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:],
        lambda data: data.replace(b"*x = 1", b"*x = 2"),
    ],
    ids=["empty", "cut short", "flipped bit", "another key"],
)
def test_corrupt_entry_is_rebuilt(tmp_path, damage):
    digest = compile_in_new_process(tmp_path)
    (entry,) = tmp_path.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert compile_in_new_process(tmp_path) == digest
    assert entry.read_bytes() == whole


def test_unusable_folder_costs_only_time(tmp_path):
    digest = compile_in_new_process(tmp_path / "good")
    (tmp_path / "file").touch()
    assert compile_in_new_process(tmp_path / "file" / "cache") == digest

    # Code that another user could have written must not be loaded, so none is kept there.
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    assert compile_in_new_process(tmp_path / "open") == digest
    assert not list((tmp_path / "open").iterdir())


@pytest.mark.parametrize(
    ("variable", "folder"), [("XDG_CACHE_HOME", "shoal"), ("HOME", ".cache/shoal")]
)
def test_default_cache_folder(tmp_path, variable, folder):
    # Python must still find packages installed for the user.
    base = os.environ.get("PYTHONUSERBASE", Path.home() / ".local")
    variables = {
        "SHOAL_CACHE_DIR": "",
        "XDG_CACHE_HOME": "",
        "PYTHONUSERBASE": base,
        variable: tmp_path,
    }
    finish(start_compiling(**variables))
    assert len(list((tmp_path / folder).iterdir())) == 1
