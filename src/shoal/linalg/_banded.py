"""Solves with tridiagonal and other band matrices."""

import operator
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from shoal._primitive import Arrays, Jvp, Tangents
from shoal._primitive.primitive import broadcast_batch
from shoal._primitive.sharding import unbroadcast
from shoal.linalg import _arguments as check
from shoal.linalg._matrices import shifted
from shoal.linalg._operations import define
from shoal.linalg._solve_rules import require_linear_in_b


def tridiagonal_solve(
    dl: ArrayLike, d: ArrayLike, du: ArrayLike, b: ArrayLike, *, perturb_singular: bool = False
) -> Array:
    """Solves tridiagonal systems with pivoting, as `jax.lax.linalg.tridiagonal_solve`.

    Args:
        dl: Of shape `(..., n)`, with `dl[i] = a[i, i - 1]`. Its first entry is ignored.
        d: The diagonal, of shape `(..., n)`.
        du: Of shape `(..., n)`, with `du[i] = a[i, i + 1]`. Its last entry is ignored.
        b: One vector of shape `(n,)`, or matrices of shape `(..., n, k)`.
        perturb_singular: Whether to enlarge tiny pivots, for inverse iteration. JAX then solves.

    Returns:
        The solutions. Those of a system with a zero pivot are not finite.
    """
    perturbs = check.as_flag("tridiagonal_solve", perturb_singular=perturb_singular)
    x: Array = _tridiagonal_solve(dl, d, du, b, perturbs)
    return x


