"""Fast batched small linear algebra for JAX, and operations from a user's own kernels."""

from _shoal_jax_plugin import targets as _targets
from shoal import _compat, kernels, linalg, plugin
from shoal._accelerate import switch as _switch
from shoal._accelerate.explanation import explain
from shoal._accelerate.switch import accelerate, accelerated
from shoal._codegen import program as _program
from shoal._fuse.function import fuse
from shoal._installation import cmake_dir, include_dir
from shoal._op.checks import check
from shoal._op.op import Op

__all__ = [
    "Op",
    "accelerate",
    "accelerated",
    "check",
    "cmake_dir",
    "explain",
    "fuse",
    "include_dir",
    "kernels",
    "linalg",
    "plugin",
]

_targets.register()
_program.register_target()
_compat.hide_own_frames()
_switch.follow_environment()
