"""A cache that is shared, full, read-only, damaged or open to others costs only time."""

import os
import signal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from _shoal_jax_plugin import _native
from support.plans import KERNEL
from support.processes import finish, run_python, start_python

pytestmark = pytest.mark.native

# Checks a CPU kernel's results, and that each GPU kernel is the one that was asked for.
PRELUDE = f"""
        import numpy, resource, signal, sys, shoal
        from _shoal_jax_plugin import _native
        from support.ops import SCALE

        def use_cpu_kernel():
            assert shoal.Op("scale", "(),()->()", SCALE)(numpy.float32(2), numpy.float32(3)) == 8

        def use_gpu_kernel(name):
            code = _native.CUDA.binary({KERNEL!r}.replace("one", name), "sm_90")
            assert code.startswith(b"\\x7fELF") and name.encode() in code
"""
# Root ignores permissions until it gives up that power.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    return _native.DiskCache.from_environment()


def test_eight_processes_share_a_cold_cache_and_one_is_killed_writing(cache):
    start = """
        print("ready", flush=True)
        sys.stdin.readline()
        use_cpu_kernel()
        for i in range(6):
            use_gpu_kernel(f"kernel{i}")
    """
    # The system ends the victim once half an entry is written. The others then want that entry.
    die = """
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        use_gpu_kernel("contested")
    """
    outlive = """
        sys.stdin.readline()
        use_gpu_kernel("contested")
    """
    processes = [start_python(PRELUDE + start + end) for end in [die, *[outlive] * 7]]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 8
    for process in processes:
        print(file=process.stdin, flush=True)
    victim, *others = processes
    errors = victim.communicate(timeout=500)[1]
    assert victim.returncode == -signal.SIGXFSZ, errors
    for process in others:
        print(file=process.stdin, flush=True)
    for process in others:
        finish(process)

    assert len(list(cache.folder.glob("*.kernel"))) == 8
    assert [path.stat().st_size for path in cache.folder.glob("*.kernel-*")] == [1000]
    cache.shrink_to(0)
    assert not list(cache.folder.iterdir())


def test_full_disk_leaves_nothing_half_written(cache):
    code = """
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        use_gpu_kernel("kernel")
    """
    run_python(PRELUDE + code)
    assert not list(cache.folder.iterdir())


def test_cap_of_nothing(cache):
    run_python(PRELUDE + '        use_cpu_kernel(); use_gpu_kernel("kernel")', SHOAL_CACHE_MAX_MB=0)
    assert not list(cache.folder.iterdir())


def test_read_only_cache_is_still_read(cache):
    cache.write("key", b"value")
    cache.folder.chmod(0o500)
    code = """
        from shoal._cli.cache import describe
        use_cpu_kernel()
        use_gpu_kernel("kernel")
        assert _native.DiskCache.from_environment().read("key") == b"value"
        print(describe().problem)
    """
    output = finish(start_python(PRELUDE + code, UNPRIVILEGED))
    assert "is not a folder that you can write to" in output
    assert len(cache.entry_sizes()) == 1


def test_damaged_cpu_kernel_is_rebuilt(cache):
    run_python(PRELUDE + "        use_cpu_kernel()")
    (entry,) = cache.folder.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-5000] + bytes(5000))
    run_python(PRELUDE + "        use_cpu_kernel()")
    assert entry.read_bytes() == whole


def give_away(path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file to another user")
    os.chown(path, 65534, 65534)


def replace_with_link(entry):
    entry.symlink_to(entry.rename(entry.with_name("elsewhere")))


def replace_with_pipe(entry):
    entry.unlink()
    os.mkfifo(entry, 0o600)


@pytest.mark.parametrize(
    "expose",
    [
        pytest.param(lambda entry: entry.parent.chmod(0o770), id="folder open to the group"),
        pytest.param(lambda entry: entry.parent.chmod(0o1707), id="folder open to all"),
        pytest.param(lambda entry: give_away(entry.parent), id="another's folder"),
        pytest.param(lambda entry: entry.chmod(0o606), id="entry open to all"),
        pytest.param(give_away, id="another's entry"),
        pytest.param(replace_with_link, id="link"),
        pytest.param(replace_with_pipe, id="pipe"),
    ],
)
def test_nothing_is_read_that_another_user_could_have_written(cache, expose):
    cache.write("key", b"code")
    assert cache.read("key") == b"code"
    expose(*cache.folder.iterdir())
    assert cache.read("key") is None


EDITS = st.tuples(st.integers(0, 90), st.integers(0, 30), st.binary(max_size=30))


@settings(max_examples=500, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(key=st.text(max_size=20), value=st.binary(max_size=40), edits=st.lists(EDITS, max_size=3))
def test_entry_is_read_whole_or_missed(cache, key, value, edits):
    cache.shrink_to(0)
    cache.write(key, value)
    (entry,) = cache.folder.iterdir()
    whole = edited = entry.read_bytes()
    for place, removed, inserted in edits:
        edited = edited[:place] + inserted + edited[place + removed :]
    entry.write_bytes(edited)
    assert cache.read(key) == (value if edited == whole else None)
