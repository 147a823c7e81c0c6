"""The GPU side of `shoal.Op`: in the emulator, through the vendors' compilers, and on a GPU."""

import re

import jax
import numpy as np
import pytest

import shoal
from _shoal_jax_plugin import _native
from emulator import Emulator
from shoal import kernels
from shoal._codegen import wrapper
from support.functions import assert_close
from support.ops import (
    MATVEC,
    SCALE,
    SMOOTH,
    instance_of,
    make_matvec,
    make_smooth,
    matvec_in_numpy,
    normal,
    smooth_in_jax,
)
from support.processes import ROOT, compile_cpp, run_python
from support.vendors import ROCM_VARIABLES, needs_vendors

LARGE = 2**20


@pytest.mark.native
@pytest.mark.parametrize(
    ("width", "core", "dtype", "is_shared", "loaders"),
    [
        (32, (1, 1), "float32", False, {"Packed"}),
        (64, (1, 2), "int8", False, {"Packed"}),
        (32, (3, 4), "float32", False, {"Staged", "Packed"}),
        (64, (5, 3), "float64", False, {"Staged"}),
        (32, (3, 3), "int16", False, {"Direct"}),
        (64, (2, 2), "float32", True, {"Direct", "Packed"}),
    ],
)
def test_loaders_in_the_emulator(emulator_folder, width, core, dtype, is_shared, loaders):
    op, count, shared = make_matvec(dtypes=[dtype]), 16 * width + 39, 1 if is_shared else None
    instance = instance_of(op, "cuda", (shared or LARGE, *core), (LARGE, core[1]), dtype=dtype)
    text, launch = op._primitive.kernels[0]._plan_for_gpu(instance)
    assert set(re.findall(r"(\w+)Loader<", text)) == loaders
    text = f"""#include "shoal/launch/arguments.h"
        {text.replace(wrapper.USERS_SOURCE, MATVEC)}
        extern "C" void run(shoal::launch::Arguments x) {{
          shoal_op_matvec(
            {{x.batch, {{(void*)x.operands[0], (void*)x.operands[1], x.results[0]}}}});
        }}"""
    a, x = (
        (3 * y).round().astype(dtype) for y in normal((shared or count, *core), (count, core[1]))
    )
    grid = -(-count // launch.items_per_grid), launch.block[0], 0
    arrays = {"operand0": a, "operand1": x, "result0": np.full((count, core[0]), -77, dtype)}
    after = Emulator(emulator_folder, width).launch(text, "run", grid, arrays, count)
    np.testing.assert_array_equal(after["result0"], matvec_in_numpy(a, x).astype(dtype))


@pytest.mark.native
@pytest.mark.parametrize(
    ("width", "lanes", "shape"), [(64, 8, (16, 30)), (32, 128, (3, 13_000))], ids=["group", "block"]
)
def test_lanes_in_the_emulator(emulator_folder, width, lanes, shape):
    """The first has its scratch in shared memory, and the second in a workspace."""
    op, (x,) = make_smooth(lanes), normal(shape)
    (kernel,) = op._primitive.kernels
    instance = kernel._specialise(instance_of(op, "cuda", x.shape))
    text, launch = kernel._plan_for_gpu(instance)
    arrays = {"operand0": x, "result0": 0 * x[:, 1:], "result1": 0 * x[:, 0]}
    pointers = "(void*)x.operands[0], x.results[0], x.results[1]"
    if size := kernel._workspace_bytes(instance):
        arrays["workspace"], pointers = (
            np.full(2 * size, 0xFF, np.uint8),
            f"{pointers}, x.workspace",
        )
    text = f"""#include "shoal/launch/arguments.h"
        {text.replace(wrapper.USERS_SOURCE, SMOOTH)}
        extern "C" void run(shoal::launch::Arguments x) {{
          shoal_op_smooth({{x.batch, {{}}}}, {pointers});
        }}"""
    grid = 2, launch.block[0], launch.shared_bytes
    after = Emulator(emulator_folder, width).launch(text, "run", grid, arrays, len(x))
    assert_close([after["result0"], after["result1"]], smooth_in_jax(x), 1e-6)


@pytest.mark.native
def test_newton_example_stays_in_registers(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    op = __import__("newton").newton
    (kernel,) = op._primitive.kernels
    text, _ = kernel._plan_for_gpu(instance_of(op, "cuda", (LARGE, 6, 6), (LARGE, 6)))
    log = _native.CUDA.compile_log(text, "sm_90", kernel._source.current().headers)
    assert "warning" not in log
    assert " 0 bytes stack frame" in log, log


@pytest.mark.native
@pytest.mark.parametrize(
    "architecture",
    ["sm_80", *(pytest.param(x, marks=needs_vendors) for x in ("gfx90a", "gfx1100"))],
)
@pytest.mark.parametrize("third", range(3))
@pytest.mark.rotates("architecture")
def test_kernels_compile(architecture, third):
    code = f"""
        import sys, jax, numpy as np, shoal
        sys.path += [{str(ROOT / "examples")!r}, {str(ROOT / "examples/scale")!r}]
        import newton, rms_norm, with_raw
        from shoal._op.checks import results, trial
        from support import ops
        from support.ops import OPEN_NAMESPACES, SCALE, make_automatic_op, make_prelude_op, normal
        jax.config.update("jax_enable_x64", True)
        cases = [
            (with_raw.scale, normal((5, 1), (7,))),
            (rms_norm.rms_norm, normal((5, 9), (9,))),
            (newton.newton, normal((5, 3, 3), (5, 3))),
            (shoal.Op("clamp_product", "(),()->()", OPEN_NAMESPACES), normal((5,), (5,))),
            (make_prelude_op("reals"), normal((5,))),
            (make_prelude_op("complexes"), normal((5,), dtype="complex64")),
            (make_prelude_op("factors"), normal((5, 4, 3))),
            (make_prelude_op("draws"), [jax.random.key(0), 0.0]),
            (make_automatic_op("kepler", tolerance=1e-6), normal((5,), (5,))),
        ]
        bins, histogram = np.zeros(999, "int32"), ops.make_histogram()
        histogram.define_derivatives(backward="auto")
        cases += [(histogram, (bins, 1.0)), (ops.make_smooth(8), normal((5, 30)))]
        cases += [(ops.make_smooth(256), normal((5, 9000), dtype="float64"))]
        for dtype in "float16", "bfloat16", "uint64", "complex128":
            op = shoal.Op("scale", "(),()->()", SCALE, dtypes=[dtype])
            cases.append((op, [np.ones(5, dtype)] * 2))
        for op, operands in cases[{third}::3]:
            results.compile_for({architecture!r}, trial.Trial.of(op, operands, {{}}, None, None))
    """
    run_python(code, **(ROCM_VARIABLES if "gfx" in architecture else {}), JAX_PLATFORMS="cpu")


@pytest.mark.native
def test_launch_through_a_recording_driver(tmp_path):
    compile_cpp(
        "-shared",
        "-fPIC",
        ROOT / "tests/support/fake_cuda_driver.cc",
        "-o",
        tmp_path / "libcuda.so.1",
    )
    code = """
        import pytest
        from _shoal_jax_plugin import _native

        def add(key, shared, workspace=0):
            code = _native.GpuCode({"sm_90": b""}, "f", [0], (3, 1, 1), (64, 1, 1), 100, shared)
            _native.add_program(key, "f", [4, 4], 1, False, code, workspace, [])

        small, large = 1, 2
        add(small, 99_000), add(large, 300_000)
        for count in 100, 101, 0:
            _native.dry_run_program(_native.CUDA, 1, small, count)
        # Its last array has room for five blocks.
        add(3, 0, workspace=800)
        _native.dry_run_program(_native.CUDA, 1, 3, 1000)
        with pytest.raises(RuntimeError, match="not compiled for sm_80"):
            _native.dry_run_program(_native.CUDA, 0, small, 1)
        with pytest.raises(RuntimeError, match=r"one CUDA launch.*block .64, 1, 1., with 99000"):
            _native.dry_run_program(_native.CUDA, 1, small, 10**12)
        with pytest.raises(RuntimeError, match="cannot give a block 300000 bytes"):
            _native.dry_run_program(_native.CUDA, 1, large, 1)
    """
    lines = run_python(code, LD_LIBRARY_PATH=tmp_path).splitlines()
    events = [line.split(" on ")[0] for line in lines]
    assert events == ["load", "launch 3", "launch 6", "load", "launch 5", "load"]


def lower_for_cuda(kernel):
    traced = jax.jit(shoal.Op("f", "(n)->(n)", kernel)).trace(*normal((2, 3)))
    return traced.lower(lowering_platforms=("cuda",))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"block": 0}, "block must be 1 to 3 integers from 1 to 1024, got 0"),
        ({"block": (64, 64)}, r"at most 1024 threads, got \(64, 64, 1\)"),
        ({"grid": lambda call: call["n"] / 2}, "grid must be .* got 1.5"),
        ({"items_per_block": 0}, "items_per_block must be an integer from 1"),
        ({"shared_bytes": -1}, "shared_bytes must be an integer from 0"),
    ],
)
def test_bad_launch_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        lower_for_cuda(kernels.Raw(SCALE, **{"block": 1, "items_per_block": 1, **settings}))


