"""Derivatives, against differences of SciPy's results."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shoal
from shoal import linalg
from shoal.linalg import _hermitian_tangent
from support.derivatives import central_difference, check_first_order, pulled_back, real_and_complex
from support.functions import (
    assert_close,
    both_routes,
    every_function,
    every_solver,
    gradient,
    is_inexact,
    kernels_in,
    without_kernels,
)
from support.matrices import normal, positive_definite, well_conditioned


def differentiable_part(call, arguments):
    """`call` without its integer arguments and results, and the remaining arguments."""

    def restricted(*values):
        given = iter(values)
        results = call(*(next(given) if is_inexact(x) else x for x in arguments))
        return [x for x in jax.tree.leaves(results) if is_inexact(x)]

    return restricted, tuple(filter(is_inexact, arguments))


def check_function(function, arguments):
    function = function.for_any_tangent()
    call, primals = differentiable_part(function.call, arguments)
    check_first_order(call, differentiable_part(function.expected, arguments)[0], primals)


@every_function
@real_and_complex
@pytest.mark.parametrize(
    "n", [pytest.param(n, marks=() if n == 3 else pytest.mark.unoptimised) for n in (1, 3, 10, 33)]
)
def test_forward_and_reverse(function, n, dtype):
    check_function(function, function.arguments((3,), n, dtype))


@pytest.mark.unoptimised
@every_solver
@both_routes
@pytest.mark.parametrize(("matrices", "sides"), [((), (3,)), ((2, 1), (1, 3))], ids=str)
def test_broadcast_operands(function, n, matrices, sides):
    b = function.arguments(sides, n, columns=1)[-1]
    check_function(function, [*function.arguments(matrices, n)[:-1], b])


@pytest.mark.unoptimised
@every_function
@pytest.mark.parametrize("n", [2, 3, 33, 5])
@pytest.mark.rotates("n", keep=2)
def test_second_order(function, n):
    dtype = "complex128" if n in (3, 5) else "float64"
    function = function.for_any_tangent()
    call, primals = differentiable_part(function.call, function.arguments((2,), n, dtype))
    pull_back = pulled_back(call, primals)
    check_first_order(pull_back, pull_back, primals)


@both_routes
def test_jacobians_in_b_alone(n):
    a, b = well_conditioned((n, n), "float64"), normal((n,), "float64")
    for jacobian in jax.jacfwd, jax.jacrev:
        assert_close(jacobian(linalg.solve, 1)(a, b), np.linalg.inv(a))
    (pulled,) = jax.linear_transpose(lambda b: linalg.solve(a, b), b)(b)
    assert_close(pulled, np.linalg.solve(a.T, b))


@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_of_one_triangle(upper):
    call = jax.jit(lambda a: [linalg.cholesky(a, upper=upper, symmetrize_input=False)])
    check_first_order(call, call, (positive_definite((2, 5, 5), "complex128"),))


@pytest.mark.parametrize("trans", ["N", "T"])
def test_unit_triangle(trans):
    call = jax.jit(lambda a, b: [linalg.solve_triangular(a, b, trans, unit_diagonal=True)])
    check_first_order(call, call, (normal((2, 5, 5), "complex128"), normal((5,), "complex128")))


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (40, 2), (2, 257)], ids=str)
def test_rectangular_factors(shape):
    factors = jax.jit(lambda a: [linalg.lu_factor(a)[0]])
    check_first_order(factors, factors, (normal((2, *shape), "complex128"),))


@pytest.mark.parametrize("assume_a", ["gen", "pos"])
def test_large_matrix_is_factored_once(assume_a):
    a, b = positive_definite((3, 40, 40), "float64"), normal((3, 40, 1), "float64")
    derivative = gradient(partial(linalg.solve, assume_a=assume_a), [a, b])
    factor, solve = ("lu_factor", "lu_solve") if assume_a == "gen" else ("cholesky", "cho_solve")
    assert kernels_in(derivative, a, b).count(factor) == 1
    assert set(kernels_in(derivative, a, b)) == {factor, solve}


@pytest.mark.parametrize("n", [4, 12, 34, without_kernels])
def test_gradient_of_det_wherever_the_zero_pivot_falls(n):
    places = [0, 1, n // 2, n - 1]
    a = np.array([np.diag(np.roll([0, 2, 3, 5, *[1] * (n - 4)], k)) for k in places], "float32")
    expected = np.array([np.diag(30.0 * (np.arange(n) == k)) for k in places])
    assert_close(jax.vmap(jax.grad(linalg.det))(a), expected, 1e-6)


@pytest.mark.parametrize("trans", [0, 1])
def test_invalid_pivots_spoil_only_their_own_gradient(trans):
    lu, pivots = linalg.lu_factor(well_conditioned((3, 5, 5), "float64"))
    b = normal((3, 5, 2), "float64")

    @partial(jax.value_and_grad, argnums=(0, 2))
    def total(lu, pivots, b):
        return linalg.lu_solve((lu, pivots), b, trans).sum()

    value, found = total(lu, pivots.at[1, 2].set(7), b)
    assert np.isnan(value)
    for x, expected in zip(found, total(lu, pivots, b)[1], strict=True):
        assert np.isnan(x[1]).all()
        assert_close(x[::2], expected[::2])


@real_and_complex
def test_the_gpus_form_of_a_hermitian_tangent(dtype):
    a = normal((2, 3, 5, 5), dtype)
    assert_close(_hermitian_tangent._gathered(jnp.asarray(a)), (a + a.mT.conj()) / 2)


def singular_matrices(n):
    dependent = np.random.default_rng(0).integers(-2, 3, (n, n)).astype(float)
    dependent[1] = dependent[0]
    return np.array([dependent, np.eye(n, k=1), np.diag(np.arange(n) > 0)])


@pytest.mark.parametrize("n", [2, 3, 4, 7, 33])
def test_two_derivatives_of_det_at_singular_matrices(n):
    a = singular_matrices(n)
    direction = normal(a.shape, "float64")
    cofactors = jax.jit(jax.vmap(jax.grad(linalg.det)))
    expected = central_difference(np.linalg.det, [a], [direction])
    found, curvature = jax.jvp(cofactors, (a,), (direction,))
    np.testing.assert_allclose(np.sum(found * direction, (1, 2)), expected, rtol=1e-5)
    for x, y in zip(curvature, central_difference(cofactors, [a], [direction]), strict=True):
        assert_close(x, y, 1e-5)


def derivative_of_det(a, directions):
    """Exact for integers: the determinant is linear in each row, so each direction takes one."""
    total = 0
    for rows in itertools.permutations(range(len(a)), len(directions)):
        changed = a.copy()
        for row, direction in zip(rows, directions, strict=True):
            changed[row] = direction[row]
        total += np.linalg.det(changed)
    return np.round(total)


def along(function, direction):
    return lambda a: jax.jvp(function, (a,), (direction,))[1]


@pytest.mark.parametrize(
    ("n", "order", "dtype"),
    [(4, 3, "float32"), (5, 2, "float32"), (5, 2, "complex128"), (5, 3, "float64")],
)
def test_higher_derivatives_of_det_at_every_rank(n, order, dtype):
    random = np.random.default_rng(0)

    def integers(*shape):
        real, imaginary = random.integers(-2, 3, (2, *shape))
        return real + 1j * imaginary if dtype == "complex128" else real.astype(float)

    dense = [integers(n, rank) @ integers(rank, n) for rank in range(n + 1) for _ in range(3)]
    diagonal = [np.diag(np.arange(n) < rank) * (1.0 + np.arange(n)) for rank in range(n)]
    a = np.array([*dense, *diagonal, *(np.eye(n, k=k) for k in range(n))])
    directions = integers(order, n, n)
    derivative = jax.grad(linalg.det, holomorphic=dtype == "complex128")
    for direction in directions[1:]:
        derivative = along(derivative, direction.astype(dtype))
    found = np.tensordot(jax.jit(jax.vmap(derivative))(a.astype(dtype)), directions[0])
    for x, matrix in zip(found, a, strict=True):
        scale = max(np.linalg.norm(matrix, 2), 1) ** (n - order) * 2**order
        assert abs(x - derivative_of_det(matrix, directions)) <= 30 * np.finfo(dtype).eps * scale


@pytest.mark.parametrize(("n", "dtype"), [(8, "float64"), (7, "float32"), (5, "complex128")])
def test_hessian_of_det_vanishes_four_ranks_short(n, dtype):
    """Among these are matrices whose last pivot is a rounding error far below the epsilon."""
    left, right, turn = np.random.default_rng(0).integers(-2, 3, (3, 400, n, n - 4))
    a = (left + 1j * turn if dtype == "complex128" else left) @ right.mT
    gradient = jax.grad(linalg.det, holomorphic=dtype == "complex128")
    found = jax.jit(jax.vmap(along(gradient, normal((n, n), dtype))))(a.astype(dtype))
    scales = np.linalg.norm(a, 2, (1, 2), keepdims=True) ** (n - 2)
    assert np.all(np.abs(found) <= np.finfo(dtype).eps * scales)


@pytest.mark.parametrize("n", [4, 5])
def test_hessian_of_det_with_two_zeros_in_any_units(n):
    diagonals = np.float32([[2, 3, 0, 0], [2e-9, 3e-9, 0, 0], [1e8, 1, 1, 1], [1e6, 1e-6, 0, 1]])
    a = np.pad(diagonals, [(0, 0), (0, n - 4)], constant_values=1)[:, None] * np.eye(n, dtype="f")
    with shoal.accelerated():
        found = jax.jit(jax.vmap(jax.hessian(jnp.linalg.det)))(a)
    np.testing.assert_allclose(found[:, 2, 2, 3, 3], [6, 6e-18, 1e8, 1], rtol=1e-5)


def test_hessian_of_det_at_zero():
    hessian = jax.hessian(linalg.det)(jnp.zeros((2, 2))).reshape(4, 4)
    np.testing.assert_array_equal(hessian, np.fliplr(np.diag([1, -1, -1, 1])))


def test_gradient_through_scan_and_checkpoint():
    def final(a, x):
        step = jax.checkpoint(lambda x, _: (linalg.solve(a, x), None))
        return [jax.lax.scan(step, x, length=3)[0]]

    def reference(a, x):
        return [np.linalg.matrix_power(a, -3) @ x]

    check_first_order(
        final, reference, (well_conditioned((4, 4), "float64"), normal((4,), "float64"))
    )
