"""Loops and branches. Small arrays pass through them as scalars, and large ones in place."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from shoal._fuse.compiler.arrays import MOST_CHOICES, Array, Held, Scalars, Stored
from shoal._fuse.compiler.cost import count_trips, measure_array_work
from shoal._fuse.compiler.expand import Expander, Rule
from shoal._fuse.compiler.ir import Block, Op, Value

# A loop of more steps is unrolled only if all of them together are as short as one array operation.
_FEW_TRIPS = 8
# A counter that may start at one of so many numbers can still be unrolled.
_MOST_STARTS = 2


def _branch(e: Expander, op: Op, condition: Array) -> Sequence[Array]:
    b, holds, expiring = e.builder, condition.at(()), e.expiring
    yes, no = op.blocks
    if holds.constant is not None:
        return e.run(yes if holds.constant else no, [], expiring)
    # Libraries report an error by calling the host from a branch.
    for reporting, other, when in (yes, no, holds), (no, yes, b.negation(holds)):
        if any(each.name == "callback" for each in reporting.ops):
            b.abort_if(when)
            return e.run(other, [], expiring)
    return _choose(e, holds, lambda: e.run(yes, [], expiring), lambda: e.run(no, [], expiring))


def _choose(e: Expander, condition: Value, *sides: Callable[[], Sequence[Array]]) -> list[Array]:
    """Only one side runs for an item, so either may overwrite what the other reads."""
    b, before, blocks, yields = e.builder, dict(e.live), (Block(), Block()), []
    for block, side in zip(blocks, sides, strict=True):
        e.live.update(before)
        with b.inside(block):
            yields.append(side())
    results: list[Array | None] = []
    models: list[Held] = []
    for pair in zip(*yields, strict=True):
        first, second = pair
        is_same_memory = (
            isinstance(first, Stored)
            and isinstance(second, Stored)
            and (first.buffer is second.buffer)
        )
        if first is second or is_same_memory:
            results.append(first)
            continue
        target = None
        if not e.fits(first.shape):
            spares = (x for x in pair if isinstance(x, Stored) and _is_spare(e, x, yields))
            target = next(spares, None) or Stored.new(b, first.dtype, first.shape)
        held: Held | None = None
        for block, array in zip(blocks, pair, strict=True):
            with b.inside(block):
                if target:
                    _move_home(e, {target: array})
                else:
                    held = e.hold(array, held)
                    block.yields += held.entries
        results.append(target)
        models += [held] if held else []
    merged = _refill(models, b.branch(condition, *blocks))
    return [result or next(merged) for result in results]


def _is_spare(e: Expander, x: Stored, yields: Sequence[Sequence[Array]]) -> bool:
    """Whether a buffer from before a branch is needed only as this one result of one side."""
    readers = [*e.live.values(), *chain(*yields)]
    is_outer = bool(x.buffers) and x.buffer.depth <= e.builder.depth
    return is_outer and sum(x.buffer in each.buffers for each in readers) == 1


def _refill(models: Iterable[Held], entries: Iterable[Value]) -> Iterator[Held]:
    rest = iter(entries)
    return (x.with_entries([*islice(rest, len(x.entries))]) for x in models)


@dataclass(frozen=True)
class _Counter:
    """A carried integer that grows by 1 in each step, and ends the loop when it reaches `end`."""

    place: int
    first: int
    last_first: int
    """It starts at `first` at the earliest, and here at the latest."""
    end: int


def _loop(e: Expander, op: Op, *starts: Array) -> Sequence[Array]:
    state = [*starts]
    counters = _find_counters(e, op, state)
    # Of two that end together, the one whose start is not known needs to be made constant.
    counter = min(counters, key=lambda x: (x.end - x.first, x.first - x.last_first), default=None)
    if counter and _is_worth_unrolling(e, op, counter):
        state = _peel(e, op, state, counter)
        if _test(e, op, state).constant is not None and not _test(e, op, state).constant:
            return state
        counters = _find_counters(e, op, state)
    return _roll(e, op, state, counters)


def _test(e: Expander, op: Op, state: Sequence[Array]) -> Value:
    return e.run(op.blocks[0], state, None)[0].at(())


def _find_counters(e: Expander, op: Op, state: Sequence[Array]) -> list[_Counter]:
    """Expands the test for any state, into a block that is thrown away, to see what it compares."""
    b, body = e.builder, op.blocks[1]
    places = [i for i, x in enumerate(body.parameters) if _is_successor(body.yields[i], x)]
    if not places or any(each.blocks and each.name != "reduce" for each in op.blocks[0].ops):
        return []
    with b.inside(Block()):
        unknown = [
            Stored.new(b, x.dtype, x.shape) if x.shape else Scalars.of(b, b.new_value(x.dtype))
            for x in state
        ]
        conditions = [each.operands for each in _list_comparisons(_test(e, op, unknown))]
    counters = []
    for i in places:
        ends = [y.bounds[1] for x, y in conditions if x is unknown[i].at(()) and y.bounds]
        if ends and (first := state[i].at(()).bounds):
            counters.append(_Counter(i, *first, min(ends)))
    return counters


def _is_successor(after: Value, before: Value) -> bool:
    addition = after.made_by("add")
    if addition is None or before.shape or before.dtype.kind not in "iu":
        return False
    steps = [x.made_by("constant") for x in addition.operands if x is not before]
    return len(steps) == 1 and steps[0] is not None and steps[0].attributes["value"] == 1


def _list_comparisons(condition: Value) -> Iterator[Op]:
    """Those that hold whenever the condition does."""
    if both := condition.made_by("bit_and"):
        for each in both.operands:
            yield from _list_comparisons(each)
    elif comparison := condition.made_by("less"):
        yield comparison


def _is_worth_unrolling(e: Expander, op: Op, counter: _Counter) -> bool:
    trips = counter.end - counter.first
    works = map(measure_array_work, op.blocks[1].walk())
    length = trips * sum(min(-(-work // e.lanes), e.unrolling.work) for work in works)
    limit = e.unrolling.loop if trips <= _FEW_TRIPS else e.unrolling.work // 8
    return counter.last_first - counter.first < _MOST_STARTS and (trips <= 1 or length <= limit)


def _peel(e: Expander, op: Op, state: list[Array], counter: _Counter) -> list[Array]:
    """Writes out steps for as long as it is sure that they are taken.

    If the counter's start is not known, the first step is in a branch. diffrax's stages start at 0
    or 1, and unrolling them turns its tableau into constants.
    """
    b, place, body = e.builder, counter.place, op.blocks[1]

    def with_counter(value: Value) -> list[Array]:
        return [*state[:place], Scalars.of(b, value), *state[place + 1 :]]

    for number in range(counter.first, counter.end):
        now = state[place].at(())
        this = b.constant(number, now.dtype)
        if not _test(e, op, taking := with_counter(this)).constant:
            break
        if now is this:
            state = e.run(body, taking)
        else:
            later = with_counter(b.apply("maximum", now, b.constant(number + 1, now.dtype)))
            state = _choose(
                e, b.apply("equal", now, this), partial(e.run, body, taking), later.copy
            )
    return state


def _roll(e: Expander, op: Op, state: Sequence[Array], counters: Sequence[_Counter]) -> list[Array]:
    b, body = e.builder, op.blocks[1]
    homes: dict[int, Stored] = {}
    for i, array in enumerate(state):
        if not e.fits(array.shape) or _is_updated(body.yields[i]):
            homes[i] = e.claim(array, [*homes.values(), *state[i + 1 :]])
    # Read before the loop can write to a buffer that one of them is in.
    held = {i: e.hold(x) for i, x in enumerate(state) if i not in homes}
    starts = [x for array in held.values() for x in array.entries]

    def assemble(scalars: Sequence[Value]) -> list[Array]:
        rest = _refill(held.values(), scalars)
        return [homes.get(i) or next(rest) for i in range(len(state))]

    def step(parameters: list[Value]) -> list[Value]:
        before = assemble(parameters)
        for counter in counters:
            if counter.first < counter.end:
                before[counter.place].at(()).bounds = counter.first, counter.end - 1
        after = e.run(body, before)
        carried = [e.hold(after[i], like) for i, like in held.items()]
        _move_home(e, {home: after[i] for i, home in homes.items()})
        return [x for array in carried for x in array.entries]

    trips = min([count_trips(op), *(max(each.end - each.first, 0) for each in counters)])
    return assemble(b.loop(starts, lambda x: _test(e, op, assemble(x)), step, trips))


def _move_home(e: Expander, arrays: dict[Stored, Array]) -> None:
    """All at once: an array may be made from its own home, or from another's."""
    away = {
        home: x
        for home, x in arrays.items()
        if not (isinstance(x, Stored) and x.buffer is home.buffer)
    }
    changing = {home.buffer for home in away}
    safe = {home: e.keep(x) if x.buffers & changing else x for home, x in away.items()}
    for home, array in safe.items():
        e.assign(home, array)


def _is_updated(value: Value) -> bool:
    """Whether it comes from updating a small part of an array, as when a scan stacks results."""
    if op := value.made_by("dynamic_update_slice", "scatter"):
        update = op.operands[1 if op.name == "dynamic_update_slice" else -1]
        return value.size > MOST_CHOICES * update.size
    if op := value.made_by("loop", "branch"):
        blocks = op.blocks[1:] if op.name == "loop" else op.blocks
        return any(_is_updated(block.yields[op.results.index(value)]) for block in blocks)
    return False


RULES: dict[str, Rule] = {"branch": _branch, "loop": _loop}
