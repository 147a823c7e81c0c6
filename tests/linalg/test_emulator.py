"""The GPU kernels' source, run on the CPU at both wave widths."""

import numpy as np
import pytest

from _shoal_jax_plugin import _native
from emulator import Emulator
from support import ratios
from support.file_backend import OPERANDS
from support.matrices import assorted, assorted_positive, normal, positive_definite

pytestmark = [pytest.mark.native, pytest.mark.parametrize("wave_width", [32, 64])]


def batch_for(n, wave_width):
    """At least two whole waves, which run their lanes in opposite orders, and part of a third."""
    return 2 * wave_width // max(1, n // 4) + 3


def check_cholesky_and_triangles(emulator, batch, dtype, n, columns, variant):
    variant ^= emulator.device.wave_width == 64
    ratios.check_cholesky_family(emulator, assorted_positive(batch, n, dtype), columns, variant)
    ratios.check_triangular_solve(emulator, batch, n, dtype, columns, variant)


@pytest.mark.parametrize(
    ("dtype", "n", "columns"),
    [
        ("float32", 1, 9),
        ("float32", 3, 3),
        ("float32", 8, 8),
        ("float32", 19, 40),
        ("float32", 32, 2),
        ("float64", 4, 2),
        ("float64", 16, 5),
        ("complex64", 2, 8),
        ("complex64", 11, 3),
        ("complex128", 3, 4),
        ("complex128", 32, 2),
    ],
)
@pytest.mark.rotates("wave_width")
def test_tuned_kernels(emulator_folder, wave_width, dtype, n, columns):
    emulator = Emulator(emulator_folder, wave_width)
    a = assorted(batch_for(n, wave_width), n, dtype)
    factors = ratios.check_single_operand_kernels(emulator, a)
    last = 2 if a.dtype.kind == "c" else 1
    ratios.check_solvers(emulator, a, factors, 1, [0, last])
    ratios.check_solvers(emulator, a, factors, columns, [0 if wave_width == 32 else last])


@pytest.mark.parametrize(
    ("dtype", "n", "columns", "variant"),
    [
        ("float32", 1, 1, 0),
        ("float32", 19, 1, 5),
        ("float32", 32, 40, 2),
        ("float64", 4, 3, 19),
        ("complex64", 3, 1, 8),
        ("complex64", 10, 1, 13),
        ("complex128", 13, 5, 14),
        ("complex128", 32, 2, 27),
    ],
)
@pytest.mark.rotates("wave_width")
def test_cholesky_family(emulator_folder, wave_width, dtype, n, columns, variant):
    emulator, batch = Emulator(emulator_folder, wave_width), batch_for(n, wave_width)
    check_cholesky_and_triangles(emulator, batch, dtype, n, columns, variant)


@pytest.mark.parametrize(
    ("dtype", "n", "columns", "variant"),
    [
        ("float32", 48, 4, 2),
        ("float32", 67, 70, 7),
        ("float64", 46, 1, 16),
        ("complex128", 67, 5, 9),
    ],
)
@pytest.mark.rotates("wave_width")
def test_block_kernels(emulator_folder, wave_width, dtype, n, columns, variant):
    """The last matrix is too large for the emulator's shared memory."""
    emulator = Emulator(emulator_folder, wave_width)
    a = assorted(3, n, dtype)
    factors = ratios.check_single_operand_kernels(emulator, a, with_adjugate=False)
    ratios.check_solvers(emulator, a, factors, columns, [0 if wave_width == 32 else 2])
    check_cholesky_and_triangles(emulator, 3, dtype, n, columns, variant)


@pytest.mark.parametrize("shape", [(1, 4), (5, 3), (19, 70), (256, 50)], ids=str)
def test_rectangular_factors(emulator_folder, wave_width, shape):
    ratios.check_rectangular_factors(Emulator(emulator_folder, wave_width), shape, "float32")


@pytest.mark.parametrize("n", [3, 32, 70])
def test_pivots_to_permutation(emulator_folder, wave_width, n):
    ratios.check_permutations(Emulator(emulator_folder, wave_width), 2 * wave_width + 3, n)


@pytest.mark.parametrize("lanes_and_panel", [(1, 1), (2, 7), (4, 3), (32, 2)], ids=str)
@pytest.mark.rotates("wave_width")
def test_any_tuning_gives_the_same_factors(emulator_folder, wave_width, lanes_and_panel):
    emulator = Emulator(emulator_folder, wave_width, lanes_and_panel)
    a = assorted(batch_for(7, wave_width), 7, "float32")
    factors = emulator.lu_factor(a)[:2]
    np.testing.assert_equal(factors, Emulator(emulator_folder, wave_width).lu_factor(a)[:2])
    ratios.check_solvers(emulator, a, factors, 3, [1])


def test_any_block_gives_the_same_factors(emulator_folder, wave_width):
    a = assorted(3, 67, "float32")
    factors = Emulator(emulator_folder, wave_width).lu_factor(a)
    for tuning in (wave_width, 8), (3 * wave_width, 8):
        np.testing.assert_equal(Emulator(emulator_folder, wave_width, tuning).lu_factor(a), factors)


