"""An operation can be copied, exported, and run in another process or with no compiler."""

import copy
import pickle

import jax
import numpy as np
import pytest
from jax.experimental import serialize_executable

import shoal
from shoal import kernels
from support.functions import assert_close
from support.ops import (
    MATVEC,
    SCALE,
    instance_of,
    make_matvec,
    make_shipped_program,
    matvec_backward,
    matvec_in_numpy,
    normal,
)
from support.processes import run_python


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_has_the_kernels_and_the_rules(clone):
    op = shoal.Op("matvec", "(m,n),(n)->(m)", MATVEC, kernels.NumPy(matvec_in_numpy))
    bare = clone(op)
    op.define_derivatives(backward=matvec_backward)
    a, x = normal((5, 3, 4), (4,))
    assert_close(clone(op)(a, x), matvec_in_numpy(a, x), 1e-6)
    assert_close(jax.grad(lambda x: clone(op)(a, x).sum())(x), a.sum((0, 1)), 1e-6)
    with pytest.raises(NotImplementedError, match="has no derivative"):
        jax.grad(lambda x: bare(a, x).sum())(x)


def test_an_operation_that_is_its_own_rule():
    source = "void times(double x, double& y, double factor) { y = factor * x; }"
    op = shoal.Op("times", "()->()", source, attributes={"factor": 3.0})
    op.define_derivatives(jvp=op, backward=op, keep=[])
    assert jax.grad(pickle.loads(pickle.dumps(op)))(1.0) == 3


def test_a_pickle_carries_its_files(tmp_path):
    (tmp_path / "scale.h").write_text(SCALE)
    (tmp_path / "main.h").write_text('#include "scale.h"')
    sent = pickle.dumps(shoal.Op("scale", "(),()->()", tmp_path / "main.h"))
    for file in tmp_path.iterdir():
        file.unlink()
    assert pickle.loads(sent)(2.0, 3.0) == 8


def test_a_program_runs_in_a_process_that_never_declared_its_operations(tmp_path):
    program, reference, (bins, x) = make_shipped_program()
    (count,) = jax.export.symbolic_shape("count")
    shapes = jax.ShapeDtypeStruct((count,), "int32"), jax.ShapeDtypeStruct((count, 7), "float32")
    allowed = [jax.export.DisabledSafetyCheck.custom_call("shoal_op_v1")]
    exported = jax.export.export(program, disabled_checks=allowed)(*shapes)
    executable = serialize_executable.serialize(program.lower(bins, x).compile())
    stored = exported.serialize(), executable, (bins, x), jax.device_get(reference(bins, x))
    (tmp_path / "stored").write_bytes(pickle.dumps(stored))
    run_python(f"""
        import pathlib, pickle, jax, shoal
        from jax.experimental.serialize_executable import deserialize_and_load
        from support.functions import assert_close
        stored = pathlib.Path({str(tmp_path / "stored")!r}).read_bytes()
        exported, executable, operands, expected = pickle.loads(stored)
        assert_close(jax.export.deserialize(exported).call(*operands), expected, 1e-4)
        loaded = deserialize_and_load(*executable, execution_devices=jax.devices()[:1])
        assert_close(loaded(*operands), expected, 1e-4)
    """)


def test_a_recipe_from_a_later_release():
    call = jax.ffi.ffi_call("shoal_op_v1", jax.ShapeDtypeStruct((), "float32"))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"stored in format 2.*Install a later"):
        call(program=np.int64(0), attributes="", recipe='{"format": 2}').block_until_ready()


@pytest.mark.native
def test_a_warm_cache_needs_no_compiler(tmp_path):
    with jax.default_device(jax.devices("cpu")[0]):
        make_matvec()(*normal((3, 4), (4,))).block_until_ready()
    code = """
        import pytest
        from support.ops import make_matvec, matvec_in_numpy, normal
        a, x = normal((3, 4), (4,))
        assert abs(make_matvec()(a, x) - matvec_in_numpy(a, x)).max() < 1e-5
        with pytest.raises(FileNotFoundError, match="needs a compiler"):
            make_matvec()(*normal((37, 4), (4,)))
    """
    run_python(code, PATH=tmp_path, CXX="", JAX_PLATFORMS="cpu")


def test_local_arrays_may_exceed_a_threads_stack():
    source = """
        void large(double x, double& y) {
          volatile double table[1500][1500];
          for (int i = 0; i < 1500; ++i) table[i][i] = x + i;
          y = table[1499][1499];
        }"""
    op, x = shoal.Op("large", "()->()", source), np.arange(3.0)
    with jax.default_device(jax.devices("cpu")[0]):
        np.testing.assert_array_equal(op(x), x + 1499)
    with pytest.raises(RuntimeError, match="large has 18000000 bytes of local arrays"):
        op._primitive.kernels[0]._compile(instance_of(op, "cuda", (3,), dtype="float64"), "sm_90")
