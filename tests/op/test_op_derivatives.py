"""Each way to give a `shoal.Op` its derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import shoal
from support.functions import assert_close
from support.ops import make_matvec, matvec_backward, matvec_jvp, normal

SINE = """
    void sine(double x, double& y, double rate) { y = sin(rate * x); }
    void sine_forward(double x, double& y, double& slope, double rate) {
      y = sin(rate * x), slope = rate * cos(rate * x);
    }
    void times(double a, double b, double& c) { c = a * b; }
"""


def sine_op(name, signature, **attributes):
    return shoal.Op(name, signature, SINE, dtypes=["float64"], attributes=attributes)


def make_sine(*directions):
    sine = sine_op("sine", "()->()", rate=1.0)
    rules = dict.fromkeys(directions, sine_op("times", "(),()->()"))
    sine.define_derivatives(
        forward=sine_op("sine_forward", "()->(),()", rate=1.0), keep=[], **rules
    )
    return sine


def test_kernels_for_both_directions():
    sine, x = make_sine("jvp", "backward"), np.linspace(0, 1, 5)

    def function(x):
        return sine(x, rate=3.0)

    slopes = 3 * np.cos(3 * x)
    assert_close(jax.jvp(function, (x,), (x,)), (np.sin(3 * x), slopes * x))
    assert_close(jax.jit(jax.vmap(jax.grad(function)))(x), slopes)
    assert_close(jax.jit(jax.jacfwd(function))(x), np.diag(slopes))
    assert_close(jax.jacrev(jax.checkpoint(function))(x), np.diag(slopes))
    assert_close(jax.linearize(function, x)[1](x), slopes * x)


def test_only_the_residual_is_saved():
    _, pull_back = jax.vjp(make_sine("backward"), np.zeros(7))
    np.testing.assert_array_equal(jax.tree.leaves(pull_back), [np.ones(7)])


def test_gradient_through_a_loop():
    sine = make_sine("backward")

    def repeat(function, x):
        return jax.lax.scan(lambda x, _: (function(x), None), x, length=4)[0]

    assert_close(jax.grad(repeat, 1)(sine, 0.7), jax.grad(repeat, 1)(jnp.sin, 0.7))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("directions", ["jvp", "backward", "jvp backward"])
def test_rules_in_jax_give_every_mode_and_order(directions, dtype, jaxs_defaults):
    rules = {"jvp": matvec_jvp, "backward": matvec_backward}
    matvec = make_matvec(dtypes=[dtype])
    matvec.define_derivatives(**{name: rules[name] for name in directions.split()})
    operands = normal((2, 1, 3, 4), (3, 4), dtype=dtype)
    check_grads(jax.jit(lambda a, x: matvec(a, x) ** 2), operands, order=2)


def test_higher_orders_through_kernels_that_are_differentiable():
    times = sine_op("times", "(),()->()")
    times.define_derivatives(
        jvp=lambda a, b, da, db: times(da, b) + times(a, db),
        backward=lambda a, b, c_bar: (times(c_bar, b), times(c_bar, a)),
    )

    def cube(x):
        return times(x, times(x, x))

    for outer in jax.jacfwd, jax.jacrev:
        for inner in jax.jacfwd, jax.jacrev:
            assert outer(inner(cube))(2.0) == 12
    assert jax.grad(jax.jacfwd(jax.grad(cube)))(2.0) == 6


def test_integer_arrays_have_no_tangents():
    source = "void power(double x, int k, double& y, int& sign) { y = pow(x, k), sign = y < 0; }"
    power = shoal.Op("power", "(),int32()->(),int32()", source)
    power.define_derivatives(jvp=lambda x, k, dx: k.astype(x.dtype) * power(x, k - 1)[0] * dx)
    k = np.arange(1, 4, dtype="int32")
    assert jax.grad(lambda x: power(x, k)[0].sum())(2.0) == 1 + 4 + 12


def test_rule_that_sees_no_whole_batch():
    source = "void add(double x, int k, double& y) { y = x + k; }"
    add = shoal.Op("add", "(),int32()->()", source)
    add.define_derivatives(keep=[], jvp=lambda dx: dx)
    k = np.arange(3, dtype="int32")
    np.testing.assert_array_equal(jax.jacfwd(add)(2.0, k), np.ones(3))
    assert jax.grad(lambda x: add(x, k).sum())(2.0) == 3


def test_none_stands_for_zero():
    times = sine_op("times", "(),()->()")
    times.define_derivatives(backward=lambda a, b, c_bar: (c_bar * b, None))
    assert jax.grad(times, (0, 1))(2.0, 3.0) == (3, 0)


def test_missing_rules_are_named():
    with pytest.raises(NotImplementedError, match=r"Call sine\.define_derivatives with backward="):
        jax.grad(sine_op("sine", "()->()", rate=1.0))(1.0)
    for transform in (lambda f: f), jax.jit:
        with pytest.raises(
            NotImplementedError, match=r"sine has no rule for forward mode.*Add jvp="
        ):
            transform(jax.jacfwd(make_sine("backward")))(1.0)
        with pytest.raises(NotImplementedError, match=r"no rule for reverse mode.*Add backward="):
            transform(jax.grad(make_sine("jvp")))(1.0)
    with pytest.raises(NotImplementedError, match="sine_forward has no derivative"):
        jax.grad(jax.grad(make_sine("backward")))(1.0)


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda a, x, y_bar: a, "backward rule of matvec returned 1 arrays where it needs 2"),
        (lambda a, x, y_bar: (a, y_bar), r"float32\[3\] for one item of array 1.*float32\[4\]"),
        (lambda a, x, y_bar: (a.astype("complex64"), x), "returned complex64"),
    ],
)
def test_rule_that_returns_the_wrong_thing(backward, message):
    matvec = make_matvec()
    matvec.define_derivatives(backward=backward)
    with pytest.raises(TypeError, match=message):
        jax.eval_shape(jax.grad(lambda a, x: matvec(a, x).sum()), *normal((3, 4), (4,)))


def test_bad_definitions():
    matvec = make_matvec()
    with pytest.raises(TypeError, match="needs jvp, backward or both"):
        matvec.define_derivatives(forward=matvec)
    with pytest.raises(ValueError, match=r"operands 0 to 1, got keep=\[2\]"):
        matvec.define_derivatives(jvp=matvec_jvp, keep=[2])
    with pytest.raises(TypeError, match="must be an Op or a function, got 'void f"):
        matvec.define_derivatives(jvp="void f() {}")


def test_a_linear_operation_is_transposed_by_its_backward_rule():
    op = make_matvec()
    a, x, y = normal((5, 3, 4), (4,), (5, 3), dtype="float64")
    with pytest.raises(NotImplementedError, match=r"cannot transpose.*backward="):
        jax.linear_transpose(lambda x: op(a, x), x)(y)
    op.define_derivatives(backward=matvec_backward)
    assert_close(jax.linear_transpose(lambda x: op(a, x), x)(y), [np.einsum("bij,bi", a, y)])
    assert_close(jax.linear_transpose(lambda a: op(a, x), a)(y), [np.einsum("bi,j", y, x)])


@pytest.mark.usefixtures("jaxs_defaults")
def test_gradient_of_gmres():
    op = make_matvec()
    op.define_derivatives(jvp=matvec_jvp, backward=matvec_backward)
    a, b = normal((4, 4), (4,), dtype="float64")
    a += 4 * np.eye(4)

    def total(a, b):
        return jax.scipy.sparse.linalg.gmres(lambda x: op(a, x), b, tol=1e-12)[0].sum()

    expected = jax.grad(lambda a, b: jax.numpy.linalg.solve(a, b).sum(), (0, 1))(a, b)
    assert_close(jax.jit(jax.grad(total, (0, 1)))(a, b), expected)


def test_integer_results_need_no_rule():
    op = shoal.Op("floored", "()->int32()", "void floored(double x, int& y) { y = int(x); }")
    assert jax.grad(lambda x: x * op(x).astype(float))(3.5) == 3


def test_gradient_of_a_shared_table_has_no_copy_for_each_item():
    source = "template <int m> void lookup(const double (&t)[m], int i, double& y) { y = t[i]; }"
    op = shoal.Op("lookup", "(m),int32()->()", source)
    op.define_derivatives(jvp=lambda _t, i, dt: dt[i])
    table, places = np.zeros(10**5), np.arange(10**5, dtype="int32") // 2
    gradient = jax.jit(jax.grad(lambda t, i: op(t, i).sum())).lower(table, places).compile()
    assert gradient.memory_analysis().temp_size_in_bytes < 4 * table.nbytes
    np.testing.assert_array_equal(gradient(table, places), np.repeat([2, 0], 50_000))
