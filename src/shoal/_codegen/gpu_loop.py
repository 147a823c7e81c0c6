"""The kernel in which a GPU calls a user's function of one item."""

from typing import NamedTuple

from _shoal_jax_plugin import _native
from shoal._codegen import wrapper
from shoal._codegen.attributes import WORD
from shoal._codegen.instance import ArrayType, Instance
from shoal._codegen.loaders import WIDEST_WAVE, choose_loaders, open_loaders
from shoal._codegen.program import Launch
from shoal._codegen.workspace import MOST_WORKSPACE_BYTES, plan_workspace

# The rest is for the reductions of shoal/lanes.h.
_MOST_SHARED_SCRATCH = _native.LEAST_SHARED_BYTES - 1024
# Up to so many lanes are a part of a wave, as in shoal/op/many_lanes.h.
_NARROWEST_WAVE = 32
# With fewer threads than this, a GPU is better filled by the smallest blocks.
_MANY_THREADS = 2**16


class Block(NamedTuple):
    """Of a kernel that has lanes or scratch memory."""

    threads: int
    items: int
    shared: dict[int, ArrayType]
    """By position, the scratch arrays that are in shared memory."""
    spilled: dict[int, ArrayType]
    """Those in the workspace."""

    @property
    def shared_bytes(self) -> int:
        return self.items * wrapper.lay_out(self.shared.values())[-1]

    @property
    def workspace_bytes(self) -> int:
        return self.items * wrapper.lay_out(self.spilled.values())[-1]


def plan_block(instance: Instance) -> Block:
    lanes, items = instance.lanes, 1
    if lanes <= _NARROWEST_WAVE:
        threads = 128 if instance.share * lanes >= _MANY_THREADS else WIDEST_WAVE
        affordable = MOST_WORKSPACE_BYTES // max(wrapper.lay_out(instance.scratch)[-1], 1)
        most = max(min(threads // lanes, instance.share, affordable), 1)
        items = 1 << (most.bit_length() - 1)
    block = Block(items * lanes, items, {}, dict(enumerate(instance.scratch)))
    for i, array in sorted(block.spilled.items(), key=lambda each: each[1].item_bytes):
        size = block.shared_bytes + items * wrapper.lay_out([array])[-1]
        if lanes > 1 and size <= _MOST_SHARED_SCRATCH:
            block.shared[i] = block.spilled.pop(i)
    return block


def add_workspace(instance: Instance) -> Instance:
    block = plan_block(instance)
    if not block.workspace_bytes:
        return instance
    if instance.known_batch != instance.batch:
        raise NotImplementedError(
            f"{instance.name} has scratch memory, so on a GPU its batch cannot be symbolic"
        )
    sizes = block.threads, block.items, block.workspace_bytes
    return instance.adding(plan_workspace(instance.share, *sizes))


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

    The arrays are also parameters of the kernel, since only of those does NVRTC believe that
    nothing else writes them. It can then keep an operand in registers from one loop to the next.
    That must not be said of a result, which other lanes do write.
    """
    block, name = plan_block(instance), wrapper.entry_name(instance)
    parameters = "".join(
        f", void* {'' if x.is_result else '__restrict__ '}shoal_data{i}"
        for i, x in enumerate(instance.arrays)
    )
    items = [
        f"{wrapper.batch(instance, i, f'shoal_data{i}')}[shoal_item]" for i in instance.parameters
    ]
    scratch = {}
    for arrays, memory, place in [
        (block.shared, "shoal::block::dynamic_memory()", "shoal_place"),
        (block.spilled, f"shoal_data{len(instance.arrays) - 1}", "shoal_slot"),
    ]:
        *offsets, size = wrapper.lay_out(arrays.values())
        for (i, array), offset in zip(arrays.items(), offsets, strict=True):
            address = f"static_cast<char*>({memory}) + {place} * {size} + {offset}"
            scratch[i] = f"*({wrapper.pointer_to(wrapper.item_type(array))})({address})"
    items += [scratch[i] for i in sorted(scratch)]

    lanes = f"#define SHOAL_ITEM_LANES {instance.lanes}\n" * (instance.lanes > 1)
    finish = "shoal::op::lanes::sync();" * (instance.lanes > 1)
    text = f"""{lanes}#include "shoal/scope/wave.h"
{head}
SHOAL_KERNEL({block.threads}) {name}(const ShoalCall shoal_call{parameters}) {{
  const auto run_item = [&](auto&&... items) __attribute__((always_inline)) {{
    {wrapper.invocation(instance, function, ["items..."])}
  }};
  const int shoal_place = shoal::block::thread() / {instance.lanes} % {block.items};
  const shoal::Int64 shoal_slot = shoal::block::index() * {block.items} + shoal_place;
  for (shoal::Int64 shoal_item = shoal_slot; shoal_item < shoal_call.count;
       shoal_item += shoal::block::count() * {block.items}) {{
    run_item({", ".join(items)});
    {finish if block.spilled else "break;"}
  }}
}}
"""
    words = range(1 + len(instance.arrays))
    threads, shared_bytes = (block.threads, 1, 1), block.shared_bytes
    return text, Launch((1, 1, 1), threads, block.items, shared_bytes, [WORD * i for i in words])
