"""Kernels to put through a vendor's compiler, and what its report must say of them."""

import itertools
import re

import pytest

from _shoal_jax_plugin import _native
from support.matrices import DTYPES

OPERATIONS = sorted(_native.OPERATIONS)
KERNEL = 'extern "C" __global__ void one(int* x) { *x = 1; }'
_INDEXED_AT_RUN_TIME = """extern "C" __global__ void indexed(float* x, const int* i) {
  volatile float four_by_four[16];
  for (int j = 0; j < 16; ++j) four_by_four[j] = x[j];
  for (int j = 1; j < *i; ++j) four_by_four[i[j]] = x[j];
  *x = four_by_four[*i];
}"""
_CROWDED = """extern "C" __global__ __launch_bounds__(1024) void crowded(volatile float* x) {
  float a[300];
  _Pragma("unroll") for (int i = 0; i < 300; ++i) a[i] = x[threadIdx.x];
  _Pragma("unroll") for (int i = 0; i < 300; ++i) x[threadIdx.x] = a[299 - i];
}"""

FAMILIES = {
    header: [name for name in OPERATIONS if _native.OPERATIONS[name].header == header]
    for header in sorted({row.header for row in _native.OPERATIONS.values()})
}
FAMILIES["qr"] += FAMILIES.pop("spectral") + FAMILIES.pop("matmul") + FAMILIES.pop("pullbacks")
FAMILIES["schur"] += FAMILIES.pop("expm") + FAMILIES.pop("triangular") + FAMILIES.pop("banded")


def assorted_plans(device, family, turn, sizes):
    """Each operation and each size at least once. The turn changes pairs, types and options."""
    operations = FAMILIES[family]
    cases = zip(itertools.cycle(operations), range(max(len(operations), len(sizes))))
    for operation, i in cases:
        n = min(sizes[(i + turn) % len(sizes)], _native.OPERATIONS[operation].largest_size)
        j = 3 * i + turn
        columns = 40 if _native.OPERATIONS[operation].has_columns and turn % 3 == 0 else 1
        columns = n if operation == "matmul" else columns
        options = {"trans": j % 4, "upper": j % 2, "source": j % 3, "by_rows": j // 2 % 2}
        options |= {"transpose_a": j % 2, "transpose_b": j // 2 % 2, "subdiagonals": 2}
        size = (4 + j % 3, 10 * n) if operation == "solve_banded" else n
        yield _native.plan_for_gpu(device, operation, DTYPES[j % 4], size, 10**6, columns, options)


def check_registers(log):
    """A compiler may trade a few spills for occupancy, but must not move an array to memory."""

    def most(pattern):
        return max(map(int, re.findall(pattern, log)))

    if "ScratchSize" in log:
        frame = most(r"ScratchSize .*: (\d+)")
        spills = 4 * most(r"VGPRs Spill: (\d+)")
    else:
        frame, spills = most(r"(\d+) bytes stack frame"), most(r"(\d+) bytes spill stores")
    # A call of the subroutine for division takes 16 bytes.
    assert frame <= spills + 16, f"an array is in memory:\n{log}"
    assert frame < 256, f"many registers are spilled:\n{log}"


def check_compiles(runtime, device, plan):
    log = runtime.compile_log(plan.text, device.architecture)
    # NVRTC 12.9 announces that 13 drops sm_70.
    assert not re.search("warning(?!: Architectures prior)", log), log
    if runtime is _native.CUDA:
        assert f"for '{device.architecture}'" in log, log
    check_registers(log)
    declared = re.search(r"(\d+) bytes smem|LDS Size .*: (\d+)", log)
    declared = int(declared[declared.lastindex]) if declared else 0
    assert declared + plan.shared_bytes <= device.shared_bytes, log


def blocks_without_exit(kernel):
    """The labels in a kernel's PTX from which no path returns."""
    successors, label, falls_through = {"entry": set()}, "entry", True
    for line in _native.CUDA.binary(kernel, "compute_90").decode().splitlines():
        if found := re.match(r"(\$L\w+):", line):
            successors[label] |= {found[1]} if falls_through else set()
            label, falls_through = found[1], True
            successors[label] = set()
        elif found := re.match(r"\s*(@\S+ )?(?:bra\S*\s+(\S+)|ret);", line):
            successors[label].add(found[2] or "exit")
            falls_through = bool(found[1])
    leaving = {"exit"}
    while more := {x for x, after in successors.items() if after & leaving} - leaving:
        leaving |= more
    return successors.keys() - leaving


def check_planted_faults(runtime, architecture):
    for kernel, fault in (_INDEXED_AT_RUN_TIME, "array is in memory"), (_CROWDED, "are spilled"):
        with pytest.raises(AssertionError, match=fault):
            check_registers(runtime.compile_log(kernel, architecture))
