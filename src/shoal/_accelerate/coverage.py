"""Which arguments a substitute for one of JAX's functions takes.

Whatever is wrong or unusual is declined, so that JAX's own body gives its own errors and warnings.
"""

from itertools import zip_longest
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from _shoal_jax_plugin import _native
from shoal.linalg import _arguments as check
from shoal.linalg._operations import has_kernel


class DeclinedError(Exception):
    """The call is left to JAX."""


def require(condition: bool) -> None:
    if not condition:
        raise DeclinedError


def require_size(operation: str, *sizes: Any) -> None:
    require(has_kernel(*sizes, largest=_native.OPERATIONS[operation].largest_size))


def arrays(*arguments: Any) -> list[Array]:
    """Promotes arrays that are not empty to one of Shoal's types."""
    require(all(isinstance(each, Array | np.ndarray) for each in arguments))
    require(all(_is_numeric(each) and 0 not in each.shape for each in arguments))
    # JAX's result would be weakly typed too, and Shoal's never are.
    require(not all(jax.typeof(each).weak_type for each in arguments))
    dtype = jnp.result_type(*arguments)
    require(dtype.name in check.DTYPES or not jnp.issubdtype(dtype, jnp.inexact))
    return check.promote("", *arguments)


def matrices(argument: Any) -> Array:
    (a,) = arrays(argument)
    require_batches((a, 2))
    require(has_kernel(*a.shape[-2:]))
    return a


def square(argument: Any) -> Array:
    a = matrices(argument)
    require(a.shape[-2] == a.shape[-1])
    return a


def system(left: Any, right: Any) -> tuple[Array, Array]:
    """Square matrices, and one vector or matrices to solve for."""
    a, b = arrays(left, right)
    require_right_sides(square(a), b)
    return a, b


def scipy_system(left: Any, right: Any) -> tuple[Array, Array]:
    """`jax.scipy.linalg` takes some shapes of b as a batch of vectors, and warns."""
    a, b = system(left, right)
    require(not (1 < b.ndim == a.ndim - 1 and b.shape[-1] == a.shape[-1]))
    return a, b


def require_right_sides(a: Array, b: Array, *others: tuple[Array, int]) -> None:
    rank = 1 if b.ndim == 1 else 2
    require_batches((a, 2), (b, rank), *others)
    require(b.shape[-rank] == a.shape[-2])


def require_batches(*operands: tuple[Array, int]) -> None:
    """Of arrays, each with the rank of one item: they broadcast, and are sharded alike.

    No item may be split over an explicit mesh axis.
    """
    batches = []
    for array, rank in operands:
        spec = jax.typeof(array).sharding.spec
        require(array.ndim >= rank and not (spec.unreduced or spec.reduced))
        last_first = list(zip_longest(array.shape, spec))[::-1]
        require(all(axis is None for _, axis in last_first[:rank]))
        batches.append(last_first[rank:])
    for dimension in zip_longest(*batches, fillvalue=(1, None)):
        sizes, axes = map(set, zip(*dimension, strict=True))
        require(len(sizes - {1}) <= 1 and len(axes - {None}) <= 1)


def _is_numeric(array: Array) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.number) or jnp.issubdtype(array.dtype, jnp.bool))
