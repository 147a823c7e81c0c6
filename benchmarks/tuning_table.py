"""Reads and writes the tuning table, whose meaning is in cpp/linalg/tuning.h."""

import csv
import itertools
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from _shoal_jax_plugin import _native
from _shoal_jax_plugin._native import Dispatch

PATH = Path(__file__).parents[1] / "cpp/linalg/tuning.csv"


class Row(NamedTuple):
    platform: str
    operation: str
    dtype: str
    batch: int
    columns: int


class Tuning(NamedTuple):
    lanes: int = 0
    panel: int = 0
    dispatch: Dispatch = Dispatch.SHOAL


class Table:
    """A run changes what it has measured, and keeps the rest.

    The file begins with a comment for each platform, which names the machine that measured it.
    """

    def __init__(self) -> None:
        lines = PATH.read_text().splitlines()
        comments = [line.removeprefix("# ") for line in lines if line.startswith("#")]
        self.machines = dict(comment.split(": ", 1) for comment in comments)
        self.rows: dict[Row, list[Tuning]] = defaultdict(lambda: [Tuning()] * _native.LARGEST_SIZE)
        for platform, operation, dtype, *numbers, dispatch in csv.reader(
            lines[len(comments) + 1 :]
        ):
            batch, columns, smallest, largest, lanes, panel = map(int, numbers)
            row, sizes = (
                Row(platform, operation, dtype, batch, columns),
                range(smallest, largest + 1),
            )
            self.update(row, sizes, lanes=lanes, panel=panel, dispatch=Dispatch[dispatch.upper()])

    def update(self, row: Row, sizes: range, **fields: Any) -> None:
        by_size = self.rows[row]
        for n in sizes:
            by_size[n - 1] = by_size[n - 1]._replace(**fields)

    def write(self, path: Path = PATH) -> None:
        with path.open("w") as file:
            file.writelines(f"# {key}: {name}\n" for key, name in sorted(self.machines.items()))
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow([*Row._fields, "smallest", "largest", *Tuning._fields])
            for row, by_size in sorted(self.rows.items()):
                for tuning, group in itertools.groupby(enumerate(by_size, 1), lambda pair: pair[1]):
                    sizes = [n for n, _ in group]
                    if tuning != Tuning():
                        name = tuning.dispatch.name.lower()
                        writer.writerow([*row, sizes[0], sizes[-1], *tuning[:2], name])


def sizes_served_by(n: int, measured: tuple[int, ...]) -> range:
    """A measured size stands for those down to the one before."""
    return range(max((each for each in measured if each < n), default=0) + 1, n + 1)
