"""The size of a GPU kernel's blocks, and how many a multiprocessor should hold."""

from typing import NamedTuple

from shoal._codegen.instance import Instance
from shoal._codegen.loaders import WIDEST_WAVE
from shoal._fuse.compiler.ir import WAVE
from shoal._fuse.compiler.kernel import Kernel
from shoal._fuse.compiler.memory import CHUNK_BYTES

# The smallest blocks spread a batch over the most multiprocessors, and wait least for a slow item.
THREADS = WIDEST_WAVE
WAVE_WIDTHS = {"cuda": 32, "rocm": WIDEST_WAVE}
"""At most."""
# With so many live words a compiler takes just over 128 registers, which costs a quarter of the
# resident threads. It can do without them. That matters once the threads cannot all run at once.
_NEARLY_128 = range(88, 129)
_FEWEST_RESIDENT_THREADS = 2**15
# Many of a group's live words are loads and indices, which a compiler can repeat.
_LIVE_PER_REGISTER = 1.7
# The most that any multiprocessor has.
_SHARED_BYTES = 228 * 1024


class BlockSize(NamedTuple):
    threads: int
    items: int
    shared_bytes: int
    workspace_bytes: int


def plan_block(kernel: Kernel, platform: str) -> BlockSize:
    """A group needs so much shared memory that a block is only one wave, or one group."""
    threads = THREADS if kernel.group == 1 else WAVE_WIDTHS[platform]
    threads = max(threads, kernel.group)
    items = threads // kernel.group
    shared = items * sum(lay_out_group(kernel)) if kernel.group > 1 else 0
    return BlockSize(threads, items, shared, items * kernel.memory.workspace_bytes)


def count_residents(kernel: Kernel, block: BlockSize) -> int:
    """The blocks of groups that a multiprocessor should hold, which limits their registers."""
    limits = (96, 128, 168) if kernel.group > WAVE else (128, 168)
    registers = next((x for x in limits if kernel.registers < _LIVE_PER_REGISTER * x), 256)
    fitting = 2**16 // (registers * block.threads), _SHARED_BYTES // (block.shared_bytes + 1024)
    return max(min(fitting), 1)


def lay_out_group(kernel: Kernel) -> tuple[int, int]:
    """The bytes of its buffers, and of its solvers' scratch.

    The first is an odd multiple of its lanes' words, so that each group has its own banks.
    """
    unit = max(4 * kernel.group, CHUNK_BYTES) if kernel.group < WAVE else CHUNK_BYTES
    buffers = (-(-kernel.memory.shared_bytes // unit) | 1) * unit
    return buffers, -(-kernel.scratch_bytes // CHUNK_BYTES) * CHUNK_BYTES


def bound_launch(kernel: Kernel, instance: Instance) -> str:
    """A block's threads, and the blocks that a multiprocessor must hold."""
    if kernel.registers > _NEARLY_128[-1]:
        return f"{THREADS}, 1"  # Or else NVRTC may give a kernel that spills only 32 registers.
    fills = instance.count > _FEWEST_RESIDENT_THREADS * instance.devices
    return (
        f"{THREADS}, {512 // THREADS}"
        if fills and kernel.registers in _NEARLY_128
        else f"{THREADS}"
    )
