"""With the switch on, JAX's own functions run on Shoal and give what they gave before."""

import re

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import shoal
from support.functions import assert_close, gradient, is_inexact, kernels_in
from support.jax_calls import CALLS, every_call
from support.matrices import embed, normal, positive_definite, well_conditioned

pytestmark = [
    pytest.mark.usefixtures("jaxs_defaults"),
    # JAX 0.10.2's positive definite solve warns of its own call of cho_solve.
    pytest.mark.filterwarnings("ignore:.*batched 1D solves:FutureWarning"),
]


def on_and_off(function, *arguments):
    with shoal.accelerated():
        found = jax.jit(function)(*arguments)
    expected = jax.jit(function)(*arguments)
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    assert jax.tree.map(jax.typeof, found) == jax.tree.map(jax.typeof, expected)
    return found, expected


@every_call
def test_reaches_the_kernels(case):
    arguments = case.arguments((20,), 5)
    with shoal.accelerated():
        assert kernels_in(case.call, *arguments) == case.kernels
        assert kernels_in(jax.vmap(case.call), *arguments) == case.kernels
    assert kernels_in(case.call, *arguments) == ()


@every_call
@pytest.mark.parametrize("n", [5, 128])
def test_lowers_for_gpus_that_are_elsewhere(case, n):
    with shoal.accelerated():
        traced = jax.jit(case.call).trace(*case.arguments((2,), n))
        for platform in "cuda", "rocm":
            text = traced.lower(lowering_platforms=(platform,)).as_text()
            assert all(f"@shoal_{name}_v1" in text for name in case.kernels)


@every_call
@pytest.mark.parametrize(("n", "dtype"), [(3, "float32"), (12, "float64"), (33, "float64")])
def test_same_results(case, n, dtype):
    found, expected = on_and_off(case.call, *case.arguments((2, 9), n, dtype))
    assert_close(found, expected, 300 * np.finfo(dtype).eps)


@every_call
def test_same_derivatives(case):
    # On a GPU, JAX has its own rule for complex pivots.
    has_pivots = "lu_factor" in case.kernels and jax.default_backend() == "gpu"
    arguments = case.arguments((3,), 5, "float64" if has_pivots else "complex128")

    def derivatives(*arguments):
        tangents = [
            normal(x.shape, x.dtype, 7) if is_inexact(x) else np.zeros(x.shape, jax.dtypes.float0)
            for x in arguments
        ]
        results, forward = jax.jvp(case.call, arguments, tuple(tangents))
        inexact = [x for x in jax.tree.leaves(forward) if is_inexact(x)]
        return results, inexact, gradient(case.call, arguments)(*arguments)

    assert_close(*on_and_off(derivatives, *arguments))


@pytest.mark.unoptimised
@pytest.mark.parametrize(
    ("case", "axis_type"),
    [
        pytest.param(case, axis_type, id=f"{case.name}-{axis_type.name}")
        for case in CALLS
        for axis_type in (AxisType.Auto, AxisType.Explicit)
        # JAX's own masking of this result cannot be traced on an explicit axis.
        if (case.name, axis_type) != ("lax_cholesky", AxisType.Explicit)
    ],
)
def test_sharded_batch(case, axis_type):
    mesh = jax.make_mesh((4,), ("x",), (axis_type,), devices=jax.devices("cpu"))
    arguments = case.arguments((8,), 5)
    expected = case.call(*arguments)
    with jax.set_mesh(mesh), shoal.accelerated():
        placed = jax.device_put(arguments, NamedSharding(mesh, P("x")))
        compiled = jax.jit(case.call).lower(*placed).compile()
    assert "shoal_" in compiled.as_text()
    assert not re.search("all-gather|all-reduce", compiled.as_text())
    assert_close(compiled(*placed), expected)


@pytest.mark.unoptimised
@every_call
def test_export_names_no_kernel(case):
    if case.operands == "G" and jax.default_backend() != "cpu":
        pytest.skip("JAX cannot export cuSOLVER's eig")
    arguments = case.arguments((3,), 5)
    with shoal.accelerated():
        exported = jax.export.export(jax.jit(case.call))(*arguments)
    assert "custom_call @shoal" not in exported.mlir_module()
    assert_close(exported.call(*arguments), case.call(*arguments))


def test_export_with_symbolic_sizes():
    a = well_conditioned((3, 5, 5), "float64")
    for shape in "b, 5, 5", "3, n, n":
        argument = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), a.dtype)
        with shoal.accelerated():
            exported = jax.export.export(jax.jit(jnp.linalg.inv))(argument)
        assert_close(exported.call(a), np.linalg.inv(a))


