"""Derivatives whose reverse mode is one kernel.

Transposed step by step, a derivative rule makes a pass over memory for each product and solve. So
the rule's tangents go through a junction, which forward mode ignores. Reverse mode hands their
cotangents from there to a kernel, and never reaches the rule's own steps.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad, batching

from shoal._primitive import Arrays, Formula, Jvp, Signature, Tangents, routing
from shoal._primitive.sharding import unbroadcast
from shoal.linalg._operations import define, is_small
from shoal.linalg._solve_rules import for_unknowns


class Derivative:
    """Of a function of one matrix, whose first result has that matrix's shape.

    `rule(results, d_a, **params)` returns the results' tangents. The kernel, `NAME_pullback` in the
    table of operations, takes the results and then their cotangents. `slogdet` passes the matrix
    in place of its results.

    With `needs_first`, the kernel is used only if the first result has a cotangent.
    """

    def __init__(self, name: str, rule: Callable[..., Arrays], needs_first: bool = False) -> None:
        self._rule, self._needs_first = rule, needs_first
        self.pullback = define(f"{name}_pullback", self._pull_back_by_rule)
        self.pullback.define_jvp(self._differentiate_pullback)
        ad.primitive_transposes[self.pullback.primitive] = self._transpose_pullback
        batching.fancy_primitive_batchers[self.pullback.primitive] = self._batch_pullback

        # Its operands are the operand's tangent, the results, and their tangents.
        cores = self.pullback.signature.operands
        self._count = count = len(cores) // 2
        self._junction = Formula(
            name=f"{name}_tangents",
            signature=Signature((cores[0], *cores), cores[count:]),
            result_dtypes=lambda *dtypes, **_: dtypes[-count:],
            fallback=lambda *operands, **_: operands[-count:],
        )
        self._junction.define_jvp(lambda x, d_x, **_: (x[-count:], d_x[-count:]))
        ad.primitive_transposes[self._junction.primitive] = self._transpose_junction
        batching.fancy_primitive_batchers[self._junction.primitive] = lambda _, x, axes, **__: (
            x[-count:],
            axes[-count:],
        )

    def __call__(self, results: Arrays, d_a: Array, **params: Any) -> Arrays:
        tangents = self._rule(results, d_a, **params)
        if not is_small(*d_a.shape[-2:]):
            return tangents
        return self._junction(d_a, *results, *tangents, **params)

    def _transpose_junction(
        self, cotangents: Sequence[Any], d_a: Any, *operands: Any, **params: Any
    ) -> Tangents:
        results = operands[: self._count]
        is_zero = [isinstance(x, ad.Zero) for x in cotangents]
        if all(is_zero) or (self._needs_first and is_zero[0]) or not ad.is_undefined_primal(d_a):
            return [
                None,
                *[None] * self._count,
                *for_unknowns(cotangents, operands[self._count :]),
            ]
        (pulled,) = self.pullback(*results, *map(ad.instantiate_zeros, cotangents), **params)
        return [unbroadcast(pulled, d_a.aval), *[None] * len(operands)]

    def _pull_back_by_rule(self, *operands: Array, **params: Any) -> Arrays:
        results, cotangents = operands[: self._count], operands[self._count :]
        rule = partial(self._rule, results, **params)
        pulled: Arrays = jax.linear_transpose(lambda d_a: [*rule(d_a)], results[0])([*cotangents])
        return pulled

    def _differentiate_pullback(self, primals: Arrays, tangents: Tangents, **params: Any) -> Jvp:
        moving = [i for i, tangent in enumerate(tangents) if tangent is not None]

        def pull_back(*values: Array) -> Arrays:
            operands = dict(enumerate(primals)) | dict(zip(moving, values, strict=True))
            return self._pull_back_by_rule(*operands.values(), **params)

        found: Jvp = jax.jvp(pull_back, [primals[i] for i in moving], [tangents[i] for i in moving])
        return found

    def _transpose_pullback(
        self, cotangents: Sequence[Any], *operands: Any, intercepted: bool, **params: Any
    ) -> Tangents:
        with routing.intercepting(intercepted):
            d_a = ad.instantiate_zeros(cotangents[0])
            tangents = self._rule(operands[: self._count], d_a, **params)
        return [*[None] * self._count, *for_unknowns(tangents, operands[self._count :])]

    def _batch_pullback(
        self, _: object, operands: Arrays, axes: Sequence[Any], *, intercepted: bool, **params: Any
    ) -> tuple[Arrays, list[int | None]]:
        with routing.intercepting(intercepted):
            if all(axis is None for axis in axes):
                return self.pullback(*operands, **params), [None]
            if None in axes[: self._count]:
                # Under `jacrev`, many cotangents share a matrix. The rule makes large products of
                # that, where the kernel would need copies.
                by_rule = partial(self._pull_back_by_rule, **params)
                return jax.vmap(by_rule, tuple(axes))(*operands), [0]
            results = [*map(partial(jnp.moveaxis, destination=0), operands, axes[: self._count])]
            pairs = zip(results, operands[self._count :], axes[self._count :], strict=True)
            cotangents = [
                _repeat_for(like, x) if axis is None else jnp.moveaxis(x, axis, 0)
                for like, x, axis in pairs
            ]
            return self.pullback(*results, *cotangents, **params), [0]


def _repeat_for(mapped: Array, x: Array) -> Array:
    """Gives x the first axis of `mapped`, with its sharding. Its items may have fewer axes."""
    return jnp.zeros_like(mapped[(..., *[0] * (mapped.ndim - 1 - x.ndim))]) + x[None]
