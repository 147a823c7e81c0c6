"""`shoal bench` runs and checks results. Nothing here judges a time."""

import json
import sys

import numpy as np
import pytest

from shoal import _cli, linalg
from shoal._bench.workloads import WORKLOADS

SMALL = ["bench", "--sizes", "4", "--batches", "20", "--repeats", "1"]


pytestmark = pytest.mark.usefixtures("jaxs_defaults")


def test_table_and_json(tmp_path, capsys):
    path = tmp_path / "results.json"
    assert _cli.main([*SMALL, "--workloads", *WORKLOADS, "--json", str(path)]) == 0
    rows = capsys.readouterr().out.splitlines()[-len(WORKLOADS) - 2 : -2]
    measurements = json.loads(path.read_text())["measurements"]
    for name, row, measurement in zip(WORKLOADS, rows, measurements, strict=True):
        assert row.split()[:4] == [name, "float32", "4", "20"]
        assert measurement["workload"] == name
        assert measurement["nanoseconds"].keys() >= {"shoal", "jax"}
        assert measurement["disagreeing"] == []


def test_program(capsys):
    assert _cli.main([*SMALL, "--programs", "kalman_filter"]) == 0
    assert capsys.readouterr().out.splitlines()[-3].split()[:2] == ["kalman_filter", "float32"]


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
    assert _cli.main(["bench", "--json", str(tmp_path / "absent" / "results.json")]) == 1
    assert "No such file or directory" in capsys.readouterr().err
