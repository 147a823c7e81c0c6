"""Declines the functions that XLA runs as fast: those whose work is in a few large operations."""

from collections.abc import Collection

from shoal._fuse.compiler.cost import measure_array_work
from shoal._fuse.compiler.ir import Block, DeclinedError, Op, Value
from shoal._fuse.compiler.kernel import Kernel

# With fewer items, most lanes are idle, while XLA spreads each large array over them.
_FEWEST_ITEMS = {"cpu": 4, "gpu": 1024}
_LARGE_OPERATION = 64
# From so many multiplications, XLA's product is as fast as a kernel's.
_LARGE_PRODUCT = 256
_MOST_REGISTERS = 256
# What XLA does badly under `vmap`.
_GAINING = "loop", "branch", "solver", "sort"


def require_gain(function: Block, platform: str, count: int, shared: Collection[int]) -> None:
    """Of array form, for `count` items that have the same operands at the `shared` positions."""
    works = {op: work for op in function.walk() if (work := measure_array_work(op))}
    total = sum(works.values())
    if count < _FEWEST_ITEMS["cpu" if platform == "cpu" else "gpu"]:
        if total > _LARGE_OPERATION * len(works):
            raise DeclinedError("JAX is faster for so few items with such large arrays")
    elif sum(works.get(op, 0) for op in _list_shared(function, shared)) > 0.8 * total:
        raise DeclinedError("most of its work is the same for all items, and JAX does that once")
    products = [work for op, work in works.items() if op.name == "dot_general"]
    is_straight = not any(op.name in _GAINING for op in function.walk())
    if is_straight and sum(x for x in products if x >= _LARGE_PRODUCT) > total / 2:
        raise DeclinedError("most of its work is large products, which JAX does as fast")


def require_registers(function: Block, kernel: Kernel) -> None:
    """On a GPU, a thread waits for each access to an array that its registers do not hold."""
    works = [(_largest_array(op), measure_array_work(op)) for op in function.walk()]

    def is_mostly_above(size: int) -> bool:
        return 2 * sum(work for n, work in works if n > size) > sum(work for _, work in works)

    is_straight = not any(op.name in _GAINING for op in function.walk())
    waits = is_straight or kernel.traffic > kernel.work / 5
    if is_mostly_above(_LARGE_OPERATION if waits else _MOST_REGISTERS):
        raise DeclinedError("its arrays are too large for one thread of a GPU")


def _largest_array(op: Op) -> int:
    is_indexing = op.name in ("gather", "scatter", "dynamic_slice", "dynamic_update_slice")
    arrays = (*op.operands, *op.results)
    return measure_array_work(op) if is_indexing else max((x.size for x in arrays), default=0)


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
