"""The primitive of a user's operation, which lowers to the kernel for its platform."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from shoal import _compat
from shoal._codegen.dtypes import REAL, is_inexact
from shoal._codegen.instance import ArrayType, Instance, Sharing, Summation, find_row_axis
from shoal._op.declaration import Declaration
from shoal._op.summing import Summed, SummingPrimitive
from shoal._primitive.primitive import Arrays, lower_function
from shoal._primitive.signature import Shape
from shoal.kernels._kernel import Kernel
from shoal.kernels._numpy import NumPy


class KernelPrimitive(SummingPrimitive):
    """A call has `attributes`, and a `revision` that keeps JAX from reusing outdated code."""

    def __init__(self, declaration: Declaration, kernels: Sequence[Kernel]) -> None:
        super().__init__(declaration.name, declaration.signature, declaration.result_dtypes)
        self.declaration = declaration
        self.kernels = kernels
        self.is_differentiable = False
        ad.primitive_transposes[self.primitive] = self._transpose

    def sum_whole_batch(self, operands: Sequence[Any]) -> Summed:
        """As a user's call does."""
        rank = max(map(len, self.signature.batches([x.shape for x in operands])))
        positions = range(len(self.signature.results))
        return tuple(tuple(range(-rank * (i in self.declaration.sums), 0)) for i in positions)

    def kernel_for(self, platform: str | None) -> Kernel | None:
        native = [x for x in self.kernels if not isinstance(x, NumPy) and platform in x._platforms]
        return native[0] if native else self.python_kernel

    @property
    def python_kernel(self) -> NumPy | None:
        return next((x for x in self.kernels if isinstance(x, NumPy)), None)

    def instance(
        self, platform: str | None, operands: Sequence[Any], devices: int = 1, **params: Any
    ) -> Instance:
        """For operands whose batches have the same rank."""
        shapes = [x.shape for x in operands]
        batch = jnp.broadcast_shapes(*self.signature.batches(shapes))
        return Instance(
            name=self.name,
            platform=platform,
            dtype=self.declaration.generic_dtype([x.dtype for x in operands]),
            arrays=tuple(self._list_arrays(operands, batch, params)),
            batch=batch,
            devices=devices,
            sizes=self._sizes(shapes, params),
            attributes=params["attributes"],
            writes_in_place=params.get("writes_in_place", False),
            checks_bounds=params.get("checks_bounds", False) and platform == "cpu",
        )

    def _list_arrays(
        self, operands: Sequence[Any], batch: Shape, params: Mapping[str, Any]
    ) -> Iterator[ArrayType]:
        rank, row_axis, in_place = len(batch), find_row_axis(batch), self.declaration.in_place

        def describe(position: int, shape: Shape, dtype: Any, **more: Any) -> ArrayType:
            return ArrayType(
                dtype=dtype,
                core=shape[rank:],
                is_result=position >= len(operands),
                sharing=Sharing.of(shape[:rank], batch),
                follows_rows=rank == 0 or shape[row_axis] == batch[row_axis],
                is_generic=self.signature.types[position] in (None, REAL),
                **more,
            )

        yield from (
            describe(i, x.shape, x.dtype) for i, x in enumerate(operands) if i not in in_place
        )
        starts = {result: operand for operand, result in in_place.items()}
        for i, (shape, dtype) in enumerate(self._result_types(operands, **params)):
            axes = tuple(rank + axis for axis in params["summed"][i])
            own = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
            summation = Summation(axes) if i in self.declaration.sums else None
            yield describe(
                len(operands) + i, own, dtype, updates=starts.get(i), summation=summation
            )

    def _sizes(self, shapes: Sequence[Shape], params: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.declaration.sizes(shapes, params["attributes"])

    def _lower(
        self,
        platform: str | None,
        context: _compat.LoweringRuleContext,
        *values: Any,
        **params: Any,
    ) -> Any:
        if (kernel := self.kernel_for(platform)) is None:
            raise NotImplementedError(
                f"{self.name} has no kernel for {platform or 'this platform'}. Add one, or a "
                "shoal.kernels.NumPy function, which runs anywhere."
            )
        if _compat.is_exporting(context) and not kernel._has_recipe:
            raise NotImplementedError(
                f"{self.name} cannot be exported for {platform}, where its kernel is "
                f"{type(kernel).__name__}. Only Cpp and Raw kernels can be."
            )
        devices = _compat.count_automatic_devices(context)
        instance = self.instance(platform, context.avals_in, devices, **params)
        if symbolic := [x for x in instance.sizes.items() if not isinstance(x[1], int)]:
            raise NotImplementedError(
                f"{self.name} is compiled for the sizes of an item, so only its batch can be "
                f"symbolic. It got {symbolic[0][0]} = {symbolic[0][1]}."
            )

        def evaluate(*operands: jax.Array) -> Arrays:
            if instance.count > 0 and any(x.item_bytes for x in instance.results):
                return kernel._call(instance, operands)[: len(instance.results)]
            return [jnp.zeros(instance.result_shape(x), x.dtype) for x in instance.results]

        return lower_function(evaluate, context, values)

    def _transpose(self, cotangents: Sequence[Any], *operands: Any, **params: Any) -> list[Any]:
        """JAX asks only where the operation is linear, and so is its own derivative at zero."""
        if not self.is_differentiable:
            raise NotImplementedError(
                f"{self.name} is a kernel, which JAX cannot transpose. If it is linear, give its "
                f"transpose to {self.name}.define_derivatives as backward=..."
            )
        linear = {i: x.aval for i, x in enumerate(operands) if ad.is_undefined_primal(x)}

        def apply(given: dict[int, jax.Array]) -> dict[int, jax.Array]:
            results = self(*(given.get(i, x) for i, x in enumerate(operands)), **params)
            return {i: x for i, x in enumerate(results) if is_inexact(x.dtype)}

        zeros = {i: ad.instantiate_zeros(ad.Zero(aval)) for i, aval in linear.items()}
        results, pull_back = jax.vjp(apply, zeros)
        (pulled,) = pull_back({i: ad.instantiate_zeros(cotangents[i]) for i in results})
        return [pulled.get(i) for i in range(len(operands))]
