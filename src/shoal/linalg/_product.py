"""Batched products of small matrices in full precision, for derivative rules.

XLA's own product is slow for them, and which other form is fast depends on the sizes and the
device. This is a primitive so that its transposes get to choose too.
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


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    """a @ b, for arrays of equal rank and type."""
    sizes = (*a.shape[-2:], b.shape[-1])
    is_small = all(isinstance(size, int) and 0 < size <= _LARGEST_SMALL_SIZE for size in sizes)
    if is_small and a.shape[:-2] == b.shape[:-2]:
        return _product(a, b)[0]
    return _dot(a, b)


def _evaluate(a: jax.Array, b: jax.Array) -> list[jax.Array]:
    """Chooses the form that measured fastest."""
    terms, is_vector = a.shape[-1], b.shape[-1] == 1
    if terms <= 4:
        return [_unrolled(a, b)]
    on_cpu = _dot if is_vector else _unrolled if terms <= 12 else _row_major_dot
    on_gpu = _reduced if terms <= 16 or is_vector else _dot
    return [jax.lax.platform_dependent(a, b, cpu=on_cpu, default=on_gpu)]


def _dot(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision="highest")


def _row_major_dot(a: jax.Array, b: jax.Array) -> jax.Array:
    """JAX 0.10 would fold a transpose into the product, and then choose a much slower routine."""
    return _dot(*jax.lax.optimization_barrier((a, b)))


def _reduced(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sum(a[..., :, :, None] * b[..., None, :, :], axis=-2)


def _unrolled(a: jax.Array, b: jax.Array) -> jax.Array:
    return reduce(jnp.add, [a[..., :, k, None] * b[..., k, None, :] for k in range(a.shape[-1])])


def _jvp(primals: Sequence[jax.Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
    (a, b), (d_a, d_b) = primals, tangents
    pairs = [(x, y) for x, y in [(d_a, b), (a, d_b)] if x is not None and y is not None]
    return _product(a, b), [reduce(jnp.add, [_product(*pair)[0] for pair in pairs])]


def _transpose(cotangent: jax.Array, a: Any, b: Any) -> list[jax.Array | None]:
    if ad.is_undefined_primal(a):
        return [unbroadcast(_product(cotangent, b.mT)[0], a.aval), None]
    return [None, unbroadcast(_product(a.mT, cotangent)[0], b.aval)]


_product = Operation(
    name="product",
    signature=Signature.parse("(m,n),(n,k)->(m,k)"),
    result_dtypes=lambda dtype, *_, **__: [dtype],
    fallback=_evaluate,
    has_columns=True,
)
_product.define_jvp(_jvp)
_product.define_transpose(_transpose)
