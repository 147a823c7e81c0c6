"""The inverse."""

from functools import partial
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from shoal._primitive import Arrays, Jvp, Tangents
from shoal.linalg import _arguments as check
from shoal.linalg._lu import solve_p
from shoal.linalg._matmul import product
from shoal.linalg._matrices import identity_like
from shoal.linalg._operations import define
from shoal.linalg._pullbacks import Derivative


@overload
def inv(a: ArrayLike, *, return_info: Literal[False] = ...) -> Array: ...


@overload
def inv(a: ArrayLike, *, return_info: Literal[True]) -> tuple[Array, Array]: ...


def inv(a: ArrayLike, *, return_info: bool = False) -> Array | tuple[Array, Array]:
    """Inverts matrices of shape `(..., n, n)`, as `jax.numpy.linalg.inv`.

    With `return_info`, returns `(inverse, info)`, where `info` is as for `solve`.
    """
    check.require_arrays("inv", a)
    return check.unless_alone(_inv(a, bool(return_info)))


@partial(jax.jit, static_argnums=1)
def _inv(a: Any, status: bool) -> list[Array]:
    return list(inv_p(*check.as_square("inv", a), status=status))


def _inv_jvp(primals: Arrays, tangents: Tangents, *, status: bool) -> Jvp:
    results = inv_p(*primals, status=status)
    return results, inv_derivative(results[:1], tangents[0])


def _inv_tangents(results: Arrays, d_a: Array) -> Arrays:
    return [-product(product(results[0], d_a), results[0])]


def _inv_in_jax(a: Array, *, status: bool) -> Arrays:
    return solve_p.fallback(a, jnp.broadcast_to(identity_like(a), a.shape), trans=0, status=status)


inv_p = define("inv", _inv_in_jax)
inv_p.define_jvp(_inv_jvp)
inv_derivative = Derivative("inv", _inv_tangents)
