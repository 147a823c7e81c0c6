"""Operations that make arrays, or move their entries in ways that are known."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._fuse.compiler.arrays import Array, Held, Lazy, Scalars, Stored
from shoal._fuse.compiler.builder import Builder
from shoal._fuse.compiler.expand import Expander, Rule
from shoal._fuse.compiler.indices import (
    Index,
    all_of,
    clamp,
    merge,
    ravel,
    shift,
    unravel,
    value_of,
)
from shoal._fuse.compiler.ir import Op, Shape, Value
from shoal._fuse.compiler.schedule import Entry


def _operand(e: Expander, op: Op, *, position: int) -> Array:
    (like,) = op.results
    buffer = e.builder.new_buffer("operand", like.dtype, like.size, position=position)
    return e.fetch(Stored(e.builder, buffer, like.shape))


def _constant(e: Expander, op: Op, *, value: NDArray[Any]) -> Array:
    (like,), b = op.results, e.builder
    if e.is_small(like.shape):
        return Scalars(b, like.dtype, like.shape, [b.constant(x, like.dtype) for x in value.flat])
    if value.tobytes() == value.flat[0].tobytes() * value.size:
        return e.define(like, lambda _: b.constant(value.flat[0], like.dtype))
    return Stored.table(b, value)


def _undefined(e: Expander, op: Op) -> Array:
    (like,) = op.results
    if e.is_small(like.shape):
        return e.define(like, lambda _: e.builder.constant(0, like.dtype))
    return Stored.new(e.builder, like.dtype, like.shape, is_stack=True)


def _iota(e: Expander, op: Op, *, iota_dimension: int) -> Array:
    (like,), b = op.results, e.builder
    return e.define(like, lambda index: b.convert(value_of(b, index[iota_dimension]), like.dtype))


def _broadcast(e: Expander, op: Op, x: Array, *, broadcast_dimensions: Shape) -> Array:
    (like,) = op.results
    if like.size == x.size and sorted(broadcast_dimensions) == [*broadcast_dimensions]:
        return _reshape(e, op, x)
    axes, x = [*zip(broadcast_dimensions, x.shape, strict=True)], e.settle(x)
    return e.define(like, lambda index: x.at([index[i] if n > 1 else 0 for i, n in axes]), x)


def _reshape(e: Expander, op: Op, x: Array) -> Array:
    (like,) = op.results
    if isinstance(x, Scalars):
        return Scalars(e.builder, x.dtype, like.shape, x.entries)
    if isinstance(x, Stored):
        return Stored(e.builder, x.buffer, like.shape)
    groups = [*_group_axes(like.shape, x.shape)]

    def entry(index: Index) -> Value:
        parts = (unravel(ravel(index[new], like.shape[new]), x.shape[old]) for new, old in groups)
        return x.at([*itertools.chain(*parts)])

    return e.define(like, entry, x)


def _group_axes(first: Shape, second: Shape) -> Iterator[tuple[slice, slice]]:
    """Runs of axes that have the same size in both shapes. Within one, indices must be divided."""
    ends = [{math.prod(shape[:i]): i for i in range(len(shape) + 1)} for shape in (first, second)]
    begin = 0, 0
    for size in sorted(ends[0].keys() & ends[1].keys()):
        end = ends[0][size], ends[1][size]
        yield slice(begin[0], end[0]), slice(begin[1], end[1])
        begin = end


def _transpose(e: Expander, op: Op, x: Array, *, permutation: Shape) -> Array:
    inverse = np.argsort(permutation).tolist()
    return e.define(op.results[0], lambda index: x.at([index[axis] for axis in inverse]), x)


def _reverse(e: Expander, op: Op, x: Array, *, dimensions: Shape) -> Array:
    starts = tuple(n - 1 if axis in dimensions else 0 for axis, n in enumerate(x.shape))
    strides = tuple(-1 if axis in dimensions else 1 for axis in range(len(x.shape)))
    return _slice(e, op, x, start_indices=starts, strides=strides)


def _slice(e: Expander, op: Op, x: Array, *, start_indices: Shape, strides: Shape) -> Array:
    return e.define(op.results[0], lambda index: x.at(_step(index, start_indices, strides)), x)


def _step(index: Index, starts: Shape, strides: Shape) -> Index:
    return [i * stride + start for i, start, stride in zip(index, starts, strides, strict=True)]


def _concatenate(e: Expander, op: Op, *parts: Array, dimension: int) -> Array:
    (like,), rank = op.results, len(parts[0].shape)
    offsets = itertools.accumulate((part.shape[dimension] for part in parts), initial=0)
    pieces = [(merge(rank, ([dimension], [i])), x) for x, i in zip(parts, offsets, strict=False)]
    if is_spread(e, like.shape):
        return overlay(e, like, None, pieces)
    result = e.empty(like, in_memory=not e.is_small(like.shape))
    for corner, part in pieces:
        insert(e, result, corner, part)
    return result


def insert(e: Expander, target: Held | Stored, corner: Index, piece: Array) -> None:
    unrolls = isinstance(target, Scalars) or isinstance(piece, Scalars)
    e.share(
        piece.shape, lambda i: target.put(shift(i, corner), piece.at(i)), piece.at, unrolls=unrolls
    )


def is_spread(e: Expander, shape: Shape) -> bool:
    return e.fits(shape) and not e.is_small(shape)


def overlay(
    e: Expander, like: Value | Array, base: Entry | None, pieces: Sequence[tuple[Index, Array]]
) -> Array:
    """Arrays at their corners, over a base. Each lane picks its own entries."""
    return e.hold(Lazy(e.builder, like, _pick_among(e.builder, base, pieces), [], is_computed=True))


def _pick_among(b: Builder, base: Entry | None, pieces: Sequence[tuple[Index, Array]]) -> Entry:
    def entry(index: Index) -> Value:
        found = base(index) if base else None
        for corner, piece in (x for x in pieces if x[1].size):
            ends = zip(index, corner, piece.shape, strict=True)
            places = [clamp(b, value_of(b, i + start * -1), n - 1) for i, start, n in ends]
            is_inside = all_of(b, (fits for _, fits in places))
            if is_inside.constant is None or is_inside.constant:
                own = piece.at([position for position, _ in places])
                found = own if found is None else b.apply("select", is_inside, own, found)
        assert found is not None
        return found

    return entry


def pad(e: Expander, like: Value, x: Array, filling: Value, lows: Shape, interior: Shape) -> Array:
    """Negative padding cuts entries off."""
    if not (e.is_small(like.shape) or any(interior)):
        x = e.settle(x)
        return e.define(like, _pick_among(e.builder, lambda _: filling, [(lows, x)]), x)
    strides = tuple(gap + 1 for gap in interior)
    kept = [
        range(max(0, -(low // stride)), min(n, -((low - extent) // stride)))
        for low, stride, n, extent in zip(lows, strides, x.shape, like.shape, strict=True)
    ]
    firsts, unrolls = tuple(each.start for each in kept), e.is_small(like.shape)
    (result,) = e.compute([like], lambda _: [filling], unrolls=unrolls)

    def visit(index: Index) -> None:
        source = shift(index, firsts)
        result.put(_step(source, lows, strides), x.at(source))

    e.share(tuple(map(len, kept)), visit, x.at, unrolls=unrolls or isinstance(x, Scalars))
    return result


def _pad(
    e: Expander,
    op: Op,
    x: Array,
    filling: Array,
    *,
    edge_padding_low: Shape,
    interior_padding: Shape,
) -> Array:
    return pad(e, op.results[0], x, filling.at(()), edge_padding_low, interior_padding)


RULES: dict[str, Rule] = {
    "operand": _operand,
    "constant": _constant,
    "undefined": _undefined,
    "iota": _iota,
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "transpose": _transpose,
    "reverse": _reverse,
    "slice": _slice,
    "concatenate": _concatenate,
    "pad": _pad,
}
