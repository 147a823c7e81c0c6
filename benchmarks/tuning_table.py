"""Reads and writes the table of kernel choices, whose meaning is in cpp/linalg/tuning.cc."""

import itertools
import re
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from _shoal_jax_plugin import _native
from _shoal_jax_plugin._native import Dispatch

_PATH = Path(__file__).parents[1] / "cpp/linalg/tuning.inc"
_HEADING = "// Written by benchmarks/tune_gpu.py and benchmarks/crossover.py.\n"
_MACHINE = re.compile(r"^// (\w+): (.*)$", re.MULTILINE)
_ROW = re.compile(r"\{k(\w+), k(\w+), k(\w+), (\d+), (\d+), \{(.*?\})\}\}", re.DOTALL)
_STEP = re.compile(r"\{(\d+)(?:,\s+(\d+),\s+(\d+))?(?:,\s+k(\w+))?\}")


class Row(NamedTuple):
    platform: str
    operation: str
    dtype: str
    batch: int
    columns: int


class Choice(NamedTuple):
    lanes: int = 0
    panel: int = 0
    dispatch: Dispatch = Dispatch.SHOAL


class Table:
    """A run changes what it has measured, and keeps the rest."""

    def __init__(self) -> None:
        text = _PATH.read_text()
        self.machines: dict[str, str] = dict(_MACHINE.findall(text))
        self.rows: dict[Row, list[Choice]] = defaultdict(lambda: [Choice()] * _native.LARGEST_SIZE)
        for *names, batch, columns, steps in _ROW.findall(text):
            platform, operation, dtype = map(_snake_case, names)
            row, below = Row(platform, operation, dtype, int(batch), int(columns)), 0
            for size, lanes, panel, dispatch in _STEP.findall(steps):
                self.update(
                    row,
                    range(below + 1, int(size) + 1),
                    lanes=int(lanes or 0),
                    panel=int(panel or 0),
                    dispatch=Dispatch[_snake_case(dispatch or "Shoal").upper()],
                )
                below = int(size)

    def update(self, row: Row, sizes: range, **fields: Any) -> None:
        choices = self.rows[row]
        for n in sizes:
            choices[n - 1] = choices[n - 1]._replace(**fields)

    def write(self) -> None:
        machines = [f"// {platform}: {name}\n" for platform, name in sorted(self.machines.items())]
        rows = [_format_row(*each) for each in sorted(self.rows.items())]
        _PATH.write_text("".join([_HEADING, *machines, *rows]))


def sizes_served_by(n: int, measured: tuple[int, ...]) -> range:
    """A measured size stands for those down to the one before."""
    return range(max((each for each in measured if each < n), default=0) + 1, n + 1)


def _format_row(row: Row, choices: list[Choice]) -> str:
    runs = itertools.groupby(enumerate(choices, 1), lambda pair: pair[1])
    steps = [list(run)[-1] for _, run in runs]
    if steps[-1][1] == Choice():
        steps.pop()
    if not steps:
        return ""
    key = ", ".join([*map(_constant, row[:3]), str(row.batch), str(row.columns)])
    # Underscores keep a step on one line.
    text = "{" + key + ", {" + ", ".join(_format_step(*step) for step in steps) + "}},"
    return textwrap.fill(text, 100, subsequent_indent="    ").replace("_", " ") + "\n"


def _format_step(size: int, choice: Choice) -> str:
    fields = [str(size), str(choice.lanes), str(choice.panel), _constant(choice.dispatch.name)]
    count = 4 if choice.dispatch != Dispatch.SHOAL else 3 if choice.lanes else 1
    return "{" + ",_".join(fields[:count]) + "}"


def _constant(name: str) -> str:
    return "k" + name.title().replace("_", "")


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()
