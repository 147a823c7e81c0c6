"""Instruction sets, threads, and the kernels that only a CPU has."""

import subprocess
import sys

import jax
import numpy as np
import pytest

from _shoal_jax_plugin import _native
from shoal import linalg
from support import orthogonal
from support.backends import DefaultDevice, OneAtATime
from support.matrices import DTYPES, assorted_positive, nan_outside, normal
from support.processes import run_python


@pytest.mark.native
@pytest.mark.parametrize("isa", _native.supported_isas()[:-1])
def test_the_environment_limits_the_instruction_set(isa):
    code = f"""
        from _shoal_jax_plugin import _native
        assert _native.active_isa() == {isa!r}
    """
    run_python(code, SHOAL_CPU_ISA=isa, JAX_PLATFORMS="cpu")


@pytest.mark.native
@pytest.mark.skipif(_native.active_isa() == "baseline", reason="needs AVX2")
def test_another_instruction_set_reaches_a_compiled_program():
    """x86's baseline has no fused multiply-add, so it rounds differently."""
    a, best = (
        jax.device_put(normal((99, 7, 7), "float32"), jax.devices("cpu")[0]),
        _native.active_isa(),
    )
    fused = np.asarray(linalg.inv(a))
    _native.use_isa("baseline")
    try:
        assert not np.array_equal(linalg.inv(a), fused)
    finally:
        _native.use_isa(best)


@pytest.mark.every_isa
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [33, 47, 48])
def test_lone_right_hand_side_gets_the_bits_of_many(n, dtype):
    a, b = normal((2, n, n), dtype), normal((2, n, 2), dtype)
    positive = assorted_positive(2, n, dtype)
    # The triangle that is not used passes through lanes that are not read.
    lower = nan_outside(positive, upper=False)

    @jax.jit
    def solve_every_way(a, positive, lower, b):
        found = [linalg.solve(a, b), linalg.solve(positive, b, assume_a="pos")]
        found += [linalg.lu_solve(linalg.lu_factor(a), b, trans) for trans in range(3)]
        for is_lower, triangle in [(True, lower), (False, lower.mT)]:
            found += [linalg.solve_triangular(triangle, b, trans, is_lower) for trans in range(3)]
            found.append(linalg.cho_solve((triangle, is_lower), b))
        return jax.numpy.stack(found)

    with jax.default_device(jax.devices("cpu")[0]):
        alone, together = (solve_every_way(a, positive, lower, x) for x in (b[..., :1], b))
    assert not np.isnan(together).any()
    np.testing.assert_array_equal(alone, together[..., :1])


@pytest.fixture
def on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield DefaultDevice()


@pytest.mark.every_isa
@pytest.mark.rotates("dtype", keep=2)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(7, 7), (16, 16), (49, 49), (9, 20), (256, 17)], ids=str)
def test_decompositions_of_a_lone_matrix(on_cpu, shape, dtype):
    """From size 7, its adjacent entries share a vector."""
    lone, variant = OneAtATime(on_cpu), DTYPES.index(dtype) + shape[1]
    orthogonal.check_factorizations(lone, orthogonal.families(shape, dtype), variant)
    orthogonal.check_qr_variants(lone, shape, dtype, 2, [1, 2, 37, 400][variant % 4])
    if shape[0] == shape[1]:
        orthogonal.check_eigh(lone, orthogonal.crowded_spectra(shape[0], dtype), variant % 3)


@pytest.mark.every_isa
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_few_matrices_leave_nothing_to_the_next(on_cpu, dtype):
    """They share scratch, whose padding goes through the arithmetic too."""

    def decompose(a, b):
        reflected = on_cpu.apply_reflectors(*on_cpu.qr_reflectors(a), b)
        return [*on_cpu.qr(a), *on_cpu.eigh(a), *on_cpu.svd(a), reflected]

    a, b = normal((5, 35, 35), dtype), normal((5, 35, 3), dtype)
    expected = decompose(a, b)
    a[0, 3, 4], b[1, 0, 0], b[3] = np.nan, np.inf, np.finfo(dtype).max
    found = decompose(a, b)
    for x, y in zip(found, expected, strict=True):
        assert x[2::2].tobytes() == y[2::2].tobytes()
        assert np.isnan(x[0]).any()
    assert found[-1][1, :, 1:].tobytes() == expected[-1][1, :, 1:].tobytes()


def test_unknown_instruction_set():
    code = """
        import jax, numpy, pytest, shoal
        with pytest.raises(jax.errors.JaxRuntimeError, match='SHOAL_CPU_ISA is "mmx"; it must be'):
            shoal.linalg.det(numpy.eye(2)).block_until_ready()
    """
    run_python(code, SHOAL_CPU_ISA="mmx", JAX_PLATFORMS="cpu")


def test_independent_calls_do_not_starve_the_pool():
    code = """
        import os
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        import jax, numpy as np, shoal
        from support.matrices import well_conditioned
        a = well_conditioned((2000, 16, 16), "float32")
        invert_all = jax.jit(lambda matrices: [shoal.linalg.inv(x) for x in matrices])
        for _ in range(10):
            inverses = invert_all([a * (i + 1) for i in range(12)])
        for i, inverse in enumerate(inverses):
            np.testing.assert_allclose(inverse * (i + 1), np.linalg.inv(a), atol=1e-4)
    """
    run_python(code, JAX_PLATFORMS="cpu")


def test_exits_without_warning_of_leaks():
    code = "import numpy, shoal; shoal.linalg.det(numpy.eye(2)).block_until_ready()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert b"leak" not in done.stderr


def test_import_starts_no_backend():
    code = """
        import jax, shoal
        jax.config.update("jax_num_cpu_devices", 3)
        assert len(jax.devices("cpu")) == 3
    """
    run_python(code)


@pytest.mark.native
def test_module_exports_only_its_entry_point():
    command = ["nm", "--dynamic", "--defined-only", _native.__file__]
    symbols = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert [line.split()[-1] for line in symbols.splitlines()] == ["PyInit__native"]
