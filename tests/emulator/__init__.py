"""Runs the GPU kernels' own source on the CPU, under sanitizers and a check for races."""

import hashlib
from pathlib import Path

import numpy as np

from _shoal_jax_plugin import _native
from support.file_backend import ARRAYS, OPERANDS, FileBackend
from support.processes import INCLUDE, ROOT, compile_cpp

HERE = Path(__file__).parent
KERNEL_FLAGS = [
    *("-shared", "-fPIC", "-fno-exceptions"),
    # Every access becomes a call, which the emulator takes to look for races.
    "--param=asan-instrumentation-with-call-threshold=0",
    *(f"-Wl,--wrap=__asan_{x}{size}" for x in ("load", "store") for size in (1, 2, 4, 8, 16, "N")),
    # These only save time. The program that loads a kernel has the sanitizers' libraries.
    *("-nostdlib", "--param=ggc-min-heapsize=1000000"),
]
# The same checks without their messages compile a quarter faster.
TERSE_FLAGS = ["-fsanitize-undefined-trap-on-error", "-fno-asynchronous-unwind-tables"]


class Emulator(FileBackend):
    """A GPU of the given wave width."""

    flushes_subnormals = False
    kernel_flags = KERNEL_FLAGS
    stages = True
    """Whether it copies the arrays that a handler would."""

    def place(self, arrays):
        """The offsets in bytes of those arrays that share one allocation."""
        return {}

    def __init__(self, folder, wave_width, lanes_and_panel=None):
        super().__init__(folder)
        self.lanes_and_panel = lanes_and_panel
        # With no multiprocessors to fill, it gets the kernels of a large batch.
        self.device = _native.Device("emulator", wave_width, multiprocessors=0)
        self.flags = [
            "-fsanitize=address,undefined",
            "-fno-sanitize-recover=all",
            "-ffp-contract=off",
            f"-I{INCLUDE}",
            f"-I{HERE.parent}",
            f"-I{ROOT / 'cpp'}",
            f"-DSHOAL_WAVE_WIDTH={wave_width}",
            f'-DSHOAL_WAVE_HEADER="{HERE / "wave_emulator.h"}"',
        ]

    def launch(self, text, name, grid, arrays, batch=0, columns=1, slices=1):
        """Returns the arrays as a kernel left them. `grid` is (blocks, threads, shared bytes)."""
        sources = HERE / "main.cc", HERE / "wave.cc", ROOT / "cpp/runtime/staging.cc"
        program = self._build("emulator", *sources, "-O1", "-rdynamic", "-ldl")
        source = self.folder / "kernel.cc"
        source.write_text(text)
        places = {key: f"{'wr'[key in OPERANDS]}{x}" for key, x in self.place(arrays).items()}
        words = [name, *grid, batch, columns, slices, int(self.stages)]
        words += [places.get(key, "-") for key in ARRAYS]

        def run(*flags):
            flags = *self.kernel_flags, *flags
            library = self._build((text, flags), source, *flags)
            return self.run_program([program, library, *words], arrays)

        try:
            return run(*TERSE_FLAGS)
        except RuntimeError:
            run("-g1")  # to say why, and where
            raise

    def execute(self, problem, attributes, arrays):
        plan = _native.plan_for_gpu(self.device, *problem, attributes, self.lanes_and_panel)
        if size := _native.workspace_bytes(*problem, attributes, self.device.shared_bytes):
            # With fewer blocks than matrices, as in a large batch.
            blocks, workspace = min(plan.blocks, 2), {"workspace": np.full(size, 0xFF, np.uint8)}
        else:
            blocks, workspace = plan.blocks, {}
        grid, counts = (blocks, plan.threads, plan.shared_bytes), (*problem[3:], plan.slices)
        return self.launch(plan.text, plan.name, grid, arrays | workspace, *counts)

    def _build(self, identity, *arguments):
        """In the folder's parent, where the other processes of a run find it too."""
        output = self.folder.parent / hashlib.sha256(f"{identity}{self.flags}".encode()).hexdigest()
        if not output.exists():
            compile_cpp(*self.flags, *arguments, "-o", self.folder / "built")
            (self.folder / "built").replace(output)
        return output
