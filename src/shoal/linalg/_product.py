"""Batched products of small matrices in full precision, for derivative rules.

XLA's own product is slow for them, and which other form is fast depends on the sizes, the device,
and whether `vmap` has made many matrices share a factor. These are primitives so that they choose
last, and their transposes get to choose too.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.interpreters import ad

from shoal._primitive import Formula, Signature
from shoal._primitive.primitive import broadcast_batch
from shoal._primitive.sharding import unbroadcast

_LARGEST_SMALL_SIZE = 32


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    """a @ b, for arrays of equal rank and type."""
    sizes = (*a.shape[-2:], b.shape[-1])
    is_small = all(isinstance(size, int) and 0 < size <= _LARGEST_SMALL_SIZE for size in sizes)
    if is_small and a.shape[:-2] == b.shape[:-2]:
        return _product(a, b)[0]
    return _dot(a, b)


def column_products(a: jax.Array, b: jax.Array) -> jax.Array:
    """The diagonal of a^T b, for arrays of equal rank and type."""
    return _column_products(a, b)[0]


def _evaluate(a: jax.Array, b: jax.Array) -> list[jax.Array]:
    """Chooses the form that measured fastest."""
    terms, is_vector = a.shape[-1], b.shape[-1] == 1
    if terms <= 4:
        return [_unrolled(a, b)]
    if a.shape[:-2] == b.shape[:-2]:
        on_cpu = _dot if is_vector else _unrolled if terms <= 12 else _row_major_dot
        on_gpu = _reduced if terms <= 16 or is_vector else _dot
    else:
        on_cpu = partial(_shared_dot, is_row_major=True)
        on_gpu = _stored_reduced if terms <= 16 or is_vector else _shared_dot
    return [lax.platform_dependent(a, b, cpu=on_cpu, default=on_gpu)]


def _dot(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision="highest")


def _row_major_dot(a: jax.Array, b: jax.Array) -> jax.Array:
    """JAX 0.10 would fold a transpose into the product, and then choose a much slower routine."""
    return _dot(*lax.optimization_barrier((a, b)))


def _shared_dot(a: jax.Array, b: jax.Array, is_row_major: bool = False) -> jax.Array:
    """One large product for each shared factor.

    The batch axes that only one operand has go between the rows and the columns, as in a folded
    solve. That order serves a factor on either side, so a chain of products needs no copies.
    """
    a, b = _with_outer_batch(a, b)
    rows, columns = a.ndim - 2, a.ndim - 1
    of_a, of_b = _own_axes(a, b), _own_axes(b, a)
    common = [axis for axis in range(rows) if axis not in of_a + of_b]
    left = lax.squeeze(a.transpose(*of_b, *common, rows, *of_a, columns), range(len(of_b)))
    right = lax.squeeze(b.transpose(*of_a, *common, rows, *of_b, columns), range(len(of_a)))
    if is_row_major and not of_a:
        left = lax.optimization_barrier(left)  # as in `_row_major_dot`
    batch = tuple(range(len(common)))
    dimensions = ((left.ndim - 1,), (len(common),)), (batch, batch)
    result = lax.dot_general(left, right, dimensions, precision="highest")
    return result.transpose(np.argsort([*common, rows, *of_a, *of_b, columns]).tolist())


def _with_outer_batch(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Repeats a Jacobian's basis for each matrix, if that costs less than to reorder the result."""
    of_a, of_b = _own_axes(a, b), _own_axes(b, a)
    if not (of_a and of_b):
        return a, b
    whole = jnp.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (m, terms), k = a.shape[-2:], b.shape[-1]
    if of_a[-1] > of_b[-1]:
        return broadcast_batch(a, whole) if terms <= k else a, b
    return a, broadcast_batch(b, whole) if terms <= m else b


def _own_axes(a: jax.Array, other: jax.Array) -> list[int]:
    """The batch axes of `a` along which `other` is shared."""
    return [axis for axis in range(a.ndim - 2) if other.shape[axis] == 1 != a.shape[axis]]


def _reduced(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sum(a[..., :, :, None] * b[..., None, :, :], axis=-2)


def _stored_reduced(a: jax.Array, b: jax.Array) -> jax.Array:
    """Fused into the transpose that ends a Jacobian, each term would be a scattered read."""
    result: jax.Array = lax.optimization_barrier(_reduced(a, b))
    return result


def _unrolled(a: jax.Array, b: jax.Array) -> jax.Array:
    return reduce(jnp.add, [a[..., :, k, None] * b[..., k, None, :] for k in range(a.shape[-1])])


def _evaluate_columns(a: jax.Array, b: jax.Array) -> list[jax.Array]:
    """On a CPU, XLA sums a product with a shared factor about twenty times slower than it could."""
    terms = a.shape[-2]
    if a.shape == b.shape or not isinstance(terms, int) or terms == 0:
        return [_reduced_columns(a, b)]
    on_cpu = _unrolled_columns if terms <= 8 else _diagonal_of_dot
    return [lax.platform_dependent(a, b, cpu=on_cpu, default=_reduced_columns)]


def _reduced_columns(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sum(a * b, axis=-2)


def _unrolled_columns(a: jax.Array, b: jax.Array) -> jax.Array:
    return reduce(jnp.add, [a[..., k, :] * b[..., k, :] for k in range(a.shape[-2])])


def _diagonal_of_dot(a: jax.Array, b: jax.Array) -> jax.Array:
    return _shared_dot(a.mT, b).diagonal(axis1=-2, axis2=-1)


def _jvp(bilinear: Formula, primals: Sequence[jax.Array], tangents: Sequence[Any]) -> Any:
    (a, b), (d_a, d_b) = primals, tangents
    pairs = [(x, y) for x, y in [(d_a, b), (a, d_b)] if x is not None and y is not None]
    return bilinear(a, b), [reduce(jnp.add, [bilinear(*pair)[0] for pair in pairs])]


def _transpose(cotangent: jax.Array, a: Any, b: Any) -> list[jax.Array | None]:
    if ad.is_undefined_primal(a):
        return [unbroadcast(_product(cotangent, b.mT)[0], a.aval), None]
    return [None, unbroadcast(_product(a.mT, cotangent)[0], b.aval)]


def _transpose_columns(cotangent: jax.Array, a: Any, b: Any) -> list[jax.Array | None]:
    if ad.is_undefined_primal(a):
        return [unbroadcast(cotangent[..., None, :] * b, a.aval), None]
    return [None, unbroadcast(a * cotangent[..., None, :], b.aval)]


_product = Formula(
    name="product",
    signature=Signature.parse("(m,n),(n,k)->(m,k)"),
    result_dtypes=lambda dtype, *_, **__: [dtype],
    fallback=_evaluate,
)
_product.define_jvp(partial(_jvp, _product))
_product.define_transpose(_transpose)

_column_products = Formula(
    name="column_products",
    signature=Signature.parse("(m,n),(m,n)->(n)"),
    result_dtypes=lambda dtype, *_, **__: [dtype],
    fallback=_evaluate_columns,
)
_column_products.define_jvp(partial(_jvp, _column_products))
_column_products.define_transpose(_transpose_columns)
