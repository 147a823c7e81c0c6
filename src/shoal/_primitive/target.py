"""An operation's native implementation, and when it applies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Workload:
    """What one device has to do in a call. A size is symbolic only in an exported program."""

    platform: str
    dtype: np.dtype[Any]
    batch: Any
    sizes: Mapping[str, Any]
    """Of the core dimensions, by name."""
    is_exported: bool = False
    """Whether it may run on a device that is not here."""


@dataclass(frozen=True)
class Target:
    name: str
    """The custom call, which is registered for the CPU, CUDA and ROCm."""
    find_limit: Callable[[Mapping[str, Any]], str | None]
    """Says why the kernel cannot take core dimensions of these sizes, if it cannot."""
    is_exportable: Callable[[Mapping[str, Any]], bool]
    """Whether an exported program may name the target at these sizes."""
    yields_to_jax: Callable[[Workload, bool], bool]
    """Whether JAX has measured faster. A call intercepted from JAX yields sooner."""
    workspace_bytes: Callable[[Workload, dict[str, int]], int]
    """For each item, given the attributes. A workspace is a last result, which XLA allocates."""
    find_build_error: Callable[[Workload, dict[str, int]], str | None]
    """Compiles and loads it for the GPUs that are here, and says why if that fails."""
    attributes: Sequence[str] = ()
    """The operation's keyword arguments that the kernel gets, as int32."""

    def pick_attributes(self, params: Mapping[str, Any]) -> dict[str, int]:
        return {name: int(params[name]) for name in self.attributes}
