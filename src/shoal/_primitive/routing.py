"""Who asked for an operation, and a record of where each one went."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from shoal._primitive.signature import Shape

_T = TypeVar("_T")


@dataclass(frozen=True)
class Call:
    """One linear-algebra call in a program."""

    name: str
    dtype: str
    shapes: tuple[Shape, ...]
    """Those of the operands, with every batch dimension that `vmap` has added."""
    reason: str | None
    """Why the call is left to JAX, or None if Shoal takes it."""

    @property
    def taken(self) -> bool:
        return self.reason is None


_is_intercepted = ContextVar("is_intercepted", default=False)
_calls: ContextVar[list[Call] | None] = ContextVar("calls", default=None)


@contextmanager
def _setting(variable: ContextVar[_T], value: _T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def intercepting(value: bool = True) -> Iterator[None]:
    """Marks the operations that are bound inside as made for a program that asked for JAX's.

    `jit` does not see the mark, so no jitted function may bind an operation inside.
    """
    with _setting(_is_intercepted, value):
        yield


def is_intercepted() -> bool:
    return _is_intercepted.get()


@contextmanager
def recording() -> Iterator[list[Call]]:
    """Collects the calls that are lowered inside."""
    calls: list[Call] = []
    with _setting(_calls, calls):
        yield calls


@contextmanager
def lowering(name: str, avals: Sequence[Any], reason: str | None) -> Iterator[None]:
    """Records a call, and hides those that it is lowered to."""
    if (calls := _calls.get()) is not None:
        calls.append(Call(name, avals[0].dtype.name, tuple(aval.shape for aval in avals), reason))
    with _setting(_calls, None):
        yield
