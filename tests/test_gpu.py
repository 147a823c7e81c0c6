"""What only a real GPU can show."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shoal import linalg
from support.functions import assert_close
from support.processes import run_python

pytestmark = pytest.mark.gpu


def test_calls_are_replayed_from_a_command_buffer(tmp_path):
    code = """
        import jax, numpy as np, shoal
        from support.matrices import well_conditioned
        chain = jax.jit(lambda a: shoal.linalg.inv(shoal.linalg.solve(shoal.linalg.inv(a), a)))
        for seed in range(4):
            a = well_conditioned((50, 9, 9), "float32", seed)
            np.testing.assert_allclose(chain(a), np.linalg.inv(a @ a), atol=1e-3)
    """
    flags = f"--xla_gpu_graph_min_graph_size=1 --xla_dump_to={tmp_path}"
    run_python(code, XLA_FLAGS=flags)
    dumps = [path.read_text() for path in tmp_path.glob("*lambda*thunk_sequence*")]
    assert any("kCommandBuffer" in text for text in dumps), dumps


@pytest.mark.parametrize("n", [4, 32])
def test_more_than_two_to_the_31_elements(n):
    batch = 2**31 // (n * n) + 3

    @jax.jit
    def last_results():
        scale = (jnp.arange(batch, dtype="int32") % 7 + 1).astype("float32")
        a = scale[:, None, None] * jnp.eye(n, dtype="float32")[None, ::-1]
        x = linalg.solve(a, jnp.ones(n, "float32"))
        return scale[-1], x[-1], linalg.inv(a)[-1]

    scale, x, inverse = last_results()
    assert_close(x, np.full(n, 1 / scale), 1e-6)
    assert_close(inverse, np.eye(n)[::-1] / np.asarray(scale), 1e-6)


def test_missing_compiler_reaches_the_caller(tmp_path):
    code = """
        import jax, numpy, pytest, shoal
        with pytest.raises(jax.errors.JaxRuntimeError, match="shoal det: NVRTC.*Install"):
            shoal.linalg.det(numpy.eye(2)).block_until_ready()
    """
    run_python(code, SHOAL_NVRTC=tmp_path / "absent.so")


def test_gpu_and_cpu_in_one_process():
    a = np.array([[0, 2], [4, 0]], "float32")
    for device in *jax.devices(), jax.devices("cpu")[1]:
        determinant = linalg.det(jax.device_put(a, device))
        assert determinant.devices() == {device}
        assert determinant == -8
