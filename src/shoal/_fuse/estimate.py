"""How long a GPU takes over a batch, in microseconds, with a kernel and without.

The rates started from a fit to 32 programs at three batches on an H200, and are rough.
A loop that ends by its data counts as the same few steps in every estimate.
"""

from _shoal_jax_plugin import _native
from shoal._fuse.compiler.cost import USUAL_TRIPS, measure_array_work
from shoal._fuse.compiler.drivers import plan_block
from shoal._fuse.compiler.ir import Block, Op
from shoal._fuse.compiler.kernel import Kernel
from shoal._fuse.compiler.loops import find_scan

_MULTIPROCESSORS, _REGISTERS, _SHARED_BYTES, _WIDTH = 132, 2**16, 228_000, 32
# For an operation of scalar form: in a wave's own time, and in the whole device's.
_LATENCY, _ISSUE = 9e-4, 6e-7
_PER_BYTE, _PER_WORKSPACE_BYTE = 4e-7, 8e-7
# In operations: a thread's access to memory, and any one with twice its registers live.
_ACCESS, _SPILLING = 8, 1.4
_ROOMY_REGISTERS, _FEWEST_RESIDENTS = 224, 8

# For JAX: a kernel, a call of a vendor's solver, and a step that waits for the host.
_LAUNCH, _VENDOR_CALL, _ROUND_TRIP = 1.3, 50, 190
_PER_MULTIPLICATION, _PER_VENDOR_MULTIPLICATION = 1e-8, 6e-7
# XLA fuses the others with their neighbours, which leaves about so much of their costs.
_APART = "dot_general", "reduce", "sort", "gather", "scatter", "dynamic_update_slice", "solver"
_FUSED_LAUNCHES, _FUSED_BYTES = 0.1, 0.25


def estimate_kernel(kernel: Kernel, platform: str, count: int) -> float:
    block, waves = plan_block(kernel, platform), -(-count * kernel.group // _WIDTH)
    registers = min(max(kernel.registers + 32, 64), 256)
    shared_bytes = block.shared_bytes * _WIDTH // block.threads + 1024
    residents = min(_REGISTERS // (_WIDTH * registers), _SHARED_BYTES // shared_bytes)
    excess = max(kernel.registers / _ROOMY_REGISTERS - 1, 0)
    work = kernel.work * (1 + (_SPILLING - 1) * excess)
    work += _ACCESS * kernel.traffic * (kernel.group == 1)
    turns = max(waves / (_MULTIPROCESSORS * residents), 1)
    if residents < _FEWEST_RESIDENTS:
        turns *= 3  # Nothing hides their waits for shared memory.
    moving = _PER_BYTE * sum(x.size * x.dtype.itemsize for x in kernel.arrays)
    moving += _PER_WORKSPACE_BYTE * kernel.memory.workspace_bytes
    issued = work + kernel.traffic * (kernel.group > 1)  # Shared memory has half the rate.
    return work * _LATENCY * turns + issued * _ISSUE * waves + moving * count


def estimate_jax(block: Block, count: int, *, is_switched: bool) -> float:
    """From array form. Under `vmap`, JAX runs both sides of a branch."""
    total = 0.0
    for op in block.ops:
        if op.name in ("loop", "branch"):
            inner = sum(estimate_jax(x, count, is_switched=is_switched) for x in op.blocks)
            if op.name == "branch":
                total += inner
            elif scan := find_scan(op):
                total += scan.steps * (inner + _LAUNCH)
            else:
                # Each step selects between the old state and the new, and all wait for the slowest.
                state = 3 * sum(x.size * x.dtype.itemsize for x in op.results)
                steps = USUAL_TRIPS * (2 if count > 1 else 1)
                total += steps * (inner + _ROUND_TRIP + _PER_BYTE * state * count)
        elif measure_array_work(op):
            total += _estimate_operation(op, count, is_switched)
    return total


def _estimate_operation(op: Op, count: int, is_switched: bool) -> float:
    if op.name not in _APART:
        size = sum(x.size * x.dtype.itemsize for x in op.results)
        return _FUSED_LAUNCHES * _LAUNCH + _FUSED_BYTES * _PER_BYTE * size * count
    arrays = op.operands[1:2] if op.name == "dynamic_update_slice" else [*op.operands, *op.results]
    time = _PER_BYTE * sum(x.size * x.dtype.itemsize for x in arrays) * count
    if op.name == "solver" and not is_switched:
        sweeps = 16 if _native.OPERATIONS[op.attributes["name"]].header == "spectral" else 1
        work = sweeps * measure_array_work(op)
        return time + _VENDOR_CALL + _PER_VENDOR_MULTIPLICATION * work * count
    is_product = op.name in ("solver", "dot_general")
    return time + _LAUNCH + is_product * _PER_MULTIPLICATION * measure_array_work(op) * count
