"""Results that update an operand in place, scratch memory, and the lanes of one item."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType

import shoal
from shoal import kernels
from support.functions import assert_close, gradient
from support.meshes import make_mesh, place, run_without_gathering
from support.ops import (
    MATVEC,
    SMOOTH,
    instance_of,
    make_smooth,
    make_update,
    normal,
    smooth_in_jax,
    update_in_jax,
)

UPDATE = make_update()
UPDATE.define_derivatives(jvp="auto", backward="auto")


def to_update(count):
    counts = np.arange(count, dtype="int32")
    return counts % 7, *normal((count, 7), (count,), dtype="float64"), counts


def test_an_operand_that_is_still_in_use_keeps_its_value():
    def program(update, at, rows, x, counts):
        def step(carried, _):
            before, rows, counts = update(at, carried[0], x, carried[1])
            # The same array is updated, and read by the same call.
            again = update(counts % 7, rows, before, counts)
            return (again[1] + carried[0], again[2]), rows

        return jax.lax.scan(step, (rows, counts), length=3), rows

    operands, run = to_update(300), jax.jit(program, static_argnums=0)
    assert_close(run(UPDATE, *operands), run(jax.vmap(update_in_jax), *operands))


def test_a_donated_operand_is_not_copied():
    at, rows, x, counts = map(jnp.array, to_update(30_000))
    expected = jax.vmap(update_in_jax)(at, rows, x, counts)
    compiled = jax.jit(UPDATE, donate_argnums=1).lower(at, rows, x, counts).compile()
    address = rows.unsafe_buffer_pointer()
    found = compiled(at, rows, x, counts)
    assert_close(found, expected)
    assert found[1].unsafe_buffer_pointer() == address
    assert compiled.memory_analysis().temp_size_in_bytes < found[1].nbytes


def test_each_item_updates_its_own_copy_of_a_shared_operand():
    mesh, (at, rows, x, counts) = make_mesh(AxisType.Auto), to_update(300)
    operands = *place(mesh, [at], "x"), *place(mesh, [rows[0]]), *place(mesh, [x, counts], "x")
    expected = jax.vmap(update_in_jax, (0, None, 0, 0))(at, jnp.array(rows[0]), x, counts)
    assert_close(run_without_gathering(UPDATE, operands), expected)


def test_derivatives_of_an_update():
    at, rows, x, counts = to_update(30)

    def derivatives(update):
        def floats(rows, x):
            return update(at, rows, x, counts)[:2]

        return jax.jvp(floats, (rows, x), (rows**2, x**3)), gradient(floats, (rows, x))(rows, x)

    assert_close(derivatives(UPDATE), derivatives(jax.vmap(update_in_jax)))


def test_a_numpy_function_gets_the_operand_and_returns_the_result():
    op = shoal.Op("f", "(n),()->(n)", kernels.NumPy(lambda x, y: x + y[..., None]), in_place={0: 0})
    np.testing.assert_array_equal(op(np.zeros(2), np.arange(3.0)), [[0, 0], [1, 1], [2, 2]])


@pytest.mark.gpu
def test_a_raw_kernel_updates_in_place():
    source = (
        "__global__ void add(const float* x, float* y, long) { y[blockIdx.x] += x[blockIdx.x]; }"
    )
    kernel = kernels.Raw(source, block=1, items_per_block=1, pointers=True)
    a, b = normal((70,), (70,))
    np.testing.assert_array_equal(
        shoal.Op("add", "(),()->()", kernel, in_place={0: 0})(a, b), a + b
    )


@pytest.mark.parametrize(
    ("in_place", "kind", "message"),
    [
        ([0], TypeError, "in_place is a dict from an operand's position"),
        ({3: 0}, ValueError, "has operands 0 to 2, and in_place has 3"),
        ({0: 0}, ValueError, "result 0 updates operand 0, so the two must be written alike"),
        ({1: 0, 2: 0}, ValueError, "result 0 is in in_place twice"),
    ],
)
def test_bad_updates(in_place, kind, message):
    with pytest.raises(kind, match=message):
        shoal.Op("f", "int32(n),(n),(n)->(n)", MATVEC, in_place=in_place)


@pytest.mark.parametrize(
    ("lanes", "n", "dtype"),
    [
        (1, 33, "float64"),
        (4, 2, "float32"),
        (32, 2001, "float64"),
        (128, 3001, "bfloat16"),
        (1024, 20_000, "float32"),
    ],
)
def test_lanes_and_scratch(lanes, n, dtype):
    (x,) = normal((301, n))
    x = x.astype(dtype)
    x[7, -1] = np.nan
    found = make_smooth(lambda call: lanes, dtypes=[dtype])(x)
    for y, expected in zip(found, smooth_in_jax(x.astype("float64")), strict=True):
        tolerance = 4 * float(jnp.finfo(dtype).eps) * np.nanmax(abs(expected))
        np.testing.assert_allclose(y.astype("float64"), expected, 0, tolerance)


def test_items_of_one_wave_that_go_different_ways():
    source = """#include "shoal/lanes.h"
        void rounds(int count, int& y, int (&seen)[11]) {
          int total = 0;
          for (int round = 0; round < count; ++round) {
            shoal::lanes::for_each(11, [&](int i) { seen[10 - i] = total + i; });
            total = shoal::lanes::max(count, [&](int i) { return seen[i]; });
          }
          shoal::lanes::once([&] { y = total; });
        }"""
    op = shoal.Op("rounds", "int32()->int32()", kernels.Cpp(source, scratch="int32(11)", lanes=8))
    counts = np.arange(999, dtype="int32") * 7 % 12
    np.testing.assert_array_equal(op(counts), 10 * counts)


def test_automatic_derivatives_through_lanes_and_scratch():
    op, (x,) = make_smooth(), normal((5, 9), dtype="float64")
    op.define_derivatives(jvp="auto", backward="auto")
    for transform in jax.jacfwd, jax.jacrev:
        assert_close(*(jax.vmap(transform(f))(x) for f in (op, smooth_in_jax)))


def test_more_items_than_the_scratch_memory_serves():
    source = """
        void far(int i, int& y, int (&table)[4][2048], bool& flag, int) {
          for (int k = 0; k < 4; ++k) table[k][i * 7 % 2048] = i + k;
          flag = i % 2;
          y = table[i % 4][i * 7 % 2048] + flag;
        }"""
    kernel = kernels.Cpp(source, scratch="int32(4,2*k),bool()")
    op, i = shoal.Op("far", "int32()->int32()", kernel, attributes={"k": 1024}), np.arange(200_001)
    np.testing.assert_array_equal(op(i.astype("int32")), i + i % 4 + i % 2)
    for count in 10**6, 10**7:
        instance = kernel._specialise(instance_of(op, "cuda", (count,), dtype="int32"))
        assert 2**28 < instance.results[-1].item_bytes * count < 2**29 + count


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"scratch": ["(n)"]}, TypeError, "scratch must be a string"),
        ({"scratch": "n"}, ValueError, "the scratch 'n' is malformed"),
        ({"scratch": "text(n)"}, ValueError, "'text' is not one of the types"),
        ({"scratch": "(k)"}, ValueError, "dimension k, which is neither in the signature"),
        ({"scratch": "(n-5)"}, ValueError, "the size n-5 is -1 at n = 4"),
        ({"lanes": 48}, ValueError, "lanes must be a power of two from 1 to 1024, got 48"),
        ({"lanes": lambda call: call["n"] + 1}, ValueError, "smooth: lanes must be .* got 5"),
        ({"simd": 8}, TypeError, "simd is True or False"),
    ],
)
def test_bad_settings(options, kind, message):
    with pytest.raises(kind, match=message):
        shoal.Op("smooth", "(n)->(n-1),()", kernels.Cpp(SMOOTH, **options))(np.ones(4))


def test_lanes_that_would_all_do_the_same_work():
    with pytest.raises(ValueError, match=r'with lanes must include "shoal/lanes\.h"'):
        kernels.Cpp(MATVEC, lanes=32)
