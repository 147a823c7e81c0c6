"""The command's arguments, its table and its JSON report."""

import argparse
import dataclasses
import itertools
import json
import os
import statistics
import sys
from functools import partial
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from _shoal_jax_plugin import _native
from shoal._cli.bench import plot
from shoal._cli.bench.measure import Bench, Measurement
from shoal._cli.bench.patterns import PATTERNS
from shoal._cli.bench.programs import PROGRAMS
from shoal._cli.bench.workloads import FUNCTIONS, WORKLOADS
from shoal.linalg._arguments import DTYPES

SUMMARY = "time Shoal beside JAX, and PyTorch if it is installed, on JAX's default device"
_ROW = "{:<26} {:<10} {:>7} {:>9} {:>10} {:>10} {:>10} {:>7} {:>9} {:>6}"
_HEADINGS = (
    "workload",
    "dtype",
    "n",
    "batch",
    "Shoal ns",
    "JAX ns",
    "PyTorch ns",
    "vs JAX",
    "vs Torch",
    "floor",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subjects = parser.add_mutually_exclusive_group()
    subjects.add_argument(
        "--programs",
        nargs="*",
        choices=list(PROGRAMS),
        metavar="NAME",
        help=f"time whole programs plain, switched and fused: all of {', '.join(PROGRAMS)}, or "
        "those named. They use diffrax, optimistix and NumPyro",
    )
    subjects.add_argument(
        "--patterns",
        nargs="*",
        choices=list(PATTERNS),
        metavar="NAME",
        help="time short programs in which JAX is hard to beat, with the switch on and off, on one "
        f"matrix and on a batch: all of {', '.join(PATTERNS)}, or those named",
    )
    subjects.add_argument(
        "--workloads",
        nargs="+",
        choices=list(WORKLOADS),
        default=list(FUNCTIONS),
        metavar="NAME",
        help=f"any of {', '.join(WORKLOADS)} (default: the first {len(FUNCTIONS)})",
    )
    subjects.add_argument(
        "--reports",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="time nothing, and give --plot a panel for each of these files from --json",
    )
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=_shape,
        default=[(n, n) for n in (3, 4, 8, 16, 32)],
        metavar="N",
        help="matrix sizes, or shapes such as 60x3 (default: 3 4 8 16 32)",
    )
    parser.add_argument(
        "--dtypes", nargs="+", choices=DTYPES, default=["float32"], help="default: float32"
    )
    parser.add_argument(
        "--batches",
        nargs="+",
        type=_positive,
        default=[None],
        metavar="COUNT",
        help="matrices in a call (default: enough to fill the device)",
    )
    parser.add_argument(
        "--repeats",
        type=_positive,
        default=7,
        help="timings of which the median is taken (default: 7)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help="also draw the speed-ups, as SVG, PNG or PDF. Needs Matplotlib",
    )


def run(arguments: argparse.Namespace) -> int:
    """Returns 1 if any of Shoal's results disagrees with JAX's."""
    # A bad path should fail before the measurements, not after.
    if arguments.plot:
        plot.require_writer(arguments.plot)
    if arguments.reports:
        _draw_stored(arguments.reports, arguments.plot)
        return 0
    for path in filter(None, [arguments.json, arguments.plot]):
        path.touch()
    bench = Bench(arguments.repeats)
    cases = _list_cases(bench, arguments)
    machine = _describe_machine(bench)
    copy_rate = f"{bench.bytes_per_second / 1e9:.0f} GB/s"
    print(f"{machine['device']}, JAX {jax.__version__}, copying at {copy_rate}")
    print("Times are for one item. The floor is the share of Shoal's time that copying needs.\n")
    print(_ROW.format(*_HEADINGS))

    measurements: list[Measurement] = []
    for case in tqdm(cases, unit="case", leave=False, disable=None):
        measurements.append(case())
        tqdm.write(_format_row(measurements[-1]), file=sys.stdout)
        report = {**machine, "measurements": list(map(dataclasses.asdict, measurements))}
        if arguments.json:
            arguments.json.write_text(json.dumps(report, indent=1) + "\n")
    if arguments.plot:
        plot.draw([report], arguments.plot)
    times = [each.nanoseconds for each in measurements]
    if ratios := [each["jax"] / each["shoal"] for each in times if "jax" in each]:
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f}x JAX")
    return int(any({*each.disagreeing} - {"torch", "jax"} for each in measurements))


