"""Gives each buffer a place: on a thread's stack, in shared memory or in the workspace."""

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shoal._fuse.compiler.callees import Solver
from shoal._fuse.compiler.ir import Block, DeclinedError, Value, is_dense, is_private, is_stack

# A compiler keeps a buffer of so many entries in registers, if every index into it is a constant.
_MOST_REGISTERS = 1024
_ALIGNMENT = 64
CHUNK_BYTES = 16
"""A GPU's widest access."""


class Place(NamedTuple):
    """In bytes, for one thread."""

    region: int
    region_size: int
    offset: int


@dataclass(frozen=True)
class Memory:
    places: dict[Value, Place]
    """Of the buffers that are in the workspace."""
    workspace_bytes: int
    local_bytes: int
    indexed: set[Value]
    """The buffers that are reached by a run-time index."""
    on_chip: dict[Value, int] = field(default_factory=dict)
    """The offsets of a group's buffers that are in shared memory."""
    shared_bytes: int = 0


def place_buffers(
    function: Block,
    copies: Sequence[Value],
    entry_bytes: Callable[[Value], int],
    most_local: int,
    has_registers: bool,
) -> Memory:
    """The smallest buffers are local. With `has_registers`, those that fit there do not count.

    `copies` are the operands and results that the driver needs a buffer for.
    """
    indexed = _find_indexed(function)
    lives = dict.fromkeys(copies, range(sys.maxsize)) | _find_lives(function)
    sizes = {x: x.size * entry_bytes(x) for x in lives}
    # Only buffers of one kind share memory, so that no type is ever read as another.
    regions: defaultdict[Hashable, list[Value]] = defaultdict(list)
    local = 0
    for buffer in sorted(lives, key=sizes.__getitem__):
        if has_registers and buffer not in indexed and buffer.size <= _MOST_REGISTERS:
            continue
        if local + sizes[buffer] <= most_local:
            local += sizes[buffer]
        else:
            regions[buffer.dtype, entry_bytes(buffer), is_dense(buffer)].append(buffer)

    places: dict[Value, Place] = {}
    total = 0
    for buffers in regions.values():
        offsets = _pack(buffers[::-1], sizes, lives)
        size = -(-max(offsets[x] + sizes[x] for x in buffers) // _ALIGNMENT) * _ALIGNMENT
        places |= {x: Place(total, size, offset) for x, offset in offsets.items()}
        total += size
    return Memory(places, total, local, indexed)


def place_for_group(
    function: Block, most_local: int, usual_shared: int, most_shared: int
) -> Memory:
    """Shared memory limits the groups that run at once. So a stack, of which a step touches one
    row, gets it only within `usual_shared` bytes.

    Buffers of any types can follow each other in one place, since there is a barrier between.
    """
    indexed, lives = _find_indexed(function), _find_lives(function)
    sizes = {x: -(-x.size * x.dtype.itemsize // CHUNK_BYTES) * CHUNK_BYTES for x in lives}
    local = sum(sizes[x] for x in lives if is_private(x) and x in indexed)
    if local > most_local:
        raise DeclinedError("its lanes need too much memory of their own")
    buffers = [x for x in lives if not is_private(x)]
    buffers.sort(key=lambda x: (1, sizes[x]) if is_stack(x) else (0, -sizes[x]))
    on_chip = _pack(
        buffers,
        sizes,
        lives,
        lambda x: min(usual_shared, most_shared) if is_stack(x) else most_shared,
    )
    far = _pack([x for x in buffers if x not in on_chip], sizes, lives)
    shared, total = (max((at[x] + sizes[x] for x in at), default=0) for at in (on_chip, far))
    total = -(-total // _ALIGNMENT) * _ALIGNMENT
    places = {x: Place(0, total, offset) for x, offset in far.items()}
    return Memory(places, total, local, indexed, on_chip, shared)


def _find_indexed(function: Block) -> set[Value]:
    indexed = set()
    for op in function.walk():
        if op.name in ("load", "store", "gather", "scatter") and op.operands[1].constant is None:
            indexed.add(op.operands[0])
        elif op.name == "call":
            callee = op.attributes["callee"]
            if not isinstance(callee, Solver) or callee.is_for_teams:
                indexed.update(op.operands)
    return indexed


def _find_lives(function: Block) -> dict[Value, range]:
    """In steps of the text. A use in an inner block lasts to the end of that block's operation."""
    lives: dict[Value, range] = {}
    clock = 0

    def visit(block: Block) -> set[Value]:
        nonlocal clock
        own, outer = set(), set()
        for op in block.ops:
            clock += 1
            if op.name == "buffer":
                lives[op.results[0]] = range(clock, clock + 1)
                own.update(op.results)
            used = {x for x in op.operands if x in lives}.union(*map(visit, op.blocks))
            for buffer in used & own:
                lives[buffer] = range(lives[buffer].start, clock + 1)
            outer |= used - own
        return outer

    visit(function)
    return lives


def _pack(
    buffers: list[Value],
    sizes: dict[Value, int],
    lives: dict[Value, range],
    end: Callable[[Value], int] = lambda _: sys.maxsize,
) -> dict[Value, int]:
    """Each in turn takes the first gap before `end` among those that are live with it."""
    offsets: dict[Value, int] = {}
    for buffer in buffers:
        life, offset = lives[buffer], 0
        rivals = [x for x in offsets if lives[x].start < life.stop and life.start < lives[x].stop]
        for rival in sorted(rivals, key=offsets.__getitem__):
            if offsets[rival] < offset + sizes[buffer]:
                offset = max(offset, offsets[rival] + sizes[rival])
        if offset + sizes[buffer] <= end(buffer):
            offsets[buffer] = offset
    return offsets
