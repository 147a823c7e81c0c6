"""What the `jax_plugins` entry point does in a program that never imports Shoal."""

import jax
import numpy as np
import pytest

import shoal
from support.processes import run_python

WATCH_THE_LOG = """
        import logging, sys
        import jax
        logging.basicConfig(stream=sys.stdout, format="%(name)s: %(message)s")
"""


def test_exported_program_runs_without_an_import(tmp_path):
    allowed = [jax.export.DisabledSafetyCheck.custom_call("shoal_inv_v1")]
    export = jax.export.export(jax.jit(shoal.linalg.inv), disabled_checks=allowed)
    (tmp_path / "program").write_bytes(export(np.eye(2, dtype="float32")).serialize())
    code = f"""
        import pathlib, sys, jax, numpy
        program = jax.export.deserialize(bytearray(pathlib.Path("{tmp_path}/program").read_bytes()))
        assert program.call(numpy.diag(numpy.float32([2, 4]))).tolist() == [[0.5, 0], [0, 0.25]]
        assert "shoal" not in sys.modules
    """
    run_python(code, SHOAL_ACCELERATE="")


@pytest.mark.parametrize("is_first", [True, False], ids=["before", "after"])
def test_any_order_of_plugins(is_first):
    code = f"""
        import _shoal_jax_plugin
        from jaxlib import xla_client
        received = []
        def start_vendors_plugin():
            xla_client.register_custom_call_handler("ROCM", lambda name, *_: received.append(name))
        steps = [_shoal_jax_plugin.initialize, start_vendors_plugin]
        for step in steps if {is_first} else reversed(steps):
            step()
        import shoal
        ours = [name for name in received if name.startswith("shoal")]
        assert ours == [*shoal.plugin.registrations()["rocm"], "shoal_op_v1"], ours
    """
    run_python(code, JAX_PLATFORMS="cpu")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("sys.modules['_shoal_jax_plugin._native'] = None", "_shoal_jax_plugin._native"),
        ("native().FFI_VERSION = (0, 99)", "FFI 0.99, and JAX VERSION has 0."),
        ("native().FFI_VERSION = (-1, 0)", "JAX VERSION refuses them: it has 0."),
        ("native().targets = lambda _: {'shoal_det_v1': outdated}", "JAX VERSION refuses them"),
    ],
    ids=["no library", "jaxlib too old", "another major version", "jaxlib too new"],
)
def test_stands_down_and_says_why(fault, reason, foreign_handlers):
    code = f"""
        import ctypes, importlib, pytest
        native = lambda: importlib.import_module("_shoal_jax_plugin._native")
        outdated = jax.ffi.pycapsule(ctypes.CDLL("{foreign_handlers}").outdated)
        {fault}
        assert jax.numpy.linalg.inv(2 * jax.numpy.eye(2))[0, 0] == 0.5
        with pytest.raises(ImportError):
            import shoal
    """
    (line,) = run_python(
        WATCH_THE_LOG + code, SHOAL_ACCELERATE="1", JAX_PLATFORMS="cpu"
    ).splitlines()
    assert line.startswith("shoal: Shoal is disabled: ")
    assert reason.replace("VERSION", jax.__version__) in line
