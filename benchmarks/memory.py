"""What the compiler says a step needs, beside the schedule and estimate that we chose for it.

    python benchmarks/memory.py --size full --steps 0 --memory 6GB 80GB
    JAX_PLATFORMS=cpu python benchmarks/memory.py --h100 --size full --steps 1 12 --memory 70GB

Nothing is run. With --h100 and the `cuda` extra installed, it needs no GPU either.
"""

import argparse
from functools import partial
from math import prod
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies
from graphcast_lite.benchmarking.sizes import SIZES, random_model

from graphcast_lite import GraphCastError, Model
from graphcast_lite.byte_sizes import format_size, parse_size
from graphcast_lite.model.engine import advance
from graphcast_lite.network import Schedule
from graphcast_lite.runtime.compiling import COMPILER_OPTIONS
from graphcast_lite.runtime.memory import choose_schedule, memory_needed
from graphcast_lite.training.loss import forecast_loss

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


def h100_with(memory: str) -> Any:
    """A card to compile for. The compiler orders its work to suit the card's memory."""
    config = H100.replace("MEMORY", str(parse_size(memory)))
    return topologies.get_topology_desc(
        "h100", "cuda", target_config=config, topology="1x1x1"
    ).devices[0]


def compiled_size(model: Model, schedule: Schedule, steps: int, device: Any) -> int:
    """Arguments, temporaries and results; for a forecast, plus the frame on its way to the host."""
    shaped = partial(jax.ShapeDtypeStruct, sharding=jax.sharding.SingleDeviceSharding(device))

    def abstract(tree: Any) -> Any:
        return jax.tree.map(lambda x: shaped(x.shape, x.dtype), tree)

    stepper = model.stepper(schedule)
    params, world = abstract((model.params, model.static_inputs(schedule)))
    frame = shaped((len(model.task.outputs), *world.static.shape[1:]), np.float32)
    clock = shaped((2 + max(steps, 1), 5), np.float32)
    if steps:
        window = shaped((2 + steps, *frame.shape), np.float32)
        weights = shaped(frame.shape[:2], np.float32)
        gradient = jax.jit(jax.grad(lambda *arguments: forecast_loss(stepper, *arguments).sum()))
        lowered = gradient.lower(params, world, window, clock, weights)
    else:
        embedded = abstract(jax.eval_shape(stepper.embed, params, world))
        step = jax.jit(advance, static_argnums=0, donate_argnames="oldest", keep_unused=True)
        lowered = step.lower(stepper, params, world, embedded, frame, (frame,), clock)
    sizes = lowered.compile({**COMPILER_OPTIONS, **UNTUNED}).memory_analysis()
    total = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + sizes.output_size_in_bytes
    return total - sizes.alias_size_in_bytes + (0 if steps else 4 * prod(frame.shape))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--steps", type=int, nargs="+", default=[0], help="0 is a forecast")
    parser.add_argument("--memory", nargs="+", default=["6GB", "80GB"])
    parser.add_argument("--precision", default="bfloat16")
    parser.add_argument("--h100", action="store_true", help="compile for an H100")
    options = parser.parse_args()

    model = random_model(SIZES[options.size], options.precision)
    jax.config.update("jax_enable_compilation_cache", False)
    for steps in options.steps:
        job = model.stepper().job(prod(model.static.sizes.values()), steps)
        for memory in options.memory:
            case = f"{options.size}, {steps or 'no'} gradient steps, within {memory}"
            device = h100_with(memory) if options.h100 else jax.devices()[0]
            try:
                schedule = choose_schedule(job, device, memory)
            except GraphCastError as error:
                print(f"{case}: {error}")
                continue
            estimate = memory_needed(job, schedule, device.platform)
            total = compiled_size(model, schedule, steps, device)
            print(f"{case}: {format_size(total)} (estimated {format_size(estimate)})")
            print(f"    {schedule}", flush=True)


if __name__ == "__main__":
    main()
