"""Instruction sets and threads."""

import re
import subprocess
import sys

import pytest

from _shoal_jax_plugin import _native
from support.processes import run_python


@pytest.mark.native
@pytest.mark.parametrize("isa", _native.supported_isas()[:-1])
def test_instruction_sets_below_the_best(isa):
    code = f"""
        import sys, pytest
        from _shoal_jax_plugin import _native
        assert _native.active_isa() == {isa!r}
        files = ["test_accuracy.py", "test_hard_lu.py", "test_hard_cholesky.py"]
        files += ["test_orthogonal.py", "test_hard_orthogonal.py"]
        some = "not native and not (every_size and not (2- or 3- or 4-))"
        sys.exit(pytest.main([*files, "-qq", "-p", "no:cacheprovider", "-k", some]))
    """
    run_python(code, SHOAL_CPU_ISA=isa, JAX_PLATFORMS="cpu")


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
def test_library_exports_no_symbol_of_its_own_or_xlas():
    command = ["nm", "--dynamic", "--defined-only", "--demangle", _native.__file__]
    symbols = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "PyInit__native" in symbols
    assert not re.search(r" (shoal|xla)::", symbols)
