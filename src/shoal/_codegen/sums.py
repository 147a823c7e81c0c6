"""How many replicas a summed result has, and what XLA does with them. See shoal/op/sum.h."""

import math
import os
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shoal._codegen.instance import ArrayType, Instance, Sharing, Summation
from shoal._primitive.signature import Shape

# Replicas may always take so much. It stays in a cache, and is quick to zero and to add up.
_SPARE_BYTES = {"cpu": 2**18, "gpu": 2**22}
# A sum of at least so many terms may have so many replicas. Each step is another kernel to compile.
_STEPS = {2**17: 2**17, 2**8: 2**8, 0: 1}


def plan_sums(instance: Instance) -> Instance:
    if not instance.sums:
        return instance
    is_cpu = instance.platform == "cpu"
    spare = _SPARE_BYTES["cpu" if is_cpu else "gpu"]
    parts = _count_parts(instance, spare) if is_cpu else 1

    def plan(array: ArrayType) -> ArrayType:
        if array.summation is None or array.sharing is Sharing.NONE:
            return array
        terms = _count_terms(instance, array.summation)
        wanted = next(most for least, most in _STEPS.items() if terms >= least)
        cycle = max(min(wanted, spare // _weigh(instance, array)) // parts, 1)
        replicas = parts << (cycle.bit_length() - 1)
        # An item's lanes add to adjacent entries, and a GPU's other threads often to the same one.
        is_interleaved = not is_cpu and instance.lanes == 1
        return replace(array, summation=Summation(array.summation.axes, replicas, is_interleaved))

    planned = replace(instance, arrays=tuple(map(plan, instance.arrays)), parts=parts * is_cpu)
    summed = {axis for x in instance.sums if x.summation for axis in x.summation.axes}
    if any(instance.batch[axis] % instance.devices != 0 for axis in summed):
        return planned.adding(ArrayType(np.dtype(bool), (1,), False, is_hidden=True))
    return planned


def mark_existing_items(batch: Shape) -> Array:
    """XLA pads a short shard with items that must not reach a sum. This comes out false there."""
    exists = jnp.ones((*batch, 1), bool)
    for axis, size in enumerate(batch):
        exists &= lax.broadcasted_iota(np.uint32, exists.shape, axis) < np.uint32(size)
    return exists


def add_replicas(stored: Array, array: ArrayType) -> Array:
    """Those of every device."""
    summation = array.summation or Summation(())
    replicas = stored.ndim - 1 - (0 if summation.is_interleaved else len(array.core))
    total = jnp.sum(stored, (*summation.axes, replicas), stored.dtype)
    return total.astype(array.dtype)


def _count_terms(instance: Instance, summation: Summation) -> int:
    return math.prod(instance.known_batch[axis] for axis in summation.axes)


def _weigh(instance: Instance, array: ArrayType) -> int:
    """The bytes of one replica, for the whole batch."""
    count = instance.count // _count_terms(instance, array.summation or Summation(()))
    return max(count * array.stored.item_bytes, 1)


def _count_parts(instance: Instance, spare: int) -> int:
    """One for each core, unless their replicas would be more to move than the other arrays."""
    cores = len(os.sched_getaffinity(0))
    others = sum(x.item_bytes for x in (*instance.arrays, *instance.scratch) if not x.summation)
    shared = sum(_weigh(instance, x) for x in instance.sums if x.sharing is not Sharing.NONE)
    affordable = max(instance.share * others, spare) // max(shared, 1)
    most = max(min(instance.share, affordable), 1)
    return cores if most >= cores else 1 << (most.bit_length() - 1)
