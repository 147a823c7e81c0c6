"""The Fréchet derivative L(A, E) of a matrix function f, and its own derivatives.

f of [[A, E], [0, A]] has L(A, E) in its upper right corner. So the derivative of L along F is that
corner of the derivative of f there, along [[F, 0], [0, F]], and so on to any order.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from shoal._primitive import Arrays, Jvp, Operation, Tangents
from shoal._primitive.sharding import unbroadcast
from shoal.linalg._matrices import scale_of

Size = Callable[[Array], Array]
"""From A, a power of two: the size of a corner that costs f no more steps, and cannot underflow."""


def define_derivatives(function: Operation, frechet: Operation, size: Size) -> None:
    """`frechet(a, e)` gives L(a, e), and perhaps then f(a)."""
    function.define_jvp(lambda a, d_a: (function(*a), frechet(*a, *d_a)[:1]))
    frechet.define_jvp(partial(_jvp, frechet, size))
    frechet.define_transpose(partial(_transpose, frechet))


def in_corner(apply: Callable[[Array], Array], a: Array, e: Array, size: Size) -> Array:
    """The upper right corner of `apply([[a, e], [0, a]])`, which must be linear in e."""
    n = a.shape[-1]
    wanted, given = size(lax.stop_gradient(a)), scale_of(lax.stop_gradient(e))
    given = jnp.where(given > jnp.finfo(e.dtype).tiny, given, 1)
    corner = e * (1 / given).astype(e.dtype) * wanted.astype(e.dtype)
    found = apply(_twice(a) + _padded(corner, (0, n), (n, 0)))[..., :n, n:]
    return found * (1 / wanted).astype(e.dtype) * given.astype(e.dtype)


def _twice(a: Array) -> Array:
    n = a.shape[-1]
    return _padded(a, (0, n), (0, n)) + _padded(a, (n, 0), (n, 0))


def _padded(a: Array, rows: tuple[int, int], columns: tuple[int, int]) -> Array:
    return jnp.pad(a, [*[(0, 0)] * (a.ndim - 2), rows, columns])


def _jvp(frechet: Operation, size: Size, primals: Arrays, tangents: Tangents) -> Jvp:
    (a, e), (d_a, d_e) = primals, tangents
    results = frechet(a, e)
    terms = [] if d_e is None else [frechet(a, d_e)[0]]
    if d_a is None:
        return results, terms
    terms.append(in_corner(lambda block: frechet(block, _twice(d_a))[0], a, e, size))
    of_value = [jnp.broadcast_to(frechet(a, d_a)[0], x.shape) for x in results[1:]]
    return results, [reduce(jnp.add, terms), *of_value]


def _transpose(frechet: Operation, cotangent: Array, a: Any, e: Any) -> Tangents:
    if ad.is_undefined_primal(a):
        raise TypeError("a Fréchet derivative is linear in its direction alone")
    # This is L(aᵀ, cotangent), but keeps a triangular matrix upper triangular.
    return [None, unbroadcast(frechet(a, cotangent.mT)[0].mT, e.aval)]
