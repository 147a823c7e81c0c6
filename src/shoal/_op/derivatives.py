"""Both directions of differentiation, from a user's rules for one item.

`forward` fixes the point of linearisation. `jvp` is then a linear map and `backward` its transpose,
and one primitive holds the two: JAX evaluates it in forward mode, and transposes it in reverse.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from shoal import _compat
from shoal._codegen.dtypes import DType, is_inexact, keeps_kind
from shoal._op.primitive import KernelPrimitive
from shoal._primitive.primitive import Arrays, BatchedPrimitive, lower_function
from shoal._primitive.sharding import shard_alike, unbroadcast
from shoal._primitive.signature import Shape, Signature

Rule = Callable[..., Any]
Tangents = Sequence[Any]  # None stands for zero


class MissingRuleError(NotImplementedError):
    pass


class Item(NamedTuple):
    shape: Shape
    dtype: DType


@dataclass(frozen=True, eq=False)
class Rules:
    name: str
    forward: Rule | None
    jvp: Rule | None
    backward: Rule | None
    keep: Sequence[int]


def differentiate(
    operation: KernelPrimitive, rules: Rules, primals: Arrays, tangents: Tangents, **params: Any
) -> tuple[Arrays, Tangents]:
    instance = operation.instance(None, primals, **params)
    rank, attributes = len(instance.batch), instance.attributes
    if rules.forward is None:
        results, residuals = operation(*primals, **params), []
    else:
        wanted = [Item(x.core, x.dtype) for x in instance.results]
        forward = partial(_apply, rules, "forward", wanted, attributes)
        returned = _map_items(rules.name, forward, primals, rank)
        results, residuals = returned[: len(wanted)], list(returned[len(wanted) :])

    saved = [*(primals[i] for i in rules.keep), *residuals]
    inputs = _fill(*zip(*_inexact(primals, tangents), strict=True))
    outputs = [x for x in results if is_inexact(x.dtype)]
    if not outputs:
        return results, []
    items = (
        tuple(Item(x.shape[rank:], x.dtype) for x in part) for part in (saved, inputs, outputs)
    )
    found = iter(_linear_map(rules, *items)(*saved, *inputs, attributes=attributes))
    return results, [_like(x, next(found)) if is_inexact(x.dtype) else None for x in results]


class LinearMap(BatchedPrimitive):
    """Takes what was saved, then tangents, in which it is linear."""

    def __init__(
        self, rules: Rules, saved: Sequence[Item], inputs: Sequence[Item], outputs: Sequence[Item]
    ) -> None:
        signature = Signature(
            tuple(x.shape for x in (*saved, *inputs)), tuple(x.shape for x in outputs)
        )
        super().__init__(
            f"{rules.name}_jvp", signature, lambda *_, **__: [x.dtype for x in outputs]
        )
        self._rules, self._saved = rules, len(saved)
        self._items = {"jvp": outputs, "backward": inputs}
        # Not compiled whole, which would keep an edited kernel's old code.
        self.primitive.def_impl(partial(self.evaluate, "jvp"))
        self.define_jvp(self._jvp)
        ad.primitive_transposes[self.primitive] = self._transpose

    def _lower(
        self,
        platform: str | None,
        context: _compat.LoweringRuleContext,
        *values: Any,
        **params: Any,
    ) -> Any:
        return lower_function(partial(self.evaluate, "jvp", **params), context, values)

    def evaluate(self, direction: str, *arrays: jax.Array, attributes: Any) -> Arrays:
        other = "backward" if direction == "jvp" else "jvp"
        rank = arrays[-1].ndim - len(self._items[other][-1].shape)
        if getattr(self._rules, direction) is None:
            function = partial(self._jvp_from_backward, attributes)
        else:
            function = partial(_apply, self._rules, direction, self._items[direction], attributes)
        return _map_items(self._rules.name, function, arrays, rank)

    def _jvp_from_backward(self, attributes: Any, *arrays: jax.Array) -> Arrays:
        saved, linear = arrays[: self._saved], arrays[self._saved :]
        zeros = [jnp.zeros(*item) for item in self._items["jvp"]]
        rule = partial(_apply, self._rules, "backward", self._items["backward"], attributes, *saved)
        return self._by_transposing("jvp", rule, _compat.vary_alike(linear[0], *zeros)[1:], linear)

    def _by_transposing(
        self, direction: str, rule: Callable[..., Arrays], examples: Arrays, given: Arrays
    ) -> Arrays:
        transposed = jax.linear_transpose(rule, *examples)
        try:
            return list(transposed(list(given)))
        except Exception as error:
            mode, other = ("forward", "backward") if direction == "jvp" else ("reverse", "jvp")
            raise MissingRuleError(
                f"{self._rules.name} has no rule for {mode} mode, and JAX cannot transpose its "
                f"{other} rule. Add {direction}=... to {self._rules.name}.define_derivatives."
            ) from error

    def _jvp(self, primals: Arrays, tangents: Tangents, *, attributes: Any) -> Any:
        """Only a change of what was saved needs the rule itself to be differentiable."""
        count = self._saved
        results = self(*primals, attributes=attributes)
        terms = []
        if any(x is not None for x in tangents[count:]):
            linear = _fill(primals[count:], tangents[count:])
            terms.append(self(*primals[:count], *linear, attributes=attributes))
        if moving := [i for i in range(count) if tangents[i] is not None]:

            def evaluate(*values: jax.Array) -> Arrays:
                changed = dict(zip(moving, values, strict=True))
                arrays = [changed.get(i, x) for i, x in enumerate(primals)]
                return self.evaluate("jvp", *arrays, attributes=attributes)

            points, steps = ([part[i] for i in moving] for part in (primals, tangents))
            terms.append(jax.jvp(evaluate, points, steps)[1])
        return results, [sum(parts[1:], parts[0]) for parts in zip(*terms, strict=True)]

    def _transpose(self, cotangents: Tangents, *operands: Any, attributes: Any) -> Tangents:
        saved, linear = operands[: self._saved], operands[self._saved :]
        filled = [*map(ad.instantiate_zeros, cotangents)]
        if self._rules.backward is not None:
            pulled = self.evaluate("backward", *saved, *filled, attributes=attributes)
        else:
            # For the whole batch at once, or each item would make a cotangent of all they share.
            zeros = [
                ad.instantiate_zeros(ad.Zero(x.aval)) if ad.is_undefined_primal(x) else x
                for x in linear
            ]
            forward = partial(self.evaluate, "jvp", *saved, attributes=attributes)
            pulled = self._by_transposing("backward", forward, zeros, filled)
        return [None] * len(saved) + [
            unbroadcast(cotangent, x.aval) if ad.is_undefined_primal(x) else None
            for cotangent, x in zip(pulled, linear, strict=True)
        ]


_linear_map = cache(LinearMap)


def _map_items(name: str, function: Callable[..., Arrays], arrays: Arrays, rank: int) -> Arrays:
    """Maps over `rank` batch dimensions, without copying an array that items share."""

    def mapped(depth: int, *arrays: jax.Array) -> Arrays:
        if depth == rank:
            return function(*arrays)
        (size,) = jnp.broadcast_shapes(*(x.shape[:1] for x in arrays))
        axes = tuple(0 if len(x) == size else None for x in arrays)
        passed = [x if len(x) == size else jax.lax.squeeze(x, [0]) for x in arrays]
        results: Arrays = jax.vmap(partial(mapped, depth + 1), axes)(*passed)
        return results

    return mapped(0, *shard_alike(name, arrays, rank))


def _apply(
    rules: Rules, role: str, wanted: Sequence[Item], attributes: Mapping[str, Any], *arrays: Any
) -> Arrays:
    """Calls a rule, and checks what it returns. Only `forward` may return more."""
    returned = getattr(rules, role)(*arrays, **attributes)
    found = list(returned) if isinstance(returned, tuple | list) else [returned]
    subject = f"the {role} rule of {rules.name} returned"
    if len(found) < len(wanted) or (len(found) > len(wanted) and role != "forward"):
        raise TypeError(f"{subject} {len(found)} arrays where it needs {len(wanted)}")
    for i, (shape, dtype) in enumerate(wanted):
        x = jnp.zeros(shape, dtype) if found[i] is None else jnp.asarray(found[i])
        if x.shape != shape or not keeps_kind(x.dtype, dtype):
            raise TypeError(
                f"{subject} {x.dtype}{list(x.shape)} for one item of array {i}, "
                f"where it needs {dtype}{list(shape)}"
            )
        found[i] = x.astype(dtype)
    return list(_compat.vary_alike(arrays[-1], *map(jnp.asarray, found))[1:])


def _inexact(primals: Arrays, tangents: Tangents) -> list[tuple[jax.Array, Any]]:
    return [pair for pair in zip(primals, tangents, strict=True) if is_inexact(pair[0].dtype)]


def _fill(primals: Arrays, tangents: Tangents) -> list[jax.Array]:
    pairs = zip(primals, tangents, strict=True)
    return [jnp.zeros_like(x) if tangent is None else tangent for x, tangent in pairs]


def _like(result: jax.Array, tangent: jax.Array) -> jax.Array:
    """The rules may see no operand that has the whole batch."""
    return tangent if tangent.shape == result.shape else tangent + jnp.zeros_like(result)
