"""The primitive factory: shapes, sharding, `vmap` and lowering, all from a signature."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import AbstractMesh, PartitionSpec
from jax.typing import DTypeLike

from _shoal_jax_plugin.targets import PLATFORMS
from shoal import _compat
from shoal._ops import routing
from shoal._ops.custom_call import custom_call
from shoal._ops.folding import Folding
from shoal._ops.kernel import Kernel, Workload
from shoal._ops.sharding import batch_sharding
from shoal._ops.signature import Shape, Signature

Arrays = Sequence[jax.Array]


@dataclass(eq=False)
class Operation:
    """A JAX primitive that runs a native kernel on every item of a batch.

    Batch dimensions broadcast. Keyword arguments of a call are static, and reach every rule.
    """

    name: str
    signature: Signature
    result_dtypes: Callable[..., Sequence[DTypeLike]]
    """From the operands' dtypes. Returning fewer than the signature has drops the last results."""
    fallback: Callable[..., Arrays]
    """The operation in JAX, for where there is no kernel. Its operands' batches are equal."""
    kernel: Kernel | None = None
    has_columns: bool = False
    """Whether each column of the first result depends on that column alone of the last operand.

    If so, the keyword argument `by_rows=True` gives the kernel both of them transposed.
    """
    primitive: Primitive = field(init=False)

    def __post_init__(self) -> None:
        self.primitive = primitive = Primitive(f"shoal_{self.name}")
        primitive.multiple_results = True
        primitive.def_impl(partial(_compat.run_eagerly, primitive))
        primitive.def_abstract_eval(self._abstract_eval)
        batching.fancy_primitive_batchers[primitive] = self._batch
        mlir.register_lowering(primitive, partial(self._lower, None))
        for platform in PLATFORMS:
            mlir.register_lowering(primitive, partial(self._lower, platform), platform=platform)

    def __call__(self, *operands: jax.Array, **params: Any) -> Arrays:
        """The caller has checked the operands against the signature."""
        ranks = [len(batch) for batch in self.signature.batches([x.shape for x in operands])]
        aligned = [
            jax.lax.expand_dims(x, range(max(ranks) - rank))
            for x, rank in zip(operands, ranks, strict=True)
        ]
        params.setdefault("stands_in", routing.is_standing_in())
        results: Arrays = self.primitive.bind(*_compat.vary_alike(*aligned), **params)
        return results

    def define_jvp(self, rule: Callable[..., Any]) -> None:
        """`rule(primals, tangents, **params)` returns results and their tangents.

        A tangent is None where it is known to be zero, both ways.
        """

        def jvp(
            primals: Arrays, tangents: Sequence[Any], *, stands_in: bool, **params: Any
        ) -> tuple[Any, Any]:
            given = [None if isinstance(tangent, ad.Zero) else tangent for tangent in tangents]
            with routing.standing_in(stands_in):
                results, derivatives = rule(primals, given, **params)
            padded = [*derivatives, *[None] * (len(results) - len(derivatives))]
            return results, [
                ad.Zero(jax.typeof(result).to_tangent_aval()) if tangent is None else tangent
                for result, tangent in zip(results, padded, strict=True)
            ]

        ad.primitive_jvps[self.primitive] = jvp

    def define_transpose(self, rule: Callable[..., Any]) -> None:
        """`rule(cotangent, *operands, **params)` pulls back the first result's cotangent."""

        def transpose(
            cotangents: Sequence[Any], *operands: Any, stands_in: bool, **params: Any
        ) -> Any:
            if isinstance(cotangents[0], ad.Zero):
                return [None] * len(operands)
            with routing.standing_in(stands_in):
                return rule(cotangents[0], *operands, **params)

        ad.primitive_transposes[self.primitive] = transpose

    def reason_to_decline(
        self,
        platform: str | None,
        context: _compat.LoweringRuleContext,
        shapes: Sequence[Shape],
        stands_in: bool,
    ) -> str | None:
        """Why a call that is being lowered must use the fallback, if it must.

        A call that stands in for JAX's own must also leave the program as portable, and no slower.
        """
        if self.kernel is None or platform is None:
            return "there is no kernel for this platform"
        sizes = self.signature.sizes(shapes)
        if (limit := self.kernel.find_limit(sizes)) or not stands_in:
            return limit
        if _compat.is_exporting(context):
            return "the program is being exported"

        devices = _compat.count_automatic_devices(context)
        batches = self.signature.batches(shapes)
        batch = jnp.broadcast_shapes(*batches)
        if self.has_columns:
            folding = Folding(batch, batches[:-1], devices)
            batch = folding.batch
            sizes[self.signature.operands[-1][-1]] *= folding.count
            if 1 < devices > math.prod(batch):
                return "only JAX can split one matrix's right-hand sides among devices"
        avals: Sequence[Any] = context.avals_in
        workload = Workload(platform, avals[0].dtype, math.prod(batch) // devices, sizes)
        return None if self.kernel.beats_jax(workload) else "JAX measured faster at this shape"

    def _result_types(self, operands: Sequence[Any], **params: Any) -> list[tuple[Shape, Any]]:
        shapes = [operand.shape for operand in operands]
        batch = jnp.broadcast_shapes(*self.signature.batches(shapes))
        sizes = self.signature.sizes(shapes)
        dtypes = self.result_dtypes(*(operand.dtype for operand in operands), **params)
        return [
            ((*batch, *(sizes[name] for name in core)), np.dtype(dtype))
            for core, dtype in zip(self.signature.results, dtypes, strict=False)
        ]

    def _abstract_eval(self, *avals: ShapedArray, **params: Any) -> list[ShapedArray]:
        batch_rank = avals[0].ndim - len(self.signature.operands[0])
        sharding = batch_sharding(self.name, avals, batch_rank)
        # Updating an operand's type keeps its varying axes, which all the operands share.
        return [
            avals[0].update(
                shape=shape,
                dtype=dtype,
                weak_type=False,
                sharding=sharding.update(
                    spec=PartitionSpec(*sharding.spec, *[None] * (len(shape) - batch_rank))
                ),
            )
            for shape, dtype in self._result_types(avals, **params)
        ]

    def _batch(
        self, _axis: object, operands: Arrays, axes: Sequence[int | None], **params: Any
    ) -> tuple[Arrays, list[int | None]]:
        if all(axis is None for axis in axes):
            results = self(*operands, **params)
            return results, [None] * len(results)
        # An operand that is not mapped gains a dimension of 1 in the call, and is not copied.
        moved = [
            x if axis is None else jnp.moveaxis(x, axis, 0)
            for x, axis in zip(operands, axes, strict=True)
        ]
        results = self(*moved, **params)
        return results, [0] * len(results)

    def _lower(
        self,
        platform: str | None,
        context: _compat.LoweringRuleContext,
        *values: Any,
        stands_in: bool,
        **params: Any,
    ) -> Any:
        avals: Sequence[Any] = context.avals_in
        reason = self.reason_to_decline(platform, context, [x.shape for x in avals], stands_in)
        devices = _compat.count_automatic_devices(context)
        evaluate = partial(self._evaluate, None if reason else self.kernel, devices)
        recorded = routing.lowering(self.name, avals, reason) if self.kernel else nullcontext()
        # The types have been checked. Without their mesh axes, the reshapes below carry no sharding
        # constraints, and the compiler finds the shardings from those around the call.
        with recorded, jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
            bare = context.replace(avals_in=[ShapedArray(aval.shape, aval.dtype) for aval in avals])
            results = mlir.lower_fun(evaluate, multiple_results=True)(bare, *values, **params)
        context.set_tokens_out(bare.tokens_out)
        return results

    def _evaluate(
        self, kernel: Kernel | None, devices: int, *operands: jax.Array, **params: Any
    ) -> Arrays:
        batches = self.signature.batches([x.shape for x in operands])
        batch = jnp.broadcast_shapes(*batches)
        folding = Folding(batch, batches[:-1], devices)
        if not self.has_columns or folding.is_trivial:
            return self._evaluate_on_batch(kernel, batch, operands, params)
        *sharers, columns = operands
        solution, *others = self._evaluate_on_batch(
            kernel, folding.batch, [*sharers, folding.fold(_broadcast(columns, batch))], params
        )
        return [folding.unfold(solution, columns.shape[-1]), *map(folding.repeat, others)]

    def _evaluate_on_batch(
        self, kernel: Kernel | None, batch: Shape, operands: Arrays, params: Mapping[str, Any]
    ) -> Arrays:
        operands = [_broadcast(x, batch) for x in operands]
        if kernel is None:
            return self.fallback(*operands, **params)
        by_rows = params.get("by_rows", False)
        results = [ShapedArray(*kind) for kind in self._result_types(operands, **params)]
        if by_rows:
            # The compiler cancels these against the caller's own transposes.
            operands[-1] = operands[-1].mT
            results[0] = ShapedArray(operands[-1].shape, results[0].dtype)
        attributes = {name: np.int32(params[name]) for name in kernel.attributes}
        first, *others = custom_call(kernel.target, self.signature, operands, results, attributes)
        return [first.mT if by_rows else first, *others]


def _broadcast(array: jax.Array, batch: Shape) -> jax.Array:
    return jnp.broadcast_to(array, (*batch, *array.shape[len(batch) :]))
