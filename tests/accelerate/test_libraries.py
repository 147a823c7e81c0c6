"""Other people's libraries, unmodified, with the switch on against off."""

import warnings

import jax
import pytest

import shoal
from shoal._cli.bench.programs import PROGRAMS
from support.functions import assert_close, gradient, kernels_in
from support.matrices import normal, positive_definite

pytestmark = pytest.mark.usefixtures("jaxs_defaults")

KERNELS = {
    "stiff_ode": {"lu_factor", "lu_solve"},
    "curve_fit": {"cholesky", "cho_solve"},
    "normal_density": {"cholesky", "solve_triangular", "cholesky_pullback"},
    "kalman_filter": {"cholesky", "solve_triangular", "cholesky_pullback"},
}


@pytest.fixture(autouse=True)
def _their_deprecations():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        yield


def check(function, arguments, kernels, tolerance):
    function = jax.jit(function)
    with shoal.accelerated():
        assert set(kernels_in(function, *arguments)) == kernels
        found = function(*arguments)
    assert_close(found, function(*arguments), tolerance)


@pytest.mark.parametrize("name", ["stiff_ode", "curve_fit", "normal_density", "kalman_filter"])
def test_program(name):
    program = PROGRAMS[name]
    with jax.enable_x64(program.dtype == "float64"):
        function, arguments = program.build(20, program.n, program.dtype)
        check(jax.vmap(function), arguments, KERNELS[name], program.tolerance)


@pytest.mark.parametrize(
    ("solver", "kernels"),
    [("LU", {"lu_factor", "lu_solve"}), ("Cholesky", {"cholesky", "cho_solve"})],
)
def test_gradient_through_lineax(solver, kernels):
    import lineax

    def solve(a, b):
        operator = lineax.MatrixLinearOperator(a, lineax.positive_semidefinite_tag)
        return lineax.linear_solve(operator, b, getattr(lineax, solver)()).value

    arguments = positive_definite((20, 6, 6), "float64"), normal((20, 6), "float64")
    check(gradient(jax.vmap(solve), arguments), arguments, kernels, 1e-12)


@pytest.mark.parametrize(
    ("solver", "kernels"),
    [("QR", {"qr_reflectors", "apply_reflectors", "solve_triangular"}), ("SVD", {"svd"})],
)
@pytest.mark.parametrize("shape", [(9, 4), (4, 9)], ids=str)
def test_least_squares_in_lineax(solver, kernels, shape):
    import lineax

    def solve(a, b):
        operator = lineax.MatrixLinearOperator(a)
        return lineax.linear_solve(operator, b, getattr(lineax, solver)()).value

    arguments = normal((20, *shape), "float64"), normal((20, shape[0]), "float64")
    check(gradient(jax.vmap(solve), arguments), arguments, kernels, 1e-10)
