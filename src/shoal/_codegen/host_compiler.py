"""Compiles with the system's C++ compiler, through the kernel cache, and loads the result."""

import ctypes
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from _shoal_jax_plugin import _native
from shoal._installation import include_dir

# As on a GPU, nothing is fused unless the source says so.
_FLAGS = ["-std=c++20", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
_LINK_FLAGS = ["-shared", "-fPIC", "-Wl,--no-undefined"]
# GCC 12 can put an aligned array at an unaligned place in the red zone of a function that has AVX.
_AVX_FLAGS = ["-mfma", "-mf16c", "-mno-red-zone"]
_ISA_FLAGS = {
    "baseline": [],
    "avx2": ["-mavx2", *_AVX_FLAGS],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", *_AVX_FLAGS],
}


def load(text: str, headers: Mapping[str, str], symbol: str, flags: Sequence[str] = ()) -> int:
    """The address of `symbol`, which stays loaded."""
    command = [*find_compiler(), *_FLAGS, *flags, *_ISA_FLAGS[_native.active_isa()], *_LINK_FLAGS]
    # Asking the compiler for its version would take longer than all the rest of a cached start.
    compiler = Path(command[0]).stat()
    system = platform.machine(), os.confstr("CS_GNU_LIBC_VERSION")
    identity = command, compiler.st_size, compiler.st_mtime_ns, system, _native.HEADERS_DIGEST
    key = repr((identity, sorted(headers.items()), text))
    cache = _native.DiskCache.from_environment()

    with tempfile.TemporaryDirectory(prefix="shoal-") as folder:
        library = Path(folder, "kernel.so")
        if (code := cache.read(key)) is not None:
            library.write_bytes(code)
        else:
            _compile(command, {**headers, "kernel.cc": text}, library)
            cache.write(key, library.read_bytes())
        try:
            function = ctypes.CDLL(str(library))[symbol]
        except OSError as error:
            raise OSError(
                f"a compiled kernel could not be loaded ({error}). If code may not run from that "
                "folder, set TMPDIR to another."
            ) from None
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def find_compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for name, *arguments in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if path := shutil.which(name):
            return [str(Path(path).absolute()), *arguments]
    problem = f"CXX names {chosen[0]!r}, which was not found" if chosen else "none was found"
    raise FileNotFoundError(
        f"a C++ kernel needs a compiler to run on the CPU, and {problem}. Install GCC 12 or "
        "Clang 14, or later, or set CXX to one."
    )


def _compile(command: list[str], files: Mapping[str, str], library: Path) -> None:
    for name, text in files.items():
        library.with_name(name).write_text(text, "utf-8")
    done = subprocess.run(
        [*command, "-I", include_dir(), "kernel.cc", "-o", library.name],
        cwd=library.parent,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0 or not library.exists():
        raise RuntimeError(f"{command[0]} ended with status {done.returncode}:\n{done.stderr}")
