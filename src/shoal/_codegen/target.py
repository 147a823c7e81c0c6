"""The custom call in which an instance's compiled code runs."""

from collections.abc import Mapping
from typing import Any

from jax.core import ShapedArray

from shoal._codegen.instance import Instance, Sharing
from shoal._primitive.custom_call import custom_call
from shoal._primitive.primitive import Arrays, broadcast_batch


def call_target(
    target: str, instance: Instance, operands: Arrays, attributes: Mapping[str, Any]
) -> Arrays:
    """XLA splits all of a call's operands alike, so a shared one gets a copy for each device."""
    passed = []
    for x, kind in zip(operands, instance.operands, strict=True):
        batch = instance.batch
        if kind.sharing is not Sharing.NONE:
            pairs = zip(x.shape, batch, strict=False)
            batch = tuple(
                size if own == size else min(size, instance.devices) for own, size in pairs
            )
        passed.append(broadcast_batch(x, batch))
    results = [ShapedArray((*instance.batch, *x.core), x.dtype) for x in instance.results]
    return custom_call(target, instance.signature, passed, results, attributes)
