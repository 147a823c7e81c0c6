"""Whether the switch is on, and whether it fuses."""

from contextlib import AbstractContextManager, nullcontext
from enum import IntEnum
from functools import cache
from typing import Any

import jax


class Level(IntEnum):
    OFF = 0
    ON = 1
    FUSING = 2


@cache
def context() -> Any:
    """Its value is part of all of JAX's cache keys, so nothing made at one level serves another."""
    return jax.make_user_context(Level.OFF)


def is_installed() -> bool:
    return context.cache_info().currsize > 0


def is_on() -> bool:
    return is_installed() and bool(context().value >= Level.ON)


def is_fusing() -> bool:
    return is_installed() and bool(context().value == Level.FUSING)


def without_fusing() -> AbstractContextManager[object]:
    return context()(Level.ON) if is_fusing() else nullcontext()
