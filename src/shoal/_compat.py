"""Every private JAX name that Shoal uses, so that a new JAX release touches one file."""

from collections.abc import Sequence
from typing import Any

import jax
from jax._src import core as _core
from jax._src import dispatch as _dispatch
from jax._src.interpreters.mlir import LoweringRuleContext
from jax._src.numpy.linalg import SlogdetResult
from jax.extend.core import Primitive

__all__ = [
    "LoweringRuleContext",
    "SlogdetResult",
    "count_automatic_devices",
    "run_eagerly",
    "vary_alike",
]


def run_eagerly(primitive: Primitive, *operands: jax.Array, **params: Any) -> Sequence[jax.Array]:
    """Compiles and runs one primitive, also where `jit` is disabled."""
    results: Sequence[jax.Array] = _dispatch.apply_primitive(primitive, *operands, **params)
    return results


def vary_alike(*operands: jax.Array) -> Sequence[jax.Array]:
    """Inside `shard_map`, makes each operand vary over every mesh axis that any of them does."""
    results: Sequence[jax.Array] = _core.auto_insert_reshard(*operands)
    return results


def count_automatic_devices(context: LoweringRuleContext) -> int:
    """The devices over which the compiler may split the operation that is being lowered."""
    axes: Any = context.module_context.axis_context
    if not hasattr(axes, "manual_axes"):
        return int(getattr(axes, "num_devices", 1))
    count = 1
    for name, size in axes.mesh.shape.items():
        count *= 1 if name in axes.manual_axes else size
    return count
