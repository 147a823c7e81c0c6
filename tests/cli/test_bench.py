"""`shoal bench` runs and checks results. Nothing here judges a time."""

import itertools
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest

from shoal import _cli, explain, linalg
from shoal._cli.bench import measure, timing
from shoal._cli.bench.patterns import PATTERNS
from shoal._cli.bench.workloads import WORKLOADS
from support.processes import ROOT

SMALL = ["bench", "--sizes", "4", "--batches", "20", "--repeats", "1"]


pytestmark = [pytest.mark.unoptimised, pytest.mark.usefixtures("jaxs_defaults")]


def test_table_and_json(tmp_path, capsys):
    path = tmp_path / "results.json"
    assert _cli.main([*SMALL, "--workloads", *WORKLOADS, "--json", str(path)]) == 0
    rows = capsys.readouterr().out.splitlines()[-len(WORKLOADS) - 2 : -2]
    measurements = json.loads(path.read_text())["measurements"]
    for name, row, measurement in zip(WORKLOADS, rows, measurements, strict=True):
        assert row.split()[:4] == [name, "float32", "4", "20"]
        assert measurement["workload"] == name
        is_in_jax = WORKLOADS[name].jax_batch(4, jax.default_backend()) != 0
        assert measurement["nanoseconds"].keys() - {"torch"} == {"shoal", *["jax"] * is_in_jax}
        assert measurement["disagreeing"] == []


def test_matrices_that_are_not_square():
    names = [name for name, workload in WORKLOADS.items() if not workload.needs_square]
    assert _cli.main([*SMALL, "--sizes", "5x3", "--workloads", *names]) == 0


