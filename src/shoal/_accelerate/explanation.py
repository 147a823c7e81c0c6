"""Which of a program's calls Shoal takes, and what that should gain."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import jax

from shoal._accelerate import state, switch
from shoal._accelerate.forecast import forecast
from shoal._primitive import routing
from shoal._primitive.routing import Call, FusedCall


class Explanation(tuple[Call, ...]):
    """The calls, in the program's order. It prints as a table."""

    products: tuple[Call, ...]
    """The batched products that are left to JAX."""
    gain: float | None
    """A rough forecast of plain JAX's time for the whole program, over Shoal's."""

    def __new__(
        cls, calls: Sequence[Call] = (), products: Sequence[Call] = (), gain: float | None = None
    ) -> Self:
        self = super().__new__(cls, calls)
        self.products, self.gain = (*products,), gain
        return self

    def __repr__(self) -> str:
        if not (calls := [*self, *self.products]):
            return "There are no linear-algebra calls."
        rows = [("call", "line", "times", "gain", "operands", "runs on"), *map(_cells, calls)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if self.gain is not None:
            lines.append(f"Expect the whole program to run about {_round(self.gain)}x as fast.")
        return "\n".join(lines)


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Lists the linear algebra and fused calls in `function(*args, **kwargs)`, with the switch on.

    The function is lowered as by `jax.jit`, and not run. So arguments may be
    `jax.ShapeDtypeStruct`s, unused results are left out, and a call that repeats with the same
    shapes may be listed once.

    Returns:
        A tuple of calls, which prints as a table. Its `gain` is a rough forecast for the whole
        program, and its `products` are the batched ones that are left to JAX. Each call has a
        `name`, a `dtype`, its operands' `shapes`, whether it is `taken`, and if not, the `reason`.
        It also has the `line` that makes it, its own `gain`, and its `count` in one run, or in one
        step if it is `in_while_loop`. That of a fused function has its `scope`, `lanes`,
        `local_bytes`, `shared_bytes` and `workspace_bytes` too.
    """
    if not callable(function):
        raise TypeError(f"shoal.explain needs a function, got {type(function).__name__}")

    def program(args: Any, kwargs: Any) -> Any:
        """A new function, whose lowering no cache holds."""
        return function(*args, **kwargs)

    program.__name__ = routing.RECORDED
    with switch.accelerated(fuse=state.is_fusing()), routing.recording() as record:
        module = jax.jit(program).lower(args, kwargs).compiler_ir()
    return Explanation(*forecast(module, record))


def _round(gain: float) -> str:
    return f"{gain:.1f}" if gain < 3 else f"{float(f'{gain:.2g}'):.0f}"


def _cells(call: Call) -> tuple[str, ...]:
    route = "Shoal" if call.taken else f"JAX: {call.reason}"
    if call.taken and isinstance(call, FusedCall):
        route += f": an item in each {call.scope}" + f" of {call.lanes}" * (call.lanes > 1)
        route += f", with {call.local_bytes} local bytes and {call.workspace_bytes} of workspace"
        route += f", and {call.shared_bytes} of shared memory" * (call.shared_bytes > 0)
    return (
        call.name,
        Path(call.line or "").name,
        "" if call.count is None else f"{call.count}" + " a step" * call.in_while_loop,
        "" if call.gain is None else f"{_round(call.gain)}x",
        f"{call.dtype} {', '.join(map(str, call.shapes))}",
        route,
    )
