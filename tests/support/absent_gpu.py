"""Compiles for a GPU that is not there, with JAX's real CUDA plugin. For a process of its own."""

import jax
from jax.experimental import topologies

from support.vendors import CUDA_PLUGIN

_TARGET = """
    platform_name: "CUDA"
    device_description_str: "absent"
    runtime_version { major: 13 }
    dnn_version_info { major: 9 }
    gpu_device_info {
      cuda_compute_capability { major: 9 }
      core_count: 100  fpus_per_core: 128  clock_rate_ghz: 1.5
      threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
      block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
      registers_per_block_limit: 65536  registers_per_core_limit: 65536
      shared_memory_per_block: 49152  shared_memory_per_block_optin: 200000
      shared_memory_per_core: 200000  l2_cache_size: 50000000
      device_memory_size: 80000000000  memory_bandwidth: 3000000000000
    }
"""


def load_plugin():
    """Without the package that would pass it what `jax.ffi` has registered."""
    return jax._src.xla_bridge.register_plugin("cuda", library_path=str(CUDA_PLUGIN))


def absent_gpus(count):
    return topologies.get_topology_desc(
        "absent", "cuda", target_config=_TARGET, topology=f"1x1x{count}"
    ).devices


def compile_for_gpu(function, *operands):
    """Each operand is the shape of a float32 array, or a tree of arrays."""
    sharding = jax.sharding.SingleDeviceSharding(*absent_gpus(1))
    arguments = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
        [jax.ShapeDtypeStruct(x, "float32") if isinstance(x, tuple) else x for x in operands],
    )
    return jax.jit(function, out_shardings=sharding).lower(*arguments).compile()
