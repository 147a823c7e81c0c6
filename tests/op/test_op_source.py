"""A user's files: compile errors, edits, odd paths, and the cache."""

import inspect
import re

import jax
import numpy as np
import pytest

import shoal
from shoal import kernels
from support.ops import OPEN_NAMESPACES, SCALE
from support.processes import run_python


def test_error_in_inline_source_names_this_file_and_line():
    source = """
        template <class T> void broken(T x, T& y) {
          y = misspelt;
        }
    """
    line = inspect.currentframe().f_lineno - 3
    with pytest.raises(RuntimeError) as caught:
        shoal.Op("broken", "()->()", source)(1.0)
    assert re.search(rf"{re.escape(__file__)}:{line}\b.*misspelt", str(caught.value))


def test_error_in_an_included_header_names_it(tmp_path):
    (tmp_path / "inner.h").write_text("\n\nconstexpr int kBad = misspelt;\n")
    (tmp_path / "outer.h").write_text('#include "inner.h"\nvoid f(auto x, auto& y) { y = x; }')
    op = shoal.Op("f", "()->()", tmp_path / "outer.h")
    place = rf"{re.escape(str(tmp_path))}/inner.h:3\b.*misspelt"
    with pytest.raises(RuntimeError, match=place):
        op(1.0)
    gpu_only = shoal.Op("f", "()->()", kernels.Cpp(tmp_path / "outer.h", platforms="cuda"))
    with pytest.raises(RuntimeError, match=place):
        shoal.check(gpu_only, 1.0, compile_for=["sm_90"])


def test_wrong_parameters_show_the_call():
    op = shoal.Op("scale", "(n),()->(n)", SCALE, attributes={"k": 1})
    call = "scale(const double (&)[2], const double&, double (&)[2], int32_t)"
    with pytest.raises(RuntimeError, match=re.escape(f"Shoal calls {call}")):
        op(jax.numpy.ones(2), 1.0)


def test_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.h"):
        shoal.Op("f", "()->()", tmp_path / "absent.h")


def test_redefining_runs_the_new_code():
    for factor in 2, 3:
        op = shoal.Op("f", "()->()", f"void f(double x, double& y) {{ y = {factor} * x; }}")
        assert jax.jit(op)(1.0) == factor


def test_editing_a_header_runs_the_new_code(tmp_path):
    """No shell and no compiler could take this folder's name as it is."""
    folder = tmp_path / 'a "b" $(touch c);\n#error d'
    for name in "near", "far":
        (folder / name).mkdir(parents=True)
    main, near, far = folder / "near/main.h", folder / "near/factor.h", folder / "far/factor.h"
    main.write_text(
        '#pragma once\n#include "factor.h"\n#include "main.h"\n'
        "namespace mine { void f(double x, double& y) { y = kFactor * x; } }"
    )
    far.write_text("constexpr int kFactor = 2;")
    kernel = kernels.Cpp(main, function="mine::f", include_dirs=[far.parent])
    op = shoal.Op("f", "()->()", kernel)
    op.define_derivatives(keep=[], jvp=op)
    assert jax.jvp(op, (1.0,), (1.0,)) == (2, 2)
    far.write_text("constexpr int kFactor = 3;")
    assert jax.jvp(op, (1.0,), (1.0,)) == (3, 3)
    near.write_text("constexpr int kFactor = 4;")
    assert jax.jit(lambda x: op(x))(1.0) == 4


@pytest.mark.native
def test_second_process_compiles_only_what_has_changed(tmp_path):
    header, log, compiler = tmp_path / "factor.h", tmp_path / "log", tmp_path / "compiler"
    compiler.write_text(f'#!/bin/sh\necho >> {log}\nexec c++ "$@"\n')
    compiler.chmod(0o700)
    code = f"""
        import shoal
        source = '#include <factor.h>\\nvoid f(float x, float& y) {{ y = kFactor * x; }}'
        kernel = shoal.kernels.Cpp(source, include_dirs=[{str(tmp_path)!r}])
        print(shoal.Op("f", "()->()", kernel)(1.0))
    """
    variables = {"CXX": compiler, "SHOAL_CACHE_DIR": tmp_path / "cache", "JAX_PLATFORMS": "cpu"}
    for factor, compilations in (2, 1), (2, 1), (3, 2):
        header.write_text(f"constexpr int kFactor = {factor};")
        assert float(run_python(code, **variables)) == factor
        assert len(log.read_text()) == compilations


def test_missing_compiler(monkeypatch):
    op = shoal.Op("uncompiled", "(),()->()", SCALE)
    with jax.default_device(jax.devices("cpu")[0]):
        monkeypatch.setenv("CXX", "absent-c++ -O1")
        with pytest.raises(FileNotFoundError, match=r"CXX names 'absent-c\+\+'.*Install GCC"):
            op(1.0, 1.0)
        monkeypatch.delenv("CXX")
        monkeypatch.setenv("PATH", "")
        with pytest.raises(FileNotFoundError, match=r"needs a compiler.*none was found"):
            op(1.0, 1.0)


def test_a_kernel_may_open_shoals_namespace():
    a, b = np.float32([1, -1, 0.25]), np.float32([2, 2, 1])
    op = shoal.Op("clamp_product", "(),()->()", OPEN_NAMESPACES)
    np.testing.assert_array_equal(op(a, b), [1, 0, 0.5])