@every_call
@pytest.mark.timeout(120)
@pytest.mark.parametrize("bad", [[[1, 1], [1, 1]], [[np.nan, 1], [1, 2]]], ids=["singular", "nan"])
def test_same_failures(case, bad):
    if case.operands == "G" and np.isnan(bad).any() and jax.default_backend() != "cpu":
        pytest.skip("cuSOLVER's eig fails the whole call on a NaN")
    arguments = case.arguments((3,), 5)
    matrix = embed(bad, 5, "float64", 1)[0]
    if case.operands == "123B":
        for diagonal, k in zip(arguments, (-1, 0, 1), strict=False):
            diagonal[1] = np.diag(np.roll(matrix, -k, axis=1))
    else:
        arguments[0][1] = matrix
    found, expected = map(jax.tree.leaves, on_and_off(case.call, *arguments))
    assert_close([x[::2] for x in found], [x[::2] for x in expected])
    failed = [not all(np.isfinite(x[1]).all() for x in each) for each in (found, expected)]
    # JAX's iterations can lose a NaN.
    iterates = case.kernels[0].startswith(("eig", "svd"))
    assert failed[0] == (np.isnan(bad).any() if iterates else failed[1])


@pytest.mark.parametrize(
    "call",
    [jnp.linalg.cholesky, jax.lax.linalg.cholesky, jax.scipy.linalg.cholesky],
    ids=lambda call: call.__module__,
)
def test_same_factor_of_an_indefinite_matrix(call):
    np.testing.assert_array_equal(*on_and_off(call, embed([[1, 2], [2, 1]], 5, "float32")))


_A = well_conditioned((4, 4), "float32")
_UNUSUAL_CALLS = {
    "raw qr": lambda: jnp.linalg.qr(_A[:, :3], "raw"),
    "complete qr": lambda: jax.scipy.linalg.qr(_A[:, :2]),
    "pivoted qr": lambda: jax.scipy.linalg.qr(_A, pivoting=True),
    "one triangle": lambda: jnp.linalg.eigvalsh(_A, "U", symmetrize_input=False),
    "hermitian svd": lambda: jnp.linalg.svd(_A + _A.T, compute_uv=False, hermitian=True),
    "rank": lambda: jnp.linalg.matrix_rank(np.ones((3, 5, 4), "float32")),
    "integers": lambda: jnp.linalg.solve(np.eye(4, dtype="int32")[::-1], np.arange(4)),
    "mixed types": lambda: jnp.linalg.solve(_A, normal((4, 2), "complex64")),
    "weak types": lambda: jnp.linalg.inv(jnp.full((1, 1), 2.0)),
    "one weak type": lambda: jnp.linalg.solve(_A, jnp.full(4, 2.0)),
    "empty batch": lambda: jnp.linalg.inv(jnp.ones((0, 4, 4))),
    "no right-hand sides": lambda: jnp.linalg.solve(_A, jnp.ones((4, 0))),
    "broadcast": lambda: jnp.linalg.solve(np.stack([_A, 2 * _A]), jnp.ones((3, 1, 4, 2))),
    "rectangular": lambda: jax.scipy.linalg.lu(_A[:3]),
    "tall": lambda: jax.lax.linalg.lu(_A[:, :2]),
    "longer permutation": lambda: jax.lax.linalg.lu_pivots_to_permutation(np.int32([3, 2]), 5),
    "tensorsolve": lambda: jnp.linalg.tensorsolve(_A.reshape(2, 2, 4), jnp.ones((2, 2))),
    "expm": lambda: jax.scipy.linalg.expm(_A),
    "qr method": lambda: jnp.linalg.slogdet(_A, method="qr"),
    "vector": lambda: jax.scipy.linalg.solve(
        positive_definite((4, 4), "float32"), _A[0], assume_a="pos"
    ),
    "hessian": lambda: jax.hessian(lambda a: jnp.linalg.slogdet(a)[1])(_A),
}


