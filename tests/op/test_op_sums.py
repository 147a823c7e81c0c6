"""Results that are summed over the batch, and the gradients of shared operands."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import shoal
from shoal import kernels
from support.functions import assert_close, gradient
from support.meshes import both_axis_types, make_mesh, place, run_without_gathering
from support.ops import MATVEC, histogram_in_jax, make_histogram, make_matvec, normal

HISTOGRAM = make_histogram()
HISTOGRAM.define_derivatives(jvp="auto", backward="auto")
TOTAL = "template <class T> void total(T x, shoal::Sum<T> y) { y += x; }"


def samples(bins_shape, weights_shape):
    """Some bins are outside the histogram."""
    bins = np.random.default_rng(1).integers(-1, 10, bins_shape, np.int32)
    return bins, *normal(weights_shape, dtype="float64")


def temporary_bytes(function, *operands):
    return jax.jit(function).lower(*operands).compile().memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize("shapes", [((), ()), ((300_000,), (300_000,)), ((70, 1), (9,)), (0, (0,))])
def test_values(shapes):
    operands = samples(*shapes)
    assert_close(HISTOGRAM(*operands), histogram_in_jax(*operands), 1e-12)


def test_vmap_keeps_its_own_axes():
    def mapped(function):
        return jax.jit(jax.vmap(jax.vmap(function, (None, 1)), (0, None)))

    operands = samples((3, 400), (400, 5))
    assert_close(mapped(HISTOGRAM)(*operands), mapped(histogram_in_jax)(*operands), 1e-12)


def test_each_call_in_a_loop_starts_from_zero():
    def run(function, bins, weights):
        def step(weights, _):
            first, second = function(bins, weights), function(bins + 1, weights)
            return weights + first[2] / 999, first[0] - second[0]

        return jax.lax.scan(step, weights, length=3)

    operands, run = samples((400,), (400,)), jax.jit(run, static_argnums=0)
    assert_close(run(HISTOGRAM, *operands), run(histogram_in_jax, *operands), 1e-12)


@both_axis_types
def test_devices_add_their_own_terms(axis_type):
    mesh, operands = make_mesh(axis_type, (2, 2)), samples((4, 400), (4, 400))
    with jax.set_mesh(mesh):
        placed = place(mesh, operands, "y", "x")
        found = run_without_gathering(jax.vmap(HISTOGRAM), placed, ["all-reduce"])
    assert_close(found, jax.vmap(histogram_in_jax)(*operands), 1e-12)


def test_the_padding_of_a_short_shard_is_left_out():
    mesh, operands = make_mesh(AxisType.Auto), samples((401,), (401,))

    def uneven(*operands):
        return HISTOGRAM(*jax.lax.with_sharding_constraint(operands, NamedSharding(mesh, P("x"))))

    compiled = jax.jit(uneven).lower(*place(mesh, operands)).compile()
    assert "[101,1]" in compiled.as_text()
    assert_close(compiled(*place(mesh, operands)), histogram_in_jax(*operands), 1e-12)


def test_shard_map_has_a_sum_on_each_device():
    def local(bins, weights):
        return jax.lax.psum(HISTOGRAM(bins, weights)[0], "x")

    mesh, operands = make_mesh(AxisType.Auto), samples((1600,), (1600,))
    mapped = jax.shard_map(local, mesh=mesh, in_specs=P("x"), out_specs=P())
    expected = gradient(lambda *x: histogram_in_jax(*x)[0], operands)(*operands)
    assert_close(jax.jit(gradient(mapped, operands))(*place(mesh, operands, "x")), expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 4e-3)])
def test_a_long_sum_keeps_its_digits(dtype, tolerance):
    """Taken in order, these terms would be off by a percent in float32."""
    x = jnp.full(2**22, 0.1, dtype)
    found = shoal.Op("total", "()->()", TOTAL, dtypes=[dtype], sums=[0])(x)
    assert found.dtype == dtype
    assert float(found) == pytest.approx(float(x[0]) * 2**22, rel=tolerance)


@pytest.mark.parametrize(
    "x", [np.arange(999) - 2**40, np.arange(999) * (1 - 2j)], ids=["int", "complex"]
)
def test_other_types(x):
    assert shoal.Op("total", "()->()", TOTAL, dtypes=[x.dtype], sums=[0])(x) == x.sum()


def test_bits_repeat_on_a_cpu():
    operands = samples((300_000,), (300_000,))
    with jax.default_device(jax.devices("cpu")[0]):
        assert len({np.asarray(HISTOGRAM(*operands)[0]).tobytes() for _ in range(20)}) == 1


@pytest.mark.parametrize("shapes", [((400,), (400,)), ((70, 1), (9,))])
def test_automatic_derivatives(shapes):
    def derivatives(function, bins, weights):
        def floats(weights):
            return [x for x in function(bins, weights) if x.dtype != "int32"]

        return jax.jvp(floats, (weights,), (weights**2,)), gradient(floats, [weights])(weights)

    operands = samples(*shapes)
    assert_close(derivatives(HISTOGRAM, *operands), derivatives(histogram_in_jax, *operands))


@pytest.mark.parametrize("role", ["jvp", "backward"])
def test_rules_that_do_not_see_the_whole_batch(role):
    source = "void total(int, double x, shoal::Sum<double> y) { y += x; }"
    op = shoal.Op("total", "int32(),()->()", source, sums=[0])
    op.define_derivatives(**{role: lambda x: x}, keep=[])
    for transform in jax.jacfwd, jax.jacrev:
        found = transform(op, 1)(np.zeros((5, 1), np.int32), np.ones(3))
        np.testing.assert_array_equal(found, [5, 5, 5])


def test_a_rule_sums_a_shared_operands_gradient_in_little_memory():
    source = """
        template <class T, int m> void lookup(const T (&table)[m], int i, T& y) { y = table[i]; }
        template <class T, int m> void spread(const T (&)[m], int i, T y, shoal::Sum<T[m]> table) {
          table[i] += y;
        }"""
    op = shoal.Op("lookup", "(m),int32()->()", source)
    op.define_derivatives(backward=shoal.Op("spread", "(m),int32(),()->(m)", source, sums=[0]))
    (tables,), places = normal((2, 1, 5000)), np.arange(40_000, dtype="int32").reshape(2, -1) % 4999

    def in_jax(tables, places):
        return jax.vmap(jnp.take)(tables[:, 0], places)

    derivative = gradient(op, (tables, places))
    assert_close(
        derivative(tables, places), gradient(in_jax, (tables, places))(tables, places), 1e-5
    )
    assert temporary_bytes(derivative, tables, places) < 2**23


@both_axis_types
def test_an_automatic_rule_sums_too(axis_type):
    op, mesh = make_matvec(), make_mesh(axis_type)
    op.define_derivatives(backward="auto")
    a, x = normal((20, 8), (20_000, 8), dtype="float64")
    derivative = gradient(op, (a, x))
    with jax.set_mesh(mesh):
        placed = *place(mesh, [a]), *place(mesh, [x], "x")
        found = run_without_gathering(derivative, placed, ["all-reduce"])
        assert temporary_bytes(derivative, *placed) < a.nbytes * len(x) / 8
    assert_close(found, gradient(lambda a, x: x @ a.T, (a, x))(a, x))


def test_a_numpy_function_returns_the_whole_sum():
    kernel = kernels.NumPy(lambda x, y: (x * y, np.sum(x * y)))
    op, (x, y) = shoal.Op("dot", "(),()->(),()", kernel, sums=[1]), normal((3, 4, 5), (5,))
    assert_close(jax.vmap(op, (0, None))(x, y), (x * y, (x * y).sum((1, 2))), 1e-6)


def test_fuse_leaves_it_to_its_own_kernel():
    operands = samples((3, 400), (3, 400))
    found = jax.vmap(shoal.fuse(HISTOGRAM))(*operands)
    assert_close(found, jax.vmap(histogram_in_jax)(*operands), 1e-12)
    with pytest.raises(NotImplementedError, match="histogram, which has sums"):
        jax.vmap(shoal.fuse(HISTOGRAM, fallback=False))(*operands)


@pytest.mark.gpu
def test_a_raw_kernel():
    source = """
        __global__ void total(shoal::Batch<const float> x, shoal::Batch<shoal::Sum<float>> y) {
          const int item = blockIdx.x * 64 + threadIdx.x;
          if (item < x.size()) y[item] += x[item];
        }"""
    op = shoal.Op("total", "()->()", kernels.Raw(source, block=64, items_per_block=64), sums=[0])
    (x,) = normal((3, 999))
    assert_close(jax.vmap(op)(x), x.sum(1), 1e-5)


def test_a_store_in_place_of_an_addition_does_not_compile():
    with pytest.raises(RuntimeError, match=r"Shoal calls total\(.*shoal::Sum<double>\)"):
        shoal.Op("total", "()->()", TOTAL.replace("+=", "="), sums=[0])(1.0)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"sums": 0}, TypeError, "sums is a list of results' positions"),
        ({"sums": [1]}, ValueError, "has results 0 to 0, and sums has 1"),
        ({"sums": [0], "dtypes": ["int8"]}, ValueError, "at least 32 bits, got int8"),
    ],
)
def test_bad_declarations(options, kind, message):
    with pytest.raises(kind, match=message):
        make_matvec(**options)


def test_forms_that_cannot_sum():
    kernel = kernels.Raw(MATVEC, block=1, items_per_block=1, pointers=True)
    with pytest.raises(TypeError, match="has sums, so its kernels must be"):
        shoal.Op("matvec", "(m,n),(n)->(m)", kernel, sums=[0])
