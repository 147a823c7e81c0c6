"""Folds batch dimensions that only the right-hand sides have into their columns.

A matrix that many of them share is then factored once, and never copied.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from shoal._primitive.signature import Shape


class Folding:
    """Maps arrays (*batch, n, m) to (*self.batch, n, more columns), and back.

    A kernel can be split among devices only along batch dimensions. So a folded dimension leaves
    behind as many parts as it may have shards.

    Dimensions of 1 are left out. XLA cannot cancel two transposes across the reshape that adds one,
    and copies an array to move one in its layout.
    """

    def __init__(
        self, batch: Shape, sharers: Sequence[Shape], devices: int, by_rows: bool = False
    ) -> None:
        """`sharers` are the batch dimensions of the other operands.

        With `by_rows`, the kernel gets the folded array's transpose. Either way the folded
        dimensions go between the two axes that it sees, so that a chain of solves from the left and
        the right needs no copy between them.
        """
        self._whole, self._by_rows = batch, by_rows
        kept = []
        for axis, size in enumerate(batch):
            is_shared = all(_is_one(shape[axis]) for shape in sharers)
            if not is_shared or size == 0:
                kept.append(size)
            else:
                kept.append(math.gcd(size, devices) if isinstance(size, int) else 1)
        folded = [
            1 if all_ == part else all_ // part for all_, part in zip(batch, kept, strict=True)
        ]
        self._kept: Shape = tuple(kept)
        self.batch, self._folded = _without_ones(kept), _without_ones(folded)
        # Each dimension's kept part and then its folded part, with whether it is folded.
        parts = [
            (size, bool(place))
            for pair in zip(kept, folded, strict=True)
            for place, size in enumerate(pair)
            if not _is_one(size)
        ]
        self._parts = tuple(size for size, _ in parts)
        self._kept_axes = [axis for axis, (_, is_folded) in enumerate(parts) if not is_folded]
        self._folded_axes = [axis for axis, (_, is_folded) in enumerate(parts) if is_folded]

    @property
    def is_trivial(self) -> bool:
        return not self._folded

    @property
    def count(self) -> Any:
        """How many times as many columns there are."""
        return math.prod(self._folded)

    def share(self, array: jax.Array) -> jax.Array:
        """Gives one of the other operands the folded batch."""
        core = array.shape[len(self._whole) :]
        return jnp.broadcast_to(array, (*self._kept, *core)).reshape(*self.batch, *core)

    def fold(self, array: jax.Array) -> jax.Array:
        *_, n, m = array.shape
        moved = array.reshape(*self._parts, n, m).transpose(self._order())
        if self._by_rows:
            return moved.reshape(*self.batch, m * self.count, n).mT
        return moved.reshape(*self.batch, n, self.count * m)

    def unfold(self, array: jax.Array, m: int) -> jax.Array:
        n = array.shape[-2]
        order = self._order()
        back = [order.index(axis) for axis in range(len(order))]
        if self._by_rows:
            moved = array.mT.reshape(*self.batch, m, *self._folded, n)
        else:
            moved = array.reshape(*self.batch, n, *self._folded, m)
        return moved.transpose(back).reshape(*self._whole, n, m)

    def repeat(self, array: jax.Array) -> jax.Array:
        """Gives a result that does not depend on the right-hand sides the whole batch."""
        core = array.shape[len(self.batch) :]
        spread = jnp.broadcast_to(jnp.expand_dims(array, self._folded_axes), (*self._parts, *core))
        return spread.reshape((*self._whole, *core))

    def _order(self) -> list[int]:
        """From (*parts, n, m) to (kept..., major, folded..., minor)."""
        end = len(self._parts)
        major, minor = (end + 1, end) if self._by_rows else (end, end + 1)
        return [*self._kept_axes, major, *self._folded_axes, minor]


def _is_one(size: object) -> bool:
    return isinstance(size, int) and size == 1


def _without_ones(sizes: Iterable[Any]) -> Shape:
    return tuple(size for size in sizes if not _is_one(size))
