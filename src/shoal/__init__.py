"""Fast batched small linear algebra for JAX."""

from _shoal_jax_plugin import targets as _targets
from shoal import _compat, linalg, plugin
from shoal._accelerate import switch as _switch
from shoal._accelerate.explanation import explain
from shoal._accelerate.switch import accelerate, accelerated
from shoal._installation import include_dir

__all__ = ["accelerate", "accelerated", "explain", "include_dir", "linalg", "plugin"]

_targets.register()
_compat.hide_own_frames()
_switch.follow_environment()
