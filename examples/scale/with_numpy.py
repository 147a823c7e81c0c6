"""Python functions, which run on the host whatever the platform."""

from common import declare, demonstrate

import shoal

FUNCTIONS = {
    "scale": shoal.kernels.NumPy(lambda a, b: a * (b + 1)),
    "scale_forward": shoal.kernels.NumPy(lambda a, b: (a * (b + 1), b + 1)),
    "scale_backward": shoal.kernels.NumPy(lambda a, saved, c_bar: (c_bar * saved, c_bar * a)),
}

scale = declare(lambda name: [FUNCTIONS[name]])

if __name__ == "__main__":
    demonstrate(scale)
