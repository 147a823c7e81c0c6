"""Operations in which many entries meet: products and reductions."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from shoal._codegen.dtypes import is_half
from shoal._fuse.compiler.arrays import Array
from shoal._fuse.compiler.expand import Expander, Rule
from shoal._fuse.compiler.indices import (
    Index,
    clamp,
    merge,
    other_axes,
    pick,
    shift,
    value_of,
)
from shoal._fuse.compiler.ir import Block, Op, Shape, Value
from shoal._fuse.compiler.rules.shapes import pad
from shoal._fuse.compiler.schedule import FEW_TERMS


def _dot_general(
    e: Expander,
    op: Op,
    left: Array,
    right: Array,
    *,
    lhs_batching_dimensions: Shape,
    rhs_batching_dimensions: Shape,
    lhs_contracting_dimensions: Shape,
    rhs_contracting_dimensions: Shape,
) -> Array:
    b, (like,), left, right = e.builder, op.results, e.settle(left), e.settle(right)
    dtype = np.dtype(np.float32) if is_half(like.dtype) else like.dtype
    terms = pick(left.shape, lhs_contracting_dimensions)
    batch_end = len(lhs_batching_dimensions)
    left_end = len(left.shape) - len(terms)
    # Each factor, with its axes in the order of the batch, the terms and its part of the result.
    factors = [
        (x, np.argsort([*batch, *summed, *other_axes(len(x.shape), batch, summed)]).tolist(), own)
        for x, batch, summed, own in [
            (left, lhs_batching_dimensions, lhs_contracting_dimensions, slice(batch_end, left_end)),
            (right, rhs_batching_dimensions, rhs_contracting_dimensions, slice(left_end, None)),
        ]
    ]

    def add_term(index: Index, term: Index, total: Value) -> Value:
        entries = (
            x.at(pick([*index[:batch_end], *term, *index[own]], at)) for x, at, own in factors
        )
        return b.apply("multiply_add", *(b.convert(x, dtype) for x in entries), total)

    zero, count = b.constant(0, dtype), math.prod(terms)
    if e.lanes > 1 and e.is_small(like.shape):

        def entry(index: Index) -> Value:
            (total,) = e.total(
                terms,
                [zero],
                lambda term, sums: [add_term(index, term, *sums)],
                lambda x, y: [b.apply("add", *x, *y)],
                like.size,
            )
            return b.convert(total, like.dtype)

        return e.scalars(like, entry)

    part = e.divide(like.shape, lambda i: count and add_term(i, [0] * len(terms), zero), count)
    unrolls = e.fits(like.shape, count)
    tile = (1,) * len(like.shape) if unrolls else _choose_tile(part.shape, e.unrolling.sums)
    result = e.empty(like, in_memory=not unrolls and tile != part.shape, part=part)

    def compute_tile(which: Index) -> None:
        # The last along an axis may overlap the one before.
        sides = zip(which, tile, part.shape, strict=True)
        corner = [clamp(b, value_of(b, i * extent), n - extent)[0] for i, extent, n in sides]
        owns = [shift(offsets, corner) for offsets in itertools.product(*map(range, tile))]
        indices = [*map(part.locate, owns)]

        def add_terms(term: Index, sums: list[Value]) -> list[Value]:
            return [*map(add_term, indices, itertools.repeat(term), sums)]

        is_short = unrolls or count <= FEW_TERMS // 2
        totals = e.fold_terms(terms, [zero] * len(indices), add_terms, unrolls=is_short)
        for own, total in zip(owns, totals, strict=True):
            part.visit(own, partial(result.put, entry=b.convert(total, like.dtype)))

    with e.writing(part, result):
        tiles = tuple(-(-n // t) for n, t in zip(part.shape, tile, strict=True))
        e.each(tiles, compute_tile, unrolls=unrolls)
    return result


def _choose_tile(shape: Shape, most: int) -> Shape:
    """Of the last two axes, with the fewest multiplications, loads and steps for all the tiles."""

    def cost(tile: Shape) -> int:
        count = math.prod(-(-n // extent) for n, extent in zip(shape[-2:], tile, strict=True))
        return count * (math.prod(tile) + sum(tile) + 2)

    tiles = itertools.product(*(range(1, min(n, most) + 1) for n in shape[-2:]))
    return (1,) * len(shape[:-2]) + min((x for x in tiles if math.prod(x) <= most), key=cost)


def _accumulate(
    e: Expander,
    op: Op,
    operands: Sequence[Array],
    terms: Shape,
    locate: Callable[[Index, Index], Index],
) -> Sequence[Array]:
    """`locate` gives the operands' entry for an index of the results and one of `terms`."""
    arrays, starts = operands[: len(op.results)], [x.at(()) for x in operands[len(op.results) :]]
    (like, *_), (combiner,) = op.results, op.blocks
    unrolls, cost = e.plan_totals(like.shape, terms, len(combiner.ops))

    def merge_totals(x: list[Value], y: list[Value]) -> list[Value]:
        return e.combine(combiner, *x, *y)

    def entries(index: Index) -> list[Value]:
        def update(term: Index, totals: list[Value]) -> list[Value]:
            place = locate(index, term)
            return e.combine(combiner, *totals, *(x.at(place) for x in arrays))

        merges = merge_totals if _commutes(combiner, starts) else None
        return e.total(terms, starts, update, merges, cost)

    return e.compute(op.results, entries, unrolls=unrolls)


def _commutes(combiner: Block, starts: Sequence[Value]) -> bool:
    """Whether the order of the terms cannot matter, nor how often the start is among them."""
    op = combiner.yields[0].op
    if len(starts) > 1 or op is None or {*op.operands} != {*combiner.parameters}:
        return False
    if op.name in ("add", "xor", "multiply"):
        return bool(starts[0].constant == (op.name == "multiply"))
    return op.name in ("and", "or", "maximum", "minimum") and starts[0].dtype.kind != "c"


def _reduce(e: Expander, op: Op, *operands: Array, dimensions: Shape) -> Sequence[Array]:
    shape, axes = operands[0].shape, sorted(dimensions)
    kept = other_axes(len(shape), axes)
    return _accumulate(
        e, op, operands, pick(shape, axes), lambda i, j: merge(len(shape), (kept, i), (axes, j))
    )


def _reduce_window(
    e: Expander,
    op: Op,
    *operands: Array,
    window_dimensions: Shape,
    window_strides: Shape = (),
    base_dilations: Shape = (),
    window_dilations: Shape = (),
    padding: Sequence[Shape] = (),
) -> Sequence[Array]:
    count, ones = len(op.results), (1,) * len(window_dimensions)
    strides, spacings = window_strides or ones, window_dilations or ones
    gaps, ends = tuple(x - 1 for x in base_dilations or ones), padding or [(0, 0)] * len(ones)
    axes = zip(operands[0].shape, gaps, ends, strict=True)
    shape = tuple(n + max(n - 1, 0) * gap + low + high for n, gap, (low, high) in axes)
    padded = [
        pad(e, Value(x.dtype, shape), x, start.at(()), tuple(low for low, _ in ends), gaps)
        for x, start in zip(operands[:count], operands[count:], strict=True)
    ]

    def locate(index: Index, term: Index) -> Index:
        return [i * s + j * d for i, s, j, d in zip(index, strides, term, spacings, strict=True)]

    return _accumulate(e, op, [*padded, *operands[count:]], window_dimensions, locate)


RULES: dict[str, Rule] = {
    "dot_general": _dot_general,
    "reduce": _reduce,
    "reduce_window": _reduce_window,
}
