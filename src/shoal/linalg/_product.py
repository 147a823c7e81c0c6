"""Batched products of small matrices in full precision, for derivative rules.

XLA's own product is slow for them, and a sum of elementwise products is not. That sum is a
primitive so that its transposes are such sums too, and not reductions.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from shoal._ops import Operation, Signature
from shoal._ops.sharding import unbroadcast

_LARGEST_SMALL_SIZE = 32
# The most terms for which the sum wins, in a product with a matrix and with a vector.
_MOST_MATRIX_TERMS = 8
_MOST_VECTOR_TERMS = 4


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    """a @ b, for arrays of equal rank and type."""
    sizes = (*a.shape[-2:], b.shape[-1])
    is_small = all(isinstance(size, int) and 0 < size <= _LARGEST_SMALL_SIZE for size in sizes)
    if is_small and a.shape[:-2] == b.shape[:-2]:
        return _product(a, b)[0]
    return jnp.matmul(a, b, precision="highest")


def _evaluate(a: jax.Array, b: jax.Array) -> list[jax.Array]:
    terms = a.shape[-1]
    if terms > (_MOST_VECTOR_TERMS if b.shape[-1] == 1 else _MOST_MATRIX_TERMS):
        return [jnp.matmul(a, b, precision="highest")]
    return [reduce(jnp.add, [a[..., :, k : k + 1] * b[..., k : k + 1, :] for k in range(terms)])]


def _jvp(primals: Sequence[jax.Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
    (a, b), (d_a, d_b) = primals, tangents
    pairs = [(x, y) for x, y in [(d_a, b), (a, d_b)] if x is not None and y is not None]
    return _product(a, b), [reduce(jnp.add, [_product(*pair)[0] for pair in pairs])]


def _transpose(cotangents: Sequence[Any], a: Any, b: Any) -> list[jax.Array | None]:
    (cotangent,) = cotangents
    if isinstance(cotangent, ad.Zero):
        return [None, None]
    if ad.is_undefined_primal(a):
        return [unbroadcast(_product(cotangent, b.mT)[0], a.aval), None]
    return [None, unbroadcast(_product(a.mT, cotangent)[0], b.aval)]


_product = Operation(
    name="product",
    signature=Signature.parse("(m,n),(n,k)->(m,k)"),
    result_dtypes=lambda dtype, _: [dtype],
    fallback=_evaluate,
    has_columns=True,
)
_product.define_jvp(_jvp)
ad.primitive_transposes[_product.primitive] = _transpose
