"""Compiling for an H100 on a machine without one.

This needs the `cuda` extra, and JAX_PLATFORMS=cpu so that JAX does not look for a card.
"""

from typing import Any

import jax
from jax.experimental import topologies

from graphcast_lite.byte_sizes import parse_size

H100 = """
platform_name: "CUDA"  device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 12 }
gpu_device_info {
  cuda_compute_capability { major: 9 }  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  device_memory_size: MEMORY  memory_bandwidth: 3352320000000  l2_cache_size: 52428800
  threads_per_block_limit: 1024  threads_per_warp: 32  threads_per_core_limit: 2048
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
}
"""
# Without a card there is nothing to tune on, so every product goes to cuBLAS.
UNTUNED = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


def h100_with(memory: str = "80GiB") -> jax.Device:
    """A card to compile for. The compiler orders its work to suit the card's memory."""
    config = H100.replace("MEMORY", str(parse_size(memory)))
    return topologies.get_topology_desc(
        "h100", "cuda", target_config=config, topology="1x1x1"
    ).devices[0]


def shapes_on(device: jax.Device, arrays: Any) -> Any:
    """The shapes of a tree of arrays, placed on `device`, as arguments for `lower`."""
    sharding = jax.sharding.make_single_device_sharding(device)
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arrays)
