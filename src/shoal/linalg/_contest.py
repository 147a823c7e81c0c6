"""Whether a kernel beats JAX, from the table that benchmarks/contest.py measures."""

import itertools
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from _shoal_jax_plugin import _native
from shoal._ops import Workload
from shoal.linalg._matrices import extents

# The measured points. A workload between them is a loss if any point around it is.
SIZES = (3, 4, 8, 16, 24, 32, 48, 128, 256)
BATCHES = (1, 7, 16, 256)
COLUMNS = (1, 8, 32, 1024)

MEASURED_TWINS = {"adjugate": "inv", "det": "slogdet"}


def beats_jax(operation: str, workload: Workload) -> bool:
    """A platform that is not in the table gets the benefit of the doubt. A size does not."""
    entry = _read_table().get(workload.platform)
    if entry is None:
        return True
    rows, n = extents(workload.sizes)
    sizes = _around(max(rows, n), SIZES)
    if rows != n:
        sizes |= _around(_native.LARGEST_SMALL_SIZE + 1, SIZES)  # whose kernels it gets
    points = itertools.product(
        sizes, _around(workload.batch, BATCHES), _around(workload.sizes.get("k", 1), COLUMNS)
    )
    row = f"{MEASURED_TWINS.get(operation, operation)} {workload.dtype.name}"
    losses = entry["losses"].get(row, ())
    return sizes <= set(entry["sizes"]) and not any(list(point) in losses for point in points)


def _around(value: int, grid: Sequence[int]) -> set[int]:
    below = max((each for each in grid if each <= value), default=grid[0])
    return {below, min((each for each in grid if each >= value), default=grid[-1])}


@cache
def _read_table() -> Any:
    return json.loads(Path(__file__).with_name("_contest.json").read_text())
