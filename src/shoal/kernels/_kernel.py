"""What every form of kernel has."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable

from shoal._codegen.instance import Instance
from shoal._primitive.primitive import Arrays

GPUS = ("cuda", "rocm")


class Kernel(ABC):
    _has_sums = False
    """Whether it can serve an operation that has sums."""
    _has_recipe = False
    """Whether its calls hold all that another process needs."""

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
