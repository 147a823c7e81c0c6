"""How explicit mesh axes pass through an operation that works on each batch item alone."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.sharding import NamedSharding, PartitionSpec


def batch_sharding(name: str, avals: Sequence[ShapedArray], batch_rank: int) -> NamedSharding:
    """The mesh axes of the broadcast batch dimensions."""
    specs = [tuple(aval.sharding.spec) for aval in avals]
    if any(axis is not None for spec in specs for axis in spec[batch_rank:]):
        raise TypeError(
            f"{name} needs each item whole on one device, got {_describe(avals)}. "
            "Reshard so that only batch dimensions are split."
        )
    merged: list[Any] = []
    for dimension in range(batch_rank):
        axes = {spec[dimension] for spec in specs if dimension < len(spec)} - {None}
        if len(axes) > 1:
            raise TypeError(f"{name} needs batch dimensions sharded alike, got {_describe(avals)}")
        merged.append(axes.pop() if axes else None)
    meshes = [aval.sharding.mesh for aval in avals]
    mesh = next((mesh for mesh in meshes if not mesh.empty), meshes[0])
    return NamedSharding(mesh, PartitionSpec(*merged))


def shard_alike(name: str, arrays: Sequence[jax.Array], batch_rank: int) -> list[jax.Array]:
    """Splits every batch dimension that some array has split, as `vmap` needs."""
    avals = [jax.typeof(x) for x in arrays]
    axes = batch_sharding(name, avals, batch_rank).spec
    alike = []
    for x, aval in zip(arrays, avals, strict=True):
        batch = [None if size == 1 else axis for size, axis in zip(x.shape, axes, strict=False)]
        spec = PartitionSpec(*batch, *[None] * (x.ndim - batch_rank))
        is_split = any(axis is not None for axis in batch)
        alike.append(
            jax.sharding.reshard(x, spec) if is_split and spec != aval.sharding.spec else x
        )
    return alike


def unbroadcast(cotangent: jax.Array, operand: ShapedArray) -> jax.Array:
    """Sums a result's cotangent over the dimensions that `operand` was broadcast along."""
    axes = tuple(axis for axis, size in enumerate(operand.shape) if size != cotangent.shape[axis])
    if axes:
        cotangent = jnp.sum(cotangent, axes, keepdims=True)
    if jax.typeof(cotangent).sharding.spec != operand.sharding.spec:
        cotangent = jax.sharding.reshard(cotangent, operand.sharding.spec)
    return cotangent


def _describe(avals: Sequence[ShapedArray]) -> str:
    return " and ".join(aval.str_short() for aval in avals)
