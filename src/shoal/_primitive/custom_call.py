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
from shoal._primitive.signature import Shape

# It exists only inside lowering rules, so it needs no rule but its own lowering.
_custom_call_p = Primitive("shoal_custom_call")
_custom_call_p.multiple_results = True
_custom_call_p.def_abstract_eval(lambda *_, results, **__: results)


def custom_call(
    target: str,
    batch: Shape,
    operands: Sequence[jax.Array],
    results: Sequence[ShapedArray],
    attributes: Mapping[str, Any],
    aliases: Mapping[int, int] | None = None,
) -> Sequence[jax.Array]:
    """`aliases` gives, for an operand, the result that has the same memory."""
    outputs: Sequence[jax.Array] = _custom_call_p.bind(
        *operands,
        target=target,
        batch=batch,
        results=tuple(results),
        attributes=tuple(attributes.items()),
        aliases=tuple((aliases or {}).items()),
    )
    return outputs


def _lower(
    context: LoweringRuleContext,
    *operands: Any,
    target: str,
    batch: Shape,
    results: Sequence[ShapedArray],
    attributes: Sequence[tuple[str, Any]],
    aliases: Sequence[tuple[int, int]],
) -> Any:
    avals: Sequence[Any] = (*context.avals_in, *results)
    shapes = [aval.shape for aval in avals]
    partitioning = {
        "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(len(batch))})
    }
    # The rule states sizes, so it cannot be written for symbolic ones.
    if batch and all(isinstance(size, int) for shape in shapes for size in shape):
        rule = _write_sharding_rule(batch, shapes, len(operands))
        partitioning["sdy.sharding_rule"] = mlir.ir.Attribute.parse(rule)
    lowering = jax.ffi.ffi_lowering(
        target, operand_output_aliases=dict(aliases), extra_attributes=partitioning
    )
    return lowering(context, *operands, **dict(attributes))


def _write_sharding_rule(batch: Shape, shapes: Sequence[Shape], operands: int) -> str:
    """Shardy's, for a call whose operands, then results, have these shapes.

    Batch dimensions are split alike. Each core dimension gets a factor of its own, so that a
    sharding there does not spread.
    """
    sizes = list(batch)
    mappings = []
    for shape in shapes:
        core = shape[len(batch) :]
        factors = [*range(len(batch)), *range(len(sizes), len(sizes) + len(core))]
        sizes.extend(core)
        mappings.append(f"[{', '.join(map(_factor_name, factors))}]")
    given, found = ", ".join(mappings[:operands]), ", ".join(mappings[operands:])
    factor_sizes = ", ".join(f"{_factor_name(i)}={size}" for i, size in enumerate(sizes))
    return f"#sdy.op_sharding_rule<({given})->({found}) {{{factor_sizes}}}, custom>"


def _factor_name(index: int) -> str:
    letters = "ijklmnopqrstuvwxyz"
    return letters[index] if index < len(letters) else f"z_{index - len(letters) + 1}"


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
