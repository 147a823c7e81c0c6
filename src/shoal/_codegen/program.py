"""Hands compiled code to the native library, whose one target runs it by its key."""

import hashlib
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from _shoal_jax_plugin import _native, targets
from shoal import _installation
from shoal._codegen.attributes import encode
from shoal._codegen.instance import Instance
from shoal._codegen.target import call_target
from shoal._primitive.primitive import Arrays

_MOST_THREADS = 1024
_MOST_BLOCKS = 2**31 - 1

Code = _native.CpuCode | _native.GpuCode


class Launch(NamedTuple):
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    items_per_grid: int
    """The grid is repeated along x for each so many items. 0 stands for the whole batch."""
    shared_bytes: int = 0
    offsets: Sequence[int] = (0,)
    """Of the kernel's parameters, in the bytes of cpp/runtime/program/parameters.cc."""


def read_launch(
    instance: Instance, grid: Any, block: Any, items_per_block: Any, shared_bytes: Any
) -> Launch:
    """From a kernel's settings."""

    def integers(name: str, setting: Any, least: int, most: int, longest: int) -> list[int]:
        value = instance.resolve(setting)
        try:
            found = list(map(operator.index, value if isinstance(value, tuple | list) else [value]))
        except TypeError:
            found = []
        if not 1 <= len(found) <= longest or not all(least <= x <= most for x in found):
            count = "an integer" if longest == 1 else f"1 to {longest} integers"
            raise ValueError(
                f"{instance.name}: {name} must be {count} from {least} to {most}, got {value!r}"
            )
        return found

    def extents(name: str, setting: Any, most: int) -> tuple[int, int, int]:
        x, y, z, *_ = *integers(name, setting, 1, most, 3), 1, 1
        return x, y, z

    threads = extents("block", block, _MOST_THREADS)
    if np.prod(threads) > _MOST_THREADS:
        raise ValueError(f"{instance.name}: a block has at most 1024 threads, got {threads}")
    items = instance.resolve(items_per_block)
    return Launch(
        extents("grid", grid, _MOST_BLOCKS),
        threads,
        0 if items is None else integers("items_per_block", items, 1, _MOST_BLOCKS, 1)[0],
        integers("shared_bytes", shared_bytes, 0, 2**30, 1)[0],
    )


def runtime_of(instance: Instance) -> _native.Runtime:
    return _installation.GPU_RUNTIMES[str(instance.platform)]


def local_architectures(instance: Instance) -> list[str]:
    return sorted({each.architecture for each in _installation.local_gpus(str(instance.platform))})


def gpu_code(binaries: dict[str, bytes], entry: str, launch: Launch) -> _native.GpuCode | None:
    return _native.GpuCode(binaries, entry, launch.offsets, *launch[:4]) if binaries else None


def load_program(
    instance: Instance, identity: object, build: Callable[[], Code | None], workspace_bytes: int = 0
) -> int:
    """Returns its key.

    `identity` is all that `build` depends on. Its text must be the same in every process.
    """
    item_bytes = [array.stored.item_bytes for array in instance.arrays]
    layout = instance.name, item_bytes, len(instance.batch), instance.needs_strides
    updated = [i for i, array in enumerate(instance.arrays) if array.has_start]
    digest = hashlib.sha256(repr((instance.platform, layout, updated, identity)).encode()).digest()
    key = int.from_bytes(digest[:8], signed=True)
    if not _native.has_program(key) and (code := build()) is not None:
        _native.add_program(key, *layout, code, workspace_bytes, updated)
    return key


def call_program(instance: Instance, key: int, operands: Arrays, recipe: str = "") -> Arrays:
    """From the `recipe`, another process can build the program."""
    attributes: dict[str, Any] = {
        "program": np.int64(key),
        # A word of zeros ends them, so that there are never none.
        "attributes": b"".join(map(encode, instance.native_attributes.values())) + bytes(8),
    }
    if recipe:
        attributes["recipe"] = recipe
    if instance.devices > 1:
        # XLA in JAX 0.10 overlooks the sharding of an operand that has only batch dimensions.
        operands = [x[..., None] if x.ndim == len(instance.batch) else x for x in operands]
    return call_target(register_target(), instance, operands, attributes)


@cache
def register_target() -> str:
    targets.register_everywhere(_native.op_targets)
    (name,) = _native.op_targets("cpu")
    return name
