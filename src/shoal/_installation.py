"""What the build has installed."""

from pathlib import Path

import jax

from _shoal_jax_plugin import _native

# In an editable install, this is not where the Python files are.
FOLDER = Path(_native.__file__).parents[1] / "shoal"

GPU_RUNTIMES = {"cuda": _native.CUDA, "rocm": _native.ROCM}


def local_ordinals(platform: str) -> list[int]:
    """There are none while compiling for GPUs that are elsewhere."""
    try:
        return [each.local_hardware_id for each in jax.local_devices(backend=platform)]
    except RuntimeError:
        return []


def local_gpus(platform: str) -> list[_native.Device]:
    return [GPU_RUNTIMES[platform].device(ordinal) for ordinal in local_ordinals(platform)]


def include_dir() -> Path:
    """The folder to put on a compiler's include path, for headers such as `shoal/pjrt.h`."""
    return FOLDER / "include"


def cmake_dir() -> Path:
    """What to set `shoal_DIR` to, for CMake's `find_package(shoal CONFIG)`."""
    return FOLDER / "cmake"
