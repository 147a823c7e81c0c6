"""A Python function over NumPy arrays, run on the host."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from shoal._codegen.dtypes import keeps_kind
from shoal._codegen.instance import Instance
from shoal._primitive.primitive import Arrays
from shoal.kernels._kernel import GPUS, Kernel


class NumPy(Kernel):
    """A Python function, for any platform that has no other kernel, and for `shoal.check`.

    It takes the whole batch: read-only arrays whose batch dimensions have the same rank and
    broadcast, then the attributes by keyword. It returns an array, or a tuple of them.
    It returns a sum with no batch dimensions, and under `vmap` is called once for each such sum.
    """

    _has_sums = True

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(("cpu", *GPUS), ("cpu", *GPUS))
        if not callable(function):
            raise TypeError(f"a NumPy kernel needs a function, got {type(function).__name__}")
        self._function = function

    def _call(self, instance: Instance, operands: Arrays) -> Arrays:
        dtypes = [x.dtype for x in operands]

        def on_host(*parts: jax.Array) -> list[Any]:
            arrays = [np.asarray(x).view(to)[..., 0] for x, to in zip(parts, dtypes, strict=True)]
            results = [np.ascontiguousarray(x[..., None]) for x in self._run(instance, arrays)]
            return [x.view(_carrier(x.dtype)) for x in results]

        shapes = [
            jax.eval_shape(_split, jax.ShapeDtypeStruct(instance.result_shape(x), x.dtype))
            for x in instance.results
        ]
        parts = jax.pure_callback(on_host, shapes, *map(_split, operands))
        return [x.view(kind.dtype)[..., 0] for x, kind in zip(parts, instance.results, strict=True)]

    def _run(self, instance: Instance, operands: Sequence[Any]) -> list[Any]:
        if not instance.sums:
            return self._run_once(instance, operands)
        results = [np.empty(instance.result_shape(x), x.dtype) for x in instance.results]
        for axes in {x.summation.axes for x in instance.sums if x.summation}:
            kept = [1 if i in axes else size for i, size in enumerate(instance.batch)]
            batch = tuple(size if i in axes else 1 for i, size in enumerate(instance.batch))
            for index in np.ndindex(*kept):
                parts = [_select(x, index, axes) for x in operands]
                found = self._run_once(replace(instance, batch=batch), parts)
                for whole, x, kind in zip(results, found, instance.results, strict=True):
                    if kind.summation is None or kind.summation.axes == axes:
                        _select(whole, index, axes)[...] = x
        return results

    def _run_once(self, instance: Instance, operands: Sequence[Any]) -> list[Any]:
        returned = self._function(*operands, **instance.attributes)
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        subject = f"the NumPy function of {instance.name} returned"
        if len(results) != len(instance.results):
            raise TypeError(f"{subject} {len(results)} results, not {len(instance.results)}")
        checked = []
        for x, kind in zip(map(np.asarray, results), instance.results, strict=True):
            batch = () if kind.summation else instance.batch
            shape = *batch, *kind.core
            fits = x.ndim == len(shape) and x.shape[len(batch) :] == kind.core
            # A result may be shared only along a dimension where some operand is.
            if not fits or any(
                own != size and not any(own == each.shape[axis] for each in operands)
                for axis, (own, size) in enumerate(zip(x.shape, batch, strict=False))
            ):
                raise ValueError(f"{subject} shape {x.shape} where it needs {shape}")
            if x.dtype.kind in "OSU" or not keeps_kind(x.dtype, kind.dtype):
                raise TypeError(f"{subject} {x.dtype} where it needs {kind.dtype}")
            checked.append(np.broadcast_to(x.astype(kind.dtype, copy=False), shape))
        return checked


def _select(array: Any, index: Sequence[int], whole_axes: Sequence[int]) -> Any:
    """A view of the items at `index`, and of all along `whole_axes`."""
    pairs = enumerate(zip(index, array.shape, strict=False))
    parts = [slice(None) if a in whole_axes or n == 1 else slice(i, i + 1) for a, (i, n) in pairs]
    return array[*parts, ...]


def _carrier(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A callback's thread does not see `jax.enable_x64`, and would round 64-bit types."""
    return np.dtype(np.uint32) if dtype.itemsize > 4 and dtype != np.complex64 else dtype


def _split(array: jax.Array) -> jax.Array:
    return array[..., None].view(_carrier(array.dtype))
