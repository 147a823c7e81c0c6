"""What is being checked, and how results are compared."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from shoal._codegen.attributes import Values
from shoal._codegen.dtypes import is_inexact
from shoal._codegen.instance import Instance
from shoal._op.op import Op
from shoal.kernels._kernel import Kernel
from shoal.kernels._numpy import NumPy

HostArrays = list[np.ndarray[Any, Any]]

_SAMPLED_TERMS = 16


class NotApplicableError(Exception):
    """Why a check cannot be made."""


@dataclass(frozen=True)
class Trial:
    op: Op
    operands: HostArrays
    """Their batches have the same rank."""
    attributes: Values
    reference: NumPy | None
    tolerance: float | None
    platform: str | None = None
    devices: Sequence[Any] = ()
    peer: "Trial | None" = None
    """The same on another platform."""

    @classmethod
    def of(
        cls,
        op: Op,
        operands: Sequence[Any],
        attributes: Mapping[str, Any],
        reference: NumPy | None,
        tolerance: float | None,
    ) -> Self:
        declaration = op._declaration
        declaration.require_arrays(operands)
        values = declaration.attributes.bind(attributes)
        arrays = op._primitive.align(declaration.prepare(operands, values))
        if not all(x.size for x in arrays):
            raise ValueError("shoal.check needs operands that are not empty")
        return cls(op, list(map(np.array, arrays)), values, reference, tolerance)

    @property
    def params(self) -> dict[str, Any]:
        summed = self.op._primitive.sum_whole_batch(self.operands)
        return {"attributes": self.attributes, "summed": summed, "revision": self.op._revision()}

    @property
    def instance(self) -> Instance:
        return self.op._primitive.instance(self.platform, self.operands, **self.params)

    @property
    def kernel(self) -> Kernel | None:
        return self.op._primitive.kernel_for(self.platform)

    def call(self, *operands: Any) -> list[jax.Array]:
        return jax.tree.leaves(self.op(*operands, **self.attributes))

    def call_apart(self, *operands: Any) -> list[jax.Array]:
        """For a `spread` batch. In place of a sum, it gives each item's term."""
        return (jax.vmap(self.call) if self.instance.sums else self.call)(*operands)

    def run(self, function: Callable[..., Any] | None = None) -> HostArrays:
        """The operation, or another function of its operands, on this platform."""
        # On a CPU, JAX may use the memory of a NumPy array as it is, and a kernel may spoil it.
        placed = jax.device_put([x.copy() for x in self.operands], self.devices[0])
        return list(map(np.array, jax.tree.leaves((function or self.call)(*placed))))

    def with_operands(self, operands: HostArrays) -> Self:
        return replace(self, operands=operands)

    def spread(self, count: int) -> Self:
        """With one batch dimension and no sharing. Repeated items are scaled to differ."""
        batch = self.instance.batch
        turn, place = np.divmod(np.arange(count), math.prod(batch))
        index = np.unravel_index(place, batch) if batch else ()
        scales = np.where(turn == 0, 1, np.random.default_rng(0).uniform(0.9, 1, count))
        operands = []
        for x in self.operands:
            core = x.shape[len(batch) :]
            items = np.broadcast_to(np.broadcast_to(x, batch + core)[index], (count, *core))
            if is_inexact(x.dtype):
                items = items * scales.reshape(count, *[1] * len(core))
            operands.append(items.astype(x.dtype))
        return self.with_operands(operands)

    def compare(self, found: HostArrays, expected: HostArrays, against: str) -> None:
        for i, (x, y, kind) in enumerate(zip(found, expected, self.instance.results, strict=True)):
            rank = y.ndim - len(kind.core)
            is_close = x == y
            if is_inexact(y.dtype):
                tolerance = default_tolerance(y.dtype) if self.tolerance is None else self.tolerance
                x, y = widen(x), widen(y)
                size = size_of_items(y, rank)
                if kind.summation and rank == 0:
                    size = np.maximum(size, self._typical_sum(i))
                with np.errstate(invalid="ignore"):
                    is_near = np.abs(x - y) <= tolerance * size
                is_close |= is_near | (np.isnan(x) & np.isnan(y))
            require_all(is_close, f"result {i} differs from {against}", x, y)

    def _typical_sum(self, result: int) -> Any:
        """Of terms with random signs. A sum that has cancelled further is still rounded at this."""
        few = self.spread(min(self.instance.count, _SAMPLED_TERMS))
        terms = np.nan_to_num(widen(few.run(few.call_apart)[result]), posinf=0, neginf=0)
        return np.sqrt(np.mean(np.abs(terms) ** 2, axis=0).max() * self.instance.count)


def default_tolerance(dtype: Any) -> float:
    """A third of the digits may go."""
    return math.pow(float(jnp.finfo(dtype).eps), 2 / 3)


def widen(x: Any) -> Any:
    with np.errstate(invalid="ignore"):  # Unwritten memory may hold a signalling NaN.
        return np.asarray(x).astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def size_of_items(x: Any, rank: int) -> Any:
    """Each item's largest finite entry. One that has cancelled gets the typical size."""
    sizes = np.where(np.isfinite(x), np.abs(x), 0).max(
        axis=tuple(range(rank, x.ndim)), keepdims=True, initial=0
    )
    return np.maximum(sizes, np.median(sizes))


def require_all(holds: Any, fault: str, found: Any = None, expected: Any = None) -> None:
    if np.all(holds):
        return
    wrong = np.argwhere(~np.asarray(holds))
    first = tuple(map(int, wrong[0]))
    values = "" if found is None else f": {found[first]} against {expected[first]}"
    raise AssertionError(
        f"{fault} in {len(wrong)} of {np.size(holds)} places, first at {list(first)}{values}"
    )
