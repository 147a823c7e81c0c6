"""Checks of the public functions' arguments. Each error names the function and what it got."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

DTYPES = ("float32", "float64", "complex64", "complex128")
_TRANS = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}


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


def as_matrices(function: str, *arguments: Any) -> list[jax.Array]:
    """Promotes the arguments, of which the first must be matrices."""
    a, *others = promote(function, *arguments)
    if a.ndim < 2:
        raise ValueError(f"shoal.linalg.{function} needs matrices (..., m, n), got shape {a.shape}")
    return [a, *others]


def as_square(function: str, *arguments: Any) -> list[jax.Array]:
    """Promotes the arguments, of which the first must be square matrices."""
    a, *others = promote(function, *arguments)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(
            f"shoal.linalg.{function} needs square matrices (..., n, n), got shape {a.shape}"
        )
    return [a, *others]


def solve_by(
    function: str,
    solver: Callable[[jax.Array, jax.Array], Sequence[jax.Array]],
    left: Any,
    right: Any,
) -> list[jax.Array]:
    """Gives `solver` square matrices and columns, and shapes its first result like `right`."""
    a, b = as_square(function, left, right)
    columns = as_columns(function, a, b)
    require_broadcast(function, a=a.shape[:-2], b=columns.shape[:-2])
    x, *others = solver(a, columns)
    return [x[..., 0] if b.ndim == 1 else x, *others]


def as_columns(function: str, a: jax.Array, b: jax.Array, axis: int = -2) -> jax.Array:
    """Returns the right-hand sides of `a`, whose `axis` is its n rows, with shape (..., n, k)."""
    n = a.shape[axis]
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


def as_flag(function: str, **named: Any) -> bool:
    ((name, value),) = named.items()
    if isinstance(value, jax.core.Tracer) or np.ndim(value) != 0:
        raise TypeError(
            f"shoal.linalg.{function} needs {name} to be a bool that is known when it is traced, "
            f"got {value!r}. Do not pass it into or out of jit or vmap."
        )
    return bool(value)


def as_counts(function: str, names: str, values: Sequence[Any]) -> list[int]:
    if not all(isinstance(each, int | np.integer) and each >= 0 for each in values):
        raise ValueError(
            f"shoal.linalg.{function} needs {names} to be integers from 0 that are known when it "
            f"is traced, got {values!r}"
        )
    return [*map(int, values)]


def require_one_of(function: str, allowed: Sequence[str | None], **named: Any) -> None:
    ((name, value),) = named.items()
    if not isinstance(value, str | None) or value not in allowed:
        raise ValueError(
            f"shoal.linalg.{function} needs {name} to be one of {', '.join(map(repr, allowed))}, "
            f"got {value!r}"
        )


def as_trans(function: str, trans: Any) -> int:
    if not isinstance(trans, int | np.integer | str) or trans not in _TRANS:
        raise ValueError(
            f'shoal.linalg.{function} needs trans to be 0, 1, 2, "N", "T" or "C", got {trans!r}'
        )
    return _TRANS[trans]


def as_pair(function: str, names: str, pair: Any) -> Sequence[Any]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"shoal.linalg.{function} needs the pair {names} as its first argument")
    return pair


def unless_alone(results: Sequence[jax.Array]) -> jax.Array | tuple[jax.Array, jax.Array]:
    """A result, or the pair of it and its status."""
    return results[0] if len(results) == 1 else (results[0], results[1])
