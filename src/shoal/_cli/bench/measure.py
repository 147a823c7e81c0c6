"""Times each library in turn on the same input, and checks that they agree."""

import importlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shoal import accelerated, fuse, linalg
from shoal._cli.bench.libraries import JAX, Library, torch_library
from shoal._cli.bench.patterns import PATTERNS
from shoal._cli.bench.programs import PROGRAMS, Program
from shoal._cli.bench.timing import Contender, time_in_turn
from shoal._cli.bench.workloads import WORKLOADS, Workload

_ELEMENTS = {"gpu": 2**26, "cpu": 2**22}
# A pattern makes many passes over its arrays, so it gets this many times fewer elements.
_PATTERN_SHARE = 16
# A larger batch than takes this long is no faster for each matrix.
_LONG_CALL_SECONDS = 0.05
_CHECKED_MATRICES = 64
# XLA's best alone: it launches a loop's steps from the device, however few kernels they have.
COMMAND_BUFFERS: dict[str, Any] = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,CONDITIONAL,WHILE",
    "xla_gpu_graph_min_graph_size": 1,
}


@dataclass(frozen=True)
class Measurement:
    workload: str
    dtype: str
    rows: int
    n: int
    batch: int
    nanoseconds: dict[str, float]
    """The median time for one matrix, or one instance of a program, by each library that has it."""
    floor_nanoseconds: float | None
    """The time to read the operands and write the results once, at the measured copy rate."""
    disagreeing: list[str]
    """The libraries whose results differ from JAX's by more than rounding allows."""


