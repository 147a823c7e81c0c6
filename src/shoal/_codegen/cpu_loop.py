"""The loop over a batch in which a CPU calls a user's function of one item.

It goes a row at a time. Along a row each array has a constant step, and no result overlaps another
array, so the compiler can vectorise the loop without changing how it rounds.
"""

from collections.abc import Mapping
from typing import NamedTuple

from _shoal_jax_plugin import _native
from shoal._codegen import wrapper
from shoal._codegen.instance import ArrayType, Instance, Sharing, find_row_axis

VECTOR_BYTES = {"baseline": 16, "avx2": 32, "avx512": 64}
# A pack of larger items would not stay in a core's cache.
_LARGEST_PACKED_ITEM = 2**14
# The hint for a CPU's threads. A function's cost is unknown, so it is taken to stream its arrays.
_COST_PER_BYTE = 32
# Or else an item's bits would depend on whether it falls among the last few, which get no vector.
_KEEP_SCALAR = ' __asm__ volatile("");'


class CpuLoop(NamedTuple):
    instance: Instance
    function: str
    simd: bool

    @property
    def pack_width(self) -> int:
        """The items that one call of the function takes.

        A call that is repeated for some of them would add to a sum twice.
        """
        instance, dtype = self.instance, self.instance.dtype
        if not self.simd or dtype is None or dtype.name not in ("float32", "float64"):
            return 1
        if instance.sums or instance.lanes > 1 or instance.checks_bounds:
            return 1
        fits = self._item_bytes <= _LARGEST_PACKED_ITEM
        return VECTOR_BYTES[_native.active_isa()] // dtype.itemsize if fits else 1

    @property
    def flags(self) -> list[str]:
        if self.instance.checks_bounds:
            return ["-O1", "-fsanitize=bounds"]
        # No result depends on it, and it lets a loop that has a branch be vectorised.
        return ["-fno-trapping-math", "-Wno-psabi"]

    @property
    def item_cost(self) -> int:
        return _COST_PER_BYTE * self._item_bytes

    @property
    def workspace_bytes(self) -> int:
        return wrapper.lay_out(self.instance.scratch, self.pack_width)[-1]

    @property
    def _has_vector_math(self) -> bool:
        return self.simd or self.instance.lanes > 1

    @property
    def _item_bytes(self) -> int:
        return sum(x.item_bytes for x in (*self.instance.arrays, *self.instance.scratch))

    def write(self, users_part: str, headers: Mapping[str, str]) -> str:
        includes = "".join(f'#include "shoal/op/{name}.h"\n' for name in self._includes(headers))
        head = f"{wrapper.HOST_HEADERS}{wrapper.preamble(self.instance)}{includes}{users_part}"
        entry = wrapper.cpu_entry(self.instance, self._write_rows(), catches=True)
        return f"{head}\n{self._write_row()}\n{entry}"

    def _includes(self, headers: Mapping[str, str]) -> list[str]:
        if self.instance.checks_bounds:
            return ["bounds"]
        if self.pack_width > 1:
            return ["packs", *["pack_solvers"] * wrapper.includes(headers, "solvers")]
        return ["loop_math"] * self._has_vector_math

    def _pointers(self) -> dict[str, tuple[str, str]]:
        """By name, what each of a row's points to, and its value."""
        pointers = {
            f"shoal_array{i}": (
                wrapper.item_type(x),
                f"&{wrapper.batch(self.instance, i)}[shoal_first]",
            )
            for i, x in self.instance.parameters.items()
            if not x.summation
        }
        offsets = wrapper.lay_out(self.instance.scratch, self.pack_width)
        for i, array in enumerate(self.instance.scratch):
            kind = wrapper.item_type(array)
            kind = f"shoal::op::packs::Packed<{kind}>" if self._is_transposed(array) else kind
            address = f"static_cast<char*>(workspace) + {offsets[i]}"
            pointers[f"shoal_scratch{i}"] = kind, f"({wrapper.pointer_to(kind)})({address})"
        return pointers

    def _write_rows(self) -> str:
        instance, length = self.instance, "shoal_call.count"
        if instance.needs_strides:
            length = f"shoal_call.extent[{find_row_axis(instance.batch)}]"
        arguments = "".join(f", {value}" for _, value in self._pointers().values())
        return f"""shoal::op::for_each_row<{instance.parts}>(shoal_call.count, {length}, begin, end,
      [&](shoal::Int64 shoal_part, shoal::Int64 shoal_first, shoal::Int64 shoal_count) {{
    shoal_row(shoal_call, shoal_part, shoal_first, shoal_count{arguments});
  }});"""

    def _write_row(self) -> str:
        instance = self.instance
        parameters = "".join(
            f",\n    {wrapper.pointer_to(kind)} __restrict {name}"
            for name, (kind, _) in self._pointers().items()
        )
        scratch = [f"*shoal_scratch{i}" for i in range(len(instance.scratch))]
        if self.pack_width > 1:
            body = self._write_packs(scratch)
        else:
            items = [self._item(i, x) for i, x in instance.parameters.items()]
            call = wrapper.invocation(instance, self.function, ["shoal_items..."])
            body = f"""const auto shoal_function = [&](auto&&... shoal_items) {{ {call} }};
  for (shoal::Int64 shoal_i = 0; shoal_i < shoal_count; ++shoal_i) {{
    {self._write_call([*items, *scratch])}{_KEEP_SCALAR * self._has_vector_math}
  }}"""
        flatten = "[[gnu::flatten]] " * self._has_vector_math
        return f"""{flatten}static void shoal_row(const ShoalCall& shoal_call,
    shoal::Int64 shoal_part, shoal::Int64 shoal_first, shoal::Int64 shoal_count{parameters}) {{
  {body}
}}"""

    def _item(self, index: int, array: ArrayType) -> str:
        if array.summation:
            return f"{wrapper.batch(self.instance, index)}[shoal_first + shoal_i]"
        return f"shoal_array{index}[{'shoal_i' if _steps(array) else 0}]"

    def _write_call(self, items: list[str]) -> str:
        if not self.instance.checks_bounds:
            return f"shoal_function({', '.join(items)});"
        guarded = []
        arrays = *self.instance.parameters.values(), *self.instance.scratch
        for place, (item, array) in enumerate(zip(items, arrays, strict=True)):
            if array.summation:
                kind = f"Unguarded<{wrapper.batch_item_type(array)}>{{{item}}}"
            else:
                is_copied = str(not array.is_result or array.updates is not None).lower()
                kind = f'Guarded(&{item}, "parameter {place}", {is_copied})'
            guarded.append(f"shoal::op::bounds::{kind}")
        return f"shoal::op::bounds::run(shoal_function, {', '.join(guarded)});"

    def _write_packs(self, scratch: list[str]) -> str:
        arrays = []
        for i, array in self.instance.parameters.items():
            use = "kOperand" if _steps(array) else "kShared"
            if array.is_result:
                use = "kResult" if array.updates is None else "kUpdated"
            kind = "Transposed" if self._is_transposed(array) else "Uniform"
            item = wrapper.item_type(array)
            arrays.append(f"shoal_packs::{kind}<{item}, shoal_packs::Use::{use}>(shoal_array{i})")
        values = [f"shoal_call.attributes.value{i}" for i in range(len(self.instance.attributes))]
        call = wrapper.converting_invocation(self.function, ["shoal_items...", *scratch], values)
        scalar = "float" if self.instance.dtype == "float32" else "double"
        return f"""namespace shoal_packs = shoal::op::packs;
  const auto shoal_function = [&](auto&... shoal_items) {{ {call} }};
  shoal_packs::run<{scalar}>(shoal_count, shoal_function, {", ".join(arrays)});"""

    def _is_transposed(self, array: ArrayType) -> bool:
        return self.pack_width > 1 and array.is_generic


def _steps(array: ArrayType) -> bool:
    return array.follows_rows if array.sharing is Sharing.SOME else array.sharing is Sharing.NONE
