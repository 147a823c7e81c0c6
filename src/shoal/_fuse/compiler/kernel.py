"""Runs the passes for one device, within limits on code and memory."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from shoal._codegen.dtypes import real_part_of
from shoal._fuse.compiler.builder import Builder, TooLongError
from shoal._fuse.compiler.callees import InlinedOp, Solver
from shoal._fuse.compiler.contract import contract
from shoal._fuse.compiler.cost import measure_length, measure_registers, measure_work
from shoal._fuse.compiler.divisions import group_divisions
from shoal._fuse.compiler.expand import Expander, expand
from shoal._fuse.compiler.group_builder import GroupBuilder
from shoal._fuse.compiler.group_printer import GroupPrinter
from shoal._fuse.compiler.group_schedule import GroupExpander
from shoal._fuse.compiler.ir import BOOL, WAVE, Block, DeclinedError, Value
from shoal._fuse.compiler.limits import Limits
from shoal._fuse.compiler.loops import find_scan
from shoal._fuse.compiler.memory import Memory, place_buffers, place_for_group
from shoal._fuse.compiler.printer import Printer
from shoal._fuse.compiler.prune import prune
from shoal._fuse.compiler.rules import RULES
from shoal._fuse.compiler.schedule import Unrolling
from shoal._fuse.compiler.sink import sink
from shoal._fuse.compiler.vectorise import keep_step, vectorise

# A longer table is an operand, and not text.
_LONGEST_TABLE = 1024
_MOST_ENTRIES = 2**31 - 1
_MOST_WORKSPACE_BYTES = 2**22
"""For each item."""


_SHARED_BYTES_PER_LANE = 256
# For a group's padding, and for what a block's reductions declare.
_SPARE_BYTES = 208, 2048


@dataclass(frozen=True)
class Kernel:
    item: str
    """The C++ function of one item."""
    code: Block
    """The same in scalar form."""
    arrays: Sequence[Value]
    """Its parameters: the operands that it needs, the tables, the results and the flag."""
    operands: Sequence[int]
    tables: Sequence[NDArray[Any]]
    results: Sequence[int]
    """The positions of those that are not empty."""
    has_flag: bool
    lanes: int
    mask_bytes: int
    varying: set[Value]
    memory: Memory
    headers: Sequence[str]
    """Those of shoal/operations that it needs."""
    inlined: Sequence[InlinedOp]
    work: int
    group: int
    scratch_bytes: int
    diverges: bool
    """Whether it has a loop that ends by its data."""
    registers: int


def compile_kernel(function: Block, limits: Limits, shared: Collection[int]) -> Kernel:
    """From pruned array form. All items have the same operands at the `shared` positions."""
    if any(x.size > _MOST_ENTRIES for op in function.walk() for x in op.results):
        raise DeclinedError("it has an array of 2^31 entries or more")
    code = _expand_within(function, limits)
    contract(code)
    prune(code)
    sink(code)
    work = int(measure_work(code))
    if limits.is_gpu:
        group_divisions(code)

    operands, results = (
        {
            op.attributes["position"]: x
            for op in code.ops
            if op.name == name
            for x in op.results
            if x.size
        }
        for name in ("operand", "result")
    )
    flag = [results.pop(-1)] if -1 in results else []
    tables = [op for op in code.ops if op.name == "table" and op.results[0].size > _LONGEST_TABLE]
    for op in tables:
        op.name, op.attributes["position"] = "operand", None
    results = dict(sorted(results.items()))
    arrays = [*operands.values(), *(op.results[0] for op in tables), *results.values(), *flag]

    varying = vectorise(code, {*shared, None}) if limits.vector_bytes else set()
    mask_bytes = _choose_width(varying)
    lanes = max(limits.vector_bytes // mask_bytes, 1)

    def entry_bytes(x: Value) -> int:
        if x not in varying:
            return x.dtype.itemsize
        return lanes * (mask_bytes if x.dtype == BOOL else x.dtype.itemsize)

    callees = [op.attributes["callee"] for op in code.walk() if op.name == "call"]
    solvers = [each for each in callees if isinstance(each, Solver)]
    scratch = max((x.scratch_bytes for x in solvers if not x.has_scratch_buffer), default=0)
    if limits.group > 1:
        keep_step(code, {*shared, None}, is_whole_wave=limits.items == 1)
        most = limits.shared_bytes // limits.items - scratch - _SPARE_BYTES[limits.group > WAVE]
        if most < 0:
            raise DeclinedError("its solvers need too much shared memory")
        memory = place_for_group(
            code,
            limits.most_local_bytes,
            _SHARED_BYTES_PER_LANE * min(limits.group, 2 * WAVE),
            most,
        )
    else:
        copies = [x for x in arrays if x in varying]
        memory = place_buffers(code, copies, entry_bytes, limits.most_local_bytes, limits.is_gpu)
    if memory.workspace_bytes > _MOST_WORKSPACE_BYTES * lanes:
        mebibytes = math.ceil(memory.workspace_bytes / lanes / 2**20)
        raise DeclinedError(f"an item needs {mebibytes} MiB, and the limit is 4")

    printer = GroupPrinter(memory) if limits.group > 1 else Printer(varying, memory, limits.is_gpu)
    return Kernel(
        item=printer.function(code, arrays),
        code=code,
        arrays=arrays,
        operands=[*operands],
        tables=[op.attributes["value"] for op in tables],
        results=[*results],
        has_flag=bool(flag),
        lanes=lanes,
        mask_bytes=mask_bytes,
        varying=varying,
        memory=memory,
        headers=sorted({each.header for each in solvers}),
        inlined=printer.inlined,
        work=work,
        group=limits.group,
        scratch_bytes=scratch,
        diverges=any(op.name == "loop" and not find_scan(op) for op in function.walk()),
        registers=measure_registers(code),
    )


def _expand_within(function: Block, limits: Limits) -> Block:
    shortest: tuple[int, Block] | None = None
    for unrolling in limits.unrollings:
        limit = limits.most_length if unrolling is limits.unrollings[-1] else limits.usual_length
        try:
            # Some of what is written turns out not to be needed.
            code = expand(function, _open_expander(limits, unrolling, 3 * limit))
        except TooLongError:
            continue
        prune(code)
        length = measure_length(code, is_inlined=limits.is_gpu)
        if length <= limits.usual_length:
            return code
        if shortest is None or length < 0.8 * shortest[0]:
            shortest = length, code
    if shortest is None or shortest[0] > limits.most_length:
        raise DeclinedError("its code would take too long to compile")
    return shortest[1]


def _open_expander(limits: Limits, unrolling: Unrolling, budget: int) -> Expander:
    if limits.group == 1:
        return Expander(Builder(budget, limits.most_selects), unrolling, RULES)
    return GroupExpander(GroupBuilder(budget, limits.most_selects, limits.group), unrolling, RULES)


def _choose_width(varying: Collection[Value]) -> int:
    """The bytes of a lane. A compiler splits wider values clumsily, so they must be few."""
    counts = Counter(real_part_of(x.dtype).itemsize for x in varying if x.dtype != BOOL)
    return 8 if counts[8] > counts.total() / 10 else 4
