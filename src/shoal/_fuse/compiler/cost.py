"""Rough measures of code, and of the time that it takes."""

import math
from collections.abc import Callable, Collection, Iterable

from shoal._fuse.compiler.callees import Solver
from shoal._fuse.compiler.ir import BOOL, BUFFERS, Block, Op, Value
from shoal._fuse.compiler.liveness import Liveness
from shoal._fuse.compiler.loops import find_scan
from shoal._fuse.compiler.solver_work import count_steps

# For a loop that ends by its data.
_USUAL_TRIPS = 16
# The C library's functions, which a GPU's compiler inlines.
ELEMENTARY = {
    *("exponential", "exponential_minus_one", "binary_exponential", "power", "cube_root"),
    *("logarithm", "log_plus_one", "binary_logarithm", "sine", "cosine", "tangent"),
    *("arc_tangent", "hyperbolic_tangent", "remainder"),
}
_WEIGHTS = {
    **dict.fromkeys(ELEMENTARY, 16),
    **dict.fromkeys(["divide", "square_root", "reciprocal_square_root"], 8),
    "power": 64,
}
# Of array form. They become indexing, or only hold other operations.
_FREE = {
    *("operand", "constant", "iota", "broadcast_in_dim", "reshape", "slice", "transpose"),
    *("reverse", "concatenate", "convert", "undefined", "loop", "branch"),
}
# The operand whose entries an operation goes through, where that is not like its result.
_TRAVERSED = {"reduce": 0, "dynamic_update_slice": 1, "scatter": -1}


def measure_array_work(op: Op) -> int:
    """The scalar operations in one of array form, if none folds."""
    if op.name in _FREE:
        return 0
    sizes = [x.size for x in (*op.operands, *op.results)]
    if op.name == "dot_general":
        shape = op.operands[0].shape
        return sizes[-1] * math.prod(shape[i] for i in op.attributes["lhs_contracting_dimensions"])
    if op.name == "sort":
        return math.isqrt(sizes[0]) * sizes[0]
    if op.name == "solver":
        return count_steps(
            op.attributes["name"], [x.shape for x in op.operands], op.results[0].size
        )
    if op.name in _TRAVERSED:
        return op.operands[_TRAVERSED[op.name]].size
    return max(sizes[-1:], default=0)


def count_trips(loop: Op) -> int:
    """Of array form. A guess, unless it is a scan."""
    scan = find_scan(loop)
    return _USUAL_TRIPS if scan is None else max(scan.steps, 0)


def weigh_operation(op: Op) -> int:
    """Of scalar form, in additions."""
    if solver := _solver_of(op):
        return solver.work
    if op.name == "divide_each":
        return _WEIGHTS["divide"] * len(op.results)
    kind = op.results[0].dtype.kind if op.results else ""
    if op.name not in _WEIGHTS or kind not in ("f", "c"):
        return op.name not in BUFFERS
    return _WEIGHTS[op.name] * (4 if kind == "c" else 1)


def _solver_of(op: Op) -> Solver | None:
    callee = op.attributes.get("callee")
    return callee if isinstance(callee, Solver) else None


def measure_length(function: Block, *, is_inlined: bool) -> int:
    """What the C++ compiler has to get through. A GPU's inlines and unrolls most calls."""
    if not is_inlined:
        return sum(100 if op.name == "call" else 1 for op in function.walk())
    solvers = [*filter(None, map(_solver_of, function.walk()))]
    copies = {x.one_copy or i: x.length for i, x in enumerate(solvers)}
    others = (op for op in function.walk() if not _solver_of(op))
    return sum(copies.values()) + sum(
        min(weigh_operation(op), 32) if op.name in ELEMENTARY else 1 for op in others
    )


def measure_work(block: Block, weigh: Callable[[Op], float] = weigh_operation) -> float:
    """The operations of scalar form that one item runs."""
    work = 0.0
    for op in block.ops:
        inner = sum(measure_work(each, weigh) for each in op.blocks)
        work += weigh(op) + op.attributes.get("trips", 1) * inner
    return work


def measure_registers(block: Block, outer: Collection[Value] = ()) -> int:
    """The most 32-bit words of scalars that are live at once, with the `outer` ones."""

    def count(values: Iterable[Value]) -> int:
        scalars = (x for x in values if x.constant is None and not x.made_by(*BUFFERS))
        return sum(-(-x.dtype.itemsize // 4) for x in scalars if x.dtype != BOOL)

    live = {*outer, *block.yields}
    most = words = count(live)
    for op in reversed(block.ops):
        ended = live.intersection(op.results)
        live -= ended
        used = {*op.operands}
        if op.blocks:
            captured = {*Liveness().captured_by(op)}
            kept = live | captured if op.name == "loop" else live
            most = max(most, *(measure_registers(side, kept) for side in op.blocks))
            used |= captured
        words += count(used - live) - count(ended)
        live |= used
        most = max(most, words)
    return most
