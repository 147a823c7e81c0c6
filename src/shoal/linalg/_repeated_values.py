"""Keeps the vectors that have no derivative from spoiling those that have one.

The vector of a repeated value has none, so its tangent is NaN. Transposed as a product, that NaN
would meet a zero cotangent and reach every entry of a gradient. Here it reaches a gradient only if
the vector or its value has a cotangent.

The value counts because V f(w) V^H gives V no cotangent where f is zero, and still depends on V.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from shoal._primitive import Arrays, Jvp, Operation, Signature, Tangents
from shoal.linalg._solve_rules import for_unknowns


def is_repeated(values: Array) -> Array:
    """For sorted values."""
    if values.shape[-1] in (0, 1):
        return jnp.zeros_like(values, bool)
    # On a GPU, XLA fuses padding with its neighbours, but not a roll.
    pairs, batch = jnp.diff(values) == 0, [(0, 0)] * (values.ndim - 1)
    return jnp.pad(pairs, [*batch, (1, 0)]) | jnp.pad(pairs, [*batch, (0, 1)])


def mark_undefined(is_undefined: Array, d_values: Array, d_vectors: Array) -> Arrays:
    """The two tangents, with NaN in the vectors that `is_undefined` names."""
    return _mark(is_undefined, d_values, d_vectors, transposed=False)


@jax.custom_jvp
def all_needed(vectors: Array, is_undefined: Array) -> Array:
    """`vectors`, for a rule whose own derivative needs every one, whatever its cotangent."""
    return vectors


@all_needed.defjvp
def _all_needed_jvp(primals: Arrays, tangents: Tangents) -> tuple[Array, Array]:
    vectors, is_undefined = primals
    weights = jnp.where(is_undefined, jnp.nan, 1).astype(vectors.dtype)
    return all_needed(*primals), tangents[0] * weights[..., None, :]


def _evaluate(is_undefined: Array, values: Array, vectors: Array, *, transposed: bool) -> Arrays:
    if transposed:
        is_undefined &= (values != 0) | _stored(jnp.any(vectors != 0, axis=-2))
    return [values, jnp.where(_stored(is_undefined)[..., None, :], jnp.nan, vectors)]


def _stored(flags: Array) -> Array:
    """On a CPU, XLA would fuse the work of finding them into loops that then do not vectorize."""
    stored: Array = lax.platform_dependent(flags, cpu=lax.optimization_barrier, default=lambda x: x)
    return stored


def _jvp(primals: Arrays, tangents: Tangents, *, transposed: bool) -> Jvp:
    results = _mark(*primals, transposed=transposed)
    _, d_values, d_vectors = tangents
    d_values = jnp.zeros_like(primals[1]) if d_values is None else d_values
    d_vectors = jnp.zeros_like(primals[2]) if d_vectors is None else d_vectors
    return results, _mark(primals[0], d_values, d_vectors, transposed=transposed)


def _transpose(
    cotangents: Sequence[Any], is_undefined: Array, *operands: Any, transposed: bool, **params: Any
) -> Tangents:
    values, vectors = cotangents
    if not isinstance(vectors, ad.Zero):
        given = ad.instantiate_zeros(values), vectors
        # The values pass unchanged, so a zero stays symbolic.
        _, vectors = _mark(is_undefined, *given, transposed=not transposed, **params)
    return [None, *for_unknowns((values, vectors), operands)]


_mark = Operation(
    name="mark_undefined",
    signature=Signature.parse("(n),(n),(m,n)->(n),(m,n)"),
    result_dtypes=lambda _, *dtypes, **__: dtypes,
    fallback=_evaluate,
)
_mark.define_jvp(_jvp)
ad.primitive_transposes[_mark.primitive] = _transpose
