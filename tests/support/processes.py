"""Other processes: the C++ compiler, and Python with a fresh copy of Shoal."""

import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
INCLUDE = ROOT / "include"


def compile_cpp(*arguments):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    command = [*compiler, "-std=c++20", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def activated():
    """The environment with Python's own folder, where CMake is too, first in the path."""
    return {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def start_python(code, launcher=(), **variables):
    return subprocess.Popen(
        [*launcher, sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, **{name: str(value) for name, value in variables.items()}},
        cwd=ROOT / "tests",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """Returns the output of a process that succeeds in good time."""
    try:
        output, errors = process.communicate(timeout=500)
    finally:
        process.kill()
    assert process.returncode == 0, output + errors
    return output


def run_python(code, **variables):
    return finish(start_python(code, **variables))


def build_foreign_handlers(folder, xla_headers):
    library = folder / "handlers.so"
    source = ROOT / "tests/support/handlers.cc"
    compile_cpp("-shared", "-fPIC", "-isystem", xla_headers, source, "-o", library)
    return library
