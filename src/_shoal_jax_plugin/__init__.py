"""Shoal's `jax_plugins` entry point, with the native library.

JAX imports this in every program. So it only registers the handlers, for exported programs that
name them, and lives outside the `shoal` package, which it loads on request.
"""

import importlib
import logging
import os
import warnings
from functools import cache

_ON = ("1", "true", "yes", "on")
_OFF = ("0", "false", "no", "off")


def is_acceleration_requested() -> bool:
    return any([is_set("SHOAL_ACCELERATE"), is_set("SHOAL_FUSE")])


@cache
def is_set(variable: str) -> bool:
    value = os.environ.get(variable, "")
    word = value.strip().lower()
    if word not in ("", *_ON, *_OFF):
        warnings.warn(
            f"{variable} is {value!r}, so it counts as off. In any letter case, it must be "
            f"one of {', '.join(_ON)} or one of {', '.join(_OFF)}.",
            RuntimeWarning,
            stacklevel=1,
        )
    return word in _ON


def initialize() -> None:
    """JAX calls this when it starts its backends, which may be in the middle of a trace."""
    try:
        importlib.import_module(f"{__name__}.targets").register()
    except ImportError as error:
        logging.getLogger("shoal").warning("Shoal is disabled: %s", error)
        return
    if is_acceleration_requested():
        importlib.import_module("shoal")
