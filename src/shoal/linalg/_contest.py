"""Whether a kernel beats JAX, from the table that benchmarks/contest.py measures."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from shoal._ops import Workload

# The measured points. Shoal gains on JAX as the batch grows, and loses as the others do. So a
# workload between points is judged by the neighbour that is harder for Shoal.
SIZES = (4, 8, 12, 16, 24, 32)
BATCHES = (1, 7, 16, 256)
COLUMNS = (1, 8, 32, 1024)

MEASURED_TWINS = {"adjugate": "inv", "det": "slogdet"}


def beats_jax(operation: str, workload: Workload) -> bool:
    point = [
        next(n for n in SIZES if n >= workload.sizes["n"]),
        max(batch for batch in BATCHES if batch <= max(workload.batch, 1)),
        next((k for k in COLUMNS if k >= workload.sizes.get("k", 1)), COLUMNS[-1]),
    ]
    losses = _read_table().get(workload.platform, {}).get("losses", {})
    row = f"{MEASURED_TWINS.get(operation, operation)} {workload.dtype.name}"
    return point not in losses.get(row, ())


@cache
def _read_table() -> Any:
    return json.loads(Path(__file__).with_name("_contest.json").read_text())
