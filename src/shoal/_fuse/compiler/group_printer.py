"""The printer for an item that a GPU's lanes share."""

from collections.abc import Iterator

import numpy as np

from shoal._fuse.compiler.callees import Solver
from shoal._fuse.compiler.ir import Op, Value, is_private
from shoal._fuse.compiler.memory import Memory
from shoal._fuse.compiler.printer import Printer, spell_number


class GroupPrinter(Printer):
    """Over shoal/fuse/group.h or block.h. The last parameter is the group's seat."""

    _LAST_PARAMETER = "auto seat"

    def __init__(self, memory: Memory) -> None:
        super().__init__((), memory, is_interleaved=False)

    def _parameter(self, x: Value) -> str:
        """A compiler may move an access to a restricted pointer across a barrier."""
        return (
            f"{self.type_of(x)}* {self._name(x)}" if x.made_by("result") else super()._parameter(x)
        )

    def _statement(self, op: Op) -> Iterator[str]:
        names, memory = [*map(self._name, (*op.results, *op.operands))], self._memory
        if op.name == "lane":
            yield f"const int {names[0]} = seat.lane();"
        elif op.name == "sync":
            yield "seat.sync();"
        elif op.name == "exchange":
            yield f"auto {names[0]} = seat.exchange({names[1]}, {names[2]});"
        elif op.name == "store" and len(names) > 3:
            has_item = " && seat.has_item()" * bool(op.operands[0].made_by("result"))
            yield f"if ({names[3]}{has_item}) {names[0]}[{names[1]}] = {names[2]};"
        elif op.name == "buffer" and not is_private(buffer := op.results[0]):
            place = memory.places.get(buffer)
            where, offset = (
                ("workspace", place.offset) if place else ("shared_memory", memory.on_chip[buffer])
            )
            source = f"in_{where}<{self.type_of(buffer)}>({offset})"
            yield f"auto* const {names[0]} = seat.template {source};"
        else:
            yield from super()._statement(op)

    def _call(self, op: Op, names: list[str]) -> str:
        callee, mask = op.attributes["callee"], op.attributes.pop("mask", None)
        if not isinstance(callee, Solver) or callee.lanes == 1:
            # A user's function may trap or loop on what a group that has finished holds.
            guard = f"if ({self._name(mask)}) " if mask else ""
            return guard + super()._call(op, names)
        extents = zip(callee.extents, names, strict=False)
        views = ", ".join(f"view<{m}, {n}>({x}, seat)" for (m, n), x in extents)
        if callee.is_for_teams:
            size = op.operands[-1].size
            return f"run_team_together<{callee.arguments}, {size}>(seat, {names[-1]}, {views});"
        kind, size = self.type_of(op.operands[0]), callee.scratch_bytes
        head = f"run_solver_together<{callee.arguments}, {kind}, {size}"
        if callee.has_scratch_buffer:
            flags = ", ".join(
                spell_number(np.bool_(x)) for x in (callee.factors, callee.header == "lu")
            )
            return f"{head}, {flags}>(seat, {names[-1]}, {views});"
        return f"{head}>(seat, {views});"
