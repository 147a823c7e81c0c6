"""A C++ function of one batch item, run over the batch on any platform."""

from collections.abc import Collection, Sequence

from _shoal_jax_plugin import _native
from shoal._codegen import host_compiler, wrapper
from shoal._codegen.instance import Instance
from shoal._codegen.loaders import choose_loaders, open_loaders
from shoal._codegen.program import Launch, call_program, load_program
from shoal._codegen.source import PathLike
from shoal._primitive.primitive import Arrays
from shoal.kernels._compiled import CompiledKernel
from shoal.kernels._kernel import GPUS

# The hint for a CPU's threads. A function's cost is unknown, so it is taken to stream its arrays.
_COST_PER_BYTE = 32


class Cpp(CompiledKernel):
    """One C++ function for a single item of the batch, which Shoal compiles for each platform.

    It takes the operands, the results and the attributes, in order. An item of shape (m, n) is
    `const T (&)[m][n]`, without the `const` for a result. A scalar is `T`, or `T&` for a result.

    Args:
        source: The code, or the `Path` of a file.
        function: Its name, if that is not the operation's.
        include_dirs: Where to look for headers, after the source's own folder.
        platforms: Any of "cpu", "cuda" and "rocm".
    """

    def __init__(
        self,
        source: str | PathLike,
        *,
        function: str | None = None,
        include_dirs: Sequence[str | PathLike] = (),
        platforms: str | Collection[str] = ("cpu", *GPUS),
    ) -> None:
        super().__init__(source, function, include_dirs, platforms, ("cpu", *GPUS))

    def _array_parameters(self, instance: Instance) -> list[str]:
        types = map(wrapper.item_type, instance.arrays)
        return [x.replace("[", " (&)[", 1) if "[" in x else f"{x}&" for x in types]

    def _call(self, instance: Instance, operands: Arrays) -> Arrays:
        if instance.platform != "cpu":
            return super()._call(instance, operands)
        text, snapshot = self._text_for_cpu(instance), self._source.current()

        def build() -> _native.CpuCode:
            address = self._explaining(
                instance,
                snapshot,
                "the CPU",
                lambda: host_compiler.load(text, snapshot.headers, wrapper.entry_name(instance)),
            )
            return _native.CpuCode(
                address, _COST_PER_BYTE * sum(x.item_bytes for x in instance.arrays), 1
            )

        return call_program(
            instance, load_program(instance, (text, snapshot.headers), build), operands
        )

    def _users_part(self, instance: Instance) -> str:
        checks = wrapper.require_references(instance, self._function_of(instance))
        return f"{super()._users_part(instance)}\n{checks}"

    def _text_for_cpu(self, instance: Instance) -> str:
        items = [f"{wrapper.batch(instance, i)}[item]" for i in range(len(instance.arrays))]
        loop = f"""for (shoal::Int64 item = begin; item < end; ++item) {{
    {wrapper.invocation(instance, self._function_of(instance), items)}
  }}"""
        head = f"{wrapper.HOST_HEADERS}{wrapper.preamble(instance)}{self._users_part(instance)}"
        return f"{head}\n{wrapper.cpu_entry(instance, loop, catches=True)}"

    def _plan_for_gpu(self, instance: Instance) -> tuple[str, Launch]:
        preamble = wrapper.preamble(instance)
        loaders, items, threads = choose_loaders(instance)
        batches = [wrapper.batch(instance, i) for i in range(len(loaders))]
        opened = open_loaders(instance, loaders)
        text = f"""#include "shoal/launch/thread.h"
{preamble}{self._users_part(instance)}
SHOAL_KERNEL({threads}) {wrapper.entry_name(instance)}(const ShoalCall shoal_call) {{
  using Own = shoal::launch::ThreadItems<{items}, {threads} / shoal::wave::kWidth>;
  const Own own(shoal_call.count);
  const auto run_item = [&](auto&... items) {{
    {wrapper.invocation(instance, self._function_of(instance), ["items..."])}
  }};
  if (shoal::launch::run_remainder(own, run_item, {", ".join(batches)})) return;
  shoal::launch::run_items(own, run_item, {", ".join(opened)});
}}
"""
        return text, Launch((1, 1, 1), (threads, 1, 1), items * threads)
