"""The primitive factory: shapes, sharding, `vmap` and lowering, all from a signature."""

from collections.abc import Callable, Mapping, Sequence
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

from shoal import _compat
from shoal._ops.custom_call import custom_call
from shoal._ops.folding import Folding
from shoal._ops.sharding import batch_sharding
from shoal._ops.signature import Shape, Signature

Arrays = Sequence[jax.Array]

_KERNEL_PLATFORMS = ("cpu", "cuda")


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
    find_target: Callable[[Mapping[str, Any]], str | None] = lambda _: None
    """The kernel's custom-call target, if it has one for these sizes of the core dimensions."""
    attributes: Sequence[str] = ()
    """The keyword arguments that the kernel gets, as int32."""
    has_columns: bool = False
    """Whether each column of the first result depends on that column alone of the last operand."""
    primitive: Primitive = field(init=False)

    def __post_init__(self) -> None:
        self.primitive = primitive = Primitive(f"shoal_{self.name}")
        primitive.multiple_results = True
        primitive.def_impl(partial(_compat.run_eagerly, primitive))
        primitive.def_abstract_eval(self._abstract_eval)
        batching.fancy_primitive_batchers[primitive] = self._batch
        mlir.register_lowering(primitive, partial(self._lower, False))
        for platform in _KERNEL_PLATFORMS:
            mlir.register_lowering(primitive, partial(self._lower, True), platform=platform)

    def __call__(self, *operands: jax.Array, **params: Any) -> Arrays:
        """The caller has checked the operands against the signature."""
        ranks = [len(batch) for batch in self.signature.batches([x.shape for x in operands])]
        aligned = [
            jax.lax.expand_dims(x, range(max(ranks) - rank))
            for x, rank in zip(operands, ranks, strict=True)
        ]
        results: Arrays = self.primitive.bind(*_compat.vary_alike(*aligned), **params)
        return results

    def define_jvp(self, rule: Callable[..., Any]) -> None:
        """`rule(primals, tangents, **params)` returns results and their tangents.

        A tangent is None where it is known to be zero, both ways.
        """

        def jvp(primals: Arrays, tangents: Sequence[Any], **params: Any) -> tuple[Any, Any]:
            given = [None if isinstance(tangent, ad.Zero) else tangent for tangent in tangents]
            results, derivatives = rule(primals, given, **params)
            padded = [*derivatives, *[None] * (len(results) - len(derivatives))]
            return results, [
                ad.Zero(jax.typeof(result).to_tangent_aval()) if tangent is None else tangent
                for result, tangent in zip(results, padded, strict=True)
            ]

        ad.primitive_jvps[self.primitive] = jvp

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
        self, is_native: bool, context: _compat.LoweringRuleContext, *values: Any, **params: Any
    ) -> Any:
        # The types have been checked. Without their mesh axes, the reshapes below carry no sharding
        # constraints, and the compiler finds the shardings from those around the call.
        evaluate = partial(self._evaluate, is_native, _compat.count_automatic_devices(context))
        with jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
            avals: Sequence[Any] = context.avals_in
            bare = context.replace(avals_in=[ShapedArray(aval.shape, aval.dtype) for aval in avals])
            results = mlir.lower_fun(evaluate, multiple_results=True)(bare, *values, **params)
        context.set_tokens_out(bare.tokens_out)
        return results

    def _evaluate(
        self, is_native: bool, devices: int, *operands: jax.Array, **params: Any
    ) -> Arrays:
        batches = self.signature.batches([x.shape for x in operands])
        batch = jnp.broadcast_shapes(*batches)
        folding = Folding(batch, batches[:-1], devices)
        if not self.has_columns or folding.is_trivial:
            return self._evaluate_on_batch(is_native, batch, operands, params)
        *sharers, columns = operands
        solution, *others = self._evaluate_on_batch(
            is_native, folding.batch, [*sharers, folding.fold(_broadcast(columns, batch))], params
        )
        return [folding.unfold(solution, columns.shape[-1]), *map(folding.repeat, others)]

    def _evaluate_on_batch(
        self, is_native: bool, batch: Shape, operands: Arrays, params: Mapping[str, Any]
    ) -> Arrays:
        operands = [_broadcast(x, batch) for x in operands]
        target = self.find_target(self.signature.sizes([x.shape for x in operands]))
        if target is None or not is_native:
            return self.fallback(*operands, **params)
        results = [ShapedArray(*kind) for kind in self._result_types(operands, **params)]
        attributes = {name: np.int32(params[name]) for name in self.attributes}
        return custom_call(target, self.signature, operands, results, attributes)


def _broadcast(array: jax.Array, batch: Shape) -> jax.Array:
    return jnp.broadcast_to(array, (*batch, *array.shape[len(batch) :]))
