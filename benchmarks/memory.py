"""What the compiler says a step needs, beside the schedule and estimate that we chose for it.

    python benchmarks/memory.py --size full --steps 0 --memory 6GB 80GB
    JAX_PLATFORMS=cpu python benchmarks/memory.py --h100 --size full --steps 1 12 --memory 37GB

Nothing is run. With --h100 and the `cuda` extra installed, it needs no GPU either, and also counts
the program's memory traffic (see traffic.py).
"""

import argparse
from dataclasses import replace
from math import prod

import jax
import numpy as np
import traffic
from h100 import UNTUNED, h100_with, shapes_on

from graphcast_lite import GraphCastError, Model
from graphcast_lite.benchmarking.sizes import SIZES, random_model
from graphcast_lite.byte_sizes import format_size
from graphcast_lite.model import Forcings
from graphcast_lite.model.engine import advance
from graphcast_lite.network import Schedule
from graphcast_lite.runtime.compiling import COMPILER_OPTIONS
from graphcast_lite.runtime.memory import Job, choose_schedule, memory_needed
from graphcast_lite.training import LOSSES, forecast_loss, loss_weights
from graphcast_lite.weather.grid import Grid


def lower(model: Model, job: Job, schedule: Schedule, device: jax.Device) -> jax.stages.Lowered:
    """A forecast's step or, if the job has steps, the gradient through them."""
    stepper, grid = model.stepper(schedule), Grid.of(model.static)
    params, static_inputs = model.params, model.static_inputs(schedule)
    frame = jax.ShapeDtypeStruct((job.outputs, *grid.shape), np.float32)
    forcings = Forcings(np.zeros((job.frames + max(job.steps, 1), 5), np.float32), {})
    if not job.steps:
        embedded = jax.eval_shape(stepper.embed, params, static_inputs)
        arguments = shapes_on(device, (params, static_inputs, embedded, frame, (frame,), forcings))
        step = jax.jit(advance, static_argnums=0, donate_argnames="oldest", keep_unused=True)
        return step.lower(stepper, *arguments)

    def loss(*arguments: jax.Array) -> jax.Array:
        if job.members == 1:
            return forecast_loss(stepper, *arguments).sum()
        keys = jax.random.split(jax.random.key(0), job.members)
        return forecast_loss(stepper, *arguments, LOSSES["crps"], keys).sum()

    window = jax.ShapeDtypeStruct((job.frames + job.steps, *frame.shape), np.float32)
    arguments = params, static_inputs, window, forcings, loss_weights(model.task, grid)
    return jax.jit(jax.grad(loss)).lower(*shapes_on(device, arguments))


def total_size(compiled: jax.stages.Compiled, job: Job) -> int:
    """Arguments, temporaries and results; for a forecast, plus the frame on its way to the host."""
    sizes = compiled.memory_analysis()
    total = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + sizes.output_size_in_bytes
    return total - sizes.alias_size_in_bytes + (0 if job.steps else 4 * job.outputs * job.nodes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--steps", type=int, nargs="+", default=[0], help="0 is a forecast")
    parser.add_argument("--memory", nargs="+", default=["6GB", "80GB"])
    parser.add_argument("--members", type=int, default=1, help="of a gradient of the CRPS")
    parser.add_argument("--precision", default="bfloat16")
    parser.add_argument("--h100", action="store_true", help="compile for an H100")
    parser.add_argument("--kernels", type=int, default=0, help="list this many of the slowest")
    options = parser.parse_args()

    size = SIZES[options.size]
    noisy = size.architecture.model_copy(update={"noise": 8 * (options.members > 1)})
    model = random_model(size._replace(architecture=noisy), options.precision)
    jax.config.update("jax_enable_compilation_cache", False)
    for steps in options.steps:
        job = model.stepper().job(prod(model.static.sizes.values()), steps)
        job = replace(job, members=options.members)
        for memory in options.memory:
            case = f"{options.size}, {steps or 'no'} gradient steps, within {memory}"
            device = h100_with(memory) if options.h100 else jax.devices()[0]
            try:
                schedule = choose_schedule(job, device, memory)
            except GraphCastError as error:
                print(f"{case}: {error}")
                continue
            compiled = lower(model, job, schedule, device).compile(COMPILER_OPTIONS | UNTUNED)
            total, estimate = total_size(compiled, job), memory_needed(job, schedule)
            print(f"{case}: {format_size(total)} (estimated {format_size(estimate)})")
            print(f"    {schedule}", flush=True)
            if options.h100:
                print("   ", traffic.report(compiled.as_text(), options.kernels), flush=True)


if __name__ == "__main__":
    main()
