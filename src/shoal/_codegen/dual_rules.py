"""The C++ of derivative rules that run a user's template on dual numbers. See shoal/op/dual.h."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from shoal._codegen.source import Source
from shoal._codegen.wrapper import converting_invocation, includes


class DualRules(NamedTuple):
    """Arrays go by their position in the signature. Recipes store this."""

    name: str
    function: str
    operands: int
    arrays: int
    moving: Sequence[int]
    """Those that have tangents."""
    sums: Sequence[int]
    updates: Sequence[Sequence[int]]
    """Pairs of an operand and its result."""
    scratch: Sequence[bool]
    """Whether each has tangents."""
    attributes: int

    @property
    def inputs(self) -> list[int]:
        return [i for i in self.moving if i < self.operands]

    @property
    def outputs(self) -> list[int]:
        return [i for i in self.moving if i >= self.operands]

    @property
    def integers(self) -> list[int]:
        """The function writes these results too, so a rule has them, and they are dropped."""
        return [i for i in range(self.operands, self.arrays) if i not in self.moving]

    def function_for(self, role: str) -> str:
        return self.function if role == "forward" else f"shoal_{self.name}_{role}"

    def around(self, source: Source) -> Source:
        """Every role has the same text, so that `fuse` can put them in one kernel."""
        names = ["dual", *["dual_sum"] * bool(self.sums)]
        names += ["dual_solvers"] * includes(source.users_headers(), "solvers")
        head = "\n".join(f'#include "shoal/op/{name}.h"' for name in names)
        return source.between(head, self._write_rules())

    def _write_rules(self) -> str:
        """For array i: `x` is its value, `d` its tangent or cotangent, and `u` its dual number.

        For a sum, `p` gathers the products of its terms' tangents and its cotangents.
        """
        summed = [i for i in self.outputs if i in self.sums]
        written = [i for i in self.outputs if i not in self.sums]
        return f"""{self._write_opening("jvp", self.inputs, self.outputs)}
  {_each("dual::lift(u{0}, x{0}, d{0});", self.inputs)}
  {_each("auto u{0} = dual::sum_tangents(d{0});", summed)}
  {self._write_call()}
  {_each("dual::get_tangents(u{0}, d{0});", written)}
}}
{self._write_opening("backward", self.outputs, self.inputs)}
  {_each("dual::copy(u{0}, x{0});", self.inputs)}
  {_each("auto p{0} = dual::zero_like(d{0}); auto u{0} = dual::sum_pairings(d{0}, p{0});", summed)}
  const auto call = [&] {{ {self._write_call()} }};
  const auto run = [&](auto& sum) {{
    call();
    {_each("sum += p{0}; p{0} = 0;", summed)}
    {_each("dual::add_pairing(sum, u{0}, d{0});", written)}
  }};
  {_each("dual::pull_back(u{0}, d{0}, run);", self.inputs)}
}}"""

    def _write_opening(self, role: str, given: Sequence[int], found: Sequence[int]) -> str:
        parameters = [
            *(f"const auto& x{i}" for i in range(self.operands)),
            *(f"const auto& d{i}" for i in given),
            *(f"auto& d{i}" for i in found),
            *(f"auto& x{i}" for i in self.integers),
            *(f"auto& s{i}" for i in range(len(self.scratch))),
            *(f"auto k{i}" for i in range(self.attributes)),
        ]
        written = [i for i in self.outputs if i not in self.sums]
        return f"""void {self.function_for(role)}({", ".join(parameters)}) {{
  namespace dual = shoal::op::dual;
  {_each("dual::Like<decltype(x{0})> u{0};", self.inputs)}
  {_each("dual::Like<decltype(d{0})> u{0};", written)}"""

    def _write_call(self) -> str:
        def name(i: int) -> str:
            return f"u{i}" if i in self.moving else f"x{i}"

        updated = [operand for operand, _ in self.updates]
        arrays = [name(i) for i in range(self.arrays) if i not in updated]
        arrays += [f"dual::as_numbers(s{i})" if x else f"s{i}" for i, x in enumerate(self.scratch)]
        copies = [f"dual::copy({name(to)}, {name(start)}); " for start, to in self.updates]
        attributes = [f"k{i}" for i in range(self.attributes)]
        return "".join(copies) + converting_invocation(self.function, arrays, attributes)


def _each(statement: str, arrays: Iterable[int]) -> str:
    return " ".join(map(statement.format, arrays))
