"""Hands the native library's custom-call targets to JAX."""

import importlib.util
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jax

from _shoal_jax_plugin import _native, ffi_version

# Lowering rules use the first spelling. Handlers registered under it would wait for ever.
PLATFORMS = {"cpu": "cpu", "cuda": "CUDA", "rocm": "ROCM"}


@cache
def register() -> None:
    """Starts no backend: JAX holds each target until its platform does, whichever comes first."""
    ffi_version.require_support()
    register_everywhere(_native.targets)
    for package in "nvidia", "_rocm_sdk_core":
        spec = importlib.util.find_spec(package)
        for location in (spec and spec.submodule_search_locations) or ():
            _native.add_package_folder(Path(location).absolute().parent)


def register_everywhere(targets_of: Callable[[str], Mapping[str, Any]]) -> None:
    for platform, spelling in PLATFORMS.items():
        for name, stages in targets_of(platform).items():
            jax.ffi.register_ffi_target(name, stages, platform=spelling)
    for name in targets_of("cpu"):
        jax.ffi.register_ffi_target_as_batch_partitionable(name)
