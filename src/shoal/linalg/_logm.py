"""The principal logarithm."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from shoal._primitive import Arrays, Operation, Signature
from shoal.linalg import _arguments as check
from shoal.linalg._frechet import define_derivatives, in_corner
from shoal.linalg._matmul import product
from shoal.linalg._matrices import diagonal, identity_like, scale_of, triangle
from shoal.linalg._operations import define
from shoal.linalg._schur import primary_function
from shoal.linalg._sqrtm import root_in_jax

# As in include/shoal/linalg/functions/triangular.h.
_RADIUS = 0.25


def logm(A: ArrayLike) -> Array:
    """The principal logarithm, as `scipy.linalg.logm`.

    Args:
        A: Matrices of shape `(..., n, n)`.

    Returns:
        Complex matrices. For a real A with no negative eigenvalue, the imaginary part is zero. An
        eigenvalue of exactly zero gives NaN.
    """
    logarithm: Array = _logm(A)
    return logarithm


@jax.jit
def _logm(a: Any) -> Array:
    return primary_function(triangular_log_p, *check.as_square("logm", a))


def _log_in_jax(t: Array) -> Arrays:
    """As `take_logarithm` in that header. A state is (t, its diagonal minus 1, the roots taken)."""
    if 0 in t.shape:
        return [t]
    State = tuple[Array, Array, Array]

    def difference(state: State) -> Array:
        return triangle(state[0], upper=True, diagonal=False) + identity_like(t) * state[1]

    def distance(state: State) -> Array:
        norms: Array = jnp.linalg.norm(difference(state), axis=(-2, -1), keepdims=True)
        return norms

    def is_far(state: State) -> Array:
        return (distance(state) > _RADIUS) & (state[2] < jnp.finfo(t.dtype).maxexp + 32)

    def take_root(state: State) -> Any:
        root = root_in_jax(state[0])
        after = root, state[1] / (diagonal(root)[..., None] + 1), state[2] + 1
        return tuple(jnp.where(is_far(state), *pair) for pair in zip(after, state, strict=True))

    values = diagonal(t)[..., None]
    start = t, jnp.where(values == 0, jnp.nan, values - 1), jnp.zeros_like(t[..., :1, :1], np.int32)
    state = lax.while_loop(lambda state: jnp.any(is_far(state)), take_root, start)
    x = jnp.where(distance(state) <= _RADIUS, difference(state), jnp.nan)

    # A series where the kernel has fractions, whose triangular solves can deadlock JAX 0.10's CPU.
    def add_term(total: Array, coefficient: Array) -> tuple[Array, None]:
        return product(x, total) + coefficient * x, None

    # The last term is below the rounding error of the first.
    powers = np.arange(math.ceil(math.log(jnp.finfo(t.dtype).eps, _RADIUS)), 0, -1)
    coefficients = jnp.array(-((-1.0) ** powers) / powers, t.dtype)
    total = lax.scan(add_term, jnp.zeros_like(t), coefficients)[0]
    return [lax.complex(jnp.ldexp(total.real, state[2]), jnp.ldexp(total.imag, state[2]))]


def _size_of_corner(t: Array) -> Array:
    return scale_of(t) / 16


def _frechet(t: Array, e: Array) -> Arrays:
    return [in_corner(lambda block: triangular_log_p(block)[0], t, e, _size_of_corner)]


triangular_log_p = define("triangular_log", _log_in_jax)
_frechet_p = Operation(
    name="triangular_log_frechet",
    signature=Signature.parse("(n,n),(n,n)->(n,n)"),
    result_dtypes=triangular_log_p.result_dtypes,
    fallback=_frechet,
)
define_derivatives(triangular_log_p, _frechet_p, _size_of_corner)
