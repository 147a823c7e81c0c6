"""The primitive of a user's operation, which lowers to the kernel for its platform."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from shoal import _compat
from shoal._codegen.dtypes import is_inexact
from shoal._codegen.instance import ArrayType, Instance, Sharing
from shoal._op.declaration import Declaration
from shoal._primitive.primitive import Arrays, BatchedPrimitive, lower_function
from shoal._primitive.signature import Shape
from shoal.kernels._kernel import Kernel
from shoal.kernels._numpy import NumPy


class KernelPrimitive(BatchedPrimitive):
    """A call has `attributes`, and a `revision` that keeps JAX from reusing outdated code."""

    def __init__(self, declaration: Declaration, kernels: Sequence[Kernel]) -> None:
        super().__init__(declaration.name, declaration.signature, declaration.result_dtypes)
        self.declaration = declaration
        self.kernels = kernels
        self.is_differentiable = False
        ad.primitive_transposes[self.primitive] = self._transpose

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
        batches = self.signature.batches(shapes)
        batch = jnp.broadcast_shapes(*batches)
        arrays = [
            ArrayType(x.dtype, x.shape[len(own) :], False, Sharing.of(own, batch))
            for x, own in zip(operands, batches, strict=True)
        ]
        for shape, dtype in self._result_types(operands, **params):
            arrays.append(ArrayType(dtype, shape[len(batch) :], True))
        return Instance(
            name=self.name,
            signature=self.signature,
            platform=platform,
            dtype=self.declaration.generic_dtype([x.dtype for x in operands]),
            arrays=tuple(arrays),
            batch=batch,
            devices=devices,
            sizes=self._sizes(shapes, params),
            attributes=params["attributes"],
            writes_in_place=params.get("writes_in_place", False),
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
        if _compat.is_exporting(context):
            raise NotImplementedError(
                f"{self.name} cannot be exported, since its kernel exists only in this process"
            )
        if (kernel := self.kernel_for(platform)) is None:
            raise NotImplementedError(
                f"{self.name} has no kernel for {platform or 'this platform'}. Add one, or a "
                "shoal.kernels.NumPy function, which runs anywhere."
            )
        devices = _compat.count_automatic_devices(context)
        instance = self.instance(platform, context.avals_in, devices, **params)

        def evaluate(*operands: jax.Array) -> Arrays:
            if instance.count > 0 and any(x.item_bytes for x in instance.results):
                return kernel._call(instance, operands)
            return [jnp.zeros((*instance.batch, *x.core), x.dtype) for x in instance.results]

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
