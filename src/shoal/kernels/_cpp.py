"""A C++ function of one batch item, run over the batch on any platform."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from _shoal_jax_plugin import _native
from shoal._codegen import gpu_loop, host_compiler, wrapper
from shoal._codegen.cpu_loop import CpuLoop
from shoal._codegen.dual_rules import DualRules
from shoal._codegen.instance import Instance
from shoal._codegen.program import Launch, load_program
from shoal._codegen.scratch import Scratch
from shoal._codegen.source import PathLike
from shoal.kernels._compiled import CompiledKernel
from shoal.kernels._kernel import GPUS

_LANE_COUNTS = [2**power for power in range(11)]


class Cpp(CompiledKernel):
    """One C++ function for a single item of the batch, which Shoal compiles for each platform.

    It takes the operands, the results, any scratch arrays and the attributes, in order. An item of
    shape (m, n) is `const T (&)[m][n]`, without the `const` for a result. A scalar is `T`, or `T&`
    for a result.

    Args:
        source: The code, or the `Path` of a file.
        function: Its name, if that is not the operation's.
        include_dirs: Where to look for headers, after the source's own folder.
        platforms: Any of "cpu", "cuda" and "rocm".
        scratch: Arrays for the function to work in, written as in a signature: "(n,n),int32(n)".
        lanes: The threads of a GPU that share an item, through the loops of "shoal/lanes.h": a
            power of two up to 1024. It may be a function of a dict with the sizes, the attributes
            and "dtype".
        simd: Whether a CPU may give a template a `T` that holds several items, and use vector
            forms of `exp` and the like. Results can then differ in their last bits.
    """

    def __init__(
        self,
        source: str | PathLike,
        *,
        function: str | None = None,
        include_dirs: Sequence[str | PathLike] = (),
        platforms: str | Collection[str] = ("cpu", *GPUS),
        scratch: str | None = None,
        lanes: int | Callable[[Mapping[str, Any]], int] = 1,
        simd: bool = False,
    ) -> None:
        super().__init__(source, function, include_dirs, platforms, ("cpu", *GPUS))
        if not isinstance(simd, bool):
            raise TypeError(f"a Cpp kernel's simd is True or False, got {simd!r}")
        self._scratch, self._simd = Scratch.parse(scratch), simd
        self._lanes = lanes if callable(lanes) else _require_lanes("a Cpp kernel", lanes)
        self._rules: DualRules | None = None
        if lanes != 1 and not wrapper.includes(self._source.users_headers(), "lanes"):
            raise ValueError(
                'a Cpp kernel with lanes must include "shoal/lanes.h", and share its work with '
                "the loops there. Or else each lane would do all of it."
            )

    @property
    def _is_inlinable(self) -> bool:
        return self._lanes == 1 and not self._scratch.arrays

    def _as_rule(self, rules: DualRules, role: str) -> Self:
        function, scratch = self._function or rules.name, self._scratch.are_inexact
        rule, rules = copy.copy(self), rules._replace(function=function, scratch=scratch)
        rule._source = rules.around(self._source)
        rule._rules, rule._function = rules, rules.function_for(role)
        if role != "forward":
            # Their dual numbers are one thread's own.
            rule._lanes, rule._scratch = 1, self._scratch.paired(rules.scratch)
        return rule

    def _specialise(self, instance: Instance) -> Instance:
        lanes = _require_lanes(instance.name, instance.resolve(self._lanes))
        instance = replace(instance, scratch=self._scratch.resolve(instance), lanes=lanes)
        instance = super()._specialise(instance)
        return instance if instance.platform == "cpu" else gpu_loop.add_workspace(instance)

    def _settings(self, instance: Instance) -> dict[str, Any]:
        return {"form": "Cpp", "simd": self._simd, "rules": self._rules and self._rules._asdict()}

    def _array_parameters(self, instance: Instance) -> list[str]:
        def spell(kind: str) -> str:
            if kind.startswith("shoal::Sum"):
                return kind
            return kind.replace("[", " (&)[", 1) if "[" in kind else f"{kind}&"

        arrays = *instance.parameters.values(), *instance.scratch
        kinds = [spell(wrapper.batch_item_type(x)) for x in arrays]
        if instance.platform == "cpu" and self._loop(instance).pack_width > 1:
            scalar = "float" if instance.dtype == "float32" else "double"
            return [kind.replace(scalar, f"<a pack of {scalar}s>") for kind in kinds]
        return kinds

    def _users_part(self, instance: Instance) -> str:
        checks = wrapper.require_references(instance, self._function_of(instance))
        return f"{super()._users_part(instance)}\n{checks}"

    def _loop(self, instance: Instance) -> CpuLoop:
        return CpuLoop(instance, self._function_of(instance), self._simd)

    def _load(self, instance: Instance) -> int:
        if instance.platform != "cpu":
            return super()._load(instance)
        loop, snapshot = self._loop(instance), self._source.current()
        text, entry = (
            loop.write(self._users_part(instance), snapshot.headers),
            wrapper.entry_name(instance),
        )

        def build() -> _native.CpuCode:
            address = self._explaining(
                instance,
                snapshot,
                "the CPU",
                lambda: host_compiler.load(text, snapshot.headers, entry, loop.flags),
            )
            return _native.CpuCode(address, loop.item_cost, loop.pack_width, instance.parts)

        return load_program(instance, (text, snapshot.headers), build, loop.workspace_bytes)

    def _workspace_bytes(self, instance: Instance) -> int:
        return gpu_loop.plan_block(instance).workspace_bytes

    def _plan_for_gpu(self, instance: Instance) -> tuple[str, Launch]:
        function = self._function_of(instance)
        return gpu_loop.write_kernel(instance, function, self._users_part(instance))


def _require_lanes(subject: str, lanes: Any) -> int:
    if isinstance(lanes, bool) or lanes not in _LANE_COUNTS:
        raise ValueError(f"{subject}: lanes must be a power of two from 1 to 1024, got {lanes!r}")
    return int(lanes)
