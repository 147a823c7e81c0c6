"""Chooses what runs a function: a lane or a group of them for each item, or else plain JAX."""

import math
from collections import Counter
from collections.abc import Callable, Collection

from shoal._accelerate import state
from shoal._fuse.compiler.cost import measure_array_work
from shoal._fuse.compiler.ir import Block, DeclinedError, Op, Shape, Value
from shoal._fuse.estimate import estimate_jax, estimate_kernel
from shoal._fuse.launch import Plan

# With fewer items, most of a CPU's lanes are idle, while XLA spreads each large array over them.
_FEWEST_ITEMS = 4
_LARGE_OPERATION = 64
# From so many multiplications, XLA's product is as fast as a kernel's.
_LARGE_PRODUCT = 256
# In a loop, a kernel has more to gain. On a CPU, so many multiplications outweigh that.
_HUGE_PRODUCT = 2**16
# What XLA does badly under `vmap`.
_GAINING = "loop", "branch", "solver", "sort"

# By the entries of the array on which most work is done.
_MOST_FOR_THREADS, _FEWEST_FOR_GROUPS = 128, 8
# A thread with few spills, in a batch that fills the device, is not worth trying to beat.
_FEW_SPILLS, _LARGE_BATCH = 400, 4096
_LANES = 4, 8, 16, 32
# Estimates err, and to be left as it was disappoints less than to get slower.
_MARGIN = 1.5


def choose_on_gpu(
    function: Block, plan: Callable[[int], Plan], count: int, *, may_lose: bool
) -> Plan:
    """`plan` takes the lanes for an item."""
    found: list[tuple[float, Plan]] = []
    reasons = []
    for lanes in _list_lanes(function):
        if lanes == 1 and found:
            break
        try:
            kernel, instance, _ = each = plan(lanes)
        except DeclinedError as error:
            reasons.append(error)
            continue
        found.append((estimate_kernel(kernel, str(instance.platform), count), each))
        is_roomy = kernel.registers <= _FEW_SPILLS and kernel.traffic < kernel.work / 8
        if lanes == 1 and is_roomy and count >= _LARGE_BATCH:
            break
    if not found:
        raise reasons[0]
    time, best = min(found, key=lambda x: x[0])
    if not may_lose and _MARGIN * time > estimate_jax(function, count, is_switched=state.is_on()):
        raise DeclinedError("JAX is about as fast, or faster, for its arrays and its batch")
    return best


def _list_lanes(function: Block) -> list[int]:
    """Those worth trying, in order. A thread comes last if it is only for want of a group.

    A lane does best with one or two rows of the usual array.
    """
    shape = _find_usual_shape(function)
    size, extents = math.prod(shape), [n for n in shape if n > 1] or [1]
    covers = [1 << (n - 1).bit_length() for n in (min(extents), max(extents))]
    wanted = {*covers, covers[1] // 2 if covers[1] <= 16 else covers[1]}
    groups = sorted({min(max(x, _LANES[0]), _LANES[-1]) for x in wanted})
    # Lanes cannot take their own branches in the middle of a shared loop.
    combiners = (
        x for op in function.walk() if op.name not in ("loop", "branch") for x in op.blocks
    )
    if any(op.name in ("loop", "branch", "inlined_op") for x in combiners for op in x.walk()):
        return [1]
    if size < _FEWEST_FOR_GROUPS:
        return [1]
    return [1, *groups] if size <= _MOST_FOR_THREADS else [*groups, 1]


def _find_usual_shape(function: Block) -> Shape:
    """Half of the work is on arrays that are no larger."""
    works: Counter[Shape] = Counter()
    for op in function.walk():
        arrays = op.operands[1:2] if op.name == "dynamic_update_slice" else op.results
        arrays = (
            [*arrays, *op.operands] if op.name in ("reduce", "dot_general", "solver") else arrays
        )
        works[max((x.shape for x in arrays), key=math.prod, default=())] += measure_array_work(op)
    done = 0
    for shape in sorted(works, key=math.prod):
        if 2 * (done := done + works[shape]) >= works.total():
            return shape
    return ()


def require_gain(function: Block, platform: str, count: int, shared: Collection[int]) -> None:
    """Declines what XLA runs as fast, since its work is in a few large operations.

    Of array form, for `count` items that have the same operands at the `shared` positions.
    """
    works = {op: work for op in function.walk() if (work := measure_array_work(op))}
    total = sum(works.values())
    if count < _FEWEST_ITEMS:
        if platform == "cpu" and total > _LARGE_OPERATION * len(works):
            raise DeclinedError("JAX is faster for so few items with such large arrays")
    elif sum(works.get(op, 0) for op in _list_shared(function, shared)) > 0.8 * total:
        raise DeclinedError("most of its work is the same for all items, and JAX does that once")
    products = [work for op, work in works.items() if op.name == "dot_general"]
    is_straight = not any(op.name in _GAINING for op in function.walk())
    least = _LARGE_PRODUCT if is_straight else _HUGE_PRODUCT if platform == "cpu" else math.inf
    if sum(x for x in products if x >= least) > total / 2:
        raise DeclinedError("most of its work is large products, which JAX does as fast")


def _list_shared(function: Block, shared: Collection[int]) -> list[Op]:
    """The operations that depend on no item's own operand."""
    own: set[Value] = set()
    found: list[Op] = []
    for op in function.ops:
        whole = Block(ops=[op])
        is_own = op.name == "operand" and op.attributes["position"] not in shared
        if is_own or not own.isdisjoint(whole.uses()):
            own.update(op.results)
        else:
            found += whole.walk()
    return found
