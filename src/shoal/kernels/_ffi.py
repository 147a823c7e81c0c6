"""XLA FFI handlers in a library that the user has built."""

import ctypes
import hashlib
import itertools
import threading
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import jax

from _shoal_jax_plugin.targets import PLATFORMS
from shoal._codegen.instance import Instance
from shoal._codegen.source import PathLike, require_identifier, stamp
from shoal._codegen.target import call_target
from shoal._primitive.primitive import Arrays
from shoal._stages import require_stages
from shoal.kernels._kernel import Kernel

_lock = threading.Lock()
_libraries: dict[str, ctypes.CDLL] = {}  # by the digest of their contents
_registered: set[tuple[str, str]] = set()
_loads = itertools.count()


class Ffi(Kernel):
    """A handler of XLA's foreign function interface, for one platform.

    It gets a buffer for each operand and result, with the batch dimensions first, and the
    attributes by name. Operands that are updated in place come after the others.

    Args:
        library: The path of the shared library. It is opened when the platform first needs it.
        handler: The handler's symbol, or one for each of the stages "instantiate", "prepare",
            "initialize" and "execute".
        platform: "cpu", "cuda" or "rocm".
        state: The symbol that `SHOAL_FFI_STATE` has given the type of the handler's state.
        broadcasts: Whether the handler takes shared operands, which are otherwise copied. Along a
            batch dimension whose size differs from the results', it must use the first item.
    """

    def __init__(
        self,
        library: str | PathLike,
        handler: str | Mapping[str, str],
        *,
        platform: str = "cpu",
        state: str | None = None,
        broadcasts: bool = False,
    ) -> None:
        super().__init__([platform], PLATFORMS)
        self._library = Path(library).absolute()
        self._stages = require_stages(handler)
        for symbol in [*self._stages.values(), *([] if state is None else [state])]:
            require_identifier("a symbol", symbol)
        self._state = state
        self._broadcasts = broadcasts

    def _revision(self) -> Hashable:
        return stamp(self._library)

    def _call(self, instance: Instance, operands: Arrays) -> Arrays:
        # A type that is registered before the CPU's backend starts would break that start.
        jax.devices()
        with _lock:
            target = self._register()
        instance = instance.copying(lambda *_: not self._broadcasts)
        return call_target(target, instance, operands, instance.native_attributes)

    def _register(self) -> str:
        """Names follow the library's contents, since XLA cannot replace what it has registered."""
        platform = PLATFORMS[self._platforms[0]]
        digest = hashlib.sha256(self._library.read_bytes()).hexdigest()[:16]
        if digest not in _libraries:
            # The loader would answer a name that it has seen with the code that it had then.
            spelling = f"{self._library.parent}/{'./' * next(_loads)}{self._library.name}"
            _libraries[digest] = ctypes.CDLL(spelling)

        def find(symbol: str) -> Any:
            try:
                return _libraries[digest][symbol]
            except AttributeError:
                raise ValueError(
                    f"{self._library} exports no {symbol}. Define a handler with "
                    "SHOAL_FFI_HANDLER, and a state with SHOAL_FFI_STATE."
                ) from None

        if self._state and (state := f"{self._state}_{digest}", platform) not in _registered:
            addresses = ctypes.c_void_p(), ctypes.c_void_p()
            find(self._state)(*map(ctypes.byref, addresses))
            type_id, type_info = map(jax.ffi.pycapsule, addresses)
            jax.ffi.register_ffi_type(state, {"type_id": type_id, "type_info": type_info}, platform)
            _registered.add((state, platform))
        target = "_".join([*self._stages.values(), digest])
        if (target, platform) not in _registered:
            stages = {key: jax.ffi.pycapsule(find(x)) for key, x in self._stages.items()}
            jax.ffi.register_ffi_target(target, stages, platform=platform)
            jax.ffi.register_ffi_target_as_batch_partitionable(target)
            _registered.add((target, platform))
        return target
