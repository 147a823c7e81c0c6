"""Hands the native library's custom-call targets to JAX."""

import importlib.util
from pathlib import Path

import jax
from jax.extend import source_info_util

from shoal import _native


def register() -> None:
    """Starts no backend: JAX holds each target until its platform does."""
    targets = _native.targets()
    for name, platform, stages in targets:
        jax.ffi.register_ffi_target(name, stages, platform=platform)
    for name in {name for name, _, _ in targets}:
        jax.ffi.register_ffi_target_as_batch_partitionable(name)
    _native.set_package_folders(_nvidia_package_folders())
    # So that profiles and errors name the caller's line, as they do for JAX's own functions.
    source_info_util.register_exclusion(f"{Path(__file__).parent}/")


def _nvidia_package_folders() -> list[Path]:
    spec = importlib.util.find_spec("nvidia")
    locations = spec.submodule_search_locations if spec else None
    return [Path(location).parent for location in locations or ()]
