"""Random programs that take a call's operands from larger arrays, and put its results back in them.

XLA fuses such slices and updates into a custom call, which then gets parts of the larger arrays.
"""

from dataclasses import dataclass

import jax
import numpy as np
from jax import lax

LOOPS = ("unrolled", "fori", "while", "scan")
_STEPS = 3
_FILLER = 7


@dataclass(frozen=True)
class Place:
    """Where each step's batch is in one of the program's arrays."""

    array: int
    start: int
    is_transposed: bool


@dataclass(frozen=True)
class Surroundings:
    batch: int
    stride: int  # from step to step. No step touches another's items.
    operands: list[Place]
    results: list[Place]
    loop: str
    donates: bool

    @staticmethod
    def draw(seed, batch, operands, results):
        """A result goes over an operand of its kind, if there is one: exactly, or shifted."""
        random = np.random.default_rng(seed)

        def place(array, x):
            is_transposed = x.ndim == 3 and random.random() < 0.2
            return Place(array, int(random.choice([0, 1, 2, 3, 64])), bool(is_transposed))

        sources = [place(i, x) for i, x in enumerate(operands)]
        free, targets = dict(enumerate(operands)), []
        for index, result in enumerate(results, len(operands)):
            alike = [
                i for i, x in free.items() if (x.shape, x.dtype) == (result.shape, result.dtype)
            ]
            if not alike:
                targets.append(place(index, result))
                continue
            del free[alike[-1]]
            source = sources[alike[-1]]
            start = random.choice([source.start, source.start + 1, source.start + 64, 0])
            targets.append(Place(source.array, int(start), source.is_transposed))
        stride = batch + 128 + int(random.integers(4))
        loop = LOOPS[random.integers(len(LOOPS))]
        return Surroundings(batch, stride, sources, targets, loop, bool(random.integers(2)))

    def arrays(self, operands, results):
        """The program's arrays before and after, for batches that repeat these items."""
        before = {}
        for place, x in zip(self.operands + self.results, [*operands, *results], strict=True):
            shape = (x.mT if place.is_transposed else x).shape[1:]
            before[place.array] = np.full((_STEPS * self.stride, *shape), _FILLER, x.dtype)
        items = np.random.default_rng(0).integers(len(operands[0]), size=(_STEPS, self.batch))

        def fill(arrays, places, values):
            for place, x in zip(places, values, strict=True):
                for step in range(_STEPS):
                    start = place.start + step * self.stride
                    stored = x.mT if place.is_transposed else x
                    arrays[place.array][start : start + self.batch] = stored[items[step]]
            return arrays

        fill(before, self.operands, operands)
        return before, fill(jax.tree.map(np.copy, before), self.results, results)

    def program(self, call):
        def step(index, arrays):
            def read(place):
                start = place.start + index * self.stride
                if isinstance(start, int):
                    x = arrays[place.array][start : start + self.batch]
                else:
                    x = lax.dynamic_slice_in_dim(arrays[place.array], start, self.batch)
                return x.mT if place.is_transposed else x

            results = jax.tree.leaves(call(*map(read, self.operands)))
            arrays = dict(arrays)
            for place, x in zip(self.results, results, strict=True):
                start, stored = (
                    place.start + index * self.stride,
                    x.mT if place.is_transposed else x,
                )
                arrays[place.array] = lax.dynamic_update_slice_in_dim(
                    arrays[place.array], stored, start, 0
                )
            return arrays

        def run(arrays):
            if self.loop == "unrolled":
                for index in range(_STEPS):
                    arrays = step(index, arrays)
                return arrays
            if self.loop == "fori":
                return lax.fori_loop(0, _STEPS, step, arrays)
            if self.loop == "while":
                state = lax.while_loop(
                    lambda x: x[0] < _STEPS, lambda x: (x[0] + 1, step(*x)), (0, arrays)
                )
                return state[1]
            stacked = {key: x.reshape(_STEPS, -1, *x.shape[1:]) for key, x in arrays.items()}
            mapped = lax.map(lambda part: step(0, part), stacked)
            return {key: x.reshape(arrays[key].shape) for key, x in mapped.items()}

        return jax.jit(run, donate_argnums=[0] if self.donates else [])


def check_in_surroundings(seed, call, operands, expected, tolerance):
    """`operands` and `expected` are a few items."""
    kinds = jax.tree.leaves(jax.eval_shape(call, *operands))
    results = [
        np.asarray(x, y.dtype) for x, y in zip(jax.tree.leaves(expected), kinds, strict=True)
    ]
    # Overlap does harm on a GPU only when some blocks end before others begin.
    batch = 2**21 // operands[0][0].size if jax.default_backend() == "gpu" else 70
    surroundings = Surroundings.draw(seed, batch, operands, results)
    before, after = surroundings.arrays(operands, results)
    program = surroundings.program(call)
    # A command buffer is recorded in one call, and replayed or updated in the next.
    for _ in range(3):
        for key, found in program(jax.device_put(before, may_alias=False)).items():
            error = np.abs(np.asarray(found) - after[key]).max()
            assert error <= tolerance * np.abs(after[key]).max(), surroundings
