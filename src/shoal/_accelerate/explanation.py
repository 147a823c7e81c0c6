"""Which of a program's calls Shoal takes."""

from collections.abc import Callable
from typing import Any

import jax

from shoal._accelerate import state, switch
from shoal._primitive import routing


class Explanation(tuple[routing.Call, ...]):
    """The calls, in the program's order. It prints as a table."""

    def __repr__(self) -> str:
        rows = [("call", "operands", "runs on"), *map(_cells, self)]
        widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
        lines = [f"{name:{widths[0]}}  {types:{widths[1]}}  {route}" for name, types, route in rows]
        return "\n".join(lines) if self else "There are no linear-algebra calls."


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Lists the linear algebra and fused calls in `function(*args, **kwargs)`, with the switch on.

    The function is lowered as by `jax.jit`, and not run. So arguments may be
    `jax.ShapeDtypeStruct`s, unused results are left out, and a call that repeats with the same
    shapes may be listed once.

    Returns:
        A tuple of calls, which prints as a table. Each has a `name`, a `dtype`, its operands'
        `shapes`, whether it is `taken`, and if not, the `reason`. That of a function from
        `shoal.fuse` also has its `scope`, `lanes`, `local_bytes`, `shared_bytes` and
        `workspace_bytes`.
    """
    if not callable(function):
        raise TypeError(f"shoal.explain needs a function, got {type(function).__name__}")
    with switch.accelerated(fuse=state.is_fusing()), routing.recording() as calls:
        # A new function, whose lowering no cache holds.
        jax.jit(lambda args, kwargs: function(*args, **kwargs)).lower(args, kwargs)
    return Explanation(calls)


def _cells(call: routing.Call) -> tuple[str, str, str]:
    operands = f"{call.dtype} {', '.join(map(str, call.shapes))}"
    route = "Shoal" if call.taken else f"JAX: {call.reason}"
    if call.taken and isinstance(call, routing.FusedCall):
        route += f": an item in each {call.scope}" + f" of {call.lanes}" * (call.lanes > 1)
        route += f", with {call.local_bytes} local bytes and {call.workspace_bytes} of workspace"
        route += f", and {call.shared_bytes} of shared memory" * (call.shared_bytes > 0)
    return call.name, operands, route
