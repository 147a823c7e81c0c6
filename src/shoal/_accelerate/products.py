"""JAX's batched products of small matrices, where a kernel or a written-out sum is faster."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from jax import Array, lax
from jax.interpreters import mlir

from shoal import _compat
from shoal._primitive import routing
from shoal._primitive.primitive import lower_function
from shoal._primitive.signature import Shape
from shoal.linalg._arguments import DTYPES
from shoal.linalg._matmul import by_kernel
from shoal.linalg._operations import is_small
from shoal.linalg._products_in_jax import unrolled

# Each form is chosen where whole programs measured faster with it. A kernel keeps XLA from fusing
# across the product, as it always does if a factor is a vector.
_Form = Literal["kernel", "sum"] | None


def _form_on_cpu(dtype: np.dtype[Any], batch: int, m: int, terms: int, k: int) -> _Form:
    if batch < 16 or min(m, terms, k) == 1:
        return None
    # XLA writes the smallest real products inline, and has good routines for the largest.
    is_inlined = terms <= 3 or max(m, k) <= 3
    return "kernel" if dtype.kind == "c" or not (is_inlined or max(m, terms, k) > 12) else None


def _form_on_cuda(dtype: np.dtype[Any], batch: int, m: int, terms: int, k: int) -> _Form:
    if terms <= 4:
        return "sum" if batch >= 4096 else None
    is_fused = min(m, k) == 1 or (dtype == np.float32 and terms <= 6)
    return "kernel" if batch >= 16384 and max(m, terms, k) <= 12 and not is_fused else None


_FORMS = {"cpu": _form_on_cpu, "cuda": _form_on_cuda}


class _Factor(NamedTuple):
    """An operand of `dot_general`, seen as matrices whose rows are its free axes."""

    shape: Shape
    contracted: Sequence[int]
    batch: Sequence[int]

    @property
    def free(self) -> list[int]:
        return [
            axis for axis in range(len(self.shape)) if axis not in (*self.contracted, *self.batch)
        ]

    @property
    def matrix_shape(self) -> Shape:
        rows, terms = (
            math.prod(self.shape[i] for i in axes) for axes in (self.free, self.contracted)
        )
        return *(self.shape[axis] for axis in self.batch), rows, terms

    @property
    def is_transposed(self) -> bool:
        return max(self.free, default=-1) > max(self.contracted, default=len(self.shape))

    def as_matrices(self, x: Array) -> Array:
        if not self.is_transposed:
            return x.transpose(*self.batch, *self.free, *self.contracted).reshape(self.matrix_shape)
        *batch, rows, terms = self.matrix_shape
        return (
            x.transpose(*self.batch, *self.contracted, *self.free).reshape(*batch, terms, rows).mT
        )


def install(is_on: Callable[[], bool]) -> dict[str, bool]:
    """Returns whether each name is as expected."""
    if None in map(_compat.find, [_compat.PLATFORM_LOWERINGS, _compat.DEFAULT_LOWERINGS]):
        return {}
    rules = {platform: _compat.find_lowering(lax.dot_general_p, platform) for platform in _FORMS}
    for platform, rule in rules.items():
        if rule is not None:
            mlir.register_lowering(
                lax.dot_general_p, partial(_lower, is_on, platform, rule), platform
            )
    return {"jax.lax:dot_general_p": all(rules.values())}


def _lower(
    is_on: Callable[[], bool],
    platform: str,
    rule: Callable[..., Any],
    context: _compat.LoweringRuleContext,
    /,
    *values: Any,
    **params: Any,
) -> Any:
    # An intercepted call's own products have had their form chosen.
    if not is_on() or routing.is_intercepted() or not _is_plain(context, params["precision"]):
        return rule(context, *values, **params)
    avals: Sequence[Any] = (*context.avals_in, *context.avals_out)
    left, right = map(_Factor, (x.shape for x in avals), *params["dimension_numbers"])
    (*batch, m, terms), k = left.matrix_shape, right.matrix_shape[-2]
    share = math.prod(batch) // _compat.count_automatic_devices(context)
    form = _FORMS[platform](avals[0].dtype, share, m, terms, k)
    if form is None or not is_small(m, terms, k):
        return rule(context, *values, **params)

    def evaluate(x: Array, y: Array) -> list[Array]:
        a, b = left.as_matrices(x), right.as_matrices(y).mT
        layouts = left.is_transposed, not right.is_transposed, False
        c = unrolled(a, b) if form == "sum" else by_kernel(a, b, layouts)
        return [c.reshape(avals[-1].shape)]

    with routing.intercepting():
        return lower_function(evaluate, context, values)


def _is_plain(context: _compat.LoweringRuleContext, precision: Any) -> bool:
    """Of one of Shoal's types and of known sizes, with no algorithm or sharding of its own."""
    avals: Sequence[Any] = (*context.avals_in, *context.avals_out)
    return (
        {x.dtype for x in avals} in [{np.dtype(name)} for name in DTYPES]
        and all(isinstance(size, int) for x in avals for size in x.shape)
        and all(axis is None for x in avals for axis in x.sharding.spec)
        and (precision is None or isinstance(precision, tuple))
        and not _compat.is_exporting(context)
    )
