"""The tuning table, and what calls do with its verdicts."""

import itertools
import runpy
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shoal
from _shoal_jax_plugin import _native
from _shoal_jax_plugin._native import Dispatch
from support.functions import assert_close, kernels_in
from support.matrices import DTYPES, well_conditioned
from support.plans import OPERATIONS
from support.processes import ROOT

tuning_table = runpy.run_path(str(ROOT / "benchmarks/tuning_table.py"))

# On a GPU, a few matrices of these go as a batch does, and not as a lone one.
BATCHED_BY_JAX = "eigh", "eigvalsh", "svd", "svdvals"


@pytest.fixture
def lone_matrices_go_to(monkeypatch):
    def plant(dispatch):
        def measured(_platform, _operation, _dtype, _size, batch, _columns):
            return dispatch if batch == 1 else Dispatch.SHOAL

        monkeypatch.setattr(_native, "measured_dispatch", measured)
        jax.clear_caches()

    yield plant
    jax.clear_caches()


@pytest.mark.usefixtures("jaxs_defaults")
@pytest.mark.parametrize(
    ("dispatch", "direct"), [(Dispatch.JAX_NARROWLY, ("inv",)), (Dispatch.JAX, ())]
)
def test_a_shape_where_jax_wins_is_left_to_it(lone_matrices_go_to, dispatch, direct):
    lone_matrices_go_to(dispatch)
    lone, many = (well_conditioned((batch, 7, 7), "float64") for batch in (1, 20))
    assert kernels_in(shoal.linalg.inv, lone) == direct
    assert_close(shoal.linalg.inv(lone), np.linalg.inv(lone))
    with shoal.accelerated():
        assert kernels_in(jnp.linalg.inv, lone) == ()
        assert_close(jnp.linalg.inv(lone), np.linalg.inv(lone))
        assert kernels_in(jnp.linalg.inv, many) == ("inv",)


@pytest.mark.usefixtures("jaxs_defaults")
@pytest.mark.parametrize("function", [jnp.linalg.eigh, partial(jnp.linalg.qr, mode="r")])
def test_the_switch_adds_no_check_to_what_it_leaves_to_jax(lone_matrices_go_to, function):
    """A check of JAX's results, and a second try, would be a branch."""
    lone_matrices_go_to(Dispatch.JAX)
    with shoal.accelerated():
        traced = jax.jit(function).trace(well_conditioned((7, 7), "float32"))
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "@cusolver" in text
    assert "bitcast_convert" not in text  # of a scale
    assert "stablehlo.case" not in text


@pytest.mark.as_measured
def test_a_gpu_leaves_a_lone_tall_qr_to_jax():
    def dispatch(shape, batch):
        return _native.measured_dispatch("cuda", "qr", "float32", shape, batch, 1)

    assert dispatch((256, 32), 1) != Dispatch.SHOAL
    assert (
        dispatch((256, 32), 256) == dispatch((256, 4), 1) == dispatch((64, 32), 1) == Dispatch.SHOAL
    )


def test_complex_pivots_on_a_gpu_outrank_speed(lone_matrices_go_to):
    lone_matrices_go_to(Dispatch.JAX)
    for dtype, has_kernel in ("complex64", True), ("float32", False):
        traced = jax.jit(shoal.linalg.lu_factor).trace(jnp.eye(5, dtype=dtype))
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
        assert ("shoal_lu_factor_v1" in text) == has_kernel


@pytest.mark.native
def test_the_scripts_write_the_table_as_they_read_it(tmp_path):
    tuning_table["Table"]().write(tmp_path / "tuning.csv")
    assert (tmp_path / "tuning.csv").read_text() == tuning_table["PATH"].read_text()


@pytest.mark.native
@pytest.mark.as_measured
def test_the_library_reads_the_table_as_the_scripts_do():
    """On both sides of every step, and for every batch that a row stands for."""
    device = _native.Device("sm_90", 32, 132, 227 * 1024)
    next_batches = dict(itertools.pairwise([*_native.MEASURED_BATCHES, 10**6]))
    for row, by_size in tuning_table["Table"]().rows.items():
        problem = row.operation, row.dtype
        edges = {n + i for n in range(1, 256) if by_size[n - 1] != by_size[n] for i in (0, 1)}
        for n, batch in itertools.product(edges, (row.batch, next_batches[row.batch] - 1)):
            if n > _native.OPERATIONS[row.operation].largest_size:
                continue
            lanes, _, dispatch = by_size[n - 1]
            found = _native.measured_dispatch(row.platform, *problem, n, batch, row.columns)
            if row.platform == "cuda" and row.operation in BATCHED_BY_JAX and 1 < batch < 7:
                dispatch = _native.measured_dispatch(row.platform, *problem, n, 7, row.columns)
            assert found == dispatch
            if lanes >= 32 and n > _native.LARGEST_SMALL_SIZE:
                assert _native.plan_for_gpu(device, *problem, n, batch).threads == lanes


@pytest.mark.native
@pytest.mark.parametrize("wave_width", [32, 64])
def test_every_problem_has_a_plan(wave_width):
    device = _native.Device("any", wave_width, 80)
    for operation, dtype, batch in itertools.product(OPERATIONS, DTYPES, (1, 300, 10**6)):
        for n in range(1, _native.OPERATIONS[operation].largest_size + 1):
            plan = _native.plan_for_gpu(device, operation, dtype, n, batch)
            assert plan.threads in range(wave_width, 1025, wave_width)
            assert plan.shared_bytes <= device.shared_bytes


@pytest.mark.native
@pytest.mark.parametrize("shared_kib", [48, 64, 227])
def test_every_rectangle_has_a_plan(shared_kib):
    device = _native.Device("any", 64 if shared_kib == 64 else 32, 80, shared_kib * 1024)
    operations = "qr", "qr_triangle", "qr_reflectors", "apply_reflectors", "svd", "svdvals"
    sides = 1, 3, 32, 60, 128
    shapes = [shape for m in (*sides, 256) for n in sides for shape in ((m, n), (n, m))]
    for operation, dtype, shape, full in itertools.product(operations, DTYPES, shapes, (0, 1)):
        columns = 40 if operation == "apply_reflectors" else 1
        plan = _native.plan_for_gpu(device, operation, dtype, shape, 10**4, columns, {"full": full})
        assert plan.shared_bytes <= device.shared_bytes


@pytest.mark.native
@pytest.mark.parametrize("multiprocessors", [58, 108, 132])
@pytest.mark.parametrize(("operation", "n"), [("solve", 160), ("cholesky", 256), ("svd", 128)])
def test_blocks_that_loop_over_a_batch_fill_whole_devices(multiprocessors, operation, n):
    device = _native.Device("any", 32, multiprocessors, 227 * 1024)
    plan = _native.plan_for_gpu(device, operation, "complex128", n, 10**4)
    assert plan.blocks in range(multiprocessors, 10**4, multiprocessors)
