"""Who asked for an operation, and a record of where each one went."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self, TypeVar

import jax

from shoal import _compat
from shoal._primitive.lines import find_current_line
from shoal._primitive.marks import Mark, emit_mark
from shoal._primitive.signature import Shape

_T = TypeVar("_T")
RECORDED = "shoal_explained"
"""Its module has marks in place of calls, and so cannot run."""


@dataclass(frozen=True)
class Call:
    """One linear-algebra call in a program."""

    name: str
    dtype: str
    shapes: tuple[Shape, ...]
    """Those of the operands, with every batch dimension that `vmap` has added."""
    reason: str | None
    """Why the call is left to JAX, or None if Shoal takes it."""
    _: KW_ONLY
    line: str | None = None
    """The file and the line that first make it."""
    count: int | None = None
    """How often a run of the program makes it, if every branch is taken."""
    in_while_loop: bool = False
    """Whether `count` is for one step of a loop that ends by its data."""
    gain: float | None = None
    """A rough forecast of plain JAX's time for it, over Shoal's."""

    @classmethod
    def of(cls, name: str, avals: Sequence[Any], reason: str | None, **more: Any) -> Self:
        dtype = avals[0].dtype.name if avals else ""
        return cls(name, dtype, tuple(aval.shape for aval in avals), reason, **more)

    @property
    def taken(self) -> bool:
        return self.reason is None


@dataclass(frozen=True)
class FusedCall(Call):
    """A call of a function from `shoal.fuse`. If it is taken, the rest says how."""

    scope: str | None = None
    """What runs an item: a "thread", a "SIMD lane", or a GPU's "group" or "block"."""
    lanes: int = 0
    """Those of the vector, the group or the block."""
    local_bytes: int = 0
    workspace_bytes: int = 0
    shared_bytes: int = 0
    """All are for one item, beside its registers."""


@dataclass
class Record:
    calls: list[Call] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    platform: str = field(default_factory=jax.default_backend)


_is_intercepted = ContextVar("is_intercepted", default=False)
_record: ContextVar[Record | None] = ContextVar("record", default=None)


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
def recording() -> Iterator[Record]:
    """Collects the calls of a jitted function whose name is `RECORDED`."""
    record = Record()
    with _setting(_record, record):
        yield record


def is_recording() -> bool:
    return _record.get() is not None


def hidden() -> AbstractContextManager[None]:
    """Keeps the calls that are traced or lowered inside out of the record."""
    return _setting(_record, None)


def record_traced(call: Call) -> None:
    """For one that is left to JAX before it is lowered."""
    if record := _record.get():
        record.calls.append(replace(call, line=find_current_line()))


def emit_placeholder(
    call: Call,
    context: _compat.LoweringRuleContext,
    values: Sequence[Any] | None,
    times: tuple[float, float] | None = None,
) -> Any:
    """In a recorded program, returns results that stand for the call's. Elsewhere returns None.

    With no `values`, it only marks the place. `times` are in plain JAX and as it will run.
    """
    if (record := _record.get()) is None:
        return None
    attributes = context.module_context.module.operation.attributes
    if "sym_name" not in attributes or RECORDED not in str(attributes["sym_name"]):
        return None
    record.platform = context.module_context.platforms[0]
    mark = "call_of_record", {"place": len(record.calls), "times": times}
    record.calls.append(call)
    return emit_mark(record.marks, mark, values or [], context.avals_out if values else [])