class Bench:
    """Measures on JAX's default device."""

    def __init__(self, repeats: int) -> None:
        self.repeats = repeats
        self.platform = jax.default_backend()
        self.elements = _ELEMENTS.get(self.platform, _ELEMENTS["cpu"])
        self.torch = _import_torch(self.platform)
        self.bytes_per_second = self._measure_copy_rate()

    def measure(
        self, name: str, dtype: str, shape: tuple[int, int], batch: int | None
    ) -> Measurement:
        workload = WORKLOADS[name]
        with jax.enable_x64(np.finfo(dtype).bits == 64), accelerated(False):
            usual = batch or self._usual_batch(workload, shape)
            batch = batch or self.default_batch(workload, dtype, shape)
            operands = workload.make_operands(batch, shape, dtype)
            # JAX needs no more to hide its dispatch, and its workspaces might not fit.
            most = workload.jax_batch(shape[1], self.platform)
            counts = {"shoal": batch, "jax": usual if most is None else min(usual, most)}
            contenders = {
                key: _jitted(workload, library, [x[: counts[key]] for x in operands])
                for key, library in {"shoal": linalg, "jax": JAX}.items()
                if counts[key]
            }
            if self.torch and workload.in_torch:
                contenders["torch"], counts["torch"] = self._in_torch(workload, operands)
            sample = _spread_over(min(filter(None, counts.values())))
            comparable = workload.invariants or (lambda *results: results)
            samples = {key: comparable(*_take(x.call(), sample)) for key, x in contenders.items()}
            seconds = time_in_turn(contenders, self.repeats)
            floor = _bytes_moved(workload, operands) / self.bytes_per_second
            items = _take(operands, sample)
            tolerance = 30 * workload.steps * np.finfo(dtype).eps * workload.condition(items[0])
            disagreeing = [
                key
                for key, found in samples.items()
                # cuBLAS chooses complex pivots by another rule than LAPACK's.
                if not ("jax" in samples and agree(found, samples["jax"], tolerance))
                and not agree(found, comparable(*_run_on_lapack(workload, items)), tolerance)
            ]
        return Measurement(
            workload=name,
            dtype=dtype,
            rows=shape[0],
            n=shape[1],
            batch=batch,
            nanoseconds={
                key: x * 1e9 / (counts[key] * workload.steps) for key, x in seconds.items()
            },
            floor_nanoseconds=floor * 1e9 / batch,
            disagreeing=disagreeing,
        )

    def measure_program(self, name: str, batch: int | None) -> Measurement:
        program = PROGRAMS[name]
        batch = batch or program.batches[self.platform == "gpu"]
        others = ["fused", *["commands"] * (self.platform == "gpu")]
        return self._measure_switch(name, program, batch, *others)

    def measure_pattern(self, name: str, dtype: str, n: int, batch: int | None) -> Measurement:
        pattern = PATTERNS[name]
        batch = batch or max(2, self.elements // _PATTERN_SHARE // pattern.entries(n))
        return self._measure_switch(name, pattern.as_program(n, dtype), batch)

    def _measure_switch(self, name: str, program: Program, batch: int, *others: str) -> Measurement:
        in_jax = program.count_for_jax(batch)
        with jax.enable_x64(np.finfo(program.dtype).bits == 64):
            contenders = compile_on_and_off(program, batch, *others)
            found = {key: _take(x.call(), _spread_over(in_jax)) for key, x in contenders.items()}
            seconds = time_in_turn(contenders, self.repeats)
        return Measurement(
            workload=name,
            dtype=program.dtype,
            rows=program.n,
            n=program.n,
            batch=batch,
            nanoseconds={
                key: x * 1e9 / (in_jax if key == "jax" else batch) for key, x in seconds.items()
            },
            floor_nanoseconds=None,
            disagreeing=[
                key for key in found if not agree(found[key], found["jax"], program.tolerance)
            ],
        )

    def default_batch(self, workload: Workload, dtype: str, shape: tuple[int, int]) -> int:
        batch = self._usual_batch(workload, shape)
        if self.platform != "gpu" or workload.steps > 1:
            return batch
        # A GPU can finish a call before the next is dispatched, which would time the dispatch.
        call = jax.jit(partial(workload.run, linalg))
        while True:
            shoal = Contender(partial(call, *workload.make_operands(batch, shape, dtype)))
            shoal.seconds_per_call(1)
            if shoal.outlasts_dispatch():
                return batch
            batch *= 2

    def _usual_batch(self, workload: Workload, shape: tuple[int, int]) -> int:
        batch = workload.gpu_batch(math.prod(shape)) * self.elements // _ELEMENTS["gpu"]
        return max(1, batch // workload.steps)

    def _in_torch(self, workload: Workload, operands: list[jax.Array]) -> tuple[Contender, int]:
        """With as much of the batch as it can take: on a GPU it may loop, or refuse."""
        # PyTorch counts pivots from 1.
        shifted = [x + 1 if x.dtype == np.int32 else x for x in operands]
        tensors = [self.torch.from_dlpack(x) for x in jax.block_until_ready(shifted)]
        run = partial(workload.run, torch_library(self.torch))

        def contender(count: int) -> Contender:
            return Contender(
                partial(run, *(x[:count] for x in tensors)),
                lambda _: self.torch.cuda.synchronize() if self.platform == "gpu" else None,
            )

        def seconds_for(count: int) -> float:
            # The first call with a new count can load another library.
            contender(count).seconds_per_call(1)
            return contender(count).seconds_per_call(1)

        batch, count = len(tensors[0]), min(len(tensors[0]), _CHECKED_MATRICES)
        seconds = seconds_for(count)
        while count < batch and seconds < _LONG_CALL_SECONDS:
            try:
                seconds = seconds_for(min(4 * count, batch))
            except RuntimeError:
                break
            count = min(4 * count, batch)
        return contender(count), count

    def _measure_copy_rate(self) -> float:
        array = jnp.ones(self.elements * (4 if self.platform == "gpu" else 1), np.float32)
        copy = Contender(partial(jax.jit(jnp.negative), array))
        copy.seconds_per_call(1)
        return 2 * array.nbytes / min(copy.seconds_per_call(8) for _ in range(5))


def compile_on_and_off(program: Program, batch: int, *others: str) -> dict[str, Contender]:
    """The others may be "fused", and "commands" for the switch with loops in command buffers."""
    function, arguments = program.build(batch, program.n, program.dtype)

    def alone(item: Callable[..., Any], *arguments: jax.Array) -> Any:
        return jax.tree.map(lambda x: x[None], item(*(x[0] for x in arguments)))

    contenders = {}
    for key in "shoal", "jax", *others:
        item = fuse(function) if key == "fused" else function
        count = program.count_for_jax(batch) if key == "jax" else batch
        own = arguments if count == batch else [x[:count] for x in arguments]
        with accelerated(key in ("shoal", "commands")):
            whole = partial(alone, item) if batch == 1 else jax.vmap(item)
            lowered = jax.jit(whole).lower(*own)
        compiled = lowered.compile(COMMAND_BUFFERS if key == "commands" else None)
        contenders[key] = Contender(partial(compiled, *own))
    return contenders


def _jitted(workload: Workload, library: Library, operands: Sequence[jax.Array]) -> Contender:
    return Contender(partial(jax.jit(partial(workload.run, library)), *operands))


def agree(found: Sequence[Any], expected: Sequence[Any], tolerance: Any) -> bool:
    """Compares each matrix's results relative to their size, apart from pivots."""
    for x, y in zip(found, expected, strict=True):
        if np.issubdtype(y.dtype, np.inexact):
            error = np.abs(x - y).reshape(len(y), -1).max(axis=1)
            size = np.abs(y).reshape(len(y), -1).max(axis=1, initial=1)
            # Where JAX overflows there is nothing to compare with.
            if not np.all((error <= tolerance * size) | ~np.isfinite(size)):
                return False
    return True


def _run_on_lapack(workload: Workload, operands: Sequence[Any]) -> list[Any]:
    results = workload.run(JAX, *jax.device_put(operands, jax.devices("cpu")[0]))
    return list(map(np.asarray, jax.tree.leaves(results)))


def _spread_over(batch: int) -> Any:
    return np.unique(np.linspace(0, batch - 1, _CHECKED_MATRICES).astype(np.int32))


def _take(results: Any, sample: Any) -> list[Any]:
    arrays = jax.tree.leaves(list(results) if isinstance(results, tuple) else results)
    return [
        np.asarray(x[sample] if isinstance(x, jax.Array) else _from_torch(x[sample]))
        for x in arrays
    ]


def _from_torch(tensor: Any) -> Any:
    return tensor.resolve_conj().cpu()


def _bytes_moved(workload: Workload, operands: Sequence[Any]) -> int:
    results = jax.eval_shape(partial(workload.run, linalg), *operands)
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves([operands, results]))


def _import_torch(platform: str) -> Any:
    """PyTorch, if it is installed and can use the same device."""
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return None
    return torch if platform == "cpu" or torch.cuda.is_available() else None
