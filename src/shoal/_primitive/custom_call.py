"""A call of a kernel that may be split among devices along its batch dimensions."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from shoal._compat import LoweringRuleContext
from shoal._installation import GPU_RUNTIMES
from shoal._primitive.signature import Signature

# It exists only inside lowering rules, so it needs no rule but its own lowering.
_custom_call_p = Primitive("shoal_custom_call")
_custom_call_p.multiple_results = True
_custom_call_p.def_abstract_eval(lambda *_, results, **__: results)


def custom_call(
    target: str,
    signature: Signature,
    operands: Sequence[jax.Array],
    results: Sequence[ShapedArray],
    attributes: Mapping[str, Any],
) -> Sequence[jax.Array]:
    outputs: Sequence[jax.Array] = _custom_call_p.bind(
        *operands,
        target=target,
        signature=signature,
        results=tuple(results),
        attributes=tuple(attributes.items()),
    )
    return outputs


def _lower(
    context: LoweringRuleContext,
    *operands: Any,
    target: str,
    signature: Signature,
    results: Sequence[ShapedArray],
    attributes: Sequence[tuple[str, Any]],
) -> Any:
    avals: Sequence[Any] = (*context.avals_in, *results)
    shapes = [aval.shape for aval in avals]
    batch = results[0].shape[: results[0].ndim - len(signature.results[0])]
    partitioning = {
        "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(len(batch))})
    }
    # The rule states sizes, so it cannot be written for symbolic ones.
    if batch and all(isinstance(size, int) for shape in shapes for size in shape):
        rule = signature.sharding_rule(batch, shapes)
        partitioning["sdy.sharding_rule"] = mlir.ir.Attribute.parse(rule)
    lowering = jax.ffi.ffi_lowering(target, extra_attributes=partitioning)
    return lowering(context, *operands, **dict(attributes))


def _lower_isolated(context: LoweringRuleContext, *operands: Any, **params: Any) -> Any:
    """Keeps XLA from fusing the slice before a call, or the update after it.

    It would pass parts of the larger arrays, which can overlap and be misaligned. Each array has a
    barrier of its own, since XLA looks through one that is around a tuple.
    """
    results = _lower(context, *map(_barrier, operands), **params)
    return [*map(_barrier, results)]


def _barrier(array: Any) -> Any:
    return stablehlo.OptimizationBarrierOp([array]).result


mlir.register_lowering(_custom_call_p, _lower)
for _platform in GPU_RUNTIMES:
    mlir.register_lowering(_custom_call_p, _lower_isolated, platform=_platform)
