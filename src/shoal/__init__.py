"""Fast batched small linear algebra for JAX."""

from shoal import _targets, linalg
from shoal._accelerate import switch as _switch
from shoal._accelerate.explanation import explain
from shoal._accelerate.switch import accelerate, accelerated

__all__ = ["accelerate", "accelerated", "explain", "linalg"]

_targets.register()
_switch.follow_environment()
