"""Finds which of a program's calls have the same matrix, and where their operands come from.

It predicts what XLA's common-subexpression elimination and loop-invariant code motion will see.
The program is only read, and only speed depends on the answer.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Primitive

from shoal import _compat

# These leave a matrix's entries as they are.
_RELABELLINGS = {"broadcast_in_dim", "copy", "pvary", "reshape", "squeeze", "stop_gradient"}


@dataclass(frozen=True)
class Use:
    """An equation whose first operand is a matrix. Any right-hand sides are its last."""

    primitive: Primitive
    params: Mapping[str, Any]
    avals: Sequence[Any]
    """Of the operands."""
    is_invariant: bool
    """Whether the equation is in a loop, throughout which the matrix stays the same."""
    has_transposed_sides: bool
    """Whether the last operand comes from a transpose that moves the last axis."""


class _Value(NamedTuple):
    number: int
    """Equal for values that come from the same inputs by the same operations."""
    depth: int
    """That of the innermost loop in which the value changes, or 0."""
    is_transposed: bool = False


def group_by_matrix(
    jaxpr: Jaxpr, primitives: Collection[Primitive], *, hoists: bool
) -> list[list[Use]]:
    """The uses of `primitives`, in groups whose matrices are equal.

    Unless the compiler `hoists`, every value in a loop counts as new at each step.
    """
    numbering = _Numbering(primitives, hoists)
    numbering.visit(jaxpr, [], depth=0)
    return list(numbering.groups.values())


class _Numbering:
    """Value numbering, as if every call were inlined."""

    def __init__(self, primitives: Collection[Primitive], hoists: bool) -> None:
        self.groups: dict[int, list[Use]] = defaultdict(list)
        self._primitives = primitives
        self._hoists = hoists
        self._fresh = itertools.count()
        self._numbers: dict[Hashable, int] = defaultdict(lambda: next(self._fresh))

    def visit(self, jaxpr: Jaxpr, operands: Sequence[_Value], depth: int) -> list[_Value]:
        """`operands` are the first inputs. The others are new values."""
        values: dict[Any, _Value] = defaultdict(lambda: _Value(next(self._fresh), depth))
        values.update((var, self._derive(var, [], depth)) for var in jaxpr.constvars)
        values.update(zip(jaxpr.invars, operands, strict=False))

        def read(atom: Any) -> _Value:
            if not isinstance(atom, Literal):
                return values[atom]
            return self._derive(id(atom.val) if np.ndim(atom.val) else str(atom.val), [], depth)

        for equation in jaxpr.eqns:
            inputs = list(map(read, equation.invars))
            if equation.primitive in self._primitives:
                use = Use(
                    equation.primitive,
                    equation.params,
                    [each.aval for each in equation.invars],
                    is_invariant=inputs[0].depth < depth,
                    has_transposed_sides=inputs[-1].is_transposed,
                )
                self.groups[inputs[0].number].append(use)
            results = self._evaluate(equation, inputs, depth)
            values.update(zip(equation.outvars, results, strict=False))
        return list(map(read, jaxpr.outvars))

    def _evaluate(self, equation: JaxprEqn, inputs: list[_Value], depth: int) -> list[_Value]:
        """Results that are left out are new values."""
        if equation.primitive.name in _RELABELLINGS:
            return inputs[:1]
        for body in _compat.list_bodies(equation):
            operands = inputs[body.operands]
            if body.kind == "call":
                return self.visit(body.jaxpr, operands, depth)
            if body.kind == "loop":
                self.visit(body.jaxpr, operands if self._hoists else [], depth + 1)
            else:
                self.visit(body.jaxpr, operands, depth)
        if equation.effects:
            return []
        try:
            operation = self._numbers[equation.primitive, *equation.params.items()]
        except (TypeError, ValueError):  # A library's parameter may not hash, or not compare.
            return []
        results = [
            self._derive((operation, i), inputs, depth) for i in range(len(equation.outvars))
        ]
        if equation.primitive.name == "transpose" and _moves_last_axis(equation):
            return [results[0]._replace(is_transposed=not inputs[0].is_transposed)]
        return results

    def _derive(self, operation: Hashable, inputs: Sequence[_Value], depth: int) -> _Value:
        changes_at = max((each.depth for each in inputs), default=0) if self._hoists else depth
        numbers = tuple(each.number for each in inputs)
        return _Value(self._numbers[operation, numbers, changes_at], changes_at)


def _moves_last_axis(transpose: JaxprEqn) -> bool:
    """Axes of size 1 do not count, since they do not change the order in memory."""
    aval: Any = transpose.invars[0].aval
    order = [axis for axis in transpose.params.get("permutation", ()) if aval.shape[axis] != 1]
    return bool(order) and order[-1] != max(order)
