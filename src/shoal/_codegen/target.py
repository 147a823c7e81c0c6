"""The custom call in which an instance's compiled code runs."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import ShapedArray

from shoal._codegen.instance import Instance, Sharing
from shoal._codegen.sums import add_replicas, mark_existing_items
from shoal._primitive.custom_call import custom_call
from shoal._primitive.primitive import Arrays, broadcast_batch
from shoal._primitive.signature import Shape


def call_target(
    target: str, instance: Instance, operands: Arrays, attributes: Mapping[str, Any]
) -> Arrays:
    """The call has the instance's operands, and then a first value for each result that has one."""
    updated = [x.updates for x in instance.results]
    given = [x for i, x in enumerate(operands) if i not in updated]
    given += [mark_existing_items(instance.batch) for x in instance.operands if x.is_hidden]
    passed = [
        broadcast_batch(x, _batch_of(instance, x.shape, kind.sharing))
        for x, kind in zip(given, instance.operands, strict=True)
    ]
    results, aliases = [], {}
    for i, kind in enumerate(instance.results):
        if kind.updates is not None:
            start = broadcast_batch(operands[kind.updates], instance.batch)
        elif kind.summation:
            batch = _batch_of(instance, instance.result_shape(kind), kind.sharing)
            start = jnp.zeros((*batch, *kind.stored.core), kind.stored.dtype)
        else:
            results.append(ShapedArray((*instance.batch, *kind.core), kind.dtype))
            continue
        aliases[len(passed)] = i
        passed.append(start)
        results.append(ShapedArray(start.shape, start.dtype))
    found = custom_call(target, instance.batch, passed, results, attributes, aliases)
    return [
        (add_replicas(x, kind) if kind.summation else x).reshape(instance.result_shape(kind))
        for x, kind in zip(found, instance.results, strict=True)
    ]


def _batch_of(instance: Instance, shape: Shape, sharing: Sharing) -> Shape:
    """XLA splits all of a call's arrays alike, so a shared one gets a copy for each device."""
    if sharing is Sharing.NONE:
        return instance.batch
    pairs = zip(shape, instance.batch, strict=False)
    return tuple(
        size if own == size else jax.core.min_dim(size, instance.devices) for own, size in pairs
    )
