"""What every form of kernel has, and the custom call that most end in."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping
from pathlib import Path
from typing import Any

from jax.core import ShapedArray

from shoal._custom.instance import Instance, Sharing
from shoal._ops.custom_call import custom_call
from shoal._ops.primitive import Arrays, broadcast_batch

GPUS = ("cuda", "rocm")


class Kernel(ABC):
    def __init__(self, platforms: str | Collection[str], possible: Collection[str]) -> None:
        self._platforms = (platforms,) if isinstance(platforms, str) else tuple(platforms)
        if not self._platforms or not set(self._platforms) <= set(possible):
            raise ValueError(
                f"a {type(self).__name__} kernel runs on {', '.join(possible)}, got {platforms!r}"
            )

    @abstractmethod
    def _call(self, instance: Instance, operands: Arrays) -> Arrays:
        """Traced while the operation is lowered. The operands' batches have the same rank."""

    def _revision(self) -> Hashable:
        """Changes whenever a file of the kernel does."""
        return None

    def _compile(self, instance: Instance, architecture: str) -> object:
        """For a GPU that need not be here. None if Shoal is not what compiles this form."""
        return None


def stamp(path: Path) -> Hashable:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def call_target(
    target: str, instance: Instance, operands: Arrays, attributes: Mapping[str, Any]
) -> Arrays:
    """XLA splits all of a call's operands alike, so a shared one gets a copy for each device."""
    passed = []
    for x, kind in zip(operands, instance.operands, strict=True):
        batch = instance.batch
        if kind.sharing is not Sharing.NONE:
            pairs = zip(x.shape, batch, strict=False)
            batch = tuple(
                size if own == size else min(size, instance.devices) for own, size in pairs
            )
        passed.append(broadcast_batch(x, batch))
    results = [ShapedArray((*instance.batch, *x.core), x.dtype) for x in instance.results]
    return custom_call(target, instance.signature, passed, results, attributes)
