"""Operations that reach entries by indices from the data.

As in XLA, a window that would leave its array is moved back inside, but `scatter` drops it.
"""

import math
from collections.abc import Sequence

from shoal._fuse.compiler.arrays import MOST_CHOICES, Array, Scalars, Stored
from shoal._fuse.compiler.expand import Expander, Rule
from shoal._fuse.compiler.indices import (
    Index,
    all_of,
    choices,
    clamp,
    merge,
    other_axes,
    pick,
    shift,
)
from shoal._fuse.compiler.ir import Op, Shape, Value
from shoal._fuse.compiler.rules.shapes import insert, is_spread, overlay


def _corner(e: Expander, starts: Sequence[Array], whole: Shape, window: Shape) -> Index:
    ends = zip(starts, whole, window, strict=True)
    return [clamp(e.builder, start.at(()), extent - size)[0] for start, extent, size in ends]


def _dynamic_slice(e: Expander, op: Op, x: Array, *starts: Array, slice_sizes: Shape) -> Array:
    corner = _corner(e, starts, x.shape, slice_sizes)
    return e.define(op.results[0], lambda index: x.at(shift(index, corner)), x)


def _dynamic_update_slice(e: Expander, _: Op, x: Array, update: Array, *starts: Array) -> Array:
    if update.size == 0:
        return x
    corner = _corner(e, starts, x.shape, update.shape)
    if is_spread(e, x.shape) and not isinstance(x, Stored):
        return overlay(e, x, x.at, [(corner, update)])
    if update.buffers & x.buffers:
        update = e.keep(update)  # which is less than to copy x
    result = e.writable(x, [], math.prod(len(each) for each in map(choices, corner, x.shape)))
    insert(e, result, corner, update)
    return result


class _Windows:
    """Where the windows of a gather or a scatter lie in its operand.

    Each axis of the gather's result, or of the scatter's updates, either runs along a window or
    tells windows apart. The arguments are StableHLO's dimension numbers.
    """

    def __init__(
        self,
        e: Expander,
        operand: Shape,
        starts: Array,
        shape: Shape,
        window_axes: Shape,
        collapsed_axes: Shape,
        started_axes: Shape,
        vector_axis: int,
        operand_batch_axes: Shape,
        starts_batch_axes: Shape,
    ) -> None:
        self._builder, self._operand, self._starts = e.builder, operand, starts
        self._window_axes, self._other_axes = window_axes, other_axes(len(shape), window_axes)
        self._started_axes, self._vector_axis = started_axes, vector_axis
        self._spanned_axes = other_axes(len(operand), collapsed_axes, operand_batch_axes)
        self._sizes = dict(zip(self._spanned_axes, pick(shape, window_axes), strict=True))
        self._batch_axes = operand_batch_axes, [x - (x > vector_axis) for x in starts_batch_axes]

    def locate(self, index: Index) -> tuple[Index, Value]:
        """The operand's entry, and whether its window had to stay where it was."""
        which, corner, fits = pick(index, self._other_axes), [], []
        for i, axis in enumerate(self._started_axes):
            place = [*which]
            if self._vector_axis < len(self._starts.shape):
                place.insert(self._vector_axis, i)
            last = self._operand[axis] - self._sizes.get(axis, 1)
            position, is_inside = clamp(self._builder, self._starts.at(place), last)
            corner.append(position)
            fits.append(is_inside)
        operand_axes, own_axes = self._batch_axes
        place = merge(
            len(self._operand),
            (self._started_axes, corner),
            (operand_axes, pick(which, own_axes)),
            (self._spanned_axes, pick(index, self._window_axes)),
        )
        return place, all_of(self._builder, fits)


def _gather(
    e: Expander,
    op: Op,
    x: Array,
    starts: Array,
    *,
    offset_dims: Shape,
    collapsed_slice_dims: Shape,
    start_index_map: Shape,
    index_vector_dim: int,
    operand_batching_dims: Shape,
    start_indices_batching_dims: Shape,
    slice_sizes: Shape,
) -> Array:
    (like,), x, starts = op.results, e.settle(x), e.settle(starts)
    if x.size == 0 or 0 in slice_sizes:
        return e.define(like, lambda _: e.builder.constant(0, like.dtype))
    windows = _Windows(
        *(e, x.shape, starts, like.shape, offset_dims, collapsed_slice_dims, start_index_map),
        *(index_vector_dim, operand_batching_dims, start_indices_batching_dims),
    )
    return e.define(like, lambda i: x.at(windows.locate(i)[0]), x, starts, is_computed=True)


def _scatter(
    e: Expander,
    op: Op,
    *operands: Array,
    update_window_dims: Shape,
    inserted_window_dims: Shape,
    scattered_dims_to_operand_dims: Shape,
    index_vector_dim: int,
    input_batching_dims: Shape,
    scatter_indices_batching_dims: Shape,
) -> Sequence[Array]:
    """Updates land in order, so the last of several to one place stays."""
    b, count, axes = e.builder, len(op.results), scattered_dims_to_operand_dims
    olds, starts, updates = operands[:count], e.settle(operands[count]), operands[count + 1 :]
    shape, whole = updates[0].shape, olds[0].shape
    windows = _Windows(
        *(e, whole, starts, shape, update_window_dims, inserted_window_dims, axes),
        *(index_vector_dim, input_batching_dims, scatter_indices_batching_dims),
    )
    unrolls = e.is_small(shape)
    is_known = isinstance(starts, Scalars) and all(x.constant is not None for x in starts.entries)
    places = (1 if is_known else math.prod(pick(whole, axes))) if unrolls else MOST_CHOICES + 1
    results = [
        e.writable(x, [starts, *updates, *olds[:i], *olds[i + 1 :]], places)
        for i, x in enumerate(olds)
    ]

    def visit(index: Index) -> None:
        place, is_inside = windows.locate(index)
        before = [x.at(place) for x in results]
        after = e.combine(op.blocks[0], *before, *(x.at(index) for x in updates))
        for result, new, old in zip(results, after, before, strict=True):
            result.put(place, b.apply("select", is_inside, new, old))

    # Only different windows can meet, and not if they are in different parts of a batch.
    others = other_axes(len(shape), update_window_dims)
    batch = [others[x - (x > index_vector_dim)] for x in scatter_indices_batching_dims]
    apart = sorted([*update_window_dims, *batch]) if e.lanes > 1 else []
    in_turn = other_axes(len(shape), apart)

    def visit_window(which: Index) -> None:
        def place(within: Index) -> Index:
            return merge(len(shape), (in_turn, which), (apart, within))

        def probe(within: Index) -> Value:
            return updates[0].at(place(within))

        e.update(pick(shape, apart), lambda i: visit(place(i)), probe, unrolls=True)

    e.each(pick(shape, in_turn), visit_window, unrolls=e.is_small(pick(shape, in_turn)))
    return results


RULES: dict[str, Rule] = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": _scatter,
}
