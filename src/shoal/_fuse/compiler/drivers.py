"""The whole text of a kernel: the function of one item, and around it the loop over the batch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shoal._codegen import wrapper
from shoal._codegen.instance import Instance, Sharing
from shoal._codegen.loaders import choose_loaders, open_loaders
from shoal._codegen.prelude import write_prelude
from shoal._fuse.compiler.callees import InlinedOp, gather_sources
from shoal._fuse.compiler.ir import WAVE
from shoal._fuse.compiler.kernel import Kernel
from shoal._fuse.compiler.occupancy import (
    THREADS,
    bound_launch,
    count_residents,
    lay_out_group,
    plan_block,
)
from shoal._fuse.compiler.printer import declare_buffer, spell_number, spell_type, storage_of

# Then loading takes no time, and staging would only take from the cache that spills go to.
_LONG_WORK_PER_ENTRY = 256


class Source(NamedTuple):
    text: str
    headers: dict[str, str]


def write_for_cpu(kernel: Kernel, instance: Instance) -> Source:
    instance, lines, arguments, stores = _as_stored(instance), [], [], []
    for i, (array, buffer) in enumerate(zip(instance.arrays, kernel.arrays, strict=True)):
        batch, name = wrapper.batch(instance, i), f"array{i}"
        if buffer not in kernel.varying:
            arguments.append(f"{batch}[first]")
            continue
        arguments.append(name)
        kind = f"Varying<{spell_type(buffer.dtype)}>"
        lines.append(declare_buffer(buffer, kind, name, kernel.memory, False))
        if array.is_result:
            stores.append(f"items.store({name}, {batch});")
        else:
            lines.append(
                f"items.load<{str(array.sharing is Sharing.NONE).lower()}>({batch}, {name});"
            )
    if kernel.varying:
        lines.insert(
            0, "const Items items{first, int(end - first < kLanes ? end - first : kLanes)};"
        )
    lines += [f"item({', '.join([*arguments, 'workspace'])});", *stores]
    loop = f"""inline void run(
    const ShoalCall& shoal_call, Int64 begin, Int64 end, Workspace<1> workspace) {{
  for (Int64 first = begin; first < end; first += {kernel.lanes}) {{
    {_NEXT_LINE.join(lines)}
  }}
}}"""
    head = wrapper.HOST_HEADERS * bool(kernel.inlined)
    if kernel.varying:
        head += f"#define SHOAL_LANES {kernel.lanes}\n"
        head += f"#define SHOAL_MASK_LANE int{8 * kernel.mask_bytes}_t\n"
    call = "shoal::fuse::run(shoal_call, begin, end, {static_cast<char*>(workspace), 0});"
    entry = wrapper.cpu_entry(instance, call, catches=bool(kernel.inlined))
    return _assemble(kernel, instance, head, loop, entry)


def write_for_gpu(kernel: Kernel, instance: Instance) -> Source:
    """If there is a workspace, it is the instance's last array."""
    instance, count, size = _as_stored(instance), len(kernel.arrays), kernel.memory.workspace_bytes
    # A loader holds an item in registers, which cannot be indexed.
    is_long = kernel.work > _LONG_WORK_PER_ENTRY * sum(x.size for x in kernel.arrays)
    direct = [i for i, x in enumerate(kernel.arrays) if is_long or x in kernel.memory.indexed]
    loaders = open_loaders(instance, choose_loaders(instance, [*direct, count])[0])[:count]
    memory = f"static_cast<char*>(shoal_call.data[{count}]) + block::index() * {size * THREADS}"
    name, bounds = wrapper.entry_name(instance), bound_launch(kernel, instance)
    entry = f"""SHOAL_KERNEL({bounds}) {name}(const ShoalCall shoal_call) {{
  using namespace shoal;
  using Own = launch::ThreadItems<1, {THREADS} / wave::kWidth>;
  const fuse::Workspace<{THREADS}> workspace{{{memory if size else "nullptr"}, block::thread()}};
  const auto run = [&](auto&... items) SHOAL_INLINE_LAMBDA {{ fuse::item(items..., workspace); }};
  for (Int64 turn = 0; {"true" if size else "turn == 0"}; ++turn) {{
    const Own own(shoal_call.count, turn);
    if (own.wave_count() <= 0) return;
    launch::run_items(own, run, {", ".join(loaders)});
    wave::sync();
  }}
}}
"""
    head = '#include "shoal/fuse/divide.h"\n#include "shoal/launch/thread.h"\n'
    return _assemble(kernel, instance, head, "", entry)


