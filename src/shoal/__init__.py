"""Fast batched small linear algebra for JAX."""

from shoal import _targets, linalg

__all__ = ["linalg"]

_targets.register()
