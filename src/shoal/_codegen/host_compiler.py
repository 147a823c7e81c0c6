"""Compiles with the system's C++ compiler, through the kernel cache, and loads the result."""

import ctypes
import os
import platform
import re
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
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", *_AVX_FLAGS],
}
# A kernel whose frames add up to more gets a stack of its own, with this much to spare.
_MOST_STACK_BYTES = 2**20


def load(text: str, headers: Mapping[str, str], symbol: str, flags: Sequence[str] = ()) -> int:
    """The address of `symbol`, which stays loaded."""
    options = [*_FLAGS, *flags, *_ISA_FLAGS[_native.active_isa()], *_LINK_FLAGS]
    code = _find_code(options, {**headers, "kernel.cc": text})
    # Not in a folder of its own: on a network's file system, a loaded file would keep that there.
    with tempfile.NamedTemporaryFile(prefix="shoal-", suffix=".so") as library:
        library.write(code)
        library.flush()
        try:
            function = ctypes.CDLL(library.name)[symbol]
        except OSError as error:
            raise OSError(
                f"a compiled kernel could not be loaded ({error}). If code may not run from that "
                "folder, set TMPDIR to another."
            ) from None
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def find_compiler() -> list[str]:
    try:
        chosen = shlex.split(os.environ.get("CXX", ""))
    except ValueError as error:
        raise FileNotFoundError(
            f"CXX is {os.environ['CXX']!r}, which is not a command: {str(error).lower()}"
        ) from None
    for name, *arguments in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if path := shutil.which(name):
            return [str(Path(path).absolute()), *arguments]
    problem = f"CXX names {chosen[0]!r}, which was not found" if chosen else "none was found"
    raise FileNotFoundError(
        f"a C++ kernel needs a compiler to run on the CPU, and {problem}. Install GCC 12 or "
        "Clang 14, or later, or set CXX to one."
    )


def _find_code(options: Sequence[str], files: Mapping[str, str]) -> bytes:
    """An entry begins with a line that names its compiler. With none here, any will do."""
    system = platform.machine(), os.confstr("CS_GNU_LIBC_VERSION")
    key = repr((options, system, _native.HEADERS_DIGEST, sorted(files.items())))
    cache = _native.DiskCache.from_environment()
    made_by, _, code = (cache.read(key) or b"").partition(b"\n")
    try:
        command = find_compiler()
    except FileNotFoundError:
        if code and not os.environ.get("CXX"):
            return code
        raise
    # Asking the compiler for its version would take longer than all the rest of a cached start.
    status = Path(command[0]).stat()
    compiler = repr((command, status.st_size, status.st_mtime_ns)).encode()
    if made_by != compiler:
        code, stack_bytes = _compile([*command, *options], files)
        if stack_bytes > _MOST_STACK_BYTES:
            own_stack = f"-DSHOAL_STACK_BYTES={stack_bytes + _MOST_STACK_BYTES}"
            code, _ = _compile([*command, *options, own_stack], files)
        cache.write(key, compiler + b"\n" + code)
    return code


def _compile(command: list[str], files: Mapping[str, str]) -> tuple[bytes, int]:
    """The library, and the sum of its functions' frames."""
    with tempfile.TemporaryDirectory(prefix="shoal-") as name:
        folder = Path(name)
        for file, text in files.items():
            (folder / file).write_text(text, "utf-8")
        build = [*command, "-fstack-usage", "-I", str(include_dir()), "kernel.cc"]
        steps = [[*build, "-o", "kernel.so"]]
        if sanitizers := [x for x in command if x.startswith("-fsanitize=")]:
            # The code has its own handlers, and the sanitizer's library may not be installed.
            link = [x for x in command if x not in sanitizers]
            steps = [[*build, "-c"], [*link, "kernel.o", "-o", "kernel.so"]]
        for step in steps:
            done = subprocess.run(
                step,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                check=False,
            )
            if done.returncode != 0:
                break
        if done.returncode != 0 or not (folder / "kernel.so").exists():
            raise RuntimeError(f"{command[0]} ended with status {done.returncode}:\n{done.stderr}")
        reports = b"".join(file.read_bytes() for file in folder.glob("*.su"))
        frames = re.findall(rb"\t(\d+)\t", reports)
        return (folder / "kernel.so").read_bytes(), sum(map(int, frames))