@pytest.mark.parametrize(
    ("operation", "dtype", "shape", "waves", "panel", "kib_for_block_columns"),
    [
        ("lu_factor", "float32", (67, 67), 4, 8, 22),
        ("lu_factor", "complex128", (61, 61), 2, 16, 58),
        ("lu_factor", "float32", (21, 131), 1, 16, 16),
        ("lu_factor", "float64", (70, 43), 1, 8, 28),
        ("cholesky", "float32", (101, 101), 4, 8, 26),
        ("cholesky", "complex64", (101, 101), 1, 16, 49),
    ],
    ids=str,
)
@pytest.mark.rotates("wave_width")
def test_any_shared_memory_gives_the_same_factors(
    emulator_folder, wave_width, operation, dtype, shape, waves, panel, kib_for_block_columns
):
    """With the matrix on chip, with block columns of it there, and with none of it."""
    tuning = waves * wave_width, panel
    emulator = Emulator(emulator_folder, wave_width, tuning)
    a = (positive_definite if operation == "cholesky" else normal)((3, *shape), dtype)
    a[1, :, 19] = 0  # The status must outlast the block column that sets it.
    results, held = [], []
    for kib in 96, kib_for_block_columns, 8:
        emulator.device = _native.Device("emulator", wave_width, 0, kib * 1024)
        plan = _native.plan_for_gpu(emulator.device, operation, dtype, shape, 3, 1, {}, tuning)
        held.append(plan.shared_bytes)
        results.append(getattr(emulator, operation)(a))
    assert held[0] > held[1] > held[2] == 0
    np.testing.assert_equal(results[0][-1], [0, 20, 0])
    np.testing.assert_equal(results[1:], [results[0]] * 2)


@pytest.mark.parametrize("n", [5, 33])
def test_columns_split_among_waves(emulator_folder, wave_width, n):
    emulator = Emulator(emulator_folder, wave_width)
    emulator.device = _native.Device("emulator", wave_width, multiprocessors=1)
    assert _native.plan_for_gpu(emulator.device, "solve", "float64", n, 2, 700).slices > 1
    a = assorted(2, n, "float64")
    ratios.check_solvers(emulator, a, emulator.lu_factor(a)[:2], 700, [0])


def overlapping(shift, start):
    """Places the operands end to end, and the results likewise, `shift` bytes after them."""

    def place(arrays):
        ends, offsets = {True: start, False: start + shift}, {}
        # The right-hand sides come first, so that the solutions fall on them.
        for key in sorted(arrays.keys() - {"workspace"}, key=lambda key: (key != "operand1", key)):
            offsets[key] = ends[key in OPERANDS]
            ends[key in OPERANDS] += arrays[key].nbytes
        return offsets

    return place


@pytest.mark.parametrize(("n", "columns"), [(3, 3), (19, 40), (48, 4)])
@pytest.mark.rotates("wave_width")
def test_overlapping_and_offset_buffers(emulator_folder, wave_width, n, columns):
    emulator = Emulator(emulator_folder, wave_width)
    batch = batch_for(n, wave_width) if n < 32 else 3
    a, b = assorted(batch, n, "float32"), normal((batch, n, columns), "float32")

    def run():
        return emulator.solve(a, b), emulator.lu_factor(a), emulator.inv(a)

    apart = run()
    for shift, start in (0, 0), (64 * n * n, 0), (-16, 16), (4, 0), (0, 36):
        emulator.place = overlapping(shift, start)
        np.testing.assert_equal(run(), apart)


def test_kernels_need_their_buffers_staged(emulator_folder, wave_width):
    emulator, a = Emulator(emulator_folder, wave_width), assorted(300, 3, "float32")
    apart = emulator.inv(a)[0]
    emulator.stages, emulator.place = False, overlapping(64 * 36, 0)
    assert not np.array_equal(emulator.inv(a)[0], apart)
    emulator.place = overlapping(4, 4)
    with pytest.raises(RuntimeError, match="misaligned"):
        emulator.inv(a)


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("static_cast<int*>(args.results[0])[wave::lane()] = 0;", "heap-buffer-overflow"),
        ("wave::shared_memory<int[4], 1>()[wave::lane()] = 0;", "out of bounds"),
        ("int x[4]; int* p = x; wave::sync(); p[wave::lane()] = 0;", "stack-buffer-overflow"),
        ("if (wave::lane() > 0) wave::sync();", "lanes diverged"),
        ("if (block::thread() < wave::kWidth) block::sync();", "waves diverged"),
        ("static_cast<int*>(block::dynamic_memory())[2] = 0;", "heap-buffer-overflow"),
        ("word = 1;", "a write races with a write"),
        ("if (t == 0) word = 1; wave::any(true); if (t == 1) seen = word;", "a read races"),
        ("seen = word; wave::shuffle_xor(seen, 1); if (t == 31) word = 1;", "races with a read"),
        ("if (t == 0) word = 1; wave::sync(); seen = word;", "a read races"),
    ],
)
def test_emulator_catches_planted_faults(emulator_folder, wave_width, fault, report):
    text = f"""
        #include "shoal/scope/wave.h"
        #include "shoal/launch/arguments.h"
        using namespace shoal;
        SHOAL_KERNEL(32) faulty(const launch::Arguments args) {{
          const int t = block::thread();
          int& word = block::shared_memory<int>();
          int seen = 0;
          {fault}
        }}
    """
    with pytest.raises(RuntimeError, match=report):
        Emulator(emulator_folder, wave_width).launch(
            text, "faulty", (1, 2 * wave_width, 8), {"result0": np.zeros(4, "i4")}
        )
