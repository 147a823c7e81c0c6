"""Scalar form as C++, over the functions of include/shoal/fuse. Every choice has been made by now.

The text has numbers and generated names, and nothing else from the program.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from shoal._codegen.dtypes import SPELLINGS, DType, is_half
from shoal._fuse.compiler.callees import InlinedOp, Solver
from shoal._fuse.compiler.inference import range_of
from shoal._fuse.compiler.ir import BOOL, Block, Op, Value, is_dense
from shoal._fuse.compiler.memory import Memory

_MOST_INLINED_WORK = 64
_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<="}


def storage_of(dtype: DType) -> DType:
    return np.dtype(np.uint16) if is_half(dtype) else dtype


def spell_type(dtype: DType) -> str:
    return SPELLINGS[storage_of(dtype).name].cpp


def spell_number(x: Any) -> str:
    """Of a NumPy scalar, exactly."""
    kind, bits = spell_type(x.dtype), f"u{x.dtype.itemsize}"
    if x.dtype.kind == "b":
        return "true" if x else "false"
    if x.dtype.kind == "c":
        return f"{kind}({spell_number(x.real)}, {spell_number(x.imag)})"
    if x.dtype.kind != "f" or is_half(x.dtype):
        return str(x) if x.dtype == np.int32 and x >= 0 else f"{kind}({x.view(bits)}ULL)"
    if not np.isfinite(x):
        return f"shoal::bit_cast<{kind}>({spell_number(x.view(bits))})"
    text = float(x).hex() + "F" * (x.dtype == np.float32)
    return f"({text})" if np.signbit(x) else text


def declare_buffer(
    buffer: Value, kind: str, name: str, memory: Memory, is_interleaved: bool
) -> str:
    if (place := memory.places.get(buffer)) is None:
        return f"{kind} {name}[{max(buffer.size, 1)}];"
    if is_interleaved and not is_dense(buffer):
        source = f"interleaved<{kind}>({place.region + place.offset})"
    else:
        source = f"dense<{kind}>({', '.join(map(str, place))})"
    return f"const auto {name} = workspace.template {source};"


def _find_site(solver: Solver) -> str:
    if not solver.factors:
        return "kFactors"
    return "kResult" if solver.name in ("lu_factor", "cholesky", "inv") else "kScratch"


class Printer:
    _LAST_PARAMETER = "auto workspace"

    def __init__(self, varying: Collection[Value], memory: Memory, is_interleaved: bool) -> None:
        self._varying, self._memory, self._is_interleaved = varying, memory, is_interleaved
        self._names: dict[Value, str] = {}
        self._conditions: dict[Value, str] = {}
        self.inlined: list[InlinedOp] = []
        """The one at place i is called as `inlined_i`, with a pointer for each array."""

    def function(self, body: Block, arrays: Sequence[Value]) -> str:
        """Defines `item`, which takes a pointer for each of the arrays, and the `Workspace`."""
        parameters = ", ".join([*map(self._parameter, arrays), self._LAST_PARAMETER])
        return "\n".join([f"SHOAL_FLATTEN void item({parameters}) {{", *self._block(body), "}"])

    def _parameter(self, x: Value) -> str:
        qualifier = "const " * bool(x.made_by("operand"))
        return f"{qualifier}{self.type_of(x)}* __restrict__ {self._name(x)}"

    def type_of(self, x: Value) -> str:
        return f"Varying<{spell_type(x.dtype)}>" if x in self._varying else spell_type(x.dtype)

    def _name(self, x: Value) -> str:
        if x.constant is not None:
            return spell_number(x.constant)
        return self._names.setdefault(x, f"v{len(self._names)}")

    def _like(self, x: Value, other: Value) -> str:
        """In as many lanes as the other has."""
        needs_splat = other in self._varying and x not in self._varying
        return f"splat({self._name(x)})" if needs_splat else self._name(x)

    def _block(self, block: Block, targets: Sequence[Value] = ()) -> Iterator[str]:
        """Ends by setting the targets to what it yields, all at once."""
        for op in block.ops:
            yield from (f"  {line}" for line in self._statement(op))
        moves = [(x, y) for x, y in zip(targets, block.yields, strict=False) if x is not y]
        overwritten = {x for x, _ in moves}
        for y in dict.fromkeys(y for _, y in moves if y in overwritten):
            yield f"  auto {self._name(y)}_was = {self._name(y)};"
        for x, y in moves:
            source = self._like(y, x)
            if y in overwritten:
                source = source.replace(self._name(y), f"{self._name(y)}_was")
            yield f"  {self._name(x)} = {source};"

    def _statement(self, op: Op) -> Iterator[str]:
        names = [*map(self._name, op.operands)]
        if op.name == "loop":
            yield from self._loop(op)
        elif op.name == "branch":
            yield from (f"{self.type_of(x)} {self._name(x)};" for x in op.results)
            for opening, side in zip((f"if ({names[0]}) {{", "} else {"), op.blocks, strict=True):
                yield from (opening, *self._block(side, op.results))
            yield "}"
        elif op.name == "buffer":
            (buffer,) = op.results
            kind, name = self.type_of(buffer), self._name(buffer)
            yield declare_buffer(buffer, kind, name, self._memory, self._is_interleaved)
        elif op.name == "table":
            yield from self._table(op.results[0], op.attributes["value"])
        elif op.name == "store":
            yield f"{names[0]}[{names[1]}] = {self._like(op.operands[2], op.operands[0])};"
        elif op.name == "scatter":
            rest = (self._like(x, op.operands[0]) for x in op.operands[1:])
            yield f"scatter({names[0]}, {', '.join(rest)});"
        elif op.name == "abort":
            yield f"{names[0]}[0] = {self._like(Value(BOOL, constant=np.True_), op.operands[0])};"
            yield "return;"
        elif op.name == "call":
            yield self._call(op, names)
        elif op.name == "divide_each":
            count, quotients = len(op.results), ", ".join(map(self._name, op.results))
            above, below = ", ".join(names[:count]), ", ".join(names[count:])
            yield f"auto [{quotients}] = divide_each({{{above}}}, {{{below}}}).each;"
        elif op.name in _COMPARISONS:
            # Its mask stays as wide as what was compared, which a select may well want.
            (result,) = op.results
            left, right = (self._like(x, result) for x in op.operands)
            self._conditions[result] = name = self._name(result)
            self._names[result] = f"as_mask({name})" if result in self._varying else name
            yield f"auto {name} = {left} {_COMPARISONS[op.name]} {right};"
        elif op.name not in ("operand", "result"):
            (result,) = op.results
            # GCC keeps a const struct in memory, and then takes twice as long.
            yield f"{self.type_of(result)} {self._name(result)} = {self._expression(op)};"

    def _loop(self, op: Op) -> Iterator[str]:
        test, body = op.blocks
        for parameter, start, result in zip(body.parameters, op.operands, op.results, strict=True):
            name = self._names[result] = self._name(parameter)
            yield f"{self.type_of(parameter)} {name} = {self._like(start, parameter)};"
        yield "SHOAL_NO_UNROLL while (true) {"
        yield from self._block(test)
        yield f"  if (!{self._name(test.yields[0])}) break;"
        yield from self._block(body, body.parameters)
        yield "}"

    def _table(self, buffer: Value, entries: Any) -> Iterator[str]:
        words = np.ascontiguousarray(entries).view(f"u{min(entries.itemsize, 8)}")
        name, word = self._name(buffer), spell_type(words.dtype)
        yield f"static constexpr {word} {name}_bits[] = {{{', '.join(f'{x}U' for x in words)}}};"
        yield f"const Table<{spell_type(buffer.dtype)}, {word}> {name}{{{name}_bits}};"

    def _call(self, op: Op, names: list[str]) -> str:
        callee: Solver | InlinedOp = op.attributes["callee"]
        if isinstance(callee, Solver):
            views = [
                f"view<{m}, {n}>({x})" for (m, n), x in zip(callee.extents, names, strict=False)
            ]
            if callee.is_for_teams:
                head = f"run_team<{callee.arguments}, {op.operands[-1].size}>({names[-1]}, "
            else:
                function = "run_solver" if callee.work <= _MOST_INLINED_WORK else "run_large_solver"
                head = f"{function}<{callee.arguments}, Site::{_find_site(callee)}>("
            return f"{head}{', '.join(views)});"
        if callee not in self.inlined:
            self.inlined.append(callee)
        function = f"inlined_{self.inlined.index(callee)}"
        if "mask" not in op.attributes:
            return f"{function}({', '.join(names)});"
        copies = [
            f"LaneCopy<{self.type_of(x)}, {x.size}, {str(x in op.written).lower()}>{{{name}}}"
            for x, name in zip(op.operands, names, strict=True)
        ]
        mask = self._like(op.attributes["mask"], op.operands[0])
        return f"run_in_lanes({mask}, {function}, {', '.join(copies)});"

    def _expression(self, op: Op) -> str:
        name, (result,), first = op.name, op.results, op.operands[0]
        if name in ("load", "gather", "any"):
            form = {"load": "{}[{}]", "gather": "gather({}, {})", "any": "any({})"}[name]
            return form.format(*map(self._name, op.operands))
        operands = [self._like(x, result) for x in op.operands]
        if name == "select":
            condition = self._conditions.get(first) if result.dtype != BOOL else None
            return f"select({condition or self._name(first)}, {operands[1]}, {operands[2]})"
        if name in (*_ARITHMETIC, "negate") and self._has_operator(op):
            return (
                f" {_ARITHMETIC[name]} ".join(operands)
                if name in _ARITHMETIC
                else f"-{operands[0]}"
            )
        if name in ("convert", "bitcast"):
            name += f"<{spell_type(result.dtype)}>"
        elif name in ("widen", "narrow"):
            name += f"<{SPELLINGS[(first if name == 'widen' else result).dtype.name].cpp}>"
        return f"fuse::{name}({', '.join(operands)})"

    def _has_operator(self, op: Op) -> bool:
        """Whether C++'s own does what XLA's does."""
        (result,) = op.results
        if result.dtype.kind in "fc":
            return result.dtype.kind == "f"
        cannot_overflow = result.bounds not in (None, range_of(result.dtype))
        return cannot_overflow and result.dtype.itemsize >= 4 and result not in self._varying
