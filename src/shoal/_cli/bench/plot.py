"""Draws the speed-ups in `shoal bench`'s reports."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Report = Mapping[str, Any]

_MARKERS = "osD^vP*"


def require_writer(path: Path) -> None:
    """Raises unless `draw` knows how to write such a file."""
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ImportError:
        raise ModuleNotFoundError('--plot needs Matplotlib: install "jax-shoal[plot]"') from None
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise RuntimeError(f"--plot needs a name that ends in .svg, .png or .pdf, got {path}")


def draw(reports: Sequence[Report], path: Path) -> None:
    """One panel for each report."""
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1.4 + 4 * len(reports), 3.3), layout="constrained")
    panels = figure.subplots(1, len(reports), sharey=True, squeeze=False)[0]
    lines: dict[str, Any] = {}
    for panel, report in zip(panels, reports, strict=True):
        curves = _list_curves(report)
        for label, points in curves.items():
            (line,) = panel.plot(*zip(*sorted(points), strict=True), markersize=4)
            lines[label] = line
            # A curve looks the same in every panel.
            place = list(lines).index(label)
            line.set(color=f"C{place}", marker=_MARKERS[place % len(_MARKERS)])
        sizes = sorted({n for points in curves.values() for n, _ in points})
        title = f"{report['device']}, JAX {report['jax']}"
        panel.set(xscale="log", yscale="log", xlabel="matrix size", title=title)
        panel.set_xticks(sizes, map(str, sizes))
        panel.set_xticks([], minor=True)
        panel.yaxis.set_major_formatter("{x:g}x")
        panel.axhline(1, color="black", linewidth=0.8)
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("JAX's time over Shoal's")
    figure.legend(list(lines.values()), list(lines), loc="outside right center", frameon=False)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "shoal"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def _list_curves(report: Report) -> dict[str, list[tuple[int, float]]]:
    """Labels name only what tells the curves apart."""
    measurements = report["measurements"]
    has_several_types = len({each["dtype"] for each in measurements}) > 1
    cells = {(each["workload"], each["dtype"], each["rows"], each["n"]) for each in measurements}
    curves: dict[str, list[tuple[int, float]]] = {}
    for each in measurements:
        label = each["workload"] + f", {each['dtype']}" * has_several_types
        label += f", {each['rows']} rows" * (each["rows"] != each["n"])
        label += f", batch {each['batch']}" * (len(cells) < len(measurements))
        if "jax" in (times := each["nanoseconds"]):
            curves.setdefault(label, []).append((each["n"], times["jax"] / times["shoal"]))
    return curves
