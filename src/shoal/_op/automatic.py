"""Derivative rules that run a user's C++ template on dual numbers."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax

from shoal._codegen.dtypes import is_inexact
from shoal._codegen.dual_rules import DualRules
from shoal._op.declaration import Declaration
from shoal._op.derivatives import KernelRule, Rule
from shoal._op.summing import Summed
from shoal._primitive.signature import Shape
from shoal.kernels._cpp import Cpp
from shoal.kernels._kernel import Kernel

# Reverse mode runs the function once for each entry of an item's operands.
_MOST_PASSES = 1024
# A shared operand that is no larger gets a term for each item. Those take little memory, and XLA
# adds them in a fixed order.
_MOST_UNSUMMED_ENTRIES = 16


class AutomaticRules:
    """Each is an operation of its own, which `make_rule` builds from `shoal.Op`'s arguments."""

    def __init__(
        self,
        declaration: Declaration,
        kernels: Sequence[Kernel],
        make_rule: Callable[..., KernelRule],
    ) -> None:
        self._declaration, self._make_rule = declaration, make_rule
        self._kernels = [x for x in kernels if isinstance(x, Cpp)]
        self._is_all_cpp = len(self._kernels) == len(kernels)
        subject = f'{declaration.name} cannot have "auto" derivatives'
        if not self._kernels:
            raise TypeError(f"{subject}, since it has no Cpp kernel")
        dtypes = declaration.array_dtypes(declaration.dtypes[0])
        for dtype in [*declaration.dtypes, *filter(is_inexact, dtypes)]:
            if dtype.name not in ("float32", "float64"):
                raise TypeError(f"{subject} in {dtype}, but only in float32 and float64")
        count = len(declaration.signature.operands)
        self._rules = DualRules(
            name=declaration.name,
            function=declaration.name,
            operands=count,
            arrays=len(dtypes),
            moving=[i for i, dtype in enumerate(dtypes) if is_inexact(dtype)],
            sums=[count + i for i in declaration.sums],
            updates=[(operand, count + i) for operand, i in declaration.in_place.items()],
            scratch=[],
            attributes=len(declaration.attributes.types),
        )

    def forward(self) -> Rule | None:
        """From the same source as the other rules, so that `fuse` can put them in one kernel."""
        if not self._is_all_cpp:
            return None
        rules = self._rules
        results = range(rules.operands, rules.arrays)
        return self._make("forward", [], results, rules.sums, self._declaration.in_place)

    def jvp(self) -> Rule:
        return _Direction(self._rules, self._make, "jvp")

    def backward(self) -> Rule:
        return _Direction(self._rules, self._make, "backward")

    def _make(
        self,
        role: str,
        given: Sequence[int],
        results: Sequence[int],
        sums: Sequence[int],
        in_place: dict[int, int] | None = None,
    ) -> KernelRule:
        """Arrays go by their position in the signature. The rule takes the operands and `given`."""
        declared = self._declaration
        cores = *declared.signature.operands, *declared.signature.results
        words = [
            f"{word or ''}({','.join(map(str, core))})"
            for word, core in zip(declared.signature.types, cores, strict=True)
        ]
        operands = [*range(self._rules.operands), *given]
        signature = "->".join(",".join(words[i] for i in side) for side in (operands, results))
        options = declared.options | {
            "sums": [place for place, i in enumerate(results) if i in sums],
            "in_place": in_place,
        }
        kernels = [x._as_rule(self._rules, role) for x in self._kernels]
        return self._make_rule(
            f"{declared.name}_{role}", signature, *kernels, refuse=self._refuse, **options
        )

    def _refuse(self, *_: object, **__: object) -> None:
        raise NotImplementedError(
            f'{self._rules.name} has "auto" derivatives, which are of the first order only. For '
            "higher ones, write its rules in JAX."
        )


class _Direction(KernelRule):
    def __init__(self, rules: DualRules, make: Callable[..., KernelRule], role: str) -> None:
        self._rules, self._is_reverse = rules, role == "backward"
        given, found = (rules.inputs, rules.outputs)[:: -1 if self._is_reverse else 1]
        self._count = len(found)

        @cache
        def summing(*operands: int) -> KernelRule:
            """The cotangents of these are sums too."""
            return make(role, given, [*found, *rules.integers], [*rules.sums, *operands])

        # One is made now, since `fuse` lists the operations before it lowers a rule.
        self._plain, self._summing = summing(), summing

    def __call__(self, *items: jax.Array, **attributes: Any) -> Any:
        self._limit_passes([x.shape for x in items])
        return self._trimmed(self._plain)(*items, **attributes)

    def for_batch(self, items: Sequence[Shape], summed: Summed) -> Rule | None:
        self._limit_passes(items)
        shared = [
            i
            for i, axes in zip(self._rules.inputs if self._is_reverse else (), summed, strict=False)
            if axes and math.prod(items[i]) > _MOST_UNSUMMED_ENTRIES
        ]
        # Summed as the others are, integer results take no more memory than those.
        dropped = tuple(sorted({axis for axes in summed for axis in axes}))
        rule = self._summing(*shared).for_batch(
            items, (*summed, *[dropped] * len(self._rules.integers))
        )
        return rule and self._trimmed(rule)

    def _trimmed(self, rule: Rule) -> Rule:
        """Without the integer results."""
        return lambda *x, **attributes: jax.tree.leaves(rule(*x, **attributes))[: self._count]

    def _limit_passes(self, items: Sequence[Shape]) -> None:
        passes = sum(math.prod(items[i]) for i in self._rules.inputs)
        if self._is_reverse and passes > _MOST_PASSES:
            raise ValueError(
                f'backward="auto" would run {self._rules.name} {passes} times for each item, once '
                f"for each entry of its operands, and the limit is {_MOST_PASSES}. Write that rule."
            )
