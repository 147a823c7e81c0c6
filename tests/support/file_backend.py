"""Backends, as `support.backends` describes, whose kernels run in a program of their own."""

import os
import subprocess

import numpy as np

# In the order of tests/native/array_files.h.
ARRAYS = (
    *("a", "pivots", "b", "result", "result_pivots", "result_real", "status"),
    *("workspace", "taus", "second_result"),
)
OPERANDS = ("a", "pivots", "b", "taus")


class FileBackend:
    def __init__(self, folder):
        self.folder = folder

    def execute(self, problem, attributes, arrays):
        """Returns the arrays as the kernel left them.

        `problem` is (operation, type, (rows, n), batch, columns).
        """
        raise NotImplementedError

    def run_program(self, command, arrays):
        paths = {key: self.folder / f"{key}.bin" for key in arrays}
        for key, array in arrays.items():
            array.tofile(paths[key])
        command = [*command, *(paths.get(key, "-") for key in ARRAYS)]
        # The leak check needs ptrace, which containers often deny.
        environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
        done = subprocess.run(map(str, command), capture_output=True, text=True, env=environment)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return {key: np.fromfile(paths[key], x.dtype).reshape(x.shape) for key, x in arrays.items()}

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

    def _run(self, operation, inputs, options=(), **outputs):
        attributes = {name: int(value) for name, value in dict(options).items()}
        batch, n = next(iter(inputs.values())).shape[:2]
        columns = inputs["b"][0].size // n if "b" in inputs else 1
        dtype = inputs["a"].dtype.name if "a" in inputs else "float32"
        shape = inputs["a"].shape[1:] if "a" in inputs else (n, n)
        unwritten = {key: np.full(size, -77, kind) for key, (size, kind) in outputs.items()}
        problem = operation, dtype, shape, batch, columns
        after = self.execute(problem, attributes, inputs | unwritten)
        for key, array in inputs.items():
            assert after[key].tobytes() == array.tobytes(), f"{operation} wrote to {key}"
        return [after[key] for key in outputs]


def _like(array):
    return array.shape, array.dtype


def _values(a):
    return (len(a), min(a.shape[1:])), a.real.dtype


def _status(a):
    return len(a), np.int32
