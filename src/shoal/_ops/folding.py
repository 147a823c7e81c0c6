"""Folds batch dimensions that only the right-hand sides have into their columns.

A matrix that many of them share is then factored once, and never copied.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from shoal._ops.signature import Shape


class Folding:
    """Maps arrays (*batch, n, m) to (*self.batch, n, more columns), and back.

    A kernel can be split among devices only along batch dimensions. So a folded dimension leaves
    behind as many parts as it may have shards.
    """

    def __init__(self, batch: Shape, sharers: Sequence[Shape], devices: int) -> None:
        """`sharers` are the batch dimensions of the other operands."""
        self._whole = batch
        kept = []
        for axis, size in enumerate(batch):
            is_shared = all(_is_one(shape[axis]) for shape in sharers)
            if not is_shared or size == 0:
                kept.append(size)
            else:
                kept.append(math.gcd(size, devices) if isinstance(size, int) else 1)
        self.batch: Shape = tuple(kept)
        self._folded = tuple(
            1 if whole == part else whole // part for whole, part in zip(batch, kept, strict=True)
        )

    @property
    def is_trivial(self) -> bool:
        return all(map(_is_one, self._folded))

    @property
    def count(self) -> Any:
        """How many times as many columns there are."""
        return math.prod(self._folded)

    def fold(self, array: jax.Array) -> jax.Array:
        *_, n, m = array.shape
        pairs = [size for pair in zip(self.batch, self._folded, strict=True) for size in pair]
        moved = array.reshape(*pairs, n, m).transpose(self._order())
        return moved.reshape(*self.batch, n, self.count * m)

    def unfold(self, array: jax.Array, m: int) -> jax.Array:
        n = array.shape[-2]
        order = self._order()
        back = [order.index(axis) for axis in range(len(order))]
        moved = array.reshape(*self.batch, n, *self._folded, m).transpose(back)
        return moved.reshape(*self._whole, n, m)

    def repeat(self, array: jax.Array) -> jax.Array:
        """Gives a result that does not depend on the right-hand sides the whole batch."""
        core = array.shape[len(self.batch) :]
        paired = jnp.expand_dims(array, tuple(range(1, 2 * len(self.batch), 2)))
        pairs = [size for pair in zip(self.batch, self._folded, strict=True) for size in pair]
        return jnp.broadcast_to(paired, (*pairs, *core)).reshape(*self._whole, *core)

    def _order(self) -> list[int]:
        """From (kept, folded, kept, folded, ..., n, m) to (kept..., n, folded..., m)."""
        end = 2 * len(self.batch)
        return [*range(0, end, 2), end, *range(1, end, 2), end + 1]


def _is_one(size: object) -> bool:
    return isinstance(size, int) and size == 1
