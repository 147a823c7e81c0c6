"""The GPU vendors' own software and the tools for Arm, which `make vendors` fetches."""

import os
from pathlib import Path

import jaxlib
import pytest

FOLDER = Path(os.environ.get("SHOAL_TEST_VENDORS", "")).absolute()
AARCH64_TOOLS = FOLDER / "aarch64/bin"
NVRTC_12_PACKAGES = FOLDER / "nvrtc12"
HIP_HEADERS = FOLDER / "hip-headers"
CUDA_PLUGIN = FOLDER / f"cuda-{jaxlib.__version__}/jax_plugins/xla_cuda13/xla_cuda_plugin.so"
CUDA_PLUGINS_HEADERS = FOLDER / f"cuda-{jaxlib.__version__}/include"
# This build of ROCm needs its own, newer C++ library to be the one that is loaded.
ROCM_VARIABLES = {"ROCM_PATH": FOLDER / "rocm", "LD_PRELOAD": FOLDER / "rocm/lib/libstdc++.so.6"}

needs_vendors = pytest.mark.skipif(
    "SHOAL_TEST_VENDORS" not in os.environ,
    reason="needs SHOAL_TEST_VENDORS to name a folder that `make vendors` has filled",
)
