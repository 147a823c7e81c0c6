"""What the functions accept, what they refuse, and what they say."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest

from shoal import linalg
from support.functions import assert_close, every_function
from support.matrices import DTYPES, normal, well_conditioned

EYE = np.eye(3, dtype="float32")
PIVOTS = np.arange(3, dtype="int32")


def types_of(tree):
    return jax.tree.map(lambda x: (x.shape, x.dtype, x.weak_type), tree)


@pytest.mark.parametrize("dtype", [*DTYPES, "int8", "int32", "int64", "uint64", "bool"])
@pytest.mark.parametrize(
    "name",
    [
        "inv",
        "det",
        "slogdet",
        "lu_factor",
        "cholesky",
        "qr",
        "eigh",
        "eigvalsh",
        "svd",
        "svdvals",
        "eig",
        "eigvals",
    ],
)
def test_types_are_jaxs(name, dtype):
    a = np.eye(4, dtype=dtype)
    theirs = getattr(jax.scipy.linalg if name == "lu_factor" else jnp.linalg, name)
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        expected = jax.eval_shape(theirs, a)
    assert types_of(getattr(linalg, name)(a)) == types_of(expected)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("float32", "float64"),
        ("int32", "float32"),
        ("float64", "complex64"),
        ("float16", "float32"),
    ],
)
def test_mixed_types(left, right):
    a, b = 2 * np.eye(3, dtype=left), np.ones(3, right)
    with jax.numpy_dtype_promotion("standard"):
        x = linalg.solve(a, b)
        assert x.dtype == jnp.result_type(a, b)
    np.testing.assert_array_equal(x, 0.5)
    with pytest.raises(ValueError, match="strict"):
        linalg.solve(a, b)


def test_without_64_bit_types():
    with jax.enable_x64(False):
        x, info = linalg.solve(2 * np.eye(3), np.ones(3), return_info=True)
    assert (x.dtype, info.dtype) == (np.float32, np.int32)


def test_lists_as_in_jax():
    factors = linalg.lu_factor([[0.0, 2.0], [4.0, 0.0]])
    np.testing.assert_array_equal(linalg.lu_solve(factors, [2.0, 8.0]), [2, 1])
    with pytest.raises(TypeError, match=r"shoal\.linalg\.det needs arrays, got list"):
        linalg.det([[1.0]])


def test_b_is_a_vector_only_in_one_dimension():
    a, b = well_conditioned((3, 3, 3), "float64"), normal((3, 3), "float64")
    for each in b, b[0]:
        assert_close(linalg.solve(a, each), np.linalg.solve(a, each))
        assert_close(linalg.lu_solve(linalg.lu_factor(a), each), np.linalg.solve(a, each))


def test_slogdet_methods():
    a = normal((4, 4), "float64")
    for method in "lu", "qr":
        result = linalg.slogdet(a, method=method)
        assert_close((result.sign, result.logabsdet), np.linalg.slogdet(a))


@pytest.mark.usefixtures("jaxs_defaults")
def test_rare_options_of_the_decompositions():
    a = normal((2, 5, 5), "complex128")
    assert_close(linalg.qr(a[:, :3], "raw"), np.linalg.qr(a[:, :3], "raw"))
    u, s, vh = linalg.svd(a, hermitian=True)
    assert_close(s, jnp.linalg.svd(a, compute_uv=False, hermitian=True))
    assert_close(u * s[:, None] @ vh, (a + a.mT.conj()) / 2)
    assert_close(linalg.svd(a, compute_uv=False, subset_by_index=(0, 5)), np.linalg.svdvals(a))


@pytest.mark.usefixtures("jaxs_defaults")
@pytest.mark.parametrize("shape", [(2, 3, 0), (2, 0, 3), (0, 4, 3)], ids=str)
def test_decompositions_of_empty_rectangles(shape):
    a = np.ones(shape)
    for name, option in ("qr", "reduced"), ("qr", "complete"), ("svd", False), ("svd", True):
        assert_close(getattr(linalg, name)(a, option), getattr(jnp.linalg, name)(a, option))


@every_function
@pytest.mark.parametrize(("batch", "n", "columns"), [(0, 3, 2), (0, 200, 2), (2, 0, 2), (2, 3, 0)])
def test_empty_dimensions(function, batch, n, columns):
    sizes = {4: batch, 5: n, 6: columns}

    def resized(x):
        return tuple(sizes.get(size, size) for size in x.shape)

    sample = function.arguments((4,), 5, columns=6)
    found = function.call(*(np.zeros(resized(x), x.dtype) for x in sample))
    expected = jax.eval_shape(function.call, *sample)
    assert [x.shape for x in jax.tree.leaves(found)] == list(
        map(resized, jax.tree.leaves(expected))
    )


def test_empty_matrix_has_determinant_one():
    a = np.zeros((2, 0, 0))
    np.testing.assert_array_equal(linalg.det(a), [1, 1])
    np.testing.assert_array_equal(linalg.slogdet(a), [[1, 1], [0, 0]])
    assert jax.grad(lambda a: linalg.det(a).sum())(a).shape == a.shape


@pytest.mark.parametrize("n", [3, 35])
@pytest.mark.parametrize("columns", [0, 2])
def test_status_has_the_broadcast_shape(n, columns):
    a = np.array([np.eye(n), np.diag(np.arange(n) != 1)])
    _, info = linalg.solve(a, np.ones((4, 1, n, columns)), return_info=True)
    np.testing.assert_array_equal(info, np.array([[0, 2]] * 4, np.int32), strict=True)


@pytest.mark.parametrize("n", [3, 35])
@pytest.mark.parametrize("pivot", [-1, 2**32 + 1, 99])
def test_pivots_out_of_range(n, pivot):
    pivots = np.array([pivot, *range(1, n)], "int64")
    assert np.isnan(linalg.lu_solve((np.eye(n), pivots), np.ones(n))).all()


@pytest.mark.parametrize(
    ("call", "exception", "message"),
    [
        (
            lambda: linalg.inv(EYE.astype("float16")),
            TypeError,
            "inv needs one of float32.*got float16",
        ),
        (
            lambda: linalg.lu_factor(EYE.astype(jnp.bfloat16)),
            TypeError,
            "lu_factor needs.*got bfloat16",
        ),
        (lambda: linalg.det("matrix"), TypeError, "det needs arrays, got str"),
        (lambda: linalg.det(EYE[:2]), ValueError, r"det needs square.*got shape \(2, 3\)"),
        (lambda: linalg.slogdet(EYE[0]), ValueError, r"slogdet needs square.*got shape \(3,\)"),
        (lambda: linalg.slogdet(EYE, method="svd"), ValueError, "slogdet needs method.*got 'svd'"),
        (lambda: linalg.lu_factor(1.0), ValueError, r"lu_factor needs matrices.*got shape \(\)"),
        (
            lambda: linalg.solve(EYE, EYE[0, :2]),
            ValueError,
            r"solve needs b of shape \(3,\).*got \(2,\)",
        ),
        (lambda: linalg.solve(EYE, 1.0), ValueError, r"solve needs b.*got \(\)"),
        (lambda: linalg.solve(EYE, EYE[:2]), ValueError, r"solve needs b.*pass b\[..., None\]"),
        (
            lambda: linalg.solve(np.ones((2, 3, 3)), np.ones((4, 3, 1))),
            ValueError,
            r"solve needs batch dimensions that broadcast, got \(2,\) for a and \(4,\) for b",
        ),
        (lambda: linalg.lu_solve(EYE, EYE), TypeError, r"lu_solve needs the pair \(lu, pivots\)"),
        (lambda: linalg.lu_solve((EYE, PIVOTS), EYE, 3), ValueError, "lu_solve needs trans.*got 3"),
        (lambda: linalg.lu_solve((EYE, EYE[0]), EYE), TypeError, "lu_solve needs integer pivots"),
        (
            lambda: linalg.lu_solve((EYE, PIVOTS[:2]), EYE),
            ValueError,
            r"lu_solve needs pivots.*got \(2,\)",
        ),
        (lambda: linalg.solve(EYE, EYE, assume_a="sym"), ValueError, "solve needs assume_a.*'sym'"),
        (lambda: linalg.cholesky(EYE[:2]), ValueError, r"cholesky needs square.*\(2, 3\)"),
        (lambda: linalg.cho_factor(EYE.astype("float16")), TypeError, "cho_factor needs.*float16"),
        (
            lambda: linalg.cho_solve(EYE, EYE),
            TypeError,
            r"cho_solve needs the pair \(factor, lower",
        ),
        (
            lambda: linalg.cho_solve(jax.jit(linalg.cho_factor)(EYE), EYE),
            TypeError,
            "cho_solve needs lower to be a bool that is known",
        ),
        (
            lambda: linalg.solve_triangular(EYE, EYE, "H"),
            ValueError,
            "solve_triangular needs trans",
        ),
        (lambda: linalg.solve_triangular(EYE, EYE[:2]), ValueError, "solve_triangular needs b"),
        (lambda: linalg.eig(EYE[:2]), ValueError, r"eig needs square.*\(2, 3\)"),
        (lambda: linalg.schur(EYE, "quasi"), ValueError, "schur needs output.*got 'quasi'"),
        (lambda: linalg.logm(EYE.astype("float16")), TypeError, "logm needs.*float16"),
        (lambda: linalg.expm_frechet(EYE, EYE[0]), ValueError, "expm_frechet needs A and E of one"),
        (lambda: linalg.solve_sylvester(EYE, EYE, EYE[:2]), ValueError, "solve_sylvester needs"),
        (
            lambda: linalg.tridiagonal_solve(EYE[0, 1:], EYE[0], EYE[0, 1:], EYE),
            ValueError,
            r"tridiagonal_solve needs three diagonals of shape \(..., n\), got \(2,\)",
        ),
        (lambda: linalg.tridiagonal_solve(*EYE, EYE[:2]), ValueError, "tridiagonal_solve needs b"),
        (
            lambda: linalg.solve_banded((1, 2), EYE, EYE),
            ValueError,
            r"solve_banded needs ab of shape \(..., 4, n",
        ),
        (
            lambda: linalg.solve_banded((-1, 3), EYE, EYE),
            ValueError,
            "solve_banded needs l and u",
        ),
        (lambda: linalg.solve_banded(1, EYE, EYE), TypeError, r"solve_banded needs the pair"),
        (lambda: linalg.qr(EYE, "economic"), ValueError, "qr needs mode.*got 'economic'"),
        (lambda: linalg.qr(EYE[0]), ValueError, r"qr needs matrices.*got shape \(3,\)"),
        (lambda: linalg.eigh(EYE[:2]), ValueError, r"eigh needs square.*\(2, 3\)"),
        (lambda: linalg.eigvalsh(EYE, "X"), ValueError, "eigvalsh needs UPLO.*got 'X'"),
        (lambda: linalg.svd(EYE[:2], hermitian=True), ValueError, "svd needs square"),
        (lambda: linalg.svdvals(EYE.astype("float16")), TypeError, "svdvals needs.*float16"),
        (lambda: linalg.lstsq(EYE[:2], EYE), ValueError, r"lstsq needs b of shape \(2,\)"),
        (lambda: linalg.lstsq(EYE, EYE, EYE[0]), ValueError, "lstsq needs a scalar rcond"),
        (lambda: linalg.polar(EYE, "up"), ValueError, "polar needs side.*got 'up'"),
        (lambda: linalg.hermitian_function(EYE, EYE), TypeError, "hermitian_function needs a func"),
        (
            lambda: linalg.hermitian_function(jnp.sum, EYE),
            ValueError,
            r"hermitian_function needs an elementwise f, which made shape \(\)",
        ),
    ],
)
def test_bad_input(call, exception, message):
    with pytest.raises(exception, match=rf"shoal\.linalg\.{message}"):
        jax.eval_shape(call)


@pytest.mark.parametrize(
    ("operands", "results", "attributes", "message"),
    [
        ([EYE], [EYE], {}, "got 1 operands and 1 results where it needs 2 and 1"),
        ([EYE, EYE[:2]], [EYE], {"trans": 0}, r"got a buffer F32\[2,3\] where it needs F32\[3,3\]"),
        (
            [EYE, EYE],
            [EYE.astype("f8")],
            {"trans": 0},
            r"got a buffer F64\[3,3\] where it needs F32",
        ),
        ([EYE, EYE], [EYE], {"trans": 4}, 'needs an int32 attribute "trans" from 0 to 3'),
        (
            [np.eye(300)] * 2,
            [np.eye(300)],
            {"trans": 0},
            "needs real or complex square matrices of size 1 to",
        ),
    ],
)
def test_handler_checks_a_call_from_elsewhere(operands, results, attributes, message):
    call = jax.ffi.ffi_call(
        "shoal_solve_v1", [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in results]
    )
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"shoal solve: {message}"):
        jax.block_until_ready(
            call(*operands, **{key: np.int32(x) for key, x in attributes.items()})
        )
