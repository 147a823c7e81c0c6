"""`shoal bench` runs and checks results. Nothing here judges a time."""

import json

import jax
import pytest

from shoal import _cli, linalg
from shoal._bench.workloads import WORKLOADS

SMALL = ["bench", "--sizes", "4", "--batches", "20", "--repeats", "1"]


@pytest.fixture(autouse=True)
def _jaxs_defaults():
    """JAX's own functions do not all pass the strict checks that the other tests turn on."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def test_table_and_json(tmp_path, capsys):
    path = tmp_path / "results.json"
    assert _cli.main([*SMALL, "--workloads", *WORKLOADS, "--json", str(path)]) == 0
    rows = capsys.readouterr().out.splitlines()[-len(WORKLOADS) :]
    measurements = json.loads(path.read_text())["measurements"]
    for name, row, measurement in zip(WORKLOADS, rows, measurements, strict=True):
        assert row.split()[:4] == [name, "float32", "4", "20"]
        assert measurement["workload"] == name
        assert measurement["nanoseconds"].keys() >= {"shoal", "jax"}
        assert measurement["disagreeing"] == []


def test_wrong_result_is_reported(monkeypatch, capsys):
    monkeypatch.setattr(linalg, "inv", lambda a: a)
    assert _cli.main([*SMALL, "--workloads", "inv"]) == 1
    assert "shoal DISAGREES" in capsys.readouterr().out


def test_bad_arguments(tmp_path, capsys):
    with pytest.raises(SystemExit):
        _cli.main(["bench", "--sizes", "0"])
    assert "needs a positive integer, got '0'" in capsys.readouterr().err
    assert _cli.main(["bench", "--json", str(tmp_path / "absent" / "results.json")]) == 1
    assert "No such file or directory" in capsys.readouterr().err