def _draw_stored(files: list[Path], picture: Path | None) -> None:
    if picture is None:
        raise RuntimeError("--reports needs --plot")
    try:
        plot.draw([json.loads(file.read_text()) for file in files], picture)
    except (KeyError, TypeError, ValueError) as error:
        names = ", ".join(map(str, files))
        raise RuntimeError(f"--reports needs files from --json, got {names}: {error!r}") from None


def _list_cases(bench: Bench, arguments: argparse.Namespace) -> list[partial[Measurement]]:
    if arguments.programs is not None:
        programs = itertools.product(arguments.programs or PROGRAMS, arguments.batches)
        return [partial(bench.measure_program, *case) for case in programs]
    if arguments.patterns is not None:
        return _list_patterns(bench, arguments)
    for name, (rows, n) in itertools.product(arguments.workloads, arguments.sizes):
        if rows != n and WORKLOADS[name].needs_square:
            raise RuntimeError(f"{name} needs square matrices, and --sizes has {rows}x{n}")
    axes = arguments.workloads, arguments.dtypes, arguments.sizes, arguments.batches
    return [partial(bench.measure, *case) for case in itertools.product(*axes)]


def _list_patterns(bench: Bench, arguments: argparse.Namespace) -> list[partial[Measurement]]:
    for rows, n in arguments.sizes:
        if rows != n:
            raise RuntimeError(f"--patterns needs sizes, not shapes, and --sizes has {rows}x{n}")
    cases = itertools.product(
        arguments.patterns or PATTERNS,
        arguments.dtypes,
        [n for _, n in arguments.sizes],
        arguments.batches if any(arguments.batches) else [1, None],
    )
    return [partial(bench.measure_pattern, *case) for case in cases]


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a positive integer, got {text!r}")
    return int(text)


def _shape(text: str) -> tuple[int, int]:
    rows, _, columns = text.partition("x")
    return _positive(rows), _positive(columns if "x" in text else rows)


def describe_device() -> str:
    if jax.default_backend() == "cpu":
        return f"{len(os.sched_getaffinity(0))} CPU cores with {_native.active_isa()}"
    return str(jax.devices()[0].device_kind)


def _describe_machine(bench: Bench) -> dict[str, Any]:
    return {
        "device": describe_device(),
        "jax": jax.__version__,
        "torch": bench.torch.__version__ if bench.torch else None,
        "copy_bytes_per_second": bench.bytes_per_second,
    }


def _format_row(measurement: Measurement) -> str:
    times, floor = measurement.nanoseconds, measurement.floor_nanoseconds
    peers = [times.get("jax"), times.get("torch")]
    row = _ROW.format(
        measurement.workload,
        measurement.dtype,
        measurement.n
        if measurement.rows == measurement.n
        else f"{measurement.rows}x{measurement.n}",
        measurement.batch,
        *("-" if time is None else _three_digits(time) for time in [times["shoal"], *peers]),
        *("-" if time is None else f"{time / times['shoal']:.1f}x" for time in peers),
        "-" if floor is None else f"{floor / times['shoal']:.0%}",
    )
    for name in [x for x in ("fused", "commands") if x in times]:
        row += f"  {name} {_three_digits(times[name])} ns, {times['jax'] / times[name]:.1f}x"
    return row + "".join(f"  {name} DISAGREES with JAX" for name in measurement.disagreeing)


def _three_digits(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"
