"""`shoal doctor` passes a healthy installation, and finds each fault that is planted."""

import json
import re

import jax
import pytest

from _shoal_jax_plugin import _native
from shoal import _cli, _compat, linalg
from shoal._cli.doctor import checks, known_answers
from support.fake_plugin import FakePlugin
from support.plans import OPERATIONS
from support.processes import run_python


@pytest.fixture
def diagnose(monkeypatch, capsys):
    """Runs one section, and returns the status and the text."""

    def run(section):
        monkeypatch.setattr(
            "shoal._cli.doctor.command.SECTIONS", {section: checks.SECTIONS[section]}
        )
        return _cli.main(["doctor"]), " ".join(capsys.readouterr().out.split())

    return run


def test_healthy_installation():
    code = "import sys, shoal._cli; sys.exit(shoal._cli.main(['doctor', '--json']))"
    report = json.loads(run_python(code))
    found = {key: {x["name"]: x["value"] for x in xs} for key, xs in report["sections"].items()}
    assert report["ok"]
    assert found["versions"]["JAX"] == jax.__version__
    assert found["processor"]["in use"] == _native.active_isa()
    assert "jax.numpy.linalg:solve" in found["acceleration hooks"]["holding"]
    gpus = jax.local_device_count() if jax.default_backend() == "gpu" else 0
    answers = list(found["known answers"].values())
    counts = [int(re.fullmatch(r"all (\d+) kernels are right", each)[1]) for each in answers]
    assert len(counts) == 3 * (1 + gpus)
    # Some kernels stop at size 32, and one that did not run is not counted.
    beyond_32 = sum(row.largest_size >= 45 for row in _native.OPERATIONS.values())
    assert counts[:3] == [len(OPERATIONS), len(OPERATIONS), beyond_32]
    # A GPU may leave more to JAX at the larger sizes.
    assert counts[::3] == [len(OPERATIONS)] * (1 + gpus)
    assert min(counts) > 20


def test_every_kernel_has_a_known_answer():
    problems = list(known_answers.problems(4, "float64"))
    assert sorted(problem.kernel for problem in problems) == OPERATIONS
    for problem in problems:
        text = jax.jit(problem.call).lower(*problem.operands).as_text()
        assert f"shoal_{problem.kernel}_v1" in text


@pytest.mark.parametrize("factor", [1.01, float("nan")])
def test_wrong_kernel(diagnose, monkeypatch, factor):
    monkeypatch.setattr(known_answers, "CASES", [(2, "float32")])
    monkeypatch.setattr(checks, "_devices_of", lambda name: jax.devices("cpu")[: name == "cpu"])
    monkeypatch.setattr(linalg, "inv", lambda a, inv=linalg.inv: inv(a) * factor)
    status, text = diagnose("known answers")
    assert status == 1
    assert "wrong results from inv -- Do not use" in text


def test_gpu_without_its_libraries(diagnose, monkeypatch):
    class Missing:
        def driver(self, *_):
            raise RuntimeError("Install it")

        compiler = device = driver

    monkeypatch.setattr(checks, "GPU_RUNTIMES", {"rocm": Missing()})
    monkeypatch.setattr(checks, "_devices_of", lambda _: [])
    assert diagnose("GPU libraries")[0] == 0
    monkeypatch.setattr(checks, "_devices_of", lambda _: ["a device"])
    status, text = diagnose("GPU libraries")
    assert status == 1
    assert "FAULT rocm compiler: missing -- Install it" in text


def test_plugins(diagnose, monkeypatch):
    healthy, outdated = FakePlugin().add_types().add_custom_calls(), FakePlugin(version=(0, 50))
    monkeypatch.setattr(
        _compat, "find_plugins", lambda: {"cuda": healthy.api, "rocm": outdated.api}
    )
    status, text = diagnose("PJRT plugins")
    assert status == 1
    assert (
        "cuda extensions: Gpu_Custom_Call, FFI FAULT rocm: the plugin has PJRT version 0.50" in text
    )


def test_moved_hook(diagnose, monkeypatch):
    monkeypatch.setitem(_compat.ESSENTIALS, "jax:moved", False)
    status, text = diagnose("acceleration hooks")
    assert status == 1
    assert f"FAULT jax:moved: moved or changed in JAX {jax.__version__} -- Install" in text


def test_unsafe_cache_and_bad_setting(diagnose, monkeypatch, tmp_path):
    tmp_path.chmod(0o777)
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    status, text = diagnose("kernel cache")
    assert status == 1
    assert "Another user owns the folder or can write to it" in text
    monkeypatch.setenv("SHOAL_CACHE_MAX_MB", "1 GB")
    status, text = diagnose("kernel cache")
    assert status == 1
    assert "must be a whole number of megabytes" in text


def test_compiler_that_is_named_and_absent(diagnose, monkeypatch):
    monkeypatch.setenv("CXX", "/nonexistent")
    status, text = diagnose("processor")
    assert status == 1
    assert "/nonexistent" in text
    monkeypatch.delenv("CXX")
    monkeypatch.setenv("PATH", "")
    assert diagnose("processor")[0] == 0
