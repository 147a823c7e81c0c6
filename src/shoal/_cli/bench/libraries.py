"""JAX and PyTorch, with the functions of `shoal.linalg`."""

import warnings
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg

Library = Any


def _jax_solve(a: jax.Array, b: jax.Array, assume_a: str = "gen") -> Any:
    if assume_a == "gen":
        return jnp.linalg.solve(a, b)
    with warnings.catch_warnings():
        # JAX 0.10.2 warns of its own call of cho_solve.
        warnings.filterwarnings("ignore", ".*batched 1D solves", FutureWarning)
        return jax.scipy.linalg.solve(a, b, assume_a=assume_a)


def _jax_logm(a: jax.Array) -> Any:
    return jax.scipy.linalg.funm(a, jnp.log)


def _jax_solve_banded(l_and_u: tuple[int, int], ab: jax.Array, b: jax.Array) -> Any:
    """JAX has none, so it solves the dense system."""
    (lower, upper), n = l_and_u, ab.shape[-1]
    diagonals = (
        jnp.eye(n, k=k, dtype=ab.dtype)[None] * ab[:, upper - k, None]
        for k in range(-lower, upper + 1)
    )
    return jnp.linalg.solve(sum(diagonals), b)


JAX = SimpleNamespace(
    lu_factor=jax.scipy.linalg.lu_factor,
    lu_solve=jax.scipy.linalg.lu_solve,
    solve=_jax_solve,
    inv=jnp.linalg.inv,
    det=jnp.linalg.det,
    slogdet=jnp.linalg.slogdet,
    cholesky=jnp.linalg.cholesky,
    cho_solve=jax.scipy.linalg.cho_solve,
    solve_triangular=jax.scipy.linalg.solve_triangular,
    qr=jnp.linalg.qr,
    eigh=jnp.linalg.eigh,
    eigvalsh=jnp.linalg.eigvalsh,
    svd=jnp.linalg.svd,
    svdvals=jnp.linalg.svdvals,
    matmul=partial(jnp.matmul, precision="highest"),
    eig=partial(jax.lax.linalg.eig, compute_left_eigenvectors=False, enable_eigvec_derivs=True),
    eigvals=jnp.linalg.eigvals,
    schur=jax.scipy.linalg.schur,
    expm=jax.scipy.linalg.expm,
    expm_frechet=jax.vmap(jax.scipy.linalg.expm_frechet),
    sqrtm=jax.vmap(jax.scipy.linalg.sqrtm),
    logm=jax.vmap(_jax_logm),
    solve_sylvester=jax.scipy.linalg.solve_sylvester,
    tridiagonal_solve=jax.lax.linalg.tridiagonal_solve,
    solve_banded=_jax_solve_banded,
)


def torch_library(torch: Any) -> Library:
    """The `_ex` forms do not wait for the device in order to raise errors."""

    def solve(a: Any, b: Any, assume_a: str = "gen") -> Any:
        if assume_a == "gen":
            return torch.linalg.solve_ex(a, b)[0]
        return torch.cholesky_solve(b, torch.linalg.cholesky_ex(a)[0])

    return SimpleNamespace(
        lu_factor=lambda a: torch.linalg.lu_factor_ex(a)[:2],
        lu_solve=lambda factors, b: torch.linalg.lu_solve(*factors, b),
        solve=solve,
        inv=lambda a: torch.linalg.inv_ex(a)[0],
        det=torch.linalg.det,
        slogdet=torch.linalg.slogdet,
        cholesky=lambda a: torch.linalg.cholesky_ex(a)[0],
        cho_solve=lambda factor, b: torch.cholesky_solve(b, factor[0], upper=not factor[1]),
        solve_triangular=lambda a, b, lower: torch.linalg.solve_triangular(a, b, upper=not lower),
        qr=torch.linalg.qr,
        eigh=torch.linalg.eigh,
        eigvalsh=torch.linalg.eigvalsh,
        svd=torch.linalg.svd,
        svdvals=torch.linalg.svdvals,
        matmul=torch.matmul,
        eig=torch.linalg.eig,
        eigvals=torch.linalg.eigvals,
        expm=torch.linalg.matrix_exp,
    )
