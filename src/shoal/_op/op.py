"""The public face of a user's operation."""

import operator
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal

import jax

from shoal._codegen.attributes import Values
from shoal._codegen.dtypes import is_inexact
from shoal._codegen.source import PathLike
from shoal._op.automatic import AutomaticRules
from shoal._op.declaration import Declaration
from shoal._op.derivatives import KernelRule, Rule, Rules, differentiate
from shoal._op.primitive import KernelPrimitive
from shoal._op.summing import Summed
from shoal._primitive.signature import Shape
from shoal.kernels._cpp import Cpp
from shoal.kernels._kernel import Kernel

# While it is true, the kernels that are traced for a CPU test their accesses.
checking_bounds = ContextVar("checking_bounds", default=False)


class Op:
    """A JAX operation that runs a kernel on each item of a batch.

    Call it with the operands, and the attributes by keyword. It returns an array, or a tuple of
    them. Batch dimensions come first, and broadcast.

    Args:
        name: A C++ identifier. It is the default name of the kernels' functions.
        signature: The dimensions of one item of each array, such as "(n,n),(n)->(n)". An array has
            the generic type, unless another stands before it, as in "int32(n)" or "real()".
        kernels: From `shoal.kernels`. Source code or a `Path` stands for `Cpp`. Each platform uses
            the first that runs on it, or else a `NumPy` function.
        dtypes: What the generic type may be.
        attributes: By name, the type or the default of each.
        sums: The positions of results that are summed over the batch. They have no batch
            dimensions, and the kernel adds to them.
        in_place: From an operand's position to that of a result, which starts with its value, and
            has its memory if JAX can spare that. The kernel gets only the result.
    """

    def __init__(
        self,
        name: str,
        signature: str,
        *kernels: Kernel | str | PathLike,
        dtypes: Sequence[Any] = ("float32", "float64"),
        attributes: Mapping[str, Any] | None = None,
        sums: Sequence[int] = (),
        in_place: Mapping[int, int] | None = None,
    ) -> None:
        self._declaration = Declaration(
            name, signature, dtypes, attributes or {}, sums, {} if in_place is None else in_place
        )
        forms = [Cpp(x) if isinstance(x, str | os.PathLike) else x for x in kernels]
        if not forms or not all(isinstance(x, Kernel) for x in forms):
            raise TypeError(
                f"{name} needs kernels: C++ source, a Path, or those of shoal.kernels. "
                f"It got {', '.join(type(x).__name__ for x in kernels) or 'none'}."
            )
        if self._declaration.sums and not all(x._has_sums for x in forms):
            raise TypeError(
                f"{name} has sums, so its kernels must be Cpp, NumPy, or Raw without pointers=True"
            )
        self._primitive = KernelPrimitive(self._declaration, forms)
        self._primitive.define_jvp(self._without_rules)
        self._rules: Rules | None = None
        self._given_rules: dict[str, Any] = {}
        self.__name__ = name
        self._apply_compiled = jax.jit(self._apply, static_argnums=0)

    def __reduce__(self) -> tuple[Any, ...]:
        """For `pickle` and `copy`. The rules come afterwards, since they may call the operation."""
        declared = self._declaration
        arguments = self.__name__, declared.text, *self._primitive.kernels
        return _rebuild, (type(self), arguments, declared.options), self._given_rules

    def __setstate__(self, rules: dict[str, Any]) -> None:
        if rules:
            self.define_derivatives(**rules)

    def __repr__(self) -> str:
        return f"<shoal.Op {self.__name__} {self._declaration.text}>"

    def __call__(self, /, *operands: Any, **attributes: Any) -> Any:
        return self._call(operands, attributes)

    def _call(
        self, operands: Sequence[Any], attributes: Mapping[str, Any], summed: Summed | None = None
    ) -> Any:
        """With `summed`, a sum keeps its batch dimensions."""
        self._declaration.require_arrays(operands)
        values = self._declaration.attributes.bind(attributes)
        # An eager call takes jit's fast path. A traced one stays out of jit's caches, which would
        # keep derivative rules that have since been replaced.
        is_traced = any(isinstance(x, jax.core.Tracer) for x in operands)
        apply: Callable[..., Any] = self._apply if is_traced else self._apply_compiled
        return apply((values, summed, self._revision(), checking_bounds.get()), *operands)

    def define_derivatives(
        self,
        *,
        jvp: Rule | Literal["auto"] | None = None,
        backward: Rule | Literal["auto"] | None = None,
        forward: Rule | None = None,
        keep: Sequence[int] | None = None,
    ) -> None:
        """Makes the operation differentiable. A rule is an `Op`, or a JAX function of one item.

        Rules take the attributes by keyword. Only floating-point arrays have tangents and
        cotangents. If just one direction is given, in JAX, the other is its transpose.
        For "auto", Shoal runs the operation's `Cpp` template on dual numbers.

        Args:
            jvp: From what was saved and the operands' tangents, the results' tangents.
            backward: From what was saved and the results' cotangents, the operands' cotangents.
            forward: Runs in place of the operation, and returns residuals after its results.
            keep: The operands that are saved, by position; by default all. The residuals follow.
        """
        name, count = self.__name__, len(self._declaration.signature.operands)
        if jvp is None and backward is None:
            raise TypeError(f"{name}.define_derivatives needs jvp, backward or both")
        kept = range(count) if keep is None else list(map(operator.index, keep))
        if not all(0 <= index < count for index in kept):
            raise ValueError(f"{name} has operands 0 to {count - 1}, got keep={keep}")
        given = {"jvp": jvp, "backward": backward, "forward": forward}
        rules: dict[str, Any] = dict(given)
        if roles := [x for x in ("jvp", "backward") if given[x] == "auto"]:
            if forward is not None or keep is not None:
                raise TypeError(f'{name}: with an "auto" rule, it takes neither forward nor keep')
            automatic = AutomaticRules(self._declaration, self._primitive.kernels, _make_rule)
            rules |= {role: getattr(automatic, role)() for role in ("forward", *roles)}
        self._rules = Rules(name, **{x: self._as_rule(rules[x]) for x in rules}, keep=kept)
        self._given_rules = {**given, "keep": None if keep is None else kept}
        self._primitive.define_jvp(partial(differentiate, self._primitive, self._rules))
        self._primitive.is_differentiable = True

    def _revision(self) -> Hashable:
        return tuple(kernel._revision() for kernel in self._primitive.kernels)

    def _apply(self, static: tuple[Values, Summed | None, Hashable, bool], *operands: Any) -> Any:
        values, summed, revision, checks_bounds = static
        arrays = self._declaration.prepare(operands, values)
        axes = summed or self._primitive.sum_whole_batch(arrays)
        results = self._primitive(
            *arrays, attributes=values, summed=axes, revision=revision, checks_bounds=checks_bounds
        )
        if summed is None:
            results = [
                jax.lax.squeeze(x, range(len(a))) for x, a in zip(results, axes, strict=True)
            ]
        return results[0] if len(results) == 1 else tuple(results)

    def _as_rule(self, rule: Rule | None) -> Rule | None:
        if rule is not None and not callable(rule):
            raise TypeError(f"a rule of {self.__name__} must be an Op or a function, got {rule!r}")
        return OpRule(rule) if isinstance(rule, Op) else rule

    def _without_rules(self, primals: Sequence[Any], _tangents: object, **params: Any) -> Any:
        name, dtypes = self.__name__, self._declaration.result_dtypes(*(x.dtype for x in primals))
        if not any(map(is_inexact, dtypes)):
            return self._primitive(*primals, **params), []
        raise NotImplementedError(
            f"{name} has no derivative. Call {name}.define_derivatives with backward=... for "
            "reverse mode, jvp=... for forward mode, or both."
        )


