"""The part of the C++ around a user's function that every form shares."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

import numpy as np

from shoal._codegen.attributes import encode
from shoal._codegen.dtypes import SPELLINGS
from shoal._codegen.instance import ArrayType, Instance, Sharing
from shoal._codegen.source import header_name

HOST_HEADERS = "#include <math.h>\n#include <stdio.h>\n#include <exception>\n"
"""What a user's source may count on, on a CPU."""

_CACHE_LINE = 64

_CATCH = """ catch (const std::exception& exception) {
  thread_local char text[400];
  snprintf(text, sizeof(text), "%s", exception.what());
  return text;
} catch (...) {
  return "something that is not a std::exception";
}"""


def for_gpu(text: str) -> str:
    """So that functions need no `__device__`, which NVRTC has an option for."""
    return f"""#ifdef __HIP__
#pragma clang force_cuda_host_device begin
#endif
{text}
#ifdef __HIP__
#pragma clang force_cuda_host_device end
#endif"""


USERS_SOURCE = f'#include "{header_name(0)}"'


def cpu_entry(instance: Instance, body: str, *, catches: bool) -> str:
    """The function that the handler calls. Catching a user's exceptions needs `HOST_HEADERS`."""
    opening = "try {" if catches else "{"
    parameters = "const ShoalCall* call, shoal::Int64 begin, shoal::Int64 end, void* workspace"
    run = "shoal_run(call, begin, end, workspace)"
    return f"""static const char* shoal_run({parameters}) {opening}
  const ShoalCall shoal_call = *call;
  {body}
  return nullptr;
}}{_CATCH * catches}
extern "C" [[gnu::visibility("default")]] const char* {entry_name(instance)}(
    {parameters}) {{
#ifdef SHOAL_STACK_BYTES
  return shoal::op::call_on_own_stack(SHOAL_STACK_BYTES, [&] {{ return {run}; }});
#else
  return {run};
#endif
}}
"""


def item_type(array: ArrayType) -> str:
    extents = "".join(f"[{size}]" for size in array.core)
    return f"{'' if array.is_result else 'const '}{SPELLINGS[array.dtype.name].cpp}{extents}"


def batch_item_type(array: ArrayType) -> str:
    return f"shoal::Sum<{item_type(array)}>" if array.summation else item_type(array)


def pointer_to(kind: str) -> str:
    return f"shoal::op::Pointer<{kind}>"


def includes(headers: Mapping[str, str], name: str) -> bool:
    """Whether a user's source has one of the public headers."""
    return any(f"shoal/{name}.h" in text for text in headers.values())


def attribute_type(value: np.generic | str) -> str:
    return "const char*" if isinstance(value, str) else SPELLINGS[value.dtype.name].cpp


def preamble(instance: Instance) -> str:
    """Defines `ShoalCall`. Attributes are laid out here, and their values come with each call."""
    for array in (*instance.arrays, *instance.scratch):
        if 0 in array.core:
            raise ValueError(
                f"{instance.name}: C++ has no empty arrays, got an item of shape {array.core}"
            )
    fields = [
        f"char value{i}[{len(encode(x))}];"
        if isinstance(x, str)
        else f"{attribute_type(x)} value{i};"
        for i, x in enumerate(instance.native_attributes.values())
    ]
    members = " ".join(f"alignas(8) {field}" for field in fields)
    rank = len(instance.batch) if instance.needs_strides else 1
    sums = '#include "shoal/op/sum.h"\n' * bool(instance.sums)
    return f"""#include "shoal/launch/op_call.h"
#include "shoal/core/prelude.h"
{sums}#ifdef SHOAL_STACK_BYTES
#include "shoal/op/own_stack.h"
#endif
struct ShoalAttributes {{ {members} shoal::Int64 end; }};
using ShoalCall = shoal::op::Call<{len(instance.arrays)}, {rank}, ShoalAttributes>;
"""


def batch(instance: Instance, index: int, data: str | None = None) -> str:
    """A `shoal::Batch`, from the `ShoalCall` named `shoal_call`, and on a CPU `shoal_part`.

    `data` is the array's address, if that is not to be taken from the call.
    """
    array = instance.arrays[index]
    kind, data = f"shoal::Batch<{batch_item_type(array)}>", data or f"shoal_call.data[{index}]"
    geometry = f"shoal_call.geometry<shoal::op::Sharing::{array.sharing.value}>({index})"
    if array.summation is None:
        return f"{kind}(static_cast<{pointer_to(item_type(array))}>({data}), {geometry})"
    count, cycle, first = array.summation.replicas, array.summation.replicas, "0"
    if instance.parts and array.sharing is not Sharing.NONE:
        cycle = count // instance.parts
        first = f"shoal_part * {cycle}"
    replicas = f"{{{count}, {cycle}, {first}, {str(array.summation.is_interleaved).lower()}}}"
    masks = [f"shoal_call.data[{i}]" for i, x in enumerate(instance.operands) if x.is_hidden]
    return f"{kind}({data}, {geometry}, {replicas}, {[*masks, 'nullptr'][0]})"


def invocation(instance: Instance, function: str, arrays: Sequence[str]) -> str:
    attributes = [f"shoal_call.attributes.value{i}" for i in range(len(instance.attributes))]
    return f"::{function}({', '.join([*arrays, *attributes])});"


def converting_invocation(function: str, arrays: Sequence[str], attributes: Sequence[str]) -> str:
    """For a template, where T is not the attributes' type. In braces, one converts to a T."""
    plain, braced = (
        f"::{function}({', '.join([*arrays, *map(form.format, attributes)])});"
        for form in ("{}", "{{{}}}")
    )
    return f"if constexpr (requires {{ {plain} }}) {plain} else {braced}" if attributes else plain


def lay_out(arrays: Iterable[ArrayType], copies: int = 1) -> list[int]:
    """The offset of each array, and then the size of them all."""
    sizes = (-(-copies * x.item_bytes // _CACHE_LINE) * _CACHE_LINE for x in arrays)
    return [*accumulate(sizes, initial=0)]


def require_references(instance: Instance, function: str) -> str:
    """Code that does not compile if the function takes a scalar result by value, and so loses it.

    Only then can that argument be a temporary in braces, and the call keep its type.
    """
    arrays = [*instance.parameters.values()]
    types = [*map(batch_item_type, [*arrays, *instance.scratch])]
    types += map(attribute_type, instance.native_attributes.values())
    names = [f"shoal_{i}" for i in range(len(types))]
    template = ", ".join(f"class Shoal{i}" for i in range(len(types)))
    parameters = ", ".join(f"Shoal{i}& {name}" for i, name in enumerate(names))
    is_alike = f"shoal::op::Is<decltype(::{function}({', '.join(names)}))>"
    checks = []
    operands = sum(not x.is_result for x in arrays)
    for i, array in enumerate(arrays):
        if array.is_result and not array.core and not array.summation:
            arguments = ", ".join([*names[:i], f"{{Shoal{i}()}}", *names[i + 1 :]])
            checks.append(f"""template <{template}>
concept ShoalByValue{i} = requires({parameters}) {{
  {{ ::{function}({arguments}) }} -> {is_alike};
}};
static_assert(!ShoalByValue{i}<{", ".join(types)}>,
  "{function} takes result {i - operands} by value, so nothing is written to it. "
  "Make that parameter a reference, as in T& y. If it is one, a function of the C library has "
  "the same name, so rename yours.");
""")
    return "".join(checks)


def entry_name(instance: Instance) -> str:
    """Profilers show it."""
    return f"shoal_op_{instance.name}"
