"""Builds the kernel of a function for a batch, and calls it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp

from _shoal_jax_plugin import _native
from shoal import _installation
from shoal._codegen import host_compiler, program, wrapper
from shoal._codegen.cpu_loop import VECTOR_BYTES
from shoal._codegen.instance import ArrayType, Instance, Sharing
from shoal._codegen.workspace import plan_workspace
from shoal._fuse.compiler import drivers, occupancy
from shoal._fuse.compiler.ir import WAVE, Block, DeclinedError, Value
from shoal._fuse.compiler.kernel import Kernel, compile_kernel
from shoal._fuse.compiler.limits import CPU, GPU, Limits, with_groups, with_vectors
from shoal._primitive.primitive import Arrays
from shoal._primitive.signature import Shape

# Of -O3's passes, only the one that unrolls the solvers' short loops repays its time.
HOST_FLAGS = ["-O2", "-fpeel-loops", "-Wno-psabi"]
# The hint for a CPU's threads, in the units of `cpu::Work`.
_COST_PER_OPERATION = 8
# A GPU's kernel may have 4 KiB of parameters.
_MOST_PARAMETER_WORDS = 500


class Plan(NamedTuple):
    kernel: Kernel
    instance: Instance
    source: drivers.Source


class BuildError(Exception):
    """A compiler or the loader has failed."""


@dataclass(frozen=True)
class Launchable:
    kernel: Kernel
    instance: Instance
    results: Sequence[Value]
    key: int

    def __call__(self, operands: Arrays) -> tuple[Arrays, Arrays]:
        """Returns the results, and each item's flag if it has one."""
        kernel, batch = self.kernel, self.instance.batch
        given = [operands[i].reshape(*operands[i].shape[: len(batch)], -1) for i in kernel.operands]
        given += [jnp.asarray(x).reshape(*[1] * len(batch), -1) for x in kernel.tables]
        outputs = program.call_program(self.instance, self.key, given)
        found = dict(zip(kernel.results, outputs, strict=False))
        results = [
            found[i].reshape((*batch, *x.shape))
            if x.size
            else jnp.zeros((*batch, *x.shape), x.dtype)
            for i, x in enumerate(self.results)
        ]
        return results, outputs[len(found) : len(found) + kernel.has_flag]

    def describe(self) -> dict[str, Any]:
        kernel, memory = self.kernel, self.kernel.memory
        scope = "SIMD lane" if kernel.lanes > 1 else "thread"
        if kernel.group > 1:
            scope = "block" if kernel.group > WAVE else "group"
        return {
            "scope": scope,
            "lanes": kernel.lanes * kernel.group,
            "shared_bytes": memory.shared_bytes + kernel.scratch_bytes,
            "local_bytes": memory.local_bytes // kernel.lanes,
            "workspace_bytes": memory.workspace_bytes // kernel.lanes,
        }


def plan(
    function: Block,
    platform: str,
    batch: Shape,
    batches: Sequence[Shape],
    devices: int,
    group: int,
) -> Plan:
    """`batches` are the operands' own. `group` is the lanes of a GPU for each item."""
    sharings = [Sharing.of(own, batch) for own in batches]
    share = max(math.prod(batch) // devices, 1)
    limits = _choose_limits(platform, share, group)
    kernel = compile_kernel(
        function, limits, [i for i, x in enumerate(sharings) if x is Sharing.ALL]
    )
    if not kernel.results:
        raise DeclinedError("its results have no entries")

    given = [*(sharings[i] for i in kernel.operands), *[Sharing.ALL] * len(kernel.tables)]
    arrays = [
        ArrayType(x.dtype, (x.size,), False, sharing)
        for x, sharing in zip(kernel.arrays, given, strict=False)
    ]
    arrays += [ArrayType(x.dtype, (x.size,), True) for x in kernel.arrays[len(given) :]]
    if limits.is_gpu and kernel.memory.workspace_bytes:
        threads, items, _, block_bytes = occupancy.plan_block(kernel, platform)
        arrays.append(plan_workspace(share, threads, items, block_bytes))
    instance = Instance("fused", platform, None, tuple(arrays), batch, devices, {}, {})
    if not limits.is_gpu:
        return Plan(kernel, instance, drivers.write_for_cpu(kernel, instance))
    if len(arrays) * (1 + (len(batch) if instance.needs_strides else 1)) > _MOST_PARAMETER_WORDS:
        raise DeclinedError(f"it has {len(arrays)} arrays, which is more than a GPU's kernel takes")
    write = drivers.write_for_groups if group > 1 else drivers.write_for_gpu
    return Plan(kernel, instance, write(kernel, instance))


def _choose_limits(platform: str, count: int, group: int) -> Limits:
    if platform == "cpu":
        return with_vectors(CPU, VECTOR_BYTES[_native.active_isa()] * (count > 1))
    if group == 1:
        return GPU
    capacities = (each.shared_bytes for each in _installation.local_gpus(platform))
    shared_bytes = min(capacities, default=_native.LEAST_SHARED_BYTES)
    return with_groups(GPU, group, occupancy.WAVE_WIDTHS[platform], shared_bytes)


def prepare(function: Block, chosen: Plan) -> Launchable:
    """Compiles and loads it."""
    kernel, instance, source = chosen
    entry, platform = wrapper.entry_name(instance), str(instance.platform)

    def build() -> program.Code | None:
        if platform == "cpu":
            address = host_compiler.load(*source, entry, HOST_FLAGS)
            return _native.CpuCode(
                address, min(_COST_PER_OPERATION * kernel.work, 2**40), kernel.lanes
            )
        runtime = program.runtime_of(instance)
        binaries = {
            architecture: runtime.binary(source.text, architecture, source.headers)
            for architecture in program.local_architectures(instance)
        }
        threads, items, shared_bytes, _ = occupancy.plan_block(kernel, platform)
        launch = program.Launch((1, 1, 1), (threads, 1, 1), items, shared_bytes)
        return program.gpu_code(binaries, entry, launch)

    try:
        key = program.load_program(instance, source, build, _workspace_bytes(kernel, platform))
    except (RuntimeError, OSError) as error:
        raise BuildError(str(error)) from None
    return Launchable(kernel, instance, function.yields, key)


def _workspace_bytes(kernel: Kernel, platform: str) -> int:
    """For a CPU's thread, or a GPU's block."""
    if platform == "cpu":
        return kernel.memory.workspace_bytes
    return occupancy.plan_block(kernel, platform).workspace_bytes
