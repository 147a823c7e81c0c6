"""The primitive factory: shapes, sharding and `vmap`, all from a signature."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self
from weakref import WeakSet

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
from shoal._primitive.sharding import batch_sharding
from shoal._primitive.signature import Shape, Signature

Arrays = Sequence[jax.Array]
Tangents = Sequence[Any]  # None stands for zero
Jvp = tuple[Arrays, Tangents]


@dataclass(eq=False)
class BatchedPrimitive(ABC):
    """A JAX primitive that works on each item of a batch alone.

    Batch dimensions broadcast. Keyword arguments of a call are static, and reach every rule.
    """

    name: str
    signature: Signature
    result_dtypes: Callable[..., Sequence[DTypeLike]]
    """From the operands' dtypes. Returning fewer than the signature has drops the last results."""
    primitive: Primitive = field(init=False)

    def __post_init__(self) -> None:
        self.primitive = primitive = _OwnedPrimitive(self)
        primitive.multiple_results = True
        primitive.def_impl(partial(_compat.run_eagerly, primitive))
        primitive.def_abstract_eval(self._abstract_eval)
        batching.fancy_primitive_batchers[primitive] = self._batch
        mlir.register_lowering(primitive, partial(self._lower, None))
        for platform in PLATFORMS:
            mlir.register_lowering(primitive, partial(self._lower, platform), platform=platform)

    def __call__(self, *operands: jax.Array, **params: Any) -> Arrays:
        """The caller has checked the operands against the signature."""
        aligned = _compat.vary_alike(*self.align(operands))
        results: Arrays = self.primitive.bind(*aligned, **params)
        return results

    @classmethod
    def instances(cls) -> list[Self]:
        """Those of this class that have been made so far."""
        return [each.owner for each in _OwnedPrimitive.made if isinstance(each.owner, cls)]

    @staticmethod
    def owner_of(primitive: Primitive) -> "BatchedPrimitive | None":
        return primitive.owner if isinstance(primitive, _OwnedPrimitive) else None

    def align(self, operands: Arrays) -> list[jax.Array]:
        """Gives their batches the same rank."""
        ranks = [len(batch) for batch in self.signature.batches([x.shape for x in operands])]
        return [
            jax.lax.expand_dims(x, range(max(ranks) - rank))
            for x, rank in zip(operands, ranks, strict=True)
        ]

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

    @abstractmethod
    def _lower(
        self,
        platform: str | None,
        context: _compat.LoweringRuleContext,
        *values: Any,
        **params: Any,
    ) -> Any:
        """`platform` is None for one that Shoal does not know."""

    def _sizes(self, shapes: Sequence[Shape], params: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.signature.sizes(shapes)

    def _result_types(self, operands: Sequence[Any], **params: Any) -> list[tuple[Shape, Any]]:
        shapes = [operand.shape for operand in operands]
        batch = jnp.broadcast_shapes(*self.signature.batches(shapes))
        sizes = self._sizes(shapes, params)
        dtypes = self.result_dtypes(*(operand.dtype for operand in operands), **params)
        return [
            ((*batch, *(sizes[x] if isinstance(x, str) else x for x in core)), np.dtype(dtype))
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


class _OwnedPrimitive(Primitive):
    made: ClassVar[WeakSet["_OwnedPrimitive"]] = WeakSet()

    def __init__(self, owner: BatchedPrimitive) -> None:
        super().__init__(f"shoal_{owner.name}")
        self.owner = owner
        self.made.add(self)


def lower_function(
    function: Callable[..., Arrays], context: _compat.LoweringRuleContext, values: Sequence[Any]
) -> Any:
    """Lowers a primitive to what `function` does with its operands."""
    avals: Sequence[Any] = context.avals_in
    # The types have been checked. Without their mesh axes, reshapes carry no sharding constraints,
    # and the compiler finds the shardings from those around the call.
    with jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
        bare = context.replace(avals_in=[ShapedArray(aval.shape, aval.dtype) for aval in avals])
        results = mlir.lower_fun(function, multiple_results=True)(bare, *values)
    context.set_tokens_out(bare.tokens_out)
    return results


def broadcast_batch(array: jax.Array, batch: Shape) -> jax.Array:
    return jnp.broadcast_to(array, (*batch, *array.shape[len(batch) :]))
