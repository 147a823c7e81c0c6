"""Programs that use Shoal's C++ without XLA or Python."""

import fcntl
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from support.file_backend import FileBackend
from support.vendors import AARCH64_TOOLS

HERE = Path(__file__).parent


def build(program, shared_folder, *settings):
    """Once for all the processes of a run."""
    errors = _try_to_build(program, shared_folder, *settings)
    assert errors is None, errors
    return shared_folder / program / program


@cache
def _try_to_build(program, shared_folder, *settings):
    folder, cmake = shared_folder / program, [sys.executable, "-m", "cmake"]
    configure = [*cmake, "-S", HERE, "-B", folder, *(f"-D{each}" for each in settings)]
    make = [*cmake, "--build", folder, "--target", program, f"-j{len(os.sched_getaffinity(0))}"]
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for command in configure, make:
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode != 0:
                return done.stdout + done.stderr
    return None


class Aarch64(FileBackend):
    """The CPU kernels, cross-compiled, under QEMU."""

    def __init__(self, folder, shared_folder):
        super().__init__(folder)
        self.program = build(
            "cpu_kernel",
            shared_folder,
            # Optimising would triple the time to build them.
            "CMAKE_CXX_FLAGS=-O0",
            "CMAKE_SYSTEM_NAME=Linux",
            "CMAKE_SYSTEM_PROCESSOR=aarch64",
            f"CMAKE_CXX_COMPILER={AARCH64_TOOLS / 'aarch64-conda-linux-gnu-c++'}",
            "CMAKE_EXE_LINKER_FLAGS=-static",
        )

    def execute(self, problem, attributes, arrays):
        operation, dtype, shape, *counts = problem
        options = [word for pair in attributes.items() for word in pair]
        words = [operation, dtype, *shape, *counts, *options]
        return self.run_program(
            [AARCH64_TOOLS / "qemu-execve-aarch64", self.program, *words], arrays
        )
