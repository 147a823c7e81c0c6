"""Writes the manual's tables and plots from the reports of `shoal bench` in docs/reports.

In docs/performance.md, a line such as `<!-- gpu-kernels: jax -->` names a report and a quantity,
and the table under it is replaced.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from shoal._cli.bench import plot

DOCS = Path(__file__).parents[1] / "docs"
PAGE = DOCS / "performance.md"
PLOTTED = ("solve", "inv", "cholesky", "qr", "eigh", "svd")
LIBRARIES = {"shoal": "Shoal", "jax": "JAX", "torch": "PyTorch"}
FORMS = {"shoal": "the switch", "commands": "the switch, in command buffers", "fused": "fused"}

Measurement = Mapping[str, Any]


def read(name: str) -> plot.Report:
    report: plot.Report = json.loads((DOCS / "reports" / f"{name}.json").read_text())
    if wrong := [each["workload"] for each in report["measurements"] if each["disagreeing"]]:
        raise ValueError(f"{name} has results that disagree with JAX's: {wrong}")
    return report


def spell_time(nanoseconds: float) -> str:
    value = float(f"{nanoseconds:.3g}")
    scale, unit = next(x for x in [(1e6, "ms"), (1e3, "µs"), (0, "ns")] if value >= x[0])
    return f"{value / (scale or 1):.3g} {unit}"


def spell_gain(measurement: Measurement, peer: str, own: str = "shoal") -> str:
    """A loss is in bold."""
    times = measurement["nanoseconds"]
    if peer not in times:
        return "-"
    text = plot.spell_ratio(times[peer] / times[own])
    return f"**{text}**" if float(text) < 1 else text


QUANTITIES: dict[str, tuple[str, Callable[[Measurement], str]]] = {
    "time": ("Shoal's time", lambda x: spell_time(x["nanoseconds"]["shoal"])),
    "jax": ("JAX's time over Shoal's", lambda x: spell_gain(x, "jax")),
    "torch": ("PyTorch's time over Shoal's", lambda x: spell_gain(x, "torch")),
    "floor": (
        "the floor over Shoal's time",
        lambda x: f"{plot.spell_ratio(100 * x['floor_nanoseconds'] / x['nanoseconds']['shoal'])}%",
    ),
}


def as_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in [headings, *rows]]
    return "".join([lines[0], "|---" * len(headings) + "|\n", *lines[1:]])


def tabulate(report: plot.Report, quantity: str) -> str:
    measurements, device = report["measurements"], report["device"]
    if quantity == "programs":
        in_order = sorted(measurements, key=lambda x: x["workload"])
        forms = [key for key in FORMS if key in measurements[0]["nanoseconds"]]
        return as_table(
            [f"{device}: JAX's time over that of", *(FORMS[key] for key in forms)],
            ([f"`{x['workload']}`", *(spell_gain(x, "jax", y) for y in forms)] for x in in_order),
        )
    title, spell = QUANTITIES[quantity]
    sizes = sorted({each["n"] for each in measurements})
    rows: dict[str, dict[int, str]] = {}
    for each in measurements:
        label = f"`{each['workload']}`" + f", {each['dtype']}" * (each["dtype"] != "float32")
        if (cell := spell(each)) != "-":
            rows.setdefault(label, {})[each["n"]] = cell
    return as_table(
        [f"{device}: {title}", *(f"n = {n}" for n in sizes)],
        ([label, *(cells.get(n, "-") for n in sizes)] for label, cells in rows.items()),
    )


def with_tables(page: str) -> str:
    return re.sub(
        r"(?m)^(<!-- ([\w-]+): (\w+) -->\n)(\|.*\n)*",
        lambda found: found[1] + tabulate(read(found[2]), found[3]),
        page,
    )


def draw_times(report: plot.Report, path: Path) -> None:
    """A panel for each function, with a curve for each library."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9.4, 5.4), layout="constrained")
    panels = figure.subplots(2, len(PLOTTED) // 2, sharex=True, sharey=True)
    for panel, name in zip(panels.flat, PLOTTED, strict=True):
        points = [each for each in report["measurements"] if each["workload"] == name]
        sizes = [each["n"] for each in points]
        for key, label in LIBRARIES.items():
            times = {x["n"]: x["nanoseconds"][key] for x in points if key in x["nanoseconds"]}
            panel.plot(list(times), list(times.values()), ".-", label=label)
        panel.plot(sizes, [each["floor_nanoseconds"] for each in points], "k:", label="the floor")
        plot.mark_sizes(panel, sorted({each["n"] for each in report["measurements"]}))
        panel.set_title(name)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.supxlabel(f"matrix size, on {report['device']}", fontsize="medium")
    figure.supylabel("ns for one matrix", fontsize="medium")
    plot.save(figure, path)


def main() -> None:
    PAGE.write_text(with_tables(PAGE.read_text()))
    plot.draw([read("gpu-programs"), read("cpu-programs")], DOCS / "programs.svg")
    kernels = [read("gpu-kernels"), read("cpu-kernels")]
    plot.draw(
        [
            {**each, "measurements": [x for x in each["measurements"] if x["workload"] in PLOTTED]}
            for each in kernels
        ],
        DOCS / "speed.svg",
    )
    draw_times(kernels[0], DOCS / "peers.svg")


if __name__ == "__main__":
    main()
