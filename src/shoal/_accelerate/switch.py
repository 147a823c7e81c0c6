"""Turns the two layers of acceleration on and off.

`functions` gives JAX's solvers one fused kernel each while a program is traced. `primitives`
catches the rest when it is lowered, and `products` the small products. `planning` takes a fused
call apart where the program around it makes that faster. All are installed once, and idle while the
switch is off. `shoal._fuse.automatic` is a third layer, for when it fuses.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax

from _shoal_jax_plugin import is_acceleration_requested, is_set
from shoal import _compat
from shoal._accelerate import functions, planning, primitives, products, state
from shoal._accelerate.state import Level
from shoal._fuse import automatic

_lock = threading.Lock()
_holding: dict[str, bool] = {}
_fusing: dict[str, bool] = {}


def accelerate(enabled: bool = True, *, fuse: bool = False) -> None:
    """Runs JAX's linear algebra on Shoal from now on, in every thread, or stops doing so.

    With `fuse`, the loops and jitted functions that `jax.vmap` meets are also compiled as by
    `shoal.fuse`. A program that is already compiled ahead of time keeps the kernels that it has.
    """
    level = _read_level("accelerate", enabled, fuse)
    if level or state.is_installed():
        _install(level).set_global(level)


@contextmanager
def accelerated(enabled: bool = True, *, fuse: bool = False) -> Iterator[None]:
    """As `accelerate`, for this thread and this block, which must enclose tracing and lowering."""
    level = _read_level("accelerated", enabled, fuse)
    with _install(level)(level):
        yield


def check_hooks() -> dict[str, bool]:
    """Whether each of JAX's names that Shoal relies on is as expected."""
    _install(Level.FUSING)
    return _compat.ESSENTIALS | _holding | _fusing


def follow_environment() -> None:
    if is_acceleration_requested():
        level = Level.FUSING if is_set("SHOAL_FUSE") else Level.ON
        _install(level).set_global(level)


def _read_level(function: str, enabled: object, fuse: object) -> Level:
    if not _compat.is_outside_traces():
        raise RuntimeError(
            f"shoal.{function} cannot be used while JAX traces a function, since that function "
            "is lowered and cached later. Use it outside jit, vmap, grad and the like."
        )
    if enabled not in (True, False):
        raise TypeError(f"shoal.{function} needs True or False, got {enabled!r}")
    if fuse not in (True, False):
        raise TypeError(f"shoal.{function} needs fuse=True or False, got {fuse!r}")
    return Level.OFF if not enabled else Level.FUSING if fuse else Level.ON


def _install(level: Level) -> Any:
    """What that level needs. Returns the context that holds the level."""
    with _lock:
        # Each is marked as installed before it warns, since a warning may be raised as an error.
        if not state.is_installed():
            state.context()
            for part in primitives, products, functions, planning:
                _holding.update(part.install(state.is_on))
            jax.clear_caches()
            _compat.warn_of_changes(_holding, "Results stay right, but some calls gain less speed.")
        if level == Level.FUSING and not _fusing:
            _fusing.update(automatic.install())
            _compat.warn_of_changes(_fusing, "Results stay right, but less is fused.")
    return state.context()
