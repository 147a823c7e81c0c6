"""Runs the GPU kernels' own source on the CPU, under AddressSanitizer and UBSan."""

import hashlib
import os
import subprocess
from pathlib import Path

import numpy as np

from _shoal_jax_plugin import _native
from support.processes import INCLUDE, compile_cpp

HERE = Path(__file__).parent
ARRAYS = (
    *("a", "pivots", "b", "result", "result_pivots", "result_real", "status"),
    *("workspace", "taus", "second_result"),
)


class Emulator:
    """A backend, as `support.backends` describes, that is a GPU of the given wave width."""

    flushes_subnormals = False

    def __init__(self, folder, wave_width, lanes_and_panel=None):
        self.folder = folder
        self.lanes_and_panel = lanes_and_panel
        # A device with no room to fill gets the kernels that a real one uses for large batches.
        self.device = _native.Device("emulator", wave_width, multiprocessors=0)
        self.flags = [
            "-fsanitize=address,undefined",
            "-fno-sanitize-recover=all",
            "-ffp-contract=off",
            f"-I{INCLUDE}",
            f"-DSHOAL_WAVE_WIDTH={wave_width}",
            f'-DSHOAL_WAVE_HEADER="{HERE / "wave_emulator.h"}"',
        ]

    def lu_factor(self, a):
        pivots = ((len(a), min(a.shape[1:])), np.int32)
        return self._run(
            "lu_factor", {"a": a}, result=_like(a), result_pivots=pivots, status=_status(a)
        )

    def lu_solve(self, lu, pivots, b, trans):
        return self._run(
            "lu_solve", {"a": lu, "pivots": pivots, "b": b}, {"trans": trans}, result=_like(b)
        )[0]

    def solve(self, a, b, trans=0):
        return self._run(
            "solve", {"a": a, "b": b}, {"trans": trans}, result=_like(b), status=_status(a)
        )

    def inv(self, a):
        return self._run("inv", {"a": a}, result=_like(a), status=_status(a))

    def adjugate(self, a):
        return self._run("adjugate", {"a": a}, result=_like(a))[0]

    def det(self, a):
        return self._run("det", {"a": a}, result=(len(a), a.dtype))[0]

    def slogdet(self, a):
        log = (len(a), a.real.dtype)
        return self._run("slogdet", {"a": a}, result=(len(a), a.dtype), result_real=log)

    def pivots_to_permutation(self, pivots):
        return self._run("pivots_to_permutation", {"pivots": pivots}, result_pivots=_like(pivots))[
            0
        ]

    def cholesky(self, a, source=0, upper=False):
        options = {"source": source, "upper": upper}
        return self._run("cholesky", {"a": a}, options, result=_like(a), status=_status(a))

    def cho_solve(self, factor, b, upper=False):
        return self._run("cho_solve", {"a": factor, "b": b}, {"upper": upper}, result=_like(b))[0]

    def solve_pos(self, a, b, source=0):
        inputs, options = {"a": a, "b": b}, {"source": source}
        return self._run("solve_pos", inputs, options, result=_like(b), status=_status(a))

    def solve_triangular(self, a, b, **options):
        stored = b.mT if options["by_rows"] else b
        (x,) = self._run("solve_triangular", {"a": a, "b": stored}, options, result=_like(stored))
        return x.mT if options["by_rows"] else x

    def qr(self, a, full=False):
        batch, m, n = a.shape
        inner = m if full else min(m, n)
        q, r = ((batch, m, inner), a.dtype), ((batch, inner, n), a.dtype)
        return self._run("qr", {"a": a}, {"full": full}, result=q, second_result=r)

    def qr_triangle(self, a):
        return self._run("qr_triangle", {"a": a}, second_result=_like(a[:, : a.shape[2]]))[0]

    def qr_reflectors(self, a):
        taus = _values(a)[0], a.dtype
        return self._run("qr_reflectors", {"a": a}, result=_like(a), second_result=taus)

    def apply_reflectors(self, packed, taus, b, adjoint):
        inputs = {"a": packed, "taus": taus, "b": b}
        return self._run("apply_reflectors", inputs, {"adjoint": adjoint}, result=_like(b))[0]

    def eigh(self, a, source=2):
        options = {"source": source}
        return self._run("eigh", {"a": a}, options, result_real=_values(a), result=_like(a))

    def eigvalsh(self, a, source=2):
        return self._run("eigvalsh", {"a": a}, {"source": source}, result_real=_values(a))[0]

    def svd(self, a, full=False):
        batch, m, n = a.shape
        p, q = (m, n) if full else (min(m, n),) * 2
        u, vh = ((batch, m, p), a.dtype), ((batch, q, n), a.dtype)
        options = {"full": full}
        return self._run(
            "svd", {"a": a}, options, result=u, result_real=_values(a), second_result=vh
        )

    def svdvals(self, a):
        return self._run("svdvals", {"a": a}, result_real=_values(a))[0]

    def launch(self, text, name, grid, arrays, batch=0, columns=1, slices=1):
        """Returns the arrays as a kernel left them. `grid` is (blocks, threads, shared bytes)."""
        paths = {key: self.folder / f"{key}.bin" for key in arrays}
        for key, array in arrays.items():
            array.tofile(paths[key])
        program = self._build("emulator", HERE / "main.cc", HERE / "wave.cc", "-O1", "-rdynamic")
        source = self.folder / "kernel.cc"
        source.write_text(text)
        library = self._build(text, source, "-shared", "-fPIC")
        files = [paths.get(key, "-") for key in ARRAYS]
        command = [program, library, name, *grid, batch, columns, slices, *files]
        # The leak check needs ptrace, which containers often deny.
        environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
        done = subprocess.run(map(str, command), capture_output=True, text=True, env=environment)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return {key: np.fromfile(paths[key], x.dtype).reshape(x.shape) for key, x in arrays.items()}

    def _run(self, operation, inputs, options=(), **outputs):
        attributes = {name: int(value) for name, value in dict(options).items()}
        batch, n = next(iter(inputs.values())).shape[:2]
        columns = inputs["b"][0].size // n if "b" in inputs else 1
        dtype = inputs["a"].dtype.name if "a" in inputs else "float32"
        problem = operation, dtype, inputs["a"].shape[1:] if "a" in inputs else n, batch, columns
        plan = _native.plan_for_gpu(self.device, *problem, attributes, self.lanes_and_panel)
        if room := _native.workspace_bytes(*problem, attributes, self.device.shared_bytes):
            # With fewer blocks than matrices, as in a large batch.
            blocks, workspace = min(plan.blocks, 2), {"workspace": np.full(room, 0xFF, np.uint8)}
        else:
            blocks, workspace = plan.blocks, {}
        unwritten = {key: np.full(shape, -77, dtype) for key, (shape, dtype) in outputs.items()}
        grid, arrays = (blocks, plan.threads, plan.shared_bytes), inputs | unwritten | workspace
        after = self.launch(plan.text, plan.name, grid, arrays, batch, columns, plan.slices)
        for key, array in inputs.items():
            assert after[key].tobytes() == array.tobytes(), f"{operation} wrote to {key}"
        return [after[key] for key in outputs]

    def _build(self, identity, *arguments):
        output = self.folder / hashlib.sha256(f"{identity}{self.flags}".encode()).hexdigest()
        if not output.exists():
            compile_cpp(*self.flags, *arguments, "-o", output)
        return output


def _like(array):
    return array.shape, array.dtype


def _values(a):
    return (len(a), min(a.shape[1:])), a.real.dtype


def _status(a):
    return len(a), np.int32
