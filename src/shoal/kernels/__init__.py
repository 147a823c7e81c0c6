"""The ways to implement a `shoal.Op`."""

from shoal.kernels._cpp import Cpp
from shoal.kernels._ffi import Ffi
from shoal.kernels._numpy import NumPy
from shoal.kernels._raw import Raw
from shoal.kernels._triton import Triton

__all__ = ["Cpp", "Ffi", "NumPy", "Raw", "Triton"]
