"""Checks that an item's results depend on that item alone, however the call is transformed."""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from shoal._codegen.dtypes import is_inexact
from shoal._op.checks.trial import NotApplicableError, Trial, widen
from shoal.kernels._numpy import NumPy

# Several blocks of any usual size and a remainder, unless the items are large.
_MOST_ITEMS, _MOST_BYTES = 2311, 2**25


def under_jit(trial: Trial) -> None:
    """Inside a program, operands and results are in XLA's own reused memory."""

    def call_between_others(*operands: jax.Array) -> list[jax.Array]:
        barrier = jax.lax.optimization_barrier
        return [x[0] for x in barrier([x[None] for x in trial.call(*barrier(operands))])]

    trial.compare(trial.run(jax.jit(call_between_others)), trial.run(), "that without jit")


def under_vmap(trial: Trial) -> None:
    spread = trial.spread(_count_items(trial))
    operands, mapped = spread.operands, spread.run(jax.vmap(spread.call))
    chosen = np.unique(np.linspace(0, len(operands[0]) - 1, 7).astype(int))
    alone = [spread.with_operands([x[i] for x in operands]).run() for i in chosen]
    found = [x[chosen] for x in mapped]
    try:
        spread.compare(found, list(map(np.stack, zip(*alone, strict=True))), "the item alone")
    except AssertionError as failure:
        raise AssertionError(f"among items {chosen.tolist()}, {failure}") from None

    for shared in range(len(operands) if len(operands) > 1 else 0):
        axes = [None if i == shared else 0 for i in range(len(operands))]
        once = [x[0] if axis is None else x for x, axis in zip(operands, axes, strict=True)]
        copied = [np.broadcast_to(x, y.shape).copy() for x, y in zip(once, operands, strict=True)]
        spread.compare(
            spread.with_operands(once).run(jax.vmap(spread.call, axes)),
            spread.with_operands(copied).run(spread.call_apart),
            f"that with a copy of the shared operand {shared} for each item",
        )


def sum_their_terms(trial: Trial) -> None:
    if not trial.instance.sums:
        raise NotApplicableError("it has no sums")
    spread = trial.spread(_count_items(trial))
    expected = [
        (widen(x) if is_inexact(x.dtype) else x).sum(0).astype(x.dtype) if kind.summation else x
        for x, kind in zip(spread.run(spread.call_apart), trial.instance.results, strict=True)
    ]
    spread.compare(spread.run(), expected, "the sum of each item's own")


def under_sharding(trial: Trial) -> None:
    if len(trial.devices) == 1:
        advice = "; set jax_num_cpu_devices" if trial.platform == "cpu" else ""
        raise NotApplicableError(f"there is one device{advice}")
    if isinstance(trial.kernel, NumPy):
        raise NotApplicableError("a NumPy function gets the whole batch")
    spread = trial.spread(len(trial.devices) * (_count_items(trial) // len(trial.devices) + 1))
    sharding = NamedSharding(Mesh(trial.devices, "batch"), PartitionSpec("batch"))
    found = jax.jit(spread.call)(*jax.device_put(spread.operands, sharding))
    spread.compare(list(map(np.array, found)), spread.run(), "that on one device")


def _count_items(trial: Trial) -> int:
    item_bytes = sum(x.item_bytes for x in trial.instance.arrays)
    return min(_MOST_ITEMS, max(3, _MOST_BYTES // item_bytes))
