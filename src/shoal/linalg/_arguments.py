"""Checks of the public functions' arguments. Each error names the function and what it got."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

DTYPES = ("float32", "float64", "complex64", "complex128")


def require_arrays(function: str, *arguments: object) -> None:
    """`jax.numpy.linalg` refuses lists, which `jax.scipy.linalg` accepts."""
    for argument in arguments:
        if not isinstance(argument, jax.Array | np.ndarray | np.generic | int | float | complex):
            raise TypeError(
                f"shoal.linalg.{function} needs arrays, got {type(argument).__name__}. "
                "Convert it with jnp.asarray."
            )


def promote(function: str, *arguments: Any) -> list[jax.Array]:
    """Converts to one floating-point type, by JAX's rules."""
    arrays = [jnp.asarray(argument) for argument in arguments]
    dtype = jnp.result_type(*arrays)
    if jnp.issubdtype(dtype, jnp.integer) or dtype == jnp.bool:
        dtype = np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
    if dtype.name not in DTYPES:
        raise TypeError(f"shoal.linalg.{function} needs one of {', '.join(DTYPES)}, got {dtype}")
    return [array.astype(dtype) for array in arrays]


def require_matrices(function: str, a: jax.Array) -> None:
    if a.ndim < 2:
        raise ValueError(f"shoal.linalg.{function} needs matrices (..., m, n), got shape {a.shape}")


def require_square(function: str, a: jax.Array) -> None:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(
            f"shoal.linalg.{function} needs square matrices (..., n, n), got shape {a.shape}"
        )


def as_columns(function: str, a: jax.Array, b: jax.Array) -> jax.Array:
    """Returns the right-hand sides of square matrices `a` with shape (..., n, k)."""
    n = a.shape[-1]
    columns = b[:, None] if b.ndim == 1 else b
    if b.ndim == 0 or columns.shape[-2] != n:
        hint = " For a batch of vectors, pass b[..., None]." if b.shape[-1:] == (n,) else ""
        raise ValueError(
            f"shoal.linalg.{function} needs b of shape ({n},) or (..., {n}, k) for matrices of "
            f"shape {a.shape}, got {b.shape}.{hint}"
        )
    return columns


def as_pivots(function: str, lu: jax.Array, pivots: Any) -> jax.Array:
    """Returns int32 pivots for square factors `lu`."""
    n = lu.shape[-1]
    array = jnp.asarray(pivots)
    if not jnp.issubdtype(array.dtype, jnp.integer):
        raise TypeError(f"shoal.linalg.{function} needs integer pivots, got {array.dtype}")
    if array.shape[-1:] != (n,):
        raise ValueError(
            f"shoal.linalg.{function} needs pivots of shape (..., {n}) for factors of shape "
            f"{lu.shape}, got {array.shape}"
        )
    if array.dtype.itemsize > 4:
        # A pivot that is out of range must not wrap around into it.
        array = jnp.where((array < 0) | (array > n), n, array)
    return array.astype(np.int32)


def require_broadcast(function: str, **batches: tuple[int, ...]) -> None:
    try:
        jnp.broadcast_shapes(*batches.values())
    except ValueError:
        found = " and ".join(f"{shape} for {name}" for name, shape in batches.items())
        raise ValueError(
            f"shoal.linalg.{function} needs batch dimensions that broadcast, got {found}"
        ) from None