def solve_banded(
    l_and_u: tuple[int, int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solves band systems with pivoting, as `scipy.linalg.solve_banded`.

    Args:
        l_and_u: The numbers of diagonals below and above the main one.
        ab: Of shape `(..., l + u + 1, n)`, with `ab[u + i - j, j] = a[i, j]`. Entries that are
            outside the matrix are ignored.
        b: One vector of shape `(n,)`, or matrices of shape `(..., n, k)`.
        overwrite_ab: Ignored.
        overwrite_b: Ignored.
        check_finite: Ignored.

    Returns:
        The solutions. Those of a system with a zero pivot are not finite.
    """
    pair = check.as_pair("solve_banded", "(l, u)", l_and_u)
    x: Array = _solve_banded(*check.as_counts("solve_banded", "l and u", pair), ab, b)
    return x


@partial(jax.jit, static_argnums=4)
def _tridiagonal_solve(dl: Any, d: Any, du: Any, right: Any, perturbs: bool) -> Array:
    dl, d, du, b = check.promote("tridiagonal_solve", dl, d, du, right)
    if d.ndim == 0 or not dl.shape[-1:] == d.shape[-1:] == du.shape[-1:]:
        raise ValueError(
            "shoal.linalg.tridiagonal_solve needs three diagonals of shape (..., n), "
            f"got {dl.shape}, {d.shape} and {du.shape}"
        )
    columns = check.as_columns("tridiagonal_solve", d, b, axis=-1)
    batches = {"dl": dl.shape[:-1], "d": d.shape[:-1], "du": du.shape[:-1], "b": columns.shape[:-2]}
    check.require_broadcast("tridiagonal_solve", **batches)
    if perturbs:
        batch = jnp.broadcast_shapes(*batches.values())
        whole = [broadcast_batch(x, batch) for x in tridiagonal_solve_p.align([dl, d, du, columns])]
        x = lax.linalg.tridiagonal_solve(*whole, perturb_singular=True)
    else:
        (x,) = tridiagonal_solve_p(dl, d, du, columns)
    return x[..., 0] if b.ndim == 1 else x


@partial(jax.jit, static_argnums=(0, 1))
def _solve_banded(lower: int, upper: int, diagonals: Any, right: Any) -> Array:
    ab, b = check.promote("solve_banded", diagonals, right)
    if ab.shape[-2:-1] != (lower + upper + 1,):
        raise ValueError(
            f"shoal.linalg.solve_banded needs ab of shape (..., {lower + upper + 1}, n) for "
            f"l = {lower} and u = {upper}, got {ab.shape}"
        )
    columns = check.as_columns("solve_banded", ab, b, axis=-1)
    check.require_broadcast("solve_banded", ab=ab.shape[:-2], b=columns.shape[:-2])
    if isinstance(n := ab.shape[-1], int) and 0 < n <= max(lower, upper):
        ab, lower = ab[..., max(upper - n + 1, 0) : upper + n, :], min(lower, n - 1)
    (x,) = solve_banded_p(ab, columns, subdiagonals=lower)
    return x[..., 0] if b.ndim == 1 else x


def _by_rows(ab: Array, lower: int) -> list[Array]:
    """Its diagonals from the lowest, each with entry i in row i."""
    upper = ab.shape[-2] - 1 - lower
    return [shifted(ab[..., upper - k, :], -k, axis=-1) for k in range(-lower, upper + 1)]


def _residual(d_diagonals: Tangents, lower: int, x: Array, d_b: Array | None) -> Any:
    """db - dA x, from diagonals by rows. Shifting them drops what is outside the matrix."""
    terms = [] if d_b is None else [d_b]
    for k, each in enumerate(d_diagonals, -lower):
        if each is not None:
            terms.append(-shifted(shifted(each, k, axis=-1)[..., None] * x, -k, axis=-2))
    return reduce(operator.add, terms)


def _tridiagonal_jvp(primals: Arrays, tangents: Tangents) -> Jvp:
    (x,) = tridiagonal_solve_p(*primals)
    return [x], tridiagonal_solve_p(*primals[:3], _residual(tangents[:3], 1, x, tangents[3]))


def _banded_jvp(primals: Arrays, tangents: Tangents, *, subdiagonals: int) -> Jvp:
    solve, (d_ab, d_b) = partial(solve_banded_p, primals[0], subdiagonals=subdiagonals), tangents
    (x,) = solve(primals[1])
    d_diagonals = [] if d_ab is None else _by_rows(d_ab, subdiagonals)
    return [x], solve(_residual(d_diagonals, subdiagonals, x, d_b))


def _tridiagonal_transpose(cotangent: Array, dl: Any, d: Any, du: Any, b: Any) -> Tangents:
    require_linear_in_b(tridiagonal_solve_p, [dl, d, du])
    (x,) = tridiagonal_solve_p(shifted(du, 1, axis=-1), d, shifted(dl, -1, axis=-1), cotangent)
    return [None, None, None, unbroadcast(x, b.aval)]


def _banded_transpose(cotangent: Array, ab: Any, b: Any, *, subdiagonals: int) -> Tangents:
    require_linear_in_b(solve_banded_p, [ab])
    transposed = jnp.stack(_by_rows(ab, subdiagonals), axis=-2)
    (x,) = solve_banded_p(transposed, cotangent, subdiagonals=ab.shape[-2] - 1 - subdiagonals)
    return [None, unbroadcast(x, b.aval)]


def _eliminate(lower: int, rows: Array, b: Array) -> Array:
    """For one matrix, whose row i starts in column i - lower. As the kernel does, but in scans."""
    width = rows.shape[-1]

    # Each row that arrives joins the `lower` that have not yet been pivots.
    def step(waiting: Array, row: Array) -> tuple[Array, Array]:
        window = jnp.concatenate([waiting, row[None]])
        place = jnp.argmax(jnp.abs(window[:, 0].real) + jnp.abs(window[:, 0].imag))
        chosen, others = window[place], window.at[place].set(window[0])[1:]
        others -= others[:, :1] / jnp.where(chosen[0] == 0, 1, chosen[0]) * chosen[None]
        return jnp.concatenate([shifted(others[:, :width], -1, 1), others[:, width:]], 1), chosen

    def substitute(later: Array, row: Array) -> tuple[Array, Array]:
        x = (row[width:] - jnp.sum(row[1:width, None] * later, axis=0)) / row[0]
        return jnp.concatenate([x[None], later])[: width - 1], x

    system = jnp.pad(jnp.concatenate([rows, b], 1), [(0, lower), (0, 0)])
    factor = lax.scan(step, jnp.zeros_like(system[:lower]), system)[1][lower:]
    return lax.scan(substitute, jnp.zeros((width - 1, b.shape[1]), b.dtype), factor, reverse=True)[
        1
    ]


def _banded_in_jax(ab: Array, b: Array, *, subdiagonals: int) -> Arrays:
    if 0 in b.shape:
        return [b]
    solve = jnp.vectorize(partial(_eliminate, subdiagonals), signature="(n,m),(n,k)->(n,k)")
    return [solve(jnp.stack(_by_rows(ab, subdiagonals), axis=-1), b)]


def _tridiagonal_in_jax(dl: Array, d: Array, du: Array, b: Array) -> Arrays:
    """Only on a CPU does JAX always pivot."""

    def as_band(dl: Array, d: Array, du: Array, b: Array) -> Array:
        ab = jnp.stack([shifted(du, 1, axis=-1), d, shifted(dl, -1, axis=-1)], axis=-2)
        return _banded_in_jax(ab, b, subdiagonals=1)[0]

    if 0 in b.shape:
        return [b]
    return [lax.platform_dependent(dl, d, du, b, cpu=lax.linalg.tridiagonal_solve, default=as_band)]


tridiagonal_solve_p = define("tridiagonal_solve", _tridiagonal_in_jax)
tridiagonal_solve_p.define_jvp(_tridiagonal_jvp)
tridiagonal_solve_p.define_transpose(_tridiagonal_transpose)

solve_banded_p = define("solve_banded", _banded_in_jax)
solve_banded_p.define_jvp(_banded_jvp)
solve_banded_p.define_transpose(_banded_transpose)
