"""How a kernel calls one of Shoal's solvers: on which lanes, with what scratch, at what cost."""

import math
from collections.abc import Mapping, Sequence

from _shoal_jax_plugin import _native
from shoal._codegen.dtypes import DType
from shoal._fuse.compiler.callees import Solver
from shoal._fuse.compiler.expand import UnsupportedError
from shoal._fuse.compiler.ir import WAVE, Shape
from shoal._fuse.compiler.solver_work import count_steps, factors_matrix

# For an operation that is written for teams.
_LARGEST_TEAM_ARRAY = 4096
# A group shares a solver with a larger array than this, and then takes matrices to this size.
_LARGEST_LONE_ARRAY = 16
_LARGEST_GROUP_SIZE = 64
# By header, the operations for each step of `count_steps`, with their indexing.
_OPERATIONS_PER_STEP = {"spectral": 24, "schur": 48, "expm": 24}
# The length of a solver whose loops stay loops.
_ROLLED_LENGTH = 1000
# As in shoal/linalg/orthogonal/job.h: a lone lane unrolls the reduction of such a matrix.
_MOST_HELD_BYTES = 512
# As in shoal/fuse/group.h.
_LARGEST_INLINED = 8


def plan_solver(
    name: str,
    options: Mapping[str, int],
    dtype: DType,
    operands: Sequence[Shape],
    results: Sequence[Shape],
    lanes: int,
) -> Solver:
    """From each array's rows and columns.

    Each size of scratch is at least what the C++ needs, as a static assertion there checks.
    """
    row, (m, n), sides = _native.OPERATIONS[name], operands[0], operands[-1]
    extents = [*operands, *results]
    largest = max(map(math.prod, extents))
    columns = sides[0 if options.get("by_rows") else 1] if row.has_columns else 0
    lanes = lanes if largest > _LARGEST_LONE_ARRAY else 1
    largest_size = _LARGEST_GROUP_SIZE if lanes > 1 else _native.LARGEST_SMALL_SIZE
    if largest > _LARGEST_TEAM_ARRAY if row.is_for_teams else n > largest_size:
        raise UnsupportedError(f"{name} of a matrix as large as {m} x {n}")

    factors = factors_matrix(name, operands)
    length = work = count_steps(name, operands, math.prod(results[0]))
    size = (n, n) if name == "tridiagonal_solve" else (m, n)
    problem = name, dtype.name, size, max(columns, 1), {**options}
    # As in shoal/fuse/block.h.
    working = min(lanes, WAVE) if max(m, n) <= WAVE else lanes
    scratch, one_copy = 0, None
    if row.is_for_teams:
        sharing = min(working, m + columns if row.is_banded else n) // 2 + 1
        length, work = _ROLLED_LENGTH, work * _OPERATIONS_PER_STEP.get(row.header, 3) // sharing
        is_held = working == 1 and m * n * dtype.itemsize <= _MOST_HELD_BYTES
        if is_held and name.startswith(("qr", "eigh", "eigvalsh")):
            length = max(length, 4 * m * n * min(m, n) * (2 if dtype.kind == "c" else 1))
        scratch = dtype.itemsize * _native.scratch_entries(*problem)
    elif working > WAVE:
        length, work = _ROLLED_LENGTH, 35 * n + work // (3 * working)
        # The copy of the matrix is what a block with no shared memory would keep in a workspace.
        scratch = factors * _native.workspace_bytes(name, dtype.name, size, 1, 1, {**options}, 0)
        scratch += 8 * (n + 8) + 256 + dtype.itemsize * (4 * (n + 8) + 128)
    elif working > 1:
        length, work = _weigh_for_group(n, columns, factors, working)
        row_bytes = n * dtype.itemsize
        # Lanes that read their own rows meet bank conflicts if those are a multiple of 64 bytes.
        is_triangular = name in ("solve_triangular", "cho_solve")
        if not (is_triangular and (columns > 1 or row_bytes % 64 > 0)):
            # Three tiles. Those of under 8 lanes are padded to share the banks.
            scratch = (n + 1) * (row_bytes + 16) + 4 * n + 64 + 3 * 112 * (working < 8)
        elif columns > 1 and n > _LARGEST_INLINED:
            one_copy = name, dtype, n, *options.items()
    else:
        work //= 2
        # Without a run-time index, exchanging rows takes more code than eliminating them.
        length *= (3 if dtype.kind == "c" else 1) * (4 if row.header == "lu" else 1)
    arguments = _native.spell_operation(*problem)
    costs = work, length, scratch, one_copy
    return Solver(name, row.header, arguments, extents, row.is_for_teams, factors, lanes, *costs)


def _weigh_for_group(n: int, columns: int, factors: bool, lanes: int) -> tuple[int, int]:
    """The operations that a lane's code has, and those that it runs."""
    slots = -(-n // lanes)
    factoring = factors * n * (n * (slots + 1) // 2 + 24)
    solving = n * (4 + 2 * slots) if columns == 1 else n * (2 * n // 3 + 12) * (columns > 0)
    return factoring + solving, factoring + solving * -(-columns // lanes)
