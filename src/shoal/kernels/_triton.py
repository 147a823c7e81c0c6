"""A Triton kernel, which the `triton` package compiles and Shoal launches."""

import hashlib
import importlib
import inspect
import json
import math
import os
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from _shoal_jax_plugin import _native
from shoal._codegen.attributes import WORD, encode
from shoal._codegen.dtypes import SPELLINGS, DType
from shoal._codegen.instance import ArrayType, Instance, Sharing
from shoal._codegen.program import (
    Code,
    call_program,
    gpu_code,
    load_program,
    local_architectures,
    read_launch,
)
from shoal._primitive.primitive import Arrays
from shoal.kernels._kernel import GPUS, Kernel
from shoal.kernels._raw import Call, Extents

_ALIGNED = [["tt.divisibility", 16]]


class _Binding(NamedTuple):
    """The kernel's parameters in one call."""

    types: dict[str, str]
    constants: dict[str, Any]
    aligned: list[str]
    offsets: list[int]
    """Of those that are not constant, in the bytes of cpp/runtime/program/parameters.cc."""
    options: dict[str, Any]


class _Binary(NamedTuple):
    code: bytes
    entry: str
    threads: int
    shared_bytes: int


class Triton(Kernel):
    """A `triton.jit` function. Needs the `triton` package.

    It takes a pointer for each operand and result. The rest go by name: `count`, the number of
    items; the attributes; and as `tl.constexpr` the sizes and `constants`. An operand `x` that all
    items share is copied, unless there is a `tl.constexpr` called `x_stride`: the elements from one
    item to the next. Each setting may be a function, as for `Raw`.

    Args:
        function: The kernel.
        items_per_block: As for `Raw`.
        grid: As for `Raw`.
        constants: Values for its other `tl.constexpr` parameters.
        options: For Triton's compiler, such as "num_warps".
        platforms: "cuda", "rocm" or both.
    """

    def __init__(
        self,
        function: Any,
        *,
        items_per_block: int | Callable[[Call], int] | None,
        grid: Extents | Callable[[Call], Extents] = 1,
        constants: Mapping[str, Any] | Callable[[Call], Mapping[str, Any]] | None = None,
        options: Mapping[str, Any] | Callable[[Call], Mapping[str, Any]] | None = None,
        platforms: str | Collection[str] = GPUS,
    ) -> None:
        super().__init__(platforms, GPUS)
        try:
            importlib.import_module("triton")
        except ImportError as error:
            raise ImportError('a Triton kernel needs pip install "jax-shoal[triton]"') from error
        if not isinstance(function, self._triton.JITFunction):
            raise TypeError(
                "a Triton kernel needs a function whose only decorator is triton.jit, "
                f"got {type(function).__name__}"
            )
        self._function = function
        self._grid, self._items_per_block = grid, items_per_block
        self._constants, self._options = constants or {}, options or {}

    @property
    def _triton(self) -> Any:
        """A module among its attributes would keep a kernel from being pickled."""
        return importlib.import_module("triton")

    def _call(self, instance: Instance, operands: Arrays) -> Arrays:
        instance = instance.copying(self._needs_copy)
        binding = self._bind(instance)
        launch = read_launch(instance, self._grid, 1, self._items_per_block, 0)

        def build() -> Code | None:
            built = {x: self._binary(instance, binding, x) for x in local_architectures(instance)}
            if len({x[1:] for x in built.values()}) > 1:
                raise ValueError(f"{instance.name}: Triton needs GPUs of one kind, got {[*built]}")
            if not built:
                return None
            _, entry, threads, shared_bytes = next(iter(built.values()))
            sized = launch._replace(
                block=(threads, 1, 1), shared_bytes=shared_bytes, offsets=binding.offsets
            )
            return gpu_code({key: x.code for key, x in built.items()}, entry, sized)

        key = load_program(instance, (self._identity(binding), launch), build)
        return call_program(instance, key, operands)

    def _compile(self, instance: Instance, architecture: str) -> bytes:
        instance = instance.copying(self._needs_copy)
        return self._binary(instance, self._bind(instance), architecture).code

    def _needs_copy(self, index: int, array: ArrayType) -> bool:
        names = self._function.arg_names
        has_stride = index < len(names) and f"{names[index]}_stride" in names
        return array.sharing is Sharing.SOME or not has_stride

    def _bind(self, instance: Instance) -> _Binding:
        def spell(dtype: DType) -> str:
            if (spelling := SPELLINGS[dtype.name].triton) is None:
                raise TypeError(f"{instance.name}: Triton has no {dtype}")
            return spelling

        names, count = self._function.arg_names, len(instance.arrays)
        if len(names) < count:
            raise TypeError(f"{instance.name}: the Triton kernel needs {count} pointers first")
        arrays = dict(zip(names, instance.arrays, strict=False))
        variables = {"count": ("i64", 0)}
        for i, (name, array) in enumerate(arrays.items(), 1):
            variables[name] = f"*{spell(array.dtype)}", i * WORD
        offset = 2 * (1 + count) * WORD
        for name, value in instance.native_attributes.items():
            if not isinstance(value, str):
                variables.setdefault(name, (spell(value.dtype), offset))
            offset += len(encode(value))
        constants = {**instance.attributes, **instance.sizes, **instance.resolve(self._constants)}
        for name, array in arrays.items():
            constants[f"{name}_stride"] = (array.sharing is Sharing.NONE) * math.prod(array.core)

        binding = _Binding({}, {}, [*arrays], [], dict(instance.resolve(self._options)))
        for parameter in self._function.params:
            name, known = parameter.name, constants if parameter.is_constexpr else variables
            if name not in known:
                raise TypeError(
                    f"{instance.name}: nothing gives the Triton kernel's parameter {name}. Beside "
                    f"the pointers there are {[x for x in variables if x not in arrays]}, and as "
                    f"tl.constexpr {[*constants]}."
                )
            if parameter.is_constexpr:
                binding.types[name], binding.constants[name] = "constexpr", constants[name]
            else:
                binding.types[name] = variables[name][0]
                binding.offsets.append(variables[name][1])
        # Triton appends two pointers to scratch memory. They get the zeros after the attributes.
        binding.offsets.extend([offset, offset])
        if "count" in names and instance.devices == 1 and instance.count % 16 == 0:
            binding.aligned.append("count")
        return binding

    def _identity(self, binding: _Binding) -> str:
        """All that the compiled code depends on, but the architecture."""
        triton = self._triton

        def describe(constant: Any) -> Any:
            if isinstance(constant, triton.language.constexpr):
                return describe(constant.value)
            if isinstance(constant, tuple | list | triton.language.tuple):
                return type(constant).__name__, [*map(describe, constant)]
            # A function's text gives only its name.
            return repr(constant), getattr(constant, "cache_key", None)

        constants = {name: describe(value) for name, value in binding.constants.items()}
        libraries = dict(binding.options.get("extern_libs") or {}).values()
        variables = {name: x for name, x in os.environ.items() if name.startswith("TRITON_")}
        variables |= triton._C.libtriton.get_cache_invalidating_env_vars()
        parts = (
            triton.__version__,
            self._function.cache_key,
            binding._replace(constants=constants),
            [hashlib.sha256(Path(x).read_bytes()).hexdigest() for x in libraries],
            sorted(variables.items()),
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def _binary(self, instance: Instance, binding: _Binding, architecture: str) -> _Binary:
        """Triton has a cache too, but takes long to work out its key."""
        cache = _native.DiskCache.from_environment()
        key = repr((architecture, self._identity(binding)))
        if (stored := cache.read(key)) is not None:
            description, code = stored.split(b"\n", 1)
            return _Binary(code, *json.loads(description))
        binary = self._run_compiler(instance, binding, architecture)
        cache.write(key, json.dumps(binary[1:]).encode() + b"\n" + binary.code)
        return binary

    def _run_compiler(self, instance: Instance, binding: _Binding, architecture: str) -> _Binary:
        triton, function = self._triton, self._function
        if instance.platform == "cuda":
            target = "cuda", int(architecture.removeprefix("sm_")), 32
        else:
            processor = architecture.split(":")[0]
            target = "hip", processor, 64 if processor.startswith("gfx9") else 32  # type: ignore[assignment]
        hints = {(function.arg_names.index(name),): _ALIGNED for name in binding.aligned}
        source = triton.compiler.ASTSource(function, binding.types, binding.constants, hints)
        # Triton's own cache would miss an edit to a function that is inside a tuple.
        source.hash = partial(self._identity, binding)
        # Triton's releases differ in their default, which would change a kernel's rounding.
        options = {"enable_fp_fusion": True, **binding.options}
        try:
            built = triton.compile(source, triton.backends.compiler.GPUTarget(*target), options)
        except triton.CompilationError as error:
            raise RuntimeError(
                f"{instance.name} did not compile for {architecture}. "
                f"{_place(function.fn, error)}: {error}"
            ) from error
        facts = built.metadata
        extras = "global_scratch_size", "profile_scratch_size", "launch_cooperative_grid"
        if facts.num_ctas != 1 or any(getattr(facts, name, 0) for name in extras):
            raise ValueError(
                f"{instance.name}: Shoal cannot launch a Triton kernel that needs clusters, a "
                "cooperative grid or scratch memory"
            )
        return _Binary(built.kernel, facts.name, facts.num_warps * target[2], facts.shared)


def _place(function: Callable[..., Any], error: Any) -> str:
    """Triton counts lines from the `def`."""
    lines, first = inspect.getsourcelines(function)
    decorators = next(i for i, line in enumerate(lines) if line.lstrip().startswith("def "))
    line = first + decorators + getattr(error.node, "lineno", 1) - 1
    return f"{inspect.getsourcefile(function)}:{line}"
