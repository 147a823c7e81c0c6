"""Talks to a PJRT plugin directly, and to the GPU's driver.

`jax.ffi` is the usual way to register a handler from Python. These functions reach a plugin that
JAX has no handler table for, and are the route that hosts without Python take.
"""

import operator
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from _shoal_jax_plugin import _native
from _shoal_jax_plugin.targets import PLATFORMS
from shoal import _compat, _installation
from shoal._stages import require_stages

__all__ = [
    "Extension",
    "extensions",
    "get_device_ordinal",
    "library_path",
    "register_custom_call_target",
    "register_custom_type",
    "registrations",
]

_Capsule = Any


class Extension(NamedTuple):
    """One link in a plugin's chain of extensions."""

    name: str
    type: int
    """Its `PJRT_Extension_Type`."""
    size: int
    """In bytes, which grow with its version."""


def extensions(plugin: str | _Capsule) -> list[Extension]:
    """The extensions that a plugin offers.

    Args:
        plugin: The name under which JAX has loaded it, such as "cuda", or a `PJRT_Api*` in a
            capsule named "pjrt_c_api".
    """
    return [Extension(*each) for each in _open(plugin).extensions()]


def registrations() -> dict[str, dict[str, dict[str, _Capsule]]]:
    """Shoal's own handlers: by platform, then by target name, a capsule for each stage."""
    return {platform: _native.targets(platform) for platform in PLATFORMS}


def register_custom_call_target(
    plugin: str | _Capsule,
    name: str,
    handler: _Capsule | Mapping[str, _Capsule],
    *,
    api_version: int = 1,
    traits: int = 0,
) -> None:
    """Registers a custom call with a GPU plugin, for that plugin's platform.

    Args:
        plugin: As for `extensions`.
        name: The target that programs name.
        handler: A capsule with the function, or one for each of the stages "instantiate",
            "prepare", "initialize" and "execute". Only the last is required.
        api_version: 1 for an FFI handler, or 0 for a function of XLA's untyped interface.
        traits: `XLA_FFI_Handler_TraitsBits`, if the plugin takes them at registration.

    Raises:
        RuntimeError: If the plugin cannot take the registration, or refuses it.
    """
    stages = require_stages(handler)
    if api_version not in (0, 1):
        raise ValueError(f"api_version must be 0 (untyped) or 1 (FFI), got {api_version!r}")
    _require_capsules(stages)
    _open(plugin).register_custom_call(name, stages, api_version == 1, operator.index(traits))


def register_custom_type(
    plugin: str | _Capsule, name: str, registration: Mapping[str, _Capsule]
) -> int:
    """Registers the type of a handler's state with a plugin, and returns its id there.

    Args:
        plugin: As for `extensions`.
        name: Unique among the plugin's types.
        registration: As for `jax.ffi.register_ffi_type`: capsules "type_id" and "type_info". An id
            of 0 is overwritten with one that the plugin chooses. Each plugin counts for itself.
    """
    if not isinstance(registration, Mapping) or registration.keys() != {"type_id", "type_info"}:
        raise ValueError(f"a type needs capsules 'type_id' and 'type_info', got {registration!r}")
    _require_capsules(registration)
    return _open(plugin).register_type(name, registration["type_id"], registration["type_info"])


def get_device_ordinal(pointer: int, platform: str | None = None) -> int:
    """The ordinal of the GPU whose memory an address is in, or 0 for a null pointer.

    Args:
        pointer: The address, such as an array's `unsafe_buffer_pointer()`.
        platform: "cuda" or "rocm". By default, the first whose driver starts.

    Raises:
        RuntimeError: For host or freed memory, with the driver's error, or if there is no driver.
    """
    pointer = operator.index(pointer)
    if not 0 <= pointer < 2**64:
        raise ValueError(f"{pointer} is not an address")
    if platform not in (None, *_installation.GPU_RUNTIMES):
        raise ValueError(f'the platform must be "cuda" or "rocm", got {platform!r}')
    if pointer == 0:
        return 0
    reasons = []
    for name in [platform] if platform else _installation.GPU_RUNTIMES:
        runtime = _installation.GPU_RUNTIMES[name]
        try:
            runtime.driver()
        except RuntimeError as error:
            reasons.append(str(error))
        else:
            return runtime.owner_of(pointer)
    raise RuntimeError("\n".join(reasons))


def library_path() -> Path:
    """Where `libshoal.so` is, for hosts without Python. `shoal.include_dir()` has its header."""
    return _installation.FOLDER / "lib" / "libshoal.so"


def _is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


def _require_capsules(values: Mapping[str, object]) -> None:
    for key, value in values.items():
        if not _is_capsule(value):
            raise TypeError(
                f"{key!r} must be a capsule, as from jax.ffi.pycapsule, got {type(value).__name__}"
            )


def _open(plugin: str | _Capsule) -> _native.Plugin:
    if isinstance(plugin, str):
        loaded = _compat.find_plugins()
        if plugin not in loaded:
            raise ValueError(f"JAX has loaded no PJRT plugin {plugin!r}. It has {sorted(loaded)}.")
        plugin = loaded[plugin]
    if not _is_capsule(plugin):
        raise TypeError(f"a plugin is a name or a capsule, got {type(plugin).__name__}")
    return _native.Plugin.open(plugin)
