"""The ways to implement a `shoal.Op`."""

from shoal._custom.callback import NumPy
from shoal._custom.ffi import Ffi
from shoal._custom.portable import Cpp
from shoal._custom.raw import Raw
from shoal._custom.triton import Triton

__all__ = ["Cpp", "Ffi", "NumPy", "Raw", "Triton"]
