"""Operands for the pullback kernels, and what the derivative rules make of them."""

from functools import partial

import jax
import numpy as np

from support.backends import PRIMITIVES
from support.matrices import normal, positive_definite, well_conditioned, widen


def pullback_case(name, shape, dtype, **options):
    """The operands, and the answer in double precision."""
    results = _results_of(name, shape, dtype, bool(options.get("upper")))
    shapes = [shape[:-2]] if name == "slogdet" else [x.shape for x in results]
    operands = [*results, *(normal(x, dtype, seed=2) for x in shapes)]
    by_rule = jax.jit(partial(PRIMITIVES[f"{name}_pullback"].fallback, **options))
    return operands, by_rule(*map(widen, operands))[0]


def _results_of(name, shape, dtype, upper):
    if name == "qr":
        return list(np.linalg.qr(normal(shape, dtype) + 9 * np.eye(*shape[1:], dtype=dtype)))
    if name in ("inv", "slogdet"):
        return [well_conditioned(shape, dtype)]
    if name == "cholesky":
        return [np.linalg.cholesky(positive_definite(shape, dtype), upper=upper)]
    values = np.cumsum(1 + np.abs(normal(shape[:-1], dtype)), axis=-1)
    return [np.linalg.qr(normal(shape, dtype))[0], values.astype(dtype)]
