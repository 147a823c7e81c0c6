"""The cache of compiled GPU kernels, and `shoal cache`."""

import os
from pathlib import Path

import pytest

from _shoal_jax_plugin import _native
from shoal import _cli
from support.plans import KERNEL
from support.processes import finish, start_python

pytestmark = pytest.mark.native


def start_compiling(**variables):
    code = f"""
        import hashlib
        from _shoal_jax_plugin import _native
        print(hashlib.sha256(_native.CUDA.binary({KERNEL!r}, "sm_90")).hexdigest())
    """
    # Importing Shoal would find the compiler, but would import JAX too.
    return start_python(code, **{"SHOAL_NVRTC": _native.CUDA.compiler()[1], **variables})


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


def test_least_recently_used_entry_makes_room(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("SHOAL_CACHE_MAX_MB", "1")
    compile_in_new_process(tmp_path)
    (oldest_but_used,) = tmp_path.iterdir()
    unused, recent = (tmp_path / f"{digit * 16}.kernel" for digit in "ab")
    for path in unused, recent, tmp_path / "notes.txt":
        path.write_bytes(bytes(600_000))
    for seconds, path in enumerate([oldest_but_used, unused, recent]):
        os.utime(path, (seconds, 0))
    compile_in_new_process(tmp_path)

    _native.CUDA.binary(f"{KERNEL} // {tmp_path}", "sm_90")
    left = set(tmp_path.iterdir())
    assert left >= {oldest_but_used, recent, tmp_path / "notes.txt"}
    assert len(left) == 4


def test_show_and_clear(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    compile_in_new_process(tmp_path)
    (tmp_path / f"{'c' * 16}.kernel-left99").write_bytes(bytes(2_000_000))
    (tmp_path / "my.kernel").touch()
    assert [_cli.main(["cache"]), _cli.main(["cache", "clear"])] == [0, 0]
    assert capsys.readouterr().out.splitlines() == [
        f"{tmp_path}: 2 kernels, 2.0 of 512 MB",
        f"{tmp_path}: 0 kernels, 0.0 of 512 MB",
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["my.kernel"]


@pytest.mark.parametrize("text", ["-1", "1.5", "9" * 30])
def test_bad_size_cap(monkeypatch, capsys, text):
    monkeypatch.setenv("SHOAL_CACHE_MAX_MB", text)
    assert _cli.main(["cache"]) == 1
    assert f'SHOAL_CACHE_MAX_MB is "{text}"; it must be' in capsys.readouterr().err
