"""Both directions of differentiation, from a user's rules for one item.

`forward` fixes the point of linearisation. `jvp` is then a linear map and `backward` its transpose,
and one primitive holds the two: JAX evaluates it in forward mode, and transposes it in reverse.
"""

from abc import ABC, abstractmethod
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
from shoal._op.summing import Summed, SummingPrimitive, find_shared_axes, sum_terms
from shoal._primitive.primitive import Arrays, lower_function
from shoal._primitive.sharding import shard_alike, unbroadcast
from shoal._primitive.signature import Shape, Signature

Rule = Callable[..., Any]
Tangents = Sequence[Any]  # None stands for zero


class MissingRuleError(NotImplementedError):
    pass


class Item(NamedTuple):
    shape: Shape
    dtype: DType


class KernelRule(ABC):
    """A rule that is an operation, and so may be able to sum its terms as it makes them."""

    @abstractmethod
    def __call__(self, *items: jax.Array, **attributes: Any) -> Any: ...

    @abstractmethod
    def for_batch(self, items: Sequence[Shape], summed: Summed) -> Rule | None:
        """The rule of a whole batch of such items, which sums what it can. None if that is none."""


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
    batch, attributes, summed = instance.batch, instance.attributes, params["summed"]
    rank = len(batch)
    if rules.forward is None:
        results, residuals = operation(*primals, **params), []
    else:
        wanted = [Item(x.core, x.dtype) for x in instance.results]
        returned = _apply_to_batch(rules, "forward", wanted, summed, attributes, primals, rank)
        results = [sum_terms(*pair, batch, batch) for pair in zip(returned, summed, strict=False)]
        residuals = list(returned[len(wanted) :])

    saved = [*(primals[i] for i in rules.keep), *residuals]
    inputs = _fill(*zip(*_inexact(primals, tangents), strict=True))
    outputs = [x for x in results if is_inexact(x.dtype)]
    if not outputs:
        return results, []
    items = (
        tuple(Item(x.shape[rank:], x.dtype) for x in part) for part in (saved, inputs, outputs)
    )
    summed = tuple(axes for x, axes in zip(results, summed, strict=True) if is_inexact(x.dtype))
    tangents = _linear_map(rules, *items)(*saved, *inputs, attributes=attributes, summed=summed)
    seen = _batch_of([*saved, *inputs], rank)
    found = (sum_terms(*pair, seen, batch) for pair in zip(tangents, summed, strict=True))
    return results, [_like(x, next(found)) if is_inexact(x.dtype) else None for x in results]


class LinearMap(SummingPrimitive):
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
        self.primitive.def_impl(self.push_forward)
        self.define_jvp(self._jvp)
        ad.primitive_transposes[self.primitive] = self._transpose

    def _lower(
        self,
        platform: str | None,
        context: _compat.LoweringRuleContext,
        *values: Any,
        **params: Any,
    ) -> Any:
        return lower_function(partial(self.push_forward, **params), context, values)

    def push_forward(self, *arrays: jax.Array, attributes: Any, summed: Summed) -> Arrays:
        rules, rank = self._rules, arrays[-1].ndim - len(self._items["backward"][-1].shape)
        if rules.jvp is None:
            terms = _map_items(
                rules.name, partial(self._jvp_from_backward, attributes), arrays, rank
            )
        else:
            terms = _apply_to_batch(
                rules, "jvp", self._items["jvp"], summed, attributes, arrays, rank
            )
        batch = _batch_of(arrays, rank)
        return [sum_terms(*pair, batch, batch) for pair in zip(terms, summed, strict=True)]

    def _pull_back(self, arrays: Arrays, inputs: Sequence[Any], attributes: Any) -> Arrays:
        """`arrays` are what was saved and the results' cotangents. `inputs` have only shapes."""
        items = self._items["backward"]
        rank = inputs[0].ndim - len(items[0].shape)
        seen, batch = _batch_of(arrays, rank), _batch_of([*arrays, *inputs], rank)
        summed = tuple(find_shared_axes(x.shape[:rank], batch) for x in inputs)
        terms = _apply_to_batch(self._rules, "backward", items, summed, attributes, arrays, rank)
        return [
            jnp.broadcast_to(sum_terms(x, axes, seen, batch), like.shape)
            for x, axes, like in zip(terms, summed, inputs, strict=True)
        ]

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

    def _jvp(self, primals: Arrays, tangents: Tangents, **params: Any) -> Any:
        """Only a change of what was saved needs the rule itself to be differentiable."""
        count = self._saved
        results = self(*primals, **params)
        terms = []
        if any(x is not None for x in tangents[count:]):
            linear = _fill(primals[count:], tangents[count:])
            terms.append(self(*primals[:count], *linear, **params))
        if moving := [i for i in range(count) if tangents[i] is not None]:

            def evaluate(*values: jax.Array) -> Arrays:
                changed = dict(zip(moving, values, strict=True))
                arrays = [changed.get(i, x) for i, x in enumerate(primals)]
                return self.push_forward(*arrays, **params)

            points, steps = ([part[i] for i in moving] for part in (primals, tangents))
            terms.append(jax.jvp(evaluate, points, steps)[1])
        return results, [sum(parts[1:], parts[0]) for parts in zip(*terms, strict=True)]

    def _transpose(self, cotangents: Tangents, *operands: Any, **params: Any) -> Tangents:
        saved, linear = operands[: self._saved], operands[self._saved :]
        filled = [*map(ad.instantiate_zeros, cotangents)]
        if self._rules.backward is not None:
            inputs = [x.aval if ad.is_undefined_primal(x) else x for x in linear]
            pulled = self._pull_back([*saved, *filled], inputs, params["attributes"])
        else:
            # For the whole batch at once, or each item would make a cotangent of all they share.
            zeros = [
                ad.instantiate_zeros(ad.Zero(x.aval)) if ad.is_undefined_primal(x) else x
                for x in linear
            ]
            forward = partial(self.push_forward, *saved, **params)
            pulled = self._by_transposing("backward", forward, zeros, filled)
        return [None] * len(saved) + [
            unbroadcast(cotangent, x.aval) if ad.is_undefined_primal(x) else None
            for cotangent, x in zip(pulled, linear, strict=True)
        ]


