"""What plain JAX has to do for a batch, counted in the units that decide its time."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

from shoal._fuse.compiler.cost import count_trips, measure_array_work
from shoal._fuse.compiler.ir import Block, Op, Shape, Value
from shoal._fuse.compiler.loops import find_scan
from shoal.linalg._operations import is_pullback

Demand = Counter[str]
"""`estimate` has the time for each unit."""
ONE_OPERATION = "shoal_one_operation"
"""The name scope of a loop that stands for one operation of JAX's."""

# XLA fuses the others with their neighbours.
_APART = {
    *("dot_general", "reduce", "sort", "gather", "scatter", "dynamic_update_slice"),
    *("solver", "inlined_op", "unsupported"),
}
# The calls of a vendor's library that one of Shoal's solvers replaces, if that is not one.
_CALLS = {"solve": 3, "solve_pos": 3, "inv": 3, "lu_solve": 2, "cho_solve": 2}
# The products and solves of a derivative rule.
_PULLBACK_CALLS = 3
# An eigenproblem or an exponential takes as long as so many factorizations.
_ITERATION_COST = 10


def count_demand(function: Block, count: int, shared: Collection[int]) -> Demand:
    """From array form, for `count` items that have the same operands at the `shared` positions."""
    own: set[Value] = set()  # JAX makes the others once.
    demand: Demand = Counter()
    for op, times, _ in walk_with_counts(function):
        is_own = op.name == "operand" and op.attributes["position"] not in shared
        if is_own or not own.isdisjoint(Block(ops=[op]).uses()):
            own.update(op.results, *(x.parameters for x in op.blocks))
        each = count_operation(op, lambda x: count if x in own else 1)
        demand.update({unit: times * amount for unit, amount in each.items()})
    return demand


def walk_with_counts(block: Block, times: int = 1, guess: int = 1) -> Iterator[tuple[Op, int, int]]:
    """Each operation, how often it runs, and the factor of that which is a guess.

    Under `vmap`, JAX runs both sides of a branch.
    """
    for op in block.ops:
        yield op, times, guess
        if op.name == "branch":
            for side in op.blocks:
                yield from walk_with_counts(side, times, guess)
        elif _is_loop(op):
            trips = count_trips(op)
            for inner in op.blocks:
                yield from walk_with_counts(
                    inner, times * trips, guess * (1 if find_scan(op) else trips)
                )


def count_operation(op: Op, copies: Callable[[Value], int] = lambda _: 1) -> Demand:
    """Without those that it holds. `copies` says how many of a value the batch has."""

    def size_of(values: Iterable[Value]) -> int:
        return sum(x.size * x.dtype.itemsize * copies(x) for x in values)

    if _is_loop(op):
        # Each step of a mapped `while_loop` selects between the old state and the new.
        mapped = [x for x in op.results if copies(x) > 1 and not find_scan(op)]
        return Counter(steps=count_trips(op), bytes=3 * count_trips(op) * size_of(mapped))
    if op.name == "loop":
        return Counter(launches=1, bytes=size_of(op.results))
    if not (work := measure_array_work(op)):
        return Counter()
    items = max(map(copies, op.results), default=1)
    if op.name not in _APART:
        return Counter(entries=items * work)
    arrays = op.operands[1:2] if op.name == "dynamic_update_slice" else [*op.operands, *op.results]
    demand = Counter(launches=1, bytes=size_of(arrays))
    if op.name == "solver":
        name, batch = op.attributes["name"], math.prod(_batch_of(op))
        iterates = name.startswith(("eig", "svd", "schur", "expm")) and not is_pullback(name)
        factor = _ITERATION_COST if iterates else 1
        calls = _PULLBACK_CALLS if is_pullback(name) else _CALLS.get(name, 1)
        demand.update(solvers=calls * factor, matrices=calls * items * batch)
        demand.update(solving=items * work * factor)
        if name in ("eig", "eigvals", "schur"):
            demand.update(unbatched=items * batch)
    elif op.name == "dot_general":
        shape = op.operands[0].shape
        batch = math.prod(shape[i] for i in op.attributes["lhs_batching_dimensions"])
        # With a factor that all items share, it is one large product.
        demand.update(products=batch * min(map(copies, op.operands)), multiplications=items * work)
    elif op.name == "sort":
        shape = op.operands[0].shape
        length = shape[op.attributes.get("dimension", -1)]
        demand.update(comparisons=items * math.prod(shape) * length.bit_length())
    return demand


def _batch_of(solver: Op) -> Shape:
    is_tridiagonal = solver.attributes["name"] == "tridiagonal_solve"
    return solver.operands[-1 if is_tridiagonal else 0].shape[:-2]


def _is_loop(op: Op) -> bool:
    """In JAX's own form of the program too."""
    return op.name == "loop" and not any(ONE_OPERATION in str(x) for x in op.origin[:1])
