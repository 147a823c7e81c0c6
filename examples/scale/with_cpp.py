"""A portable C++ function for each element, on CPUs and GPUs."""

from pathlib import Path

from common import declare, demonstrate

scale = declare(lambda _: [Path(__file__).with_name("scale.h")])

if __name__ == "__main__":
    demonstrate(scale)
