"""Chooses what runs a function: a lane, a group or a block for each item, or else plain JAX."""

import math
from collections import Counter
from collections.abc import Callable

from shoal._fuse.compiler.cost import count_trips, measure_array_work
from shoal._fuse.compiler.ir import WAVE, Block, DeclinedError, Shape
from shoal._fuse.compiler.kernel import Kernel
from shoal._fuse.estimate import estimate_kernel
from shoal._fuse.launch import Plan

# By the entries of the array on which most work is done.
_MOST_FOR_THREADS, _FEWEST_FOR_GROUPS, _MOST_FOR_LANE = 128, 4, 36
_FEW_ENTRIES = 16
_FEWEST_LANES, _MOST_LANES = 4, 256
# So many threads fill a device.
_FULL = 2**15
# Beside groups, a thread with at most so many live words and no workspace beats its estimate.
_FEW_SPILLS, _THREADS_EDGE = 450, 0.4
# Estimates err. A GPU's kernel can lose by much, and a CPU's more often gains more than it should.
_MARGINS = {"cpu": 0.9, "gpu": 1.25}


def choose(
    function: Block, plan: Callable[[int], Plan], platform: str, count: int
) -> tuple[Plan, float]:
    """The fastest, and its time. `plan` takes a GPU's lanes for an item."""
    found: list[tuple[Plan, float]] = []
    reasons = []
    for lanes in [1] if platform == "cpu" else _list_lanes(function, count):
        if lanes == 1 and found:
            break
        try:
            each = plan(lanes)
        except DeclinedError as error:
            reasons.append(error)
            continue
        found.append((each, estimate_kernel(each.kernel, platform, count)))
    if not found:
        raise reasons[0]
    return min(
        found, key=lambda x: x[1] * (_THREADS_EDGE if _is_thread_that_fits(x[0].kernel) else 1)
    )


def _is_thread_that_fits(kernel: Kernel) -> bool:
    fits = kernel.registers <= _FEW_SPILLS and not kernel.memory.workspace_bytes
    return kernel.group == 1 and fits


def require_gain(platform: str, time: float, plain_time: float) -> None:
    if _MARGINS["cpu" if platform == "cpu" else "gpu"] * time > plain_time:
        raise DeclinedError("JAX is about as fast, or faster, for its arrays and its batch")


def _list_lanes(function: Block, count: int) -> list[int]:
    """Those worth trying, in order. A thread comes last if it is only for want of a group.

    The fewest lanes that hold the usual array do least work. More of them end sooner.
    """
    # Lanes cannot take their own branches in the middle of a shared loop.
    combiners = (
        x for op in function.walk() if op.name not in ("loop", "branch") for x in op.blocks
    )
    if any(op.name in ("loop", "branch", "inlined_op") for x in combiners for op in x.walk()):
        return [1]
    shape = _find_usual_shape(function)
    size = math.prod(shape)
    if size < _FEWEST_FOR_GROUPS or (size <= _FEW_ENTRIES and count >= _FULL):
        return [1]

    def cover(entries: int) -> int:
        return min(max(1 << (entries - 1).bit_length(), _FEWEST_LANES), _MOST_LANES)

    fewest = cover(-(-size // _MOST_FOR_LANE))
    most = max(2 * fewest, min(cover(max(shape)), WAVE))
    if count * most < _FULL:
        most *= 2
    groups = sorted({fewest, cover(min(2 * fewest, size)), cover(min(most, size))})
    return [1, *groups] if size <= _MOST_FOR_THREADS else [*groups, 1]


def _find_usual_shape(function: Block) -> Shape:
    """Half of the work is on arrays that are no larger."""
    works: Counter[Shape] = Counter()

    def visit(block: Block, times: int) -> None:
        for op in block.ops:
            arrays = op.operands[1:2] if op.name == "dynamic_update_slice" else op.results
            if op.name in ("reduce", "dot_general", "solver"):
                arrays = [*arrays, *op.operands]
            largest = max((x.shape for x in arrays), key=math.prod, default=())
            works[largest] += times * measure_array_work(op)
            for inner in op.blocks:
                visit(inner, times * (count_trips(op) if op.name == "loop" else 1))

    visit(function, 1)
    done = 0
    for shape in sorted(works, key=math.prod):
        if 2 * (done := done + works[shape]) >= works.total():
            return shape
    return ()
