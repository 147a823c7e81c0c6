"""A `__global__` kernel with a launch of its own."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from shoal._codegen import wrapper
from shoal._codegen.dtypes import SPELLINGS
from shoal._codegen.instance import Instance
from shoal._codegen.program import Launch, read_launch
from shoal._codegen.source import PathLike
from shoal.kernels._compiled import CompiledKernel
from shoal.kernels._kernel import GPUS

Extents = int | Sequence[int]
Call = Mapping[str, Any]


class Raw(CompiledKernel):
    """A `__global__` function, which Shoal compiles with NVRTC or hipRTC.

    It takes a `shoal::Batch` for each operand and result, then the attributes. Each setting of the
    launch may be a function of a dict with the sizes, the attributes and "dtype".

    Args:
        source: The code, or the `Path` of a file.
        block: The threads of a block, in one to three dimensions.
        items_per_block: The grid is repeated along x for each so many items, since only the launch
            knows how many a device has. With None it is launched as it is.
        grid: The blocks, in one to three dimensions.
        shared_bytes: The dynamic shared memory of a block.
        pointers: Whether the function takes plain pointers and then the number of items, in place
            of batches. Shared operands are then copied.
        function: Its name, if that is not the operation's.
        include_dirs: Where to look for headers, after the source's own folder.
        platforms: "cuda", "rocm" or both.
    """

    def __init__(
        self,
        source: str | PathLike,
        *,
        block: Extents | Callable[[Call], Extents],
        items_per_block: int | Callable[[Call], int] | None,
        grid: Extents | Callable[[Call], Extents] = 1,
        shared_bytes: int | Callable[[Call], int] = 0,
        pointers: bool = False,
        function: str | None = None,
        include_dirs: Sequence[str | PathLike] = (),
        platforms: str | Collection[str] = GPUS,
    ) -> None:
        super().__init__(source, function, include_dirs, platforms, GPUS)
        self._launch = grid, block, items_per_block, shared_bytes
        self._takes_pointers = pointers
        self._has_sums = not pointers

    def _array_parameters(self, instance: Instance) -> list[str]:
        if not self._takes_pointers:
            return [
                f"shoal::Batch<{wrapper.batch_item_type(x)}>" for x in instance.parameters.values()
            ]
        pointers = [
            f"{'' if array.is_result else 'const '}{SPELLINGS[array.dtype.name].cpp}*"
            for array in instance.arrays
        ]
        return [*pointers, "int64_t"]

    def _specialise(self, instance: Instance) -> Instance:
        return super()._specialise(instance.copying(lambda *_: self._takes_pointers))

    def _settings(self, instance: Instance) -> dict[str, Any]:
        launch = read_launch(instance, *self._launch)
        return {
            "form": "Raw",
            "grid": launch.grid,
            "block": launch.block,
            "items_per_block": launch.items_per_grid or None,
            "shared_bytes": launch.shared_bytes,
            "pointers": self._takes_pointers,
        }

    def _plan_for_gpu(self, instance: Instance) -> tuple[str, Launch]:
        """The kernel becomes a device function, so that the compiler checks how it is called."""
        launch = read_launch(instance, *self._launch)
        if self._takes_pointers:
            *types, _ = self._array_parameters(instance)
            arrays = [f"static_cast<{x}>(shoal_call.data[{i}])" for i, x in enumerate(types)]
            arrays.append("static_cast<int64_t>(shoal_call.count)")
        else:
            arrays = [wrapper.batch(instance, i) for i in instance.parameters]
        body = "SHOAL_INLINE void shoal_body(const ShoalCall& shoal_call)"
        text = f"""{wrapper.preamble(instance)}{body};
extern "C" __global__ __launch_bounds__({math.prod(launch.block)})
void {wrapper.entry_name(instance)}(const ShoalCall call) {{ shoal_body(call); }}
#undef __global__
#define __global__ SHOAL_INLINE
#undef __launch_bounds__
#define __launch_bounds__(...)
{self._users_part(instance)}
{body} {{
  {wrapper.invocation(instance, self._function_of(instance), arrays)}
}}
"""
        return text, launch
