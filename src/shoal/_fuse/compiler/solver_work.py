"""The arithmetic in one of Shoal's solvers, from the shapes of its arrays."""

import math
from collections.abc import Sequence

from shoal._fuse.compiler.ir import Shape


def factors_matrix(name: str, operands: Sequence[Shape]) -> bool:
    return len(operands) == 1 or name in ("solve", "solve_pos", "expm_frechet")


def count_steps(name: str, operands: Sequence[Shape], result_size: int) -> int:
    """About the products in one pass of elimination. The shapes may have batch dimensions."""
    if name in ("tridiagonal_solve", "solve_banded"):
        diagonals = operands[0][-2] if name == "solve_banded" else 3
        return result_size * diagonals * (diagonals // max(operands[-1][-1], 1) + 2)
    entries, sides = math.prod(operands[0]), result_size * (len(operands) > 1)
    return min(operands[0][-2:]) * (entries * factors_matrix(name, operands) + sides)
