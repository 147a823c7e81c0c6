"""How a GPU's threads, with an item each, reach a batch's arrays. See shoal/launch/thread.h."""

from collections.abc import Collection, Sequence

from _shoal_jax_plugin import _native
from shoal._codegen import wrapper
from shoal._codegen.instance import Instance, Sharing

_WIDEST_ACCESS = 16
WIDEST_WAVE = 64
_LARGEST_STAGED_ITEM = 576  # more would not stay in registers
# About as many threads as the largest GPUs run at once. Smaller batches get one item a thread and
# the smallest blocks, which spreads them over the most multiprocessors.
_FULL_DEVICE = 2**18


_DIRECT, _PACKED, _STAGED = "DirectLoader", "PackedLoader", "StagedLoader"


def choose_loaders(instance: Instance, direct: Collection[int] = ()) -> tuple[list[str], int, int]:
    """Each array's loader, the items of a thread, and the threads of a block.

    The arrays at the `direct` positions stay in global memory.
    """
    loaders, staged_bytes = [], 0
    for i, array in enumerate(instance.arrays):
        size = array.item_bytes
        padded = size + _WIDEST_ACCESS
        fits = (staged_bytes + padded) * WIDEST_WAVE <= _native.LEAST_SHARED_BYTES
        is_in_place = array.has_start or (array.is_result and instance.writes_in_place)
        if array.sharing is not Sharing.NONE or is_in_place or i in direct:
            loaders.append(_DIRECT)
        elif _WIDEST_ACCESS % size == 0:
            loaders.append(_PACKED)
        elif size % 4 == 0 and size <= _LARGEST_STAGED_ITEM and fits:
            loaders.append(_STAGED)
            staged_bytes += padded
        else:
            loaders.append(_DIRECT)

    if instance.count < _FULL_DEVICE * instance.devices:
        return loaders, 1, WIDEST_WAVE
    largest = max(
        (x.item_bytes for x in instance.arrays if x.sharing is Sharing.NONE), default=_WIDEST_ACCESS
    )
    items = 1 if staged_bytes else max(1, 2 ** (_WIDEST_ACCESS // largest).bit_length() // 2)
    threads = next(
        x for x in (256, 128, WIDEST_WAVE) if x * staged_bytes <= _native.LEAST_SHARED_BYTES
    )
    return loaders, items, threads


def open_loaders(instance: Instance, loaders: Sequence[str]) -> list[str]:
    """An expression for each, where `own` is the thread's `Own` items."""
    return [
        f"shoal::launch::{loader}<{wrapper.batch_item_type(array)}, Own"
        f"{f', {i}' * (loader == _STAGED)}>({wrapper.batch(instance, i)}, own)"
        for i, (loader, array) in enumerate(zip(loaders, instance.arrays, strict=True))
    ]
