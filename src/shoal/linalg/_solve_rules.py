"""What the derivatives of every solve have in common."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from shoal._primitive import Operation, Tangents
from shoal._primitive.sharding import unbroadcast
from shoal.linalg._matmul import product
from shoal.linalg._matrices import transposed
from shoal.linalg._operations import is_small


def is_worth_keeping_factors(a: jax.Array) -> bool:
    """A small matrix is factored again in less time than its factors are written and read."""
    return not is_small(a.shape[-1])


def residual(d_a: jax.Array | None, x: jax.Array, d_b: jax.Array | None) -> Any:
    """db - dA x, which is A dx. One of the tangents may be zero."""
    if d_a is None:
        return d_b
    return -product(d_a, x) if d_b is None else d_b - product(d_a, x)


def define_transpose(operation: Operation) -> None:
    """For a solve that takes `trans`, or else has a Hermitian matrix."""
    operation.define_transpose(partial(_transpose, operation))


def require_linear_in_b(operation: Operation, matrix: Sequence[Any]) -> None:
    if any(map(ad.is_undefined_primal, matrix)):
        raise TypeError(f"shoal.linalg.{operation.name} is linear in b alone")


def transpose_by(
    adjoint: Operation, cotangent: jax.Array, *operands: Any, **params: Any
) -> Tangents:
    """For an operation that is linear in its last operand, given the one that is its adjoint."""
    *matrix, b = operands
    pulled = jnp.conj(adjoint(*matrix, jnp.conj(cotangent), **params)[0])
    return [*[None] * len(matrix), unbroadcast(pulled, b.aval)]


def _transpose(
    operation: Operation, cotangent: jax.Array, *operands: Any, **params: Any
) -> Tangents:
    *matrix, b = operands
    require_linear_in_b(operation, matrix)
    if "trans" not in params:
        return transpose_by(operation, cotangent, *operands, **params)
    pulled = operation(*matrix, cotangent, **params | {"trans": transposed(params["trans"])})[0]
    return [*[None] * len(matrix), unbroadcast(pulled, b.aval)]


def for_unknowns(cotangents: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    """The cotangents as a transpose rule returns them: None for a known operand, or for zero."""
    return [
        unbroadcast(x, operand.aval)
        if ad.is_undefined_primal(operand) and not isinstance(x, ad.Zero)
        else None
        for x, operand in zip(cotangents, operands, strict=True)
    ]
