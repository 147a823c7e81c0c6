"""The examples run. Without a GPU, the forms that need one are only compiled."""

import subprocess
import sys
from subprocess import PIPE

import jax
import pytest

from support.processes import ROOT, activated, finish

PLATFORM = jax.export.default_export_platform()
EVERYWHERE = ["scale/with_cpp", "scale/with_ffi", "scale/with_numpy", "rms_norm", "newton"]
ON_GPUS = ["scale/with_raw", "scale/with_triton"]


@pytest.mark.native
@pytest.mark.parametrize("name", EVERYWHERE + ON_GPUS)
def test_example(name):
    command = [sys.executable, ROOT / f"examples/{name}.py"]
    output = finish(subprocess.Popen(command, env=activated(), stdout=PIPE, stderr=PIPE, text=True))
    passed = output.splitlines()[0]
    if name in ON_GPUS and PLATFORM == "cpu":
        assert passed == "passed: sm_90 compile"
        return
    assert all(f"{PLATFORM} {check}" in passed for check in ("reference", "vmap", "vjp"))
    if name.startswith("scale"):
        assert "scale(2, 3) = 8.0, with gradients 4.0 and 2.0" in output
