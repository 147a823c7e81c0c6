"""Rules for the interpreters in `jax.experimental` that keep a table of primitives.

JAX's other tables have a default that serves, or have no entry for its own solvers either.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from shoal import _compat
from shoal._primitive import Operation, checks
from shoal._primitive.primitive import Arrays, broadcast_batch
from shoal.linalg._cholesky import cholesky_p, solve_pos_p
from shoal.linalg._determinant import det_p, slogdet_p
from shoal.linalg._eigh import eigh_p, eigvalsh_p
from shoal.linalg._expm import expm_p
from shoal.linalg._inverse import inv_p
from shoal.linalg._lu import solve_p
from shoal.linalg._matrices import Uplo, adjoint, oriented

_JET_RULES = "jax.experimental.jet:jet_rules"
# Its absence is no change in JAX: in 0.10.2 it needs absl, which JAX does not install.
_ROOFLINE = "jax.experimental.roofline"


def install(originals: Mapping[str, Callable[..., Any]]) -> dict[str, bool]:
    """Takes the bodies of JAX's functions. Returns whether each name is as expected."""
    for name, (operation, call) in _CHECKED.items():
        if name in originals:
            checks.define_check(operation, partial(call, originals[name]))
    jet_rules, roofline = _compat.find(_JET_RULES), _compat.find(_ROOFLINE)
    for operation in Operation.instances():
        if jet_rules is not None and not operation.is_solver:
            jet_rules[operation.primitive] = partial(_taylor_terms, operation)
        if roofline is not None:
            roofline.register_roofline(operation.primitive)(partial(_cost, roofline, operation))
    return checks.HOLDING | {_JET_RULES: jet_rules is not None}


def _taylor_terms(
    operation: Operation, primals: Arrays, series: Sequence[Arrays], **params: Any
) -> tuple[Arrays, list[Arrays]]:
    """`jet` has no rule for a solver, but has for the products in its derivative."""

    def moved(x: Array, terms: Arrays, t: Array) -> Array:
        if not jnp.issubdtype(x.dtype, jnp.inexact):
            return x
        return sum((term * t.astype(x.dtype) ** k for k, term in enumerate(terms, 1)), x)

    def derivatives(order: int, t: Array) -> list[Arrays]:
        if order == 0:
            return [operation(*map(partial(moved, t=t), primals, series), **params)]
        lower, slopes = jax.jvp(partial(derivatives, order - 1), (t,), (jnp.ones_like(t),))
        return [*lower, slopes[-1]]

    results, *higher = derivatives(len(series[0]), jnp.zeros((), jnp.float32))
    return results, [
        [x / math.factorial(k) for k, x in enumerate(terms, 1)]
        for terms in zip(*higher, strict=True)
    ]


def _cost(roofline: Any, operation: Operation, context: Any, *_: object, **params: Any) -> Any:
    """JAX counts nothing for a solver, but counts the products around it."""
    if operation.is_solver:
        return roofline.RooflineResult.zeros()
    del params["intercepted"]

    def evaluate(*operands: Array) -> Any:
        batch = jnp.broadcast_shapes(*operation.signature.batches([x.shape for x in operands]))
        # A product's fallback branches by platform, and `roofline` does not look into branches.
        run = jnp.matmul if operation.name == "product" else partial(operation.fallback, **params)
        return run(*(broadcast_batch(x, batch) for x in operands))

    operands = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in context.avals_in]
    return roofline.roofline(evaluate)(*operands)[1]


def _cholesky(original: Any, a: Array, *, source: int, upper: bool, **_: object) -> Arrays:
    lower = adjoint(a) if source == Uplo.UPPER else a
    return [original(lower, upper=upper, symmetrize_input=source == Uplo.MEAN)]


def _solve_pos(original: Any, a: Array, b: Array, *, source: int, **_: object) -> Arrays:
    solve = partial(original, assume_a="pos", lower=source == Uplo.LOWER)
    return [jnp.vectorize(solve, signature="(n,n),(n,k)->(n,k)")(a, b)]


# The functions in which `checkify` can find an error, and how each does an operation's work.
_CHECKED: dict[str, tuple[Operation, Callable[..., Arrays]]] = {
    "jax.numpy.linalg:solve": (
        solve_p,
        lambda f, a, b, trans, **_: [f(oriented(a, trans), b)],
    ),
    "jax.numpy.linalg:inv": (inv_p, lambda f, a, **_: [f(a)]),
    "jax.numpy.linalg:det": (det_p, lambda f, a: [f(a)]),
    "jax.numpy.linalg:slogdet": (slogdet_p, lambda f, a: f(a)),
    "jax.numpy.linalg:cholesky": (cholesky_p, _cholesky),
    "jax.numpy.linalg:eigh": (eigh_p, lambda f, a, **_: f(a)),
    "jax.numpy.linalg:eigvalsh": (eigvalsh_p, lambda f, a, **_: [f(a)]),
    "jax.scipy.linalg:expm": (
        expm_p,
        lambda f, a: [jnp.vectorize(f, signature="(n,n)->(n,n)")(a)],
    ),
    _compat.SCIPY_SOLVE: (solve_pos_p, _solve_pos),
}