class OpRule(KernelRule):
    """It takes only the attributes that it declares."""

    def __init__(self, op: Op) -> None:
        self.op = op

    def __call__(self, *items: jax.Array, **attributes: Any) -> Any:
        return self._call(None, *items, **attributes)

    def for_batch(self, items: Sequence[Shape], summed: Summed) -> Rule | None:
        declared = self.op._declaration
        # An operation of smaller items would sum over a part of these too.
        if not declared.sums or [*map(len, items)] != [*map(len, declared.signature.operands)]:
            return None
        positions = range(len(declared.signature.results))
        own = [summed[i] if i in declared.sums and i < len(summed) else () for i in positions]
        return partial(self._call, tuple(own))

    def _call(self, summed: Summed | None, /, *arrays: jax.Array, **attributes: Any) -> Any:
        declared = self.op._declaration.attributes.types
        return self.op._call(arrays, {k: x for k, x in attributes.items() if k in declared}, summed)


def _make_rule(*arguments: Any, refuse: Rule, **options: Any) -> OpRule:
    op = Op(*arguments, **options)
    op.define_derivatives(jvp=refuse, backward=refuse)
    return OpRule(op)


def _rebuild(kind: type[Op], arguments: Sequence[Any], options: Mapping[str, Any]) -> Op:
    op = kind.__new__(kind)
    Op.__init__(op, *arguments, **options)
    return op
