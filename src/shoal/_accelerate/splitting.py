"""Splits a fused kernel in two where the program can use its factorization more than once.

JAX's solvers factor and substitute in separate calls, so XLA factors a fixed matrix once, however
many solves and steps of a loop use it. A call intercepted from one of them must allow the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from _shoal_jax_plugin import _native
from shoal._accelerate.uses import Use
from shoal._primitive import Operation
from shoal._primitive.primitive import Arrays
from shoal.linalg._cholesky import cho_solve_p, cholesky_p, solve_pos_p
from shoal.linalg._determinant import det_from_factors, det_p, slogdet_from_factors, slogdet_p
from shoal.linalg._eigh import eigh_p, eigvalsh_p
from shoal.linalg._inverse import inv_p
from shoal.linalg._lu import lu_factor_p, lu_solve_p, solve_p
from shoal.linalg._matrices import Uplo, identity_like
from shoal.linalg._qr import qr_triangle_p

# To this size a GPU factors a matrix in about the time that it would take to read the factors.
_LARGEST_FREE_ON_GPU = 16


@dataclass(frozen=True)
class _Split:
    operation: Operation
    factorizations: tuple[Any, ...]
    """The primitives that give the factors alone."""
    evaluate: Callable[..., Arrays]
    largest_fused: int = 0
    """To this size the fused kernel is kept, even if it repeats a factorization."""

    def pays(self, platform: str, n: int) -> bool:
        return n > max(self.largest_fused, 0 if platform == "cpu" else _LARGEST_FREE_ON_GPU)


def _on_own_batch(factor: Callable[[Array], Arrays], a: Array) -> list[Array]:
    """Without the dimensions of 1 that align `a` with other operands, which would hide a repeat."""
    batch = a.shape[:-2]
    axes = [axis for axis, size in enumerate(batch) if size == 1]
    return [lax.expand_dims(x, axes) for x in factor(lax.squeeze(a, axes))]


def lu_factors(a: Array) -> list[Array]:
    return _on_own_batch(partial(lu_factor_p, status=False), a)


def cholesky_factor(a: Array, source: int) -> tuple[Array, bool]:
    """And whether it is upper, as `cho_factor` has it for the same triangle."""
    upper = source == Uplo.UPPER
    factor = partial(cholesky_p, source=source, upper=upper, status=False)
    return _on_own_batch(factor, a)[0], upper


def _solve(a: Array, b: Array, *, trans: int, **_: object) -> Arrays:
    return lu_solve_p(*lu_factors(a), b, trans=trans)


def _inv(a: Array, **_: object) -> Arrays:
    return _solve(a, jnp.broadcast_to(identity_like(a), a.shape), trans=0)


def _solve_pos(a: Array, b: Array, *, source: int, **_: object) -> Arrays:
    factor, upper = cholesky_factor(a, source)
    return cho_solve_p(factor, b, upper=upper)


_LU = lu_factor_p.primitive, lax.linalg.lu_p
_SMALL = _native.LARGEST_SMALL_SIZE

# A small inverse or determinant repeats a factorization once at most, which still beats JAX.
_SPLITS = {
    split.operation.primitive: split
    for split in (
        _Split(solve_p, _LU, _solve),
        _Split(inv_p, _LU, _inv, _SMALL),
        _Split(det_p, _LU, lambda a: [det_from_factors(*lu_factors(a))], _SMALL),
        _Split(slogdet_p, _LU, lambda a: slogdet_from_factors(*lu_factors(a)), _SMALL),
        _Split(solve_pos_p, (cholesky_p.primitive,), _solve_pos),
        _Split(
            eigvalsh_p,
            (eigh_p.primitive,),
            lambda a, source: eigh_p(a, source=source)[:1],
        ),
        _Split(
            qr_triangle_p,
            (lax.linalg.qr_p,),
            lambda a: lax.linalg.qr(a, full_matrices=False)[1:],
        ),
    )
}

PRIMITIVES = set(_SPLITS)
FACTORIZATIONS = {each for split in _SPLITS.values() for each in split.factorizations}


def find_form(use: Use, uses: Sequence[Use], platform: str) -> Callable[..., Arrays] | None:
    """The split form of a call that would repeat a factorization. `uses` all have its matrix."""
    if not _can_split(use, platform):
        return None
    split = _SPLITS[use.primitive]
    # XLA hoists and merges a whole call that has no other operand.
    is_a_solve = split.operation.has_columns

    def shares(other: Use) -> bool:
        if other.primitive is use.primitive:
            return is_a_solve and other is not use
        if _can_split(other, platform):
            return _SPLITS[other.primitive].factorizations == split.factorizations
        return other.primitive in split.factorizations

    return split.evaluate if (is_a_solve and use.is_invariant) or any(map(shares, uses)) else None


def _can_split(use: Use, platform: str) -> bool:
    split = _SPLITS.get(use.primitive)
    return bool(
        split and use.params["intercepted"] and split.pays(platform, use.avals[0].shape[-1])
    )
