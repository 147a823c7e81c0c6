"""Kernels that the user runs on the host: FFI handlers and NumPy functions."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import shoal
from shoal import kernels
from support.functions import assert_close
from support.meshes import assert_sharded, make_mesh, place, run_without_gathering
from support.ops import SCALE, matvec_in_numpy, normal
from support.processes import ROOT, compile_cpp


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("ffi") / "handlers.so"
    folders = "-I", shoal.include_dir(), "-isystem", jax.ffi.include_dir()
    source = ROOT / "tests/support/op_handlers.cc"
    compile_cpp("-shared", "-fPIC", "-fvisibility=hidden", *folders, source, "-o", path)
    return path


@pytest.fixture
def on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def make_shift(library):
    stages = {"instantiate": "cpu_instantiate", "execute": "cpu_shift"}
    on_gpus = [
        kernels.Ffi(
            library,
            {"instantiate": "gpu_instantiate", "execute": "gpu_tell"},
            platform=platform,
            state="gpu_state",
        )
        for platform in ("cuda", "rocm")
    ]
    kernel = kernels.Ffi(library, stages, state="cpu_state")
    return shoal.Op("shift", "(n)->(n)", kernel, *on_gpus, attributes={"offset": 0.0})


def test_handler_with_state(library, on_cpu):
    mesh, (x,) = make_mesh(AxisType.Auto), normal((8, 3))
    assert_close(make_shift(library)(x, offset=2.0), x + 2)
    shift = make_shift(library)
    found = run_without_gathering(lambda x: shift(x, offset=5.0), place(mesh, [x], "x"))
    assert_sharded(found, mesh, "x")
    assert_close(found, x + 5)


@pytest.mark.gpu
def test_handler_with_state_on_a_gpu(library):
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"the state holds 2\.5"):
        make_shift(library)(np.ones(3, "float32"), offset=2.5).block_until_ready()


def test_rebuilt_library_runs_the_new_code(library, tmp_path, on_cpu):
    path, x = tmp_path / "rebuilt.so", np.ones(1, "float32")
    shift = make_shift(path)
    for version in 2, 3:
        path.unlink(missing_ok=True)
        path.write_bytes(library.read_bytes().replace(b"s version 1", b"s version %d" % version))
        assert shift(x) == version


@pytest.mark.parametrize(("broadcasts", "elements"), [(False, 15), (True, 3)])
def test_handler_may_take_shared_operands(library, broadcasts, elements, on_cpu):
    kernel = kernels.Ffi(library, "cpu_count", broadcasts=broadcasts)
    found = shoal.Op("count", "(n),(n)->(n)", kernel)(*normal((5, 3), (3,)))
    np.testing.assert_array_equal(found, np.full((5, 3), elements))


def test_check_finds_what_a_handler_leaves_unwritten(library):
    op = shoal.Op("half", "(n)->(n)", kernels.Ffi(library, "cpu_write_half"))
    with pytest.raises(AssertionError, match=r"FAILED cpu written: result 0 .* in 4 of 8 places"):
        shoal.check(op, *normal((8,)))


def test_missing_library_or_symbol(library, tmp_path, on_cpu):
    (tmp_path / "text.so").write_text("not a library, though long enough for one " * 9)
    for path, message in [
        (tmp_path / "absent.so", r"absent\.so"),
        (tmp_path / "text.so", r"text\.so: invalid ELF header"),
        (library, "exports no absent. Define a handler with SHOAL_FFI_HANDLER"),
    ]:
        with pytest.raises((OSError, ValueError), match=message):
            shoal.Op("f", "()->()", kernels.Ffi(path, "absent"))(1.0)


def test_numpy_function_gets_one_call_with_shared_operands():
    seen = []

    def function(a, x, factor):
        seen.append((type(a), a.shape, x.shape, factor))
        return factor * matvec_in_numpy(a, x), a.sum((-1, -2))

    op = shoal.Op("f", "(m,n),(n)->(m),()", kernels.NumPy(function), attributes={"factor": 2})
    a, x = normal((3, 4), (5, 4))
    found = jax.jit(jax.vmap(op, (None, 0)))(a, x)
    assert_close(found, (2 * matvec_in_numpy(a, x), np.full(5, a.sum())), 1e-5)
    assert seen == [(np.ndarray, (1, 3, 4), (5, 4), 2)]


@pytest.mark.parametrize("dtype", ["float64", "complex128", "int64", "bool", "bfloat16"])
def test_numpy_function_keeps_every_bit(dtype):
    op = shoal.Op("same", "()->()", kernels.NumPy(lambda x: x), dtypes=[dtype])
    x = (np.array([np.pi, 0]) * (2**40 + 1j if dtype == "complex128" else 2**40)).astype(dtype)
    try:
        jax.config.update("jax_enable_x64", False)
        with jax.enable_x64(True):
            found = np.asarray(op(x))
    finally:
        jax.config.update("jax_enable_x64", True)
    assert found.tobytes() == x.tobytes()


def test_numpy_function_serves_only_where_there_is_no_kernel():
    fallback = kernels.NumPy(lambda a, b: a - b)
    assert shoal.Op("scale", "(),()->()", fallback, SCALE)(2.0, 3.0) == 8
    elsewhere = kernels.Cpp(SCALE, platforms="rocm" if jax.default_backend() == "cpu" else "cpu")
    assert shoal.Op("scale", "(),()->()", fallback, elsewhere)(2.0, 3.0) == -1


def test_numpy_function_on_each_shard():
    op = shoal.Op("total", "()->()", kernels.NumPy(lambda x: x + len(x)))
    per_shard = jax.shard_map(op, mesh=make_mesh(AxisType.Auto), in_specs=P("x"), out_specs=P("x"))
    np.testing.assert_array_equal(jax.jit(per_shard)(np.zeros(8)), np.full(8, 2))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: 1 // 0, "ZeroDivisionError"),
        (lambda x: (x, x), "returned 2 results, not 1"),
        (lambda x: x[:, :1], r"returned shape \(2, 1\) where it needs \(2, 3\)"),
        (lambda x: x[:1], r"returned shape \(1, 3\) where it needs \(2, 3\)"),
        (lambda x: x + 1j, "returned complex64 where it needs float32"),
        (lambda x: x.fill(0), "read-only"),
    ],
)
def test_exceptions_of_a_numpy_function_reach_the_caller(function, message):
    op = shoal.Op("f", "(n)->(n)", kernels.NumPy(function))
    with pytest.raises(Exception, match=message):
        jax.jit(op)(*normal((2, 3))).block_until_ready()
    assert shoal.Op("g", "()->()", kernels.NumPy(np.negative))(1.0) == -1