def write_for_groups(kernel: Kernel, instance: Instance) -> Source:
    """If there is a workspace, it is the instance's last array."""
    instance, count, size = _as_stored(instance), len(kernel.arrays), kernel.memory.workspace_bytes
    block, name = plan_block(kernel, str(instance.platform)), wrapper.entry_name(instance)
    residents = count_residents(kernel, block)
    scope, sizes = "group", [kernel.group, block.threads, *lay_out_group(kernel), size]
    if kernel.group > WAVE:
        scope, sizes = "block", [kernel.group, size]
    arrays = [f"{wrapper.batch(instance, i)}[at]" for i in range(count)]
    entry = f"""SHOAL_KERNEL({block.threads}, {residents}) {name}(const ShoalCall shoal_call) {{
  shoal::fuse::run_{scope}s<{", ".join(map(str, sizes))}>(
      shoal_call.count, {f"shoal_call.data[{count}]" if size else "nullptr"},
      [&](shoal::Int64 at, auto seat) {_INLINED} {{
        shoal::fuse::item({", ".join(arrays)}, seat);
      }});
}}
"""
    head = f'#include "shoal/fuse/divide.h"\n#include "shoal/fuse/{scope}.h"\n'
    return _assemble(kernel, instance, head, "", entry)


# NVRTC would call a long lambda, and no longer know what is in shared memory.
_INLINED = "__attribute__((always_inline))"
_NEXT_LINE = "\n    "


def _as_stored(instance: Instance) -> Instance:
    arrays = [replace(x, dtype=storage_of(x.dtype)) for x in instance.arrays]
    return replace(instance, arrays=tuple(arrays))


def _assemble(kernel: Kernel, instance: Instance, head: str, loop: str, entry: str) -> Source:
    """Users' sources come last, so that their names and macros reach nothing else."""
    names = ["fuse/complex", "fuse/memory", *(f"operations/{x}" for x in kernel.headers)]
    names += ["fuse/calls"] * bool(kernel.headers or kernel.inlined)
    headers, roots = gather_sources(kernel.inlined)
    adapters = [*map(_write_adapter, range(len(kernel.inlined)), kernel.inlined)]
    users = "\n".join(f'#include "{name}"' for name in roots)
    parts = [
        head + "\n".join(f'#include "shoal/{name}.h"' for name in names),
        wrapper.preamble(instance),
        *(f"{declaration};" for declaration, _ in adapters),
        f"namespace shoal::fuse {{\n{kernel.item}\n{loop}\n}}",
        entry,
        *(write_prelude(x.instance, x.source.headers) for x in kernel.inlined),
        users if instance.platform == "cpu" else wrapper.for_gpu(users),
        *(f"{declaration} {{\n  {body}\n}}" for declaration, body in adapters),
    ]
    return Source("\n".join(parts) + "\n", headers)


def _write_adapter(place: int, callee: InlinedOp) -> tuple[str, str]:
    """The declaration and the body of a function from pointers to a user's own arguments."""
    arrays = callee.instance.arrays
    parameters = [f"{spell_type(x.dtype)}* shoal_{i}" for i, x in enumerate(arrays)]

    def arguments() -> Iterator[str]:
        for i, array in enumerate(arrays):
            pointer = wrapper.pointer_to(wrapper.item_type(array))
            yield f"*reinterpret_cast<{pointer}>(shoal_{i})"
        for value in callee.instance.native_attributes.values():
            if isinstance(value, str):
                yield (
                    'static_cast<const char*>("'
                    + "".join(f"\\{x:03o}" for x in value.encode())
                    + '")'
                )
            else:
                kind = wrapper.attribute_type(value)
                yield f"shoal::bit_cast<{kind}>({spell_number(np.asarray(value)[()])})"

    declaration = f"SHOAL_INLINE void inlined_{place}({', '.join(parameters)})"
    return declaration, f"::{callee.function}({', '.join(arguments())});"
