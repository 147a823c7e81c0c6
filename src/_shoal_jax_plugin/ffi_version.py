"""Whether jaxlib can take Shoal's handlers.

This must be known before they are queued. One that XLA then refuses would stop the CPU backend
from starting, and on a GPU it would be dropped without a word.
"""

import re
import sys
from pathlib import Path

import jax

from _shoal_jax_plugin import _native


def of_jaxlib() -> tuple[int, int] | None:
    """None if this jaxlib has no headers to tell by."""
    try:
        header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
    except OSError:
        return None
    found = re.findall(r"^#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header, re.MULTILINE)
    return (int(found[0]), int(found[1])) if len(found) == 2 else None


def require_support() -> None:
    ours = _native.FFI_VERSION
    theirs = of_jaxlib() or ours
    lead = f"Shoal's handlers are built for XLA's FFI {spell(ours)}, and JAX {jax.__version__}"
    if theirs < ours:
        raise ImportError(f"{lead} has {spell(theirs)}. Install jax and jaxlib 0.10.2 or later.")
    refusal = _try_a_handler() if theirs[0] == ours[0] else f"it has {spell(theirs)}"
    if refusal:
        raise ImportError(f"{lead} refuses them: {refusal}. Install a newer Shoal or an older JAX.")


def spell(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"


def _try_a_handler() -> str | None:
    """XLA drops old versions in time, and only a registration tells which."""
    # Unlike the public function, this one does not wait for a backend.
    register = getattr(sys.modules.get("jaxlib._jax"), "register_custom_call_target", None)
    try:
        if register is not None:
            register("shoal_version_probe", _native.targets("cpu")["shoal_det_v1"], "cpu", 1)
    except TypeError:
        pass  # The private function has changed, so it tells nothing.
    except RuntimeError as error:
        return str(error)
    return None