def test_empty_item():
    traced = jax.jit(make_matvec()).trace(*normal((3, 0), (0,)))
    with pytest.raises(ValueError, match="no empty arrays"):
        traced.lower(lowering_platforms=("cuda",))


def test_empty_scratch():
    kernel = kernels.Cpp("void copy(auto& x, auto& y, auto&) { y[0] = x[0]; }", scratch="(n-1)")
    traced = jax.jit(shoal.Op("copy", "(n)->(n)", kernel)).trace(*normal((3, 1)))
    with pytest.raises(ValueError, match="no empty arrays"):
        traced.lower(lowering_platforms=("cuda",))


@pytest.mark.gpu
def test_raw_kernel_with_a_grid_in_three_dimensions_and_much_shared_memory():
    source = """
        template <class T, int n>
        __global__ __launch_bounds__(32) void reverse(shoal::Batch<const T[n]> x,
                                                      shoal::Batch<T[n]> y) {
          extern __shared__ T memory[];
          T* far = memory + 15000;
          const int lane = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
          const int part = (blockIdx.z * gridDim.y + blockIdx.y) * 32;
          far[lane] = x[blockIdx.x][part + lane];
          __syncthreads();
          y[blockIdx.x][n - 32 - part + lane] = far[31 - lane];
        }
    """
    kernel = kernels.Raw(
        source,
        block=(4, 4, 2),
        grid=lambda call: (1, 2, call["n"] // 64),
        items_per_block=1,
        shared_bytes=61_000,
    )
    (x,) = normal((7, 192))
    np.testing.assert_array_equal(shoal.Op("reverse", "(n)->(n)", kernel)(x), x[:, ::-1])


@pytest.mark.gpu
def test_raw_kernel_with_plain_pointers():
    source = """
        extern "C" __global__ void add(const float* a, const float* __restrict__ b, float* c,
                                       size_t count) {
          for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += 64) {
            c[i] = a[i] + b[i];
          }
        }
    """
    kernel = kernels.Raw(source, block=32, grid=2, items_per_block=None, pointers=True)
    a, b = normal((300, 1), (5,))
    np.testing.assert_array_equal(shoal.Op("add", "(),()->()", kernel)(a, b), a + b)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"grid": (1, 70_000)}, r"shoal f: .*Launch.*The grid was \(1, 70000, 1\)"),
        ({"shared_bytes": 10**6}, "1000000 bytes of dynamic shared memory"),
    ],
)
def test_failed_launch(settings, message):
    kernel = kernels.Raw("__global__ void f(auto...) {}", block=1, items_per_block=1, **settings)
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        shoal.Op("f", "()->()", kernel)(1.0).block_until_ready()
    assert shoal.Op("scale", "(),()->()", SCALE)(2.0, 3.0) == 8


@pytest.mark.gpu
def test_calls_are_replayed_from_a_command_buffer(tmp_path):
    code = """
        import jax, numpy as np
        from support.ops import make_matvec
        matvec = make_matvec()
        chain = jax.jit(lambda a, x: matvec(a, matvec(a, x)))
        for factor in range(4):
            np.testing.assert_array_equal(chain(factor * np.eye(3), np.ones((50, 3))), factor**2)
    """
    run_python(code, XLA_FLAGS=f"--xla_gpu_graph_min_graph_size=1 --xla_dump_to={tmp_path}")
    dumps = [path.read_text() for path in tmp_path.glob("*lambda*thunk_sequence*")]
    assert any("kCommandBuffer" in text for text in dumps), dumps


@pytest.mark.gpu
def test_more_than_two_to_the_31_items():
    scale = shoal.Op("scale", "(),()->()", SCALE, dtypes=["int8"])
    last = jax.jit(lambda b: scale(jax.numpy.full(2**31 + 3, 2, "int8").at[-1].set(5), b)[-2:])
    np.testing.assert_array_equal(last(np.int8(2)), [6, 15])
