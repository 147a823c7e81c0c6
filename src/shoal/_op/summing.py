"""Primitives whose results may be summed over some of the batch's dimensions."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.sharding import PartitionSpec

from shoal._primitive.primitive import BatchedPrimitive
from shoal._primitive.signature import Shape

Summed = tuple[tuple[int, ...], ...]
"""For each result, those dimensions, where it then has size 1.

They count back from the batch's end, as -1 does, so `vmap` can put others in front.
"""


class SummingPrimitive(BatchedPrimitive):
    """A call has `summed`."""

    def _abstract_eval(self, *avals: ShapedArray, **params: Any) -> list[ShapedArray]:
        rank = avals[0].ndim - len(self.signature.operands[0])

        def collapse(aval: ShapedArray, axes: Sequence[int]) -> ShapedArray:
            shape, spec = list(aval.shape), list(aval.sharding.spec)
            for axis in axes:
                shape[rank + axis], spec[rank + axis] = 1, None
            sharding = aval.sharding.update(spec=PartitionSpec(*spec))
            return aval.update(shape=tuple(shape), sharding=sharding) if axes else aval

        return [*map(collapse, super()._abstract_eval(*avals, **params), params["summed"])]


def find_shared_axes(own: Shape, batch: Shape) -> tuple[int, ...]:
    return tuple(axis for axis in range(-len(batch), 0) if own[axis] != batch[axis])


def sum_terms(terms: jax.Array, axes: Sequence[int], seen: Shape, batch: Shape) -> jax.Array:
    """Sums over `axes` of `batch`, unless that has been done.

    The terms came from arrays whose batch is `seen`. Where that is smaller, one stands for several.
    """
    rank = len(batch)
    if left := [rank + axis for axis in axes if terms.shape[rank + axis] != 1]:
        terms = jnp.sum(terms, left, keepdims=True)
    repeats = math.prod(batch[axis] for axis in axes if seen[axis] != batch[axis])
    return terms if repeats == 1 else terms * jnp.asarray(repeats).astype(terms.dtype)