@pytest.mark.parametrize("shape", [(7, 3), (3, 7)], ids=str)
@pytest.mark.parametrize(
    "call",
    [
        jnp.linalg.pinv,
        lambda a: jnp.linalg.lstsq(a, jnp.ones(len(a)))[::2],
        lambda a: jax.scipy.linalg.polar(a, "right" if len(a) > 3 else "left"),
        lambda a: jax.scipy.linalg.polar(a, method="svd"),
    ],
    ids=["pinv", "lstsq", "polar", "polar by svd"],
)
def test_built_on_the_svd(call, shape):
    a = normal((9, *shape), "complex128")
    with shoal.accelerated():
        assert kernels_in(jax.vmap(call), a) == ("svd",)
    assert_close(*on_and_off(jax.vmap(call), a))


@pytest.mark.parametrize("shape", [(4, 3), (3, 4)], ids=str)
def test_least_squares_with_numpys_residuals(shape):
    a, b = normal(shape, "float64"), normal(shape[:1], "float64")
    with shoal.accelerated():
        found = jnp.linalg.lstsq(a, b, 0.01, numpy_resid=True)
    assert_close(found, np.linalg.lstsq(a, b, 0.01))


def test_columns_split_on_an_explicit_axis_are_left_to_jax():
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Explicit,), devices=jax.devices("cpu"))
    with jax.set_mesh(mesh), shoal.accelerated():
        b = jax.device_put(_A, P(None, "x"))
        assert_close(jnp.linalg.lstsq(_A, b)[0], np.eye(4), 1e-5)


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("transpose", [False, True])
def test_reflectors_on_either_side(left, transpose):
    def apply(a, c):
        packed_t, taus = jnp.linalg.qr(a, "raw")
        return jax.lax.linalg.ormqr(packed_t.mT, taus, c, left=left, transpose=transpose)

    arguments = (
        normal((2, 5, 3), "complex128"),
        normal((2, 5, 4) if left else (2, 4, 5), "complex128"),
    )
    with shoal.accelerated():
        assert set(kernels_in(apply, *arguments)) == {"qr_reflectors", "apply_reflectors"}
    assert_close(*on_and_off(apply, *arguments))


@pytest.mark.parametrize("name", _UNUSUAL_CALLS)
def test_unusual_call(name):
    assert_close(*on_and_off(_UNUSUAL_CALLS[name]), 1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda: jnp.linalg.inv(jnp.ones((2, 3))),
        lambda: jnp.linalg.solve(_A, jnp.ones(3)),
        lambda: jnp.linalg.solve(jnp.ones((2, 4, 4)), jnp.ones((3, 4, 1))),
        lambda: jnp.linalg.solve(_A, jnp.float32(1)),
        lambda: jnp.linalg.inv(_A[0]),
        lambda: jnp.linalg.lstsq(_A, jnp.ones(3)),
        lambda: jnp.linalg.lstsq(_A[None], _A[None]),
        lambda: jax.scipy.linalg.lu_solve((_A, np.int32([0, 1, 2, 3]), 0), _A),
        lambda: jax.scipy.linalg.lu_solve((np.stack([_A, _A]), np.zeros((3, 4), "int32")), _A[0]),
        lambda: jnp.linalg.det([[1.0]]),
        lambda: jnp.linalg.qr(_A, "other"),
        lambda: jnp.linalg.eigh(_A[:2]),
        lambda: jax.scipy.linalg.polar(_A, "other"),
        lambda: jnp.linalg.slogdet(_A, method="other"),
        lambda: jax.scipy.linalg.solve_triangular(_A, _A, trans="X"),
        lambda: jax.scipy.linalg.solve(_A, _A, assume_a="other"),
    ],
)
def test_same_errors(call):
    with pytest.raises((TypeError, ValueError)) as expected:
        call()
    with shoal.accelerated(), pytest.raises(expected.type) as found:
        call()
    assert str(found.value) == str(expected.value)


def test_half_precision_is_left_to_jax():
    with shoal.accelerated():
        calls = shoal.explain(jax.scipy.linalg.solve_triangular, *[_A.astype("float16")] * 2)
    assert [call.reason for call in calls] == ["there is no kernel for this type"]


@pytest.mark.parametrize("method", ["cholesky", "eigh", "svd"])
def test_normal_draws_change_only_by_the_signs_of_their_factor(method):
    covariance = positive_definite((4, 4), "float64")
    key = jax.random.key(0)
    draws = on_and_off(
        lambda c: jax.random.multivariate_normal(key, jnp.zeros(4), c, (9,), method=method),
        covariance,
    )
    found, expected = (np.linalg.lstsq(jax.random.normal(key, (9, 4)), x)[0] for x in draws)
    signs = 1 if method == "cholesky" else np.sign(found[:, :1] * expected[:, :1])
    assert_close(found * signs, expected)
