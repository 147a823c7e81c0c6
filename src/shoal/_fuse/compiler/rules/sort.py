"""Sorting."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from shoal._fuse.compiler.arrays import Array, Stored
from shoal._fuse.compiler.expand import Expander, Rule, UnsupportedError
from shoal._fuse.compiler.indices import Index, merge, other_axes, pick, position_of, value_of
from shoal._fuse.compiler.ir import INDEX, Op, Value

_LONGEST_SORT = 1024


def _sort(e: Expander, op: Op, *operands: Array, dimension: int = -1) -> Sequence[Array]:
    """A sorting network, so that every item makes the same moves. It is always stable."""
    b, shape = e.builder, operands[0].shape
    axis = dimension % len(shape)
    others, stages = other_axes(len(shape), [axis]), [*_merge_exchange(shape[axis])]
    pairs = [*itertools.chain(*stages)]
    rows = pick(shape, others)
    unrolls = e.is_small(shape) and e.fits(rows, len(pairs) * (8 + 2 * len(operands)))
    likes = [*op.results, Value(INDEX, shape)]
    arrays = e.compute(
        likes, lambda i: [*(x.at(i) for x in operands), value_of(b, i[axis])], unrolls=unrolls
    )
    table = Stored.table(b, np.array(pairs, INDEX).reshape(-1, 2))

    def precedes(first: Sequence[Value], second: Sequence[Value]) -> Value:
        pairs = zip(first[:-1], second[:-1], strict=True)
        return e.combine(op.blocks[0], *itertools.chain(*pairs))[0]

    def exchange(index: Index) -> None:
        *row, step = index
        places = [
            merge(len(shape), (others, row), ([axis], [position_of(b, table.at((step, side)))]))
            for side in (0, 1)
        ]
        low, high = ([x.at(place) for x in arrays] for place in places)
        came_first = b.apply("less", high[-1], low[-1])
        swaps = b.apply("select", came_first, b.negation(precedes(low, high)), precedes(high, low))
        for array, x, y in zip(arrays, low, high, strict=True):
            array.put(places[0], b.apply("select", swaps, y, x))
            array.put(places[1], b.apply("select", swaps, x, y))

    if e.lanes == 1:
        e.each((*rows, len(pairs)), exchange, unrolls=unrolls)
        return arrays[:-1]

    def exchange_from(first: int, index: Index) -> None:
        exchange([*index[:-1], index[-1] + first])

    # The pairs of a stage do not meet.
    firsts = itertools.accumulate(map(len, stages), initial=0)
    for first, stage in zip(firsts, stages, strict=False):
        e.update(
            (*rows, len(stage)), partial(exchange_from, first), lambda _: None, unrolls=unrolls
        )
    return arrays[:-1]


def _merge_exchange(n: int) -> Iterator[list[tuple[int, int]]]:
    """The pairs that Batcher's odd-even merge sort compares, in each of its stages."""
    if n > _LONGEST_SORT:
        raise UnsupportedError(f"a sort of more than {_LONGEST_SORT} entries")
    for run in (1 << level for level in range((n - 1).bit_length())):
        for distance in (run >> level for level in range(run.bit_length())):
            yield [
                (i, i + distance)
                for i in range(distance % run, n - distance)
                if (i - distance % run) % (2 * distance) < distance
                and i // (2 * run) == (i + distance) // (2 * run)
            ]


RULES: dict[str, Rule] = {"sort": _sort}
