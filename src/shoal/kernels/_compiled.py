"""Kernels that Shoal compiles from C++ source."""

import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, TypeVar

from shoal._codegen import wrapper
from shoal._codegen.instance import Instance
from shoal._codegen.prelude import write_prelude
from shoal._codegen.program import (
    Code,
    Launch,
    call_program,
    gpu_code,
    load_program,
    local_architectures,
    runtime_of,
)
from shoal._codegen.recipe import write_recipe
from shoal._codegen.source import PathLike, Snapshot, Source, require_identifier
from shoal._codegen.sums import plan_sums
from shoal._primitive.primitive import Arrays
from shoal.kernels._kernel import Kernel

_T = TypeVar("_T")
# CUDA's limit, which its compiler does not check.
_MOST_LOCAL_BYTES = 2**19


class CompiledKernel(Kernel):
    _has_sums = _has_recipe = True

    def __init__(
        self,
        source: str | PathLike,
        function: str | None,
        include_dirs: Sequence[str | PathLike],
        platforms: str | Collection[str],
        possible: Collection[str],
    ) -> None:
        super().__init__(platforms, possible)
        self._source = Source(source, include_dirs)
        self._function = function
        if function is not None:
            require_identifier("a kernel's function", function, qualified=True)

    @abstractmethod
    def _plan_for_gpu(self, instance: Instance) -> tuple[str, Launch]:
        """The text to compile, which includes the user's source."""

    @abstractmethod
    def _array_parameters(self, instance: Instance) -> list[str]:
        """The C++ types with which the function is called, before the attributes."""

    @abstractmethod
    def _settings(self, instance: Instance) -> dict[str, Any]:
        """Its form and its arguments, for a recipe."""

    def _specialise(self, instance: Instance) -> Instance:
        """Makes the choices that decide the call's arrays."""
        return plan_sums(instance)

    def _workspace_bytes(self, instance: Instance) -> int:
        return 0

    def _users_part(self, instance: Instance) -> str:
        source = wrapper.USERS_SOURCE
        prelude = write_prelude(instance, self._source.current().headers)
        return prelude + (source if instance.platform == "cpu" else wrapper.for_gpu(source))

    def _revision(self) -> Hashable:
        return self._source.revision()

    def _call(self, instance: Instance, operands: Arrays) -> Arrays:
        instance = self._specialise(instance)
        kernel = {
            "headers": self._source.users_headers(),
            "function": self._function,
            **self._settings(instance),
        }
        return call_program(
            instance, self._load(instance), operands, write_recipe(instance, kernel)
        )

    def _load(self, instance: Instance) -> int:
        """Compiles it, and returns the program's key."""
        (text, launch), snapshot = self._plan_for_gpu(instance), self._source.current()

        def build() -> Code | None:
            binaries = {
                architecture: self._binary(instance, text, snapshot, architecture)
                for architecture in local_architectures(instance)
            }
            return gpu_code(binaries, wrapper.entry_name(instance), launch)

        identity = text, snapshot.headers, launch
        return load_program(instance, identity, build, self._workspace_bytes(instance))

    def _compile(self, instance: Instance, architecture: str) -> bytes:
        instance = self._specialise(instance)
        (text, _), snapshot = self._plan_for_gpu(instance), self._source.current()
        binary = self._binary(instance, text, snapshot, architecture)
        log = runtime_of(instance).compile_log(text, architecture, snapshot.headers)
        frame = max(map(int, re.findall(r"(\d+) bytes stack frame", log)), default=0)
        if frame > _MOST_LOCAL_BYTES:
            raise RuntimeError(
                f"{instance.name} has {frame} bytes of local arrays, and a thread of "
                f"{architecture} can have {_MOST_LOCAL_BYTES}"
            )
        return binary

    def _binary(self, instance: Instance, text: str, snapshot: Snapshot, target: str) -> bytes:
        runtime = runtime_of(instance)
        runtime.compiler(target)  # That it is missing is no fault of the source.
        return self._explaining(
            instance, snapshot, target, lambda: runtime.binary(text, target, snapshot.headers)
        )

    def _explaining(
        self, instance: Instance, snapshot: Snapshot, target: str, compile_it: Callable[[], _T]
    ) -> _T:
        try:
            return compile_it()
        except RuntimeError as error:
            attributes = map(wrapper.attribute_type, instance.native_attributes.values())
            parameters = ", ".join([*self._array_parameters(instance), *attributes])
            log = self._source.translate(str(error), snapshot).rstrip()
            # The first error, without its place if that is in the generated code.
            cause = re.search(r"^(?:kernel\.c\w+\S* )?(.*\berror\b.*)", log, re.MULTILINE)
            raise RuntimeError(
                f"{instance.name} did not compile for {target}. {cause[1] if cause else ''}\n"
                f"Shoal calls {self._function_of(instance)}({parameters}).\n{log}"
            ) from None

    def _function_of(self, instance: Instance) -> str:
        return self._function or instance.name