def test_plot_and_its_redrawing(tmp_path):
    report, first, second = (str(tmp_path / name) for name in ("a.json", "1.svg", "2.svg"))
    options = ["--workloads", "inv", "det", "--dtypes", "float32", "float64"]
    assert _cli.main([*SMALL, *options, "--json", report, "--plot", first]) == 0
    assert _cli.main(["bench", "--reports", report, "--plot", second]) == 0
    picture = Path(first).read_text()
    assert picture == Path(second).read_text()
    for label in "inv, float32", "det, float64", f"JAX {jax.__version__}":
        assert f"{label}</text>" in picture


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--plot", "a.docx"], "ends in .svg, .png or .pdf"),
        (["--reports", __file__], "--reports needs --plot"),
        (["--reports", __file__, "--plot", "a.svg"], "needs files from --json"),
    ],
)
def test_bad_plot(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert _cli.main(["bench", *words]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_plot_without_matplotlib(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib.backend_bases", None)
    assert _cli.main([*SMALL, "--plot", "a.svg"]) == 1
    assert "jax-shoal[plot]" in capsys.readouterr().err


def install_torch(monkeypatch, inv):
    class Tensor(np.ndarray):
        resolve_conj = cpu = np.ndarray.view

    torch = mock.Mock(from_dlpack=lambda x: np.array(x).view(Tensor))
    torch.linalg.inv_ex = lambda a: (inv(a), None)
    monkeypatch.setitem(sys.modules, "torch", torch)


def test_peer_with_slow_first_calls_gets_the_whole_batch(monkeypatch):
    batches = []
    install_torch(monkeypatch, lambda a: batches.append(len(a)) or np.linalg.inv(a))
    # This clock jumps by a second for each new size of batch, and otherwise by a hundredth.
    clock = SimpleNamespace(perf_counter=lambda: len(set(batches)) + next(ticks) / 100)
    ticks = itertools.count()
    monkeypatch.setattr(timing, "time", clock)
    measure.Bench(1).measure("inv", "float32", (4, 4), 5000)
    assert batches[-1] == 5000


@pytest.mark.parametrize(
    ("host", "device", "expected"),
    [(70, 100, False), (70, 400, True), (340, 20, False), (340, 700, True), (1500, 1500, True)],
)
def test_a_call_must_outlast_its_dispatch(monkeypatch, host, device, expected):
    """The times are in microseconds, on a clock that only the calls and the wait move."""
    clock = SimpleNamespace(now=0, idle_at=0, perf_counter=lambda: clock.now * 1e-6)

    def call():
        clock.idle_at = max(clock.idle_at, clock.now) + device
        clock.now += host

    def wait(_):
        clock.now = max(clock.now, clock.idle_at)

    monkeypatch.setattr(timing, "time", clock)
    assert timing.Contender(call, wait).outlasts_dispatch() == expected


def test_peer_that_refuses_large_batches_gets_a_part(monkeypatch):
    def inv(a):
        if len(a) > 300:
            raise RuntimeError("too many")
        batches.append(len(a))
        return np.linalg.inv(a)

    batches = []
    install_torch(monkeypatch, inv)
    monkeypatch.setattr(measure, "_LONG_CALL_SECONDS", np.inf)
    measurement = measure.Bench(1).measure("inv", "float32", (4, 4), 5000)
    assert measurement.nanoseconds.keys() == {"shoal", "jax", "torch"}
    assert (batches[-1], measurement.disagreeing) == (256, [])


def test_patterns(tmp_path):
    path = tmp_path / "results.json"
    words = ["bench", "--sizes", "4", "--repeats", "1", "--json", str(path), "--patterns"]
    assert _cli.main([*words, "loop_solve", "jacfwd_inv"]) == 0
    measurements = json.loads(path.read_text())["measurements"]
    assert [(each["workload"], each["batch"] == 1) for each in measurements] == [
        (name, is_alone) for name in ("loop_solve", "jacfwd_inv") for is_alone in (True, False)
    ]


@pytest.mark.parametrize("name", PATTERNS)
def test_every_pattern_reaches_shoal(name):
    function, arguments = PATTERNS[name].as_program(5, "complex64").build(2, 5, "complex64")
    assert any(call.taken for call in explain(jax.vmap(function), *arguments))


def test_report_of_the_first_release_is_drawn(tmp_path):
    report, picture = ROOT / "tests/released/bench.json", tmp_path / "speed.svg"
    assert _cli.main(["bench", "--reports", str(report), "--plot", str(picture)]) == 0
    assert "solve</text>" in picture.read_text()


def test_program(tmp_path, capsys):
    picture = tmp_path / "programs.svg"
    assert _cli.main([*SMALL, "--programs", "small_kalman_filter", "--plot", str(picture)]) == 0
    for label in "small_kalman_filter", "the switch", "shoal.fuse":
        assert f"{label}</text>" in picture.read_text()
    row = capsys.readouterr().out.splitlines()[-3].split()
    assert (*row[:2], row[10]) == ("small_kalman_filter", "float32", "fused")


def test_program_whose_library_is_missing(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "diffrax", None)
    assert _cli.main([*SMALL, "--programs", "stiff_ode"]) == 1
    assert "diffrax" in capsys.readouterr().err


def test_wrong_result_is_reported(monkeypatch, capsys):
    monkeypatch.setattr(linalg, "inv", lambda a: a)
    assert _cli.main([*SMALL, "--workloads", "inv"]) == 1
    assert "shoal DISAGREES" in capsys.readouterr().out


@pytest.mark.parametrize("workload", ["lu_factor", "grad_lu_factor"])
@pytest.mark.parametrize(("dtype", "rival"), [("float32", -1), ("complex64", 0.5 - 0.5j)])
def test_factors_with_a_near_tie_are_not_compared(workload, dtype, rival):
    a = np.array([[[1, 2], [rival * share, 5]] for share in (1 - 2e-7, 0.99)], dtype)
    assert np.isinf(WORKLOADS[workload].condition(a)).tolist() == [True, False]


def test_bad_arguments(tmp_path, capsys):
    with pytest.raises(SystemExit):
        _cli.main(["bench", "--sizes", "0"])
    assert "needs a positive integer, got '0'" in capsys.readouterr().err
    assert _cli.main(["bench", "--workloads", "qr", "inv", "--sizes", "5x3"]) == 1
    assert capsys.readouterr() == ("", "shoal: inv needs square matrices, and --sizes has 5x3\n")
    assert _cli.main(["bench", "--patterns", "--sizes", "5x3"]) == 1
    assert "--patterns needs sizes, not shapes" in capsys.readouterr().err
    assert _cli.main(["bench", "--json", str(tmp_path / "absent" / "results.json")]) == 1
    assert "No such file or directory" in capsys.readouterr().err
