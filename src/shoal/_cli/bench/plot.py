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
    """One panel for each report: bars if they are all of whole programs, and otherwise curves."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1.4 + 4 * len(reports), 3.3), layout="constrained")
    panels = figure.subplots(1, len(reports), sharey=True, squeeze=False)[0]
    are_programs = all(
        "fused" in x["nanoseconds"] for each in reports for x in each["measurements"]
    )
    legend = (_draw_bars if are_programs else _draw_curves)(panels, reports)
    for panel, report in zip(panels, reports, strict=True):
        panel.set_title(f"{report['device']}, JAX {report['jax']}", fontsize="medium")
    figure.legend(list(legend.values()), list(legend), loc="outside right center", frameon=False)
    save(figure, path)


def save(figure: Any, path: Path) -> None:
    import matplotlib

    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "shoal"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def mark_sizes(panel: Any, sizes: Sequence[int]) -> None:
    panel.set(xscale="log", yscale="log")
    panel.set_xticks(sizes, map(str, sizes))
    panel.set_xticks([], minor=True)
    panel.grid(alpha=0.3)


def spell_ratio(ratio: float) -> str:
    """To two digits, but for a whole number."""
    return f"{ratio:.0f}" if ratio >= 9.95 else f"{ratio:#.2g}"


def _draw_curves(panels: Sequence[Any], reports: Sequence[Report]) -> dict[str, Any]:
    lines: dict[str, Any] = {}
    for panel, report in zip(panels, reports, strict=True):
        curves = _list_curves(report)
        for label, points in curves.items():
            (line,) = panel.plot(*zip(*sorted(points), strict=True), markersize=4)
            lines[label] = line
            # A curve looks the same in every panel.
            place = list(lines).index(label)
            line.set(color=f"C{place}", marker=_MARKERS[place % len(_MARKERS)])
        mark_sizes(panel, sorted({n for points in curves.values() for n, _ in points}))
        panel.set_xlabel("matrix size")
        panel.yaxis.set_major_formatter("{x:g}x")
        panel.axhline(1, color="black", linewidth=0.8)
    panels[0].set_ylabel("JAX's time over Shoal's")
    return lines


def _draw_bars(panels: Sequence[Any], reports: Sequence[Report]) -> dict[str, Any]:
    """Each begins at JAX's speed, so a loss points the other way."""
    rows: dict[str, int] = {}
    bars = {}
    for panel, report in zip(panels, reports, strict=True):
        measurements = report["measurements"]
        repeats = len({each["workload"] for each in measurements}) < len(measurements)
        labels = [x["workload"] + f", batch {x['batch']}" * repeats for x in measurements]
        places = [rows.setdefault(label, len(rows)) for label in labels]
        for key, name, shift in ("shoal", "the switch", -0.2), ("fused", "shoal.fuse", 0.2):
            gains = [x["nanoseconds"]["jax"] / x["nanoseconds"][key] for x in measurements]
            # Rounded as its label is, so that a tie is not drawn as a loss.
            lengths = [float(spell_ratio(x)) - 1 for x in gains]
            bars[name] = panel.barh([y + shift for y in places], lengths, 0.4, 1)
            panel.bar_label(bars[name], map(spell_ratio, gains), padding=2, fontsize="x-small")
        panel.set(xscale="log", xlabel="JAX's time over Shoal's", xmargin=0.12)
        panel.xaxis.set_major_formatter("{x:g}x")
        panel.axvline(1, color="black", linewidth=0.8)
    panels[0].set_yticks(range(len(rows)), rows)
    panels[0].invert_yaxis()
    return bars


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
