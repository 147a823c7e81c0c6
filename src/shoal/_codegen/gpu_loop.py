"""The kernel in which a GPU calls a user's function of one item."""

import math
from typing import NamedTuple

from _shoal_jax_plugin import _native
from shoal._codegen import wrapper
from shoal._codegen.instance import Instance
from shoal._codegen.loaders import WIDEST_ACCESS, WIDEST_WAVE, choose_loaders, open_loaders
from shoal._codegen.program import Launch
from shoal._codegen.workspace import MOST_WORKSPACE_BYTES, plan_workspace

# The rest is for the reductions of shoal/lanes.h.
_MOST_SHARED_SCRATCH = _native.LEAST_SHARED_BYTES - 1024
_LONGEST_RUN = 8


class Block(NamedTuple):
    """Of a kernel that has lanes or scratch memory."""

    threads: int
    items: int
    workspace_bytes: int
    shared_bytes: int


def plan_block(instance: Instance) -> Block:
    size = wrapper.lay_out_scratch(instance)[-1]
    if instance.lanes > 1:
        threads = max(instance.lanes, WIDEST_WAVE if instance.platform == "rocm" else 1)
        return Block(threads, 1, *((0, size) if size <= _MOST_SHARED_SCRATCH else (size, 0)))
    # A block of 32 spreads a small batch of long items over the most multiprocessors.
    most = min(32, instance.share, MOST_WORKSPACE_BYTES // max(size, 1))
    items = 1 << max(most.bit_length() - 1, 0)
    return Block(items, items, items * size, 0)


def add_workspace(instance: Instance) -> Instance:
    threads, items, size, _ = plan_block(instance)
    if size == 0:
        return instance
    if instance.known_batch != instance.batch:
        raise NotImplementedError(
            f"{instance.name} has scratch memory, so on a GPU its batch cannot be symbolic"
        )
    return instance.adding(plan_workspace(instance.share, threads, items, size))


def write_kernel(instance: Instance, function: str, users_part: str) -> tuple[str, Launch]:
    """`users_part` includes the user's source."""
    write = _write_in_memory if instance.lanes > 1 or instance.scratch else _write_with_loaders
    return write(instance, function, f"{wrapper.preamble(instance)}{users_part}")


def _write_with_loaders(instance: Instance, function: str, head: str) -> tuple[str, Launch]:
    loaders, items, threads = choose_loaders(instance)
    opened = open_loaders(instance, loaders)
    batches = ", ".join(wrapper.batch(instance, i) for i in instance.parameters)
    text = f"""#include "shoal/launch/thread.h"
{head}
SHOAL_KERNEL({threads}) {wrapper.entry_name(instance)}(const ShoalCall shoal_call) {{
  using Own = shoal::launch::ThreadItems<{items}, {threads} / shoal::wave::kWidth>;
  const Own own(shoal_call.count);
  const auto run_item = [&](auto&&... items) {{
    {wrapper.invocation(instance, function, ["items..."])}
  }};
  if (shoal::launch::run_remainder(own, run_item, {batches})) return;
  shoal::launch::run_items(own, run_item, {", ".join(opened[i] for i in instance.parameters)});
}}
"""
    return text, Launch((1, 1, 1), (threads, 1, 1), items * threads)


def _write_in_memory(instance: Instance, function: str, head: str) -> tuple[str, Launch]:
    """Items are long, so the function has them where they are.

    It is told that they are aligned and apart, so that it can move 16 bytes at a time. NVRTC
    believes that only of the parameters of a function that is not inlined.
    """
    block, offsets = plan_block(instance), wrapper.lay_out_scratch(instance)
    parameters = ["const ShoalCall shoal_call", "shoal::Int64 shoal_item"]
    values, arguments = ["shoal_call", "shoal_item"], list[str]()

    def add_pointer(kind: str, address: str, alignment: int) -> None:
        name, pointer = f"shoal_array{len(arguments)}", wrapper.pointer_to(kind)
        parameters.append(f"{pointer} __restrict__ {name}")
        values.append(f"({pointer})({address})")
        arguments.append(f"*({pointer})__builtin_assume_aligned({name}, {alignment})")

    for i, array in instance.parameters.items():
        item = f"{wrapper.batch(instance, i)}[shoal_item]"
        if array.summation:
            arguments.append(item)
        else:
            alignment = math.gcd(array.item_bytes, WIDEST_ACCESS)
            add_pointer(wrapper.item_type(array), f"&{item}", alignment)
    memory = "static_cast<char*>(shoal::block::dynamic_memory())"
    if block.workspace_bytes:
        memory = f"static_cast<char*>(shoal_call.data[{len(instance.arrays) - 1}])"
        memory += f" + shoal_slot * {offsets[-1]}"
    for array, offset in zip(instance.scratch, offsets, strict=False):
        add_pointer(wrapper.item_type(array), f"{memory} + {offset}", WIDEST_ACCESS)

    has_lanes, lanes = instance.lanes > 1, ""
    if has_lanes:
        sizes = [x.dtype.itemsize for x in instance.parameters.values() if x.core]
        run = min(WIDEST_ACCESS // min(sizes, default=WIDEST_ACCESS), _LONGEST_RUN)
        lanes = f"#define SHOAL_ITEM_LANES {block.threads}\n#define SHOAL_ITEM_RUN {run}\n"
    inlining = (
        "SHOAL_NO_INLINE" if instance.platform == "cuda" and not instance.sums else "SHOAL_INLINE"
    )
    own = "0" if has_lanes else "shoal::block::thread()"
    text = f"""{lanes}#include "shoal/scope/wave.h"
{head}
{inlining} void shoal_run_item({", ".join(parameters)}) {{
  [&](auto&&... items) {{ {wrapper.invocation(instance, function, ["items..."])} }}(
      {", ".join(arguments)});
}}
SHOAL_KERNEL({block.threads}) {wrapper.entry_name(instance)}(const ShoalCall shoal_call) {{
  const shoal::Int64 shoal_slot = shoal::block::index() * {block.items} + {own};
  for (shoal::Int64 shoal_item = shoal_slot; shoal_item < shoal_call.count;
       shoal_item += shoal::block::count() * {block.items}) {{
    shoal_run_item({", ".join(values)});
    {"shoal::block::sync();" * has_lanes if block.workspace_bytes else "break;"}
  }}
}}
"""
    return text, Launch((1, 1, 1), (block.threads, 1, 1), block.items, block.shared_bytes)
