"""Who asked for an operation, and a record of where each one went."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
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


@dataclass(frozen=True)
class FusedCall(Call):
    """A call of a function from `shoal.fuse`. If it is taken, the rest says how."""

    scope: str | None = None
    """What runs an item: a "thread", a "SIMD lane", or a "group" of a GPU's lanes."""
    lanes: int = 0
    """Those of a vector, or of a group."""
    local_bytes: int = 0
    workspace_bytes: int = 0
    shared_bytes: int = 0
    """All are for one item, beside its registers."""

    @classmethod
    def of(cls, name: str, avals: Sequence[Any], reason: str | None, **plan: Any) -> "FusedCall":
        dtype = avals[0].dtype.name if avals else ""
        return cls(f"fuse({name})", dtype, tuple(aval.shape for aval in avals), reason, **plan)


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


def is_recording() -> bool:
    return _calls.get() is not None


def record(call: Call) -> None:
    if (calls := _calls.get()) is not None:
        calls.append(call)


def hidden() -> AbstractContextManager[None]:
    """Keeps the calls that are lowered inside out of the record."""
    return _setting(_calls, None)


@contextmanager
def lowering(name: str, avals: Sequence[Any], reason: str | None) -> Iterator[None]:
    """Records a call, and hides those that it is lowered to."""
    record(Call(name, avals[0].dtype.name, tuple(aval.shape for aval in avals), reason))
    with hidden():
        yield
