"""With the switch on, JAX's matrix functions run on Shoal, also where JAX has none."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
import scipy.linalg

import shoal
from shoal import _compat
from support.functions import assert_close, kernels_in
from support.matrices import normal, positive_definite
from support.nonsymmetric import check_schur

pytestmark = [pytest.mark.unoptimised, pytest.mark.usefixtures("jaxs_defaults")]

A = normal((9, 4, 4), "float64") + 4 * np.eye(4)


def switched(function, *arguments):
    """Its kernels and its results."""
    with shoal.accelerated():
        return kernels_in(function, *arguments), jax.jit(function)(*arguments)


def test_schur():
    kernels, factors = switched(jax.scipy.linalg.schur, A)
    assert kernels == ("schur",)
    check_schur(A, *map(np.asarray, factors))


def test_sqrtm_and_its_gradient():
    kernels, roots = switched(jax.vmap(jax.scipy.linalg.sqrtm), A)
    assert kernels == ("schur", "triangular_sqrt")
    assert roots.dtype == np.complex128
    assert_close(roots, np.array([*map(scipy.linalg.sqrtm, A)]))
    gradient = jax.grad(lambda a: jax.scipy.linalg.sqrtm(a).real.sum())
    assert_close(switched(gradient, np.diag([1.0, 4]))[1], 1 / np.array([[2, 3], [3, 4]]))


@pytest.mark.parametrize(
    ("method", "kernel"), [("schur", "triangular_sylvester"), ("eigen", "eig")]
)
def test_solve_sylvester(method, kernel):
    b, c = A[0, :3, :3], normal((9, 4, 3), "float64")
    kernels, x = switched(lambda *x: jax.scipy.linalg.solve_sylvester(*x, method=method), A, b, c)
    assert kernel in kernels
    assert_close(A @ x + x @ b, c)


def test_expm_frechet_and_a_norm_that_jax_gives_up_on():
    a, e = 1e6 * np.array([[-1.0, 1], [1, -1]]), np.eye(2)
    kernels, found = switched(jax.scipy.linalg.expm_frechet, a, e)
    assert kernels == ("expm", "expm_frechet")
    assert_close(found, [np.full((2, 2), 0.5)] * 2)


def test_generalized_eigh():
    a, b = A + A.mT, positive_definite(A.shape, "float64")
    if _compat.find("jax._src.scipy.linalg:_eigh_generalized") is None:
        with pytest.raises(NotImplementedError, match="b=None"):
            switched(jax.scipy.linalg.eigh, a, b)
        return
    kernels, (w, v) = switched(jax.scipy.linalg.eigh, a, b)
    assert {*kernels} == {"cholesky", "solve_triangular", "eigh"}
    assert_close([a @ v, v.mT @ b @ v], [b @ v * w[:, None], np.tile(np.eye(4), (9, 1, 1))])
    assert all(call.taken for call in shoal.explain(jax.scipy.linalg.eigh, a, b))


@pytest.mark.parametrize("platform", ["cuda", "rocm"])
def test_a_gpu_has_sqrtm_only_with_the_switch_on(platform):
    def lower(n):
        traced = jax.jit(jax.scipy.linalg.sqrtm).trace(jax.ShapeDtypeStruct((n, n), "float32"))
        return traced.lower(lowering_platforms=(platform,)).as_text()

    with shoal.accelerated():
        assert "@shoal_schur_v1" in lower(128)
        with pytest.raises(NotImplementedError, match="up to size 128"):
            lower(129)
    with pytest.raises(NotImplementedError, match="schur"):
        lower(4)


def test_what_stays_with_jax():
    def program(a, d):
        solved = jax.lax.linalg.tridiagonal_solve(d, d, d, d[..., None], perturb_singular=True)
        return jax.lax.linalg.eig(a), jnp.linalg.eigvals(a), solved

    calls = shoal.explain(program, A, A[:, 0])
    assert [(call.name, call.reason) for call in calls] == [
        ("tridiagonal_solve", "there is no kernel for these options"),
        ("eig", "there is no kernel for these options"),
        ("eig", None),
    ]
    assert calls[-1].gain > 1
