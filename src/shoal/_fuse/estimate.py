"""How long a batch takes, in microseconds, with a kernel and without.

The rates are fitted to some 30 programs at batches from 1 up, on an H100 and on two Zen 5 cores.
Two times in three, an estimate is within a factor of 1.6. A loop that ends by its data counts as
the same few steps in every estimate, so there only their ratios mean anything.
"""

import math
from collections.abc import Callable

from shoal._fuse.compiler.callees import Solver
from shoal._fuse.compiler.cost import measure_work, weigh_operation
from shoal._fuse.compiler.ir import WAVE, Op, is_stack
from shoal._fuse.compiler.kernel import Kernel
from shoal._fuse.compiler.occupancy import count_residents, plan_block
from shoal._fuse.demand import Demand

# For each unit of `demand`, a GPU's time and a CPU's.
_JAX_RATES: dict[str, tuple[float, float]] = {
    "steps": (9.2, 0),
    "launches": (0.54, 0.011),
    "bytes": (3e-7, 3.1e-5),
    "entries": (3.9e-7, 1.9e-4),
    "comparisons": (3.3e-6, 8.2e-3),
    "multiplications": (2e-8, 2.1e-5),
    "products": (2.4e-4, 2e-3),
    "solvers": (22, 0.8),
    "matrices": (5.8e-4, 0.38),
    "solving": (7.8e-7, 2.6e-4),
    "unbatched": (500, 0),
}
_SWITCHED_RATES = _JAX_RATES | {
    "products": (1e-4, 2e-3),
    "solvers": (1.7, 0.8),
    "matrices": (0, 0.01),
    "solving": (8e-8, 1.3e-5),
    "unbatched": (0, 0),
}
# What any call takes from Python.
_OVERHEADS = 40, 9

# A CPU's time for an operation on scalars or on vectors, and for a byte of an item's arrays.
_PER_SCALAR, _PER_VECTOR, _PER_CPU_BYTE = 1.4e-4, 4.3e-4, 1.1e-5
# The operations that a gather or a scatter takes for each lane.
_GATHER = 30
# XLA also gains from more cores, so the kernel is not credited with them.
_CORES, _CACHE_BYTES = 2, 2**19

_MULTIPROCESSORS, _MOST_WAVES, _FEWEST_WAVES = 132, 32, 8
# For an operation: a wave's own time, and the whole device's.
_LATENCY, _ISSUE = 8.4e-4, 1.1e-6
_PER_BYTE, _PER_WORKSPACE_BYTE = 7.4e-7, 2e-6
# In operations: one on 8 bytes, and the waits for global memory, a loop's test and a solver's step.
_WIDE, _FAR, _TRIP, _SOLVING = 2.7, 32, 48, 3
# For a thread and for a group: the live words that fit, and how work grows with twice as many.
_SPILLING = (224, 0.6), (330, 3)
# How it grows with twice the items in a wave that leave a loop at different times, and in a block.
_DIVERGING, _BARRIERS = 0.32, 1.3


def estimate_jax(demand: Demand, platform: str, *, is_switched: bool) -> float:
    rates = _SWITCHED_RATES if is_switched else _JAX_RATES
    return sum(rates[unit][platform == "cpu"] * amount for unit, amount in demand.items())


def estimate_overhead(platform: str) -> float:
    return _OVERHEADS[platform == "cpu"]


def estimate_kernel(kernel: Kernel, platform: str, count: int) -> float:
    if platform != "cpu":
        return _estimate_on_gpu(kernel, platform, count)

    def weigh(op: Op) -> float:
        if op.name in ("gather", "scatter"):
            return _GATHER * kernel.lanes
        # Scalars overlap with the vectors' arithmetic, as do loads and stores from a near cache.
        if op.name in ("load", "store"):
            return kernel.memory.workspace_bytes > _CACHE_BYTES
        if kernel.lanes == 1:
            return weigh_operation(op) * (_SOLVING if op.name == "call" else 1)
        return weigh_operation(op) / (1 if kernel.varying.issuperset(op.results) else 3)

    turns = -(-count // (kernel.lanes * _CORES))
    rate = _PER_VECTOR if kernel.lanes > 1 else _PER_SCALAR
    moving = _PER_CPU_BYTE * _measure_arrays(kernel) * kernel.lanes
    return turns * (rate * measure_work(kernel.code, weigh) + moving)


def _estimate_on_gpu(kernel: Kernel, platform: str, count: int) -> float:
    """It is bound by one wave's latency, by the device's rate of issue, or by memory."""
    block, waves = plan_block(kernel, platform), -(-count * kernel.group // WAVE)
    fitting, spilling = _SPILLING[kernel.group > 1]
    excess = max(kernel.registers / fitting - 1, 0)
    slowdown = (1 + spilling * excess) * (_BARRIERS if kernel.group > WAVE else 1)
    if kernel.group == 1:
        residents = min(max(2**16 // (WAVE * (kernel.registers + 32)), _FEWEST_WAVES), _MOST_WAVES)
    else:
        residents = count_residents(kernel, block) * block.threads // WAVE
    if kernel.diverges:
        slowdown *= 1 + _DIVERGING * math.log2(max(min(WAVE // kernel.group, count), 1))

    def total(weigh: Callable[[Op], float]) -> float:
        return measure_work(kernel.code, weigh)

    # A block has one wave at work in these.
    parted = (op.blocks[0] for op in kernel.code.walk() if "parts_lanes" in op.attributes)
    alone = {op for each in parted for op in each.walk()}
    alone.update(filter(_is_on_one_wave, kernel.code.walk()))
    share = min(WAVE / kernel.group, 1)
    issued = total(lambda op: _weigh_on_gpu(op) * (share if op in alone else 1))
    latency = slowdown * total(_weigh_on_gpu) + total(_weigh_wait)
    turns = max(waves / (_MULTIPROCESSORS * residents), 1)
    moving = _PER_BYTE * _measure_arrays(kernel)
    moving += _PER_WORKSPACE_BYTE * kernel.memory.workspace_bytes
    bounds = _LATENCY * latency * turns, _ISSUE * slowdown * issued * waves, moving * count
    return math.hypot(*bounds)


def _measure_arrays(kernel: Kernel) -> int:
    return sum(x.size * x.dtype.itemsize for x in kernel.arrays)


def _weigh_on_gpu(op: Op) -> float:
    values = op.results or op.operands
    is_wide = bool(values) and values[0].dtype.kind in "fc" and values[0].dtype.itemsize >= 8
    return weigh_operation(op) * (_WIDE if is_wide else 1)


def _is_on_one_wave(op: Op) -> bool:
    callee = op.attributes.get("callee")
    return isinstance(callee, Solver) and max(callee.extents[0]) <= WAVE


def _weigh_wait(op: Op) -> float:
    if op.name == "loop":
        return _TRIP * int(op.attributes["trips"])
    if op.name == "call":
        return _SOLVING * weigh_operation(op)
    if op.name not in ("load", "store"):
        return 0
    return _FAR * bool(op.operands[0].made_by("operand", "result") or is_stack(op.operands[0]))
