"""XLA FFI handlers in a library. Needs CMake, and for a GPU, nvcc."""

import subprocess
import sys
import tempfile
from pathlib import Path

from common import declare, demonstrate

import shoal


def build(folder: Path) -> Path:
    source = Path(__file__).with_name("ffi")
    configure = ["cmake", "-S", str(source), "-B", str(folder), f"-Dshoal_DIR={shoal.cmake_dir()}"]
    subprocess.run([*configure, "-DCMAKE_BUILD_TYPE=Release"], check=True, stdout=sys.stderr)
    subprocess.run(["cmake", "--build", folder, "--parallel"], check=True, stdout=sys.stderr)
    return folder


def load(folder: Path) -> shoal.Op:
    libraries = {platform: folder / f"libscale_{platform}.so" for platform in ("cpu", "cuda")}
    return declare(
        lambda name: [
            shoal.kernels.Ffi(library, f"{name}_{platform}", platform=platform)
            for platform, library in libraries.items()
            if library.exists()
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        demonstrate(load(build(Path(temporary))))
