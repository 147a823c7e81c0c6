"""Derivative rules that run a user's C++ template on dual numbers."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from shoal._codegen.dtypes import is_inexact
from shoal._op.declaration import Declaration
from shoal._op.derivatives import Rule
from shoal.kernels._cpp import Cpp
from shoal.kernels._kernel import Kernel

# Reverse mode runs the function once for each entry of an item's operands.
_MOST_PASSES = 1024


class AutomaticRules:
    """Each is an operation of its own, which `make_op` builds as `shoal.Op` does."""

    def __init__(
        self, declaration: Declaration, kernels: Sequence[Kernel], make_op: Callable[..., Any]
    ) -> None:
        self._declaration, self._make_op = declaration, make_op
        self._kernels = [x for x in kernels if isinstance(x, Cpp)]
        subject = f'{declaration.name} cannot have "auto" derivatives'
        if not self._kernels:
            raise TypeError(f"{subject}, since it has no Cpp kernel")
        dtypes = declaration.array_dtypes(declaration.dtypes[0])
        for dtype in [*declaration.dtypes, *filter(is_inexact, dtypes)]:
            if dtype.name not in ("float32", "float64"):
                raise TypeError(f"{subject} in {dtype}, but only in float32 and float64")

        # Arrays go by their position in the signature.
        count = len(declaration.signature.operands)
        self._operands = range(count)
        self._arrays = range(len(dtypes))
        moving = [i for i in self._arrays if is_inexact(dtypes[i])]
        self._inputs = [i for i in moving if i < count]
        self._outputs = [i for i in moving if i >= count]
        # The function writes these too, so a rule has them as results, and they are dropped.
        self._integers = [i for i in self._arrays[count:] if i not in moving]
        self._is_all_cpp = len(self._kernels) == len(kernels)

    def forward(self) -> Rule | None:
        """From the same source as the other rules, so that `fuse` can put them in one kernel."""
        if not self._is_all_cpp:
            return None
        results = self._arrays[len(self._operands) :]
        return self._make_rule("forward", self._operands, results)

    def jvp(self) -> Rule:
        return self._make_direction("jvp", self._inputs, self._outputs)

    def backward(self) -> Rule:
        rule, name = self._make_direction("backward", self._outputs, self._inputs), self._name

        def checked(*items: Any, **attributes: Any) -> Any:
            if (passes := sum(math.prod(items[i].shape) for i in self._inputs)) > _MOST_PASSES:
                raise ValueError(
                    f'backward="auto" would run {name} {passes} times for each item, once for each '
                    f"entry of its operands, and the limit is {_MOST_PASSES}. Write that rule."
                )
            return rule(*items, **attributes)

        return checked

    @property
    def _name(self) -> str:
        return self._declaration.name

    def _make_direction(self, role: str, given: list[int], found: list[int]) -> Rule:
        op = self._make_rule(role, [*self._operands, *given], [*found, *self._integers])
        if not self._integers:
            return op
        return lambda *items, **attributes: op(*items, **attributes)[: len(found)]

    def _make_rule(self, role: str, operands: Sequence[int], results: Sequence[int]) -> Rule:
        declared = self._declaration
        cores = *declared.signature.operands, *declared.signature.results
        words = [
            f"{word or ''}({','.join(map(str, core))})"
            for word, core in zip(declared.signature.types, cores, strict=True)
        ]
        signature = "->".join(",".join(words[i] for i in side) for side in (operands, results))
        op = self._make_op(
            f"{self._name}_{role}",
            signature,
            *map(partial(self._extend, role), self._kernels),
            dtypes=declared.dtypes,
            attributes=declared.attributes.declared,
        )
        op.define_derivatives(jvp=self._refuse_higher_order, backward=self._refuse_higher_order)
        rule: Rule = op
        return rule

    def _refuse_higher_order(self, *_: object, **__: object) -> None:
        raise NotImplementedError(
            f'{self._name} has "auto" derivatives, which are of the first order only. For higher '
            "ones, write its rules in JAX."
        )

    def _extend(self, role: str, kernel: Cpp) -> Cpp:
        function = kernel._function or self._name
        uses_solvers = any(
            "shoal/solvers.h" in x for x in kernel._source.current().headers.values()
        )
        head = f'#include "shoal/op/{"dual_solvers" if uses_solvers else "dual"}.h"'
        extended = copy.copy(kernel)
        extended._source = kernel._source.between(head, self._write_rules(function))
        extended._function = function if role == "forward" else f"shoal_{self._name}_{role}"
        return extended

    def _write_rules(self, function: str) -> str:
        """For array i: `x` is its value, `d` its tangent or cotangent, and `u` its dual number."""
        moving, name = [*self._inputs, *self._outputs], self._name
        attributes = range(len(self._declaration.attributes.types))
        types = [*(f"class X{i}" for i in self._arrays), *(f"class K{i}" for i in attributes)]

        def opening(role: str, given: list[int], found: list[int]) -> str:
            parameters = [
                *(f"const X{i}& x{i}" for i in self._operands),
                *(f"const X{i}& d{i}" for i in given),
                *(f"X{i}& d{i}" for i in found),
                *(f"X{i}& x{i}" for i in self._integers),
                *(f"K{i} k{i}" for i in attributes),
            ]
            return f"""template <{", ".join(types)}>
void shoal_{name}_{role}({", ".join(parameters)}) {{
  namespace dual = shoal::op::dual;
  {each("dual::Lifted<X{0}> u{0};", moving)}"""

        def each(statement: str, arrays: Sequence[int]) -> str:
            return " ".join(map(statement.format, arrays))

        arrays = [f"u{i}" if i in moving else f"x{i}" for i in self._arrays]
        plain, braced = (
            f"::{function}({', '.join([*arrays, *map(form.format, attributes)])});"
            for form in ("k{}", "{{k{}}}")
        )
        # In braces, an attribute converts to a parameter of the type T.
        choice = f"if constexpr (requires {{ {plain} }}) {plain} else {braced}"
        define_call = f"const auto call = [&] {{ {choice} }};"
        return f"""{opening("jvp", self._inputs, self._outputs)}
  {each("dual::lift(u{0}, x{0}, d{0});", self._inputs)}
  {define_call}
  call();
  {each("dual::get_tangents(u{0}, d{0});", self._outputs)}
}}
{opening("backward", self._outputs, self._inputs)}
  {each("dual::lift(u{0}, x{0});", self._inputs)}
  {define_call}
  const auto run = [&](auto& sum) {{
    call();
    {each("dual::add_pairing(sum, u{0}, d{0});", self._outputs)}
  }};
  {each("dual::pull_back(u{0}, d{0}, run);", self._inputs)}
}}"""