_linear_map = cache(LinearMap)


def _batch_of(arrays: Sequence[Any], rank: int) -> Shape:
    return jnp.broadcast_shapes(*(x.shape[:rank] for x in arrays))


def _apply_to_batch(
    rules: Rules,
    role: str,
    wanted: Sequence[Item],
    summed: Summed,
    attributes: Mapping[str, Any],
    arrays: Arrays,
    rank: int,
) -> Arrays:
    """A result has a term for each item, unless the rule has summed it."""
    rule = getattr(rules, role)
    if isinstance(rule, KernelRule) and (
        whole := rule.for_batch([x.shape[rank:] for x in arrays], summed)
    ):
        return _check(rules, role, wanted, whole(*arrays, **attributes), arrays[-1], rank)
    return _map_items(rules.name, partial(_apply, rules, role, wanted, attributes), arrays, rank)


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
    """To one item."""
    return _check(rules, role, wanted, getattr(rules, role)(*arrays, **attributes), arrays[-1])


def _check(
    rules: Rules, role: str, wanted: Sequence[Item], returned: Any, operand: Any, rank: int = 0
) -> Arrays:
    """What a rule has returned, after `rank` batch dimensions. Only `forward` may return more."""
    found = list(returned) if isinstance(returned, tuple | list) else [returned]
    subject = f"the {role} rule of {rules.name} returned"
    if len(found) < len(wanted) or (len(found) > len(wanted) and role != "forward"):
        raise TypeError(f"{subject} {len(found)} arrays where it needs {len(wanted)}")
    for i, (shape, dtype) in enumerate(wanted):
        x = jnp.zeros(shape, dtype) if found[i] is None else jnp.asarray(found[i])
        if x.shape[rank:] != shape or not keeps_kind(x.dtype, dtype):
            raise TypeError(
                f"{subject} {x.dtype}{list(x.shape[rank:])} for one item of array {i}, "
                f"where it needs {dtype}{list(shape)}"
            )
        found[i] = x.astype(dtype)
    return list(_compat.vary_alike(operand, *map(jnp.asarray, found))[1:])


def _inexact(primals: Arrays, tangents: Tangents) -> list[tuple[jax.Array, Any]]:
    return [pair for pair in zip(primals, tangents, strict=True) if is_inexact(pair[0].dtype)]


def _fill(primals: Arrays, tangents: Tangents) -> list[jax.Array]:
    pairs = zip(primals, tangents, strict=True)
    return [jnp.zeros_like(x) if tangent is None else tangent for x, tangent in pairs]


def _like(result: jax.Array, tangent: jax.Array) -> jax.Array:
    """The rules may see no operand that has the whole batch."""
    return tangent if tangent.shape == result.shape else tangent + jnp.zeros_like(result)
