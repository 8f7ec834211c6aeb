"""Fitting training to a device: how many samples at a time, and what to recompute."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

import jax

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import Stepper
from graphcast_lite.network import Schedule
from graphcast_lite.runtime.memory import Job, choose_schedule
from graphcast_lite.training.config.plan import Plan
from graphcast_lite.training.config.stages import rollout_lengths
from graphcast_lite.training.freezing import frozen_modules
from graphcast_lite.training.harmonics import degree_count
from graphcast_lite.weather.grid import Grid

# Samples go through the network together until their grids hold about this many latent numbers.
BUSY = {"cpu": 2**19, "accelerator": 2**25}


class MemoryPlan(NamedTuple):
    """`training` has a schedule for each pair of rollout length and members."""

    microbatch: int
    training: dict[tuple[int, int], Schedule]
    validation: Schedule


def plan_memory(plan: Plan, grid: Grid, memory: str | int | None) -> MemoryPlan:
    """The fastest way to run `plan` on `grid` within `memory`, by default the device's.

    Raises:
        GraphCastError: If there is none. It says how much memory is needed.
    """
    device, nodes = jax.local_devices()[0], prod(grid.shape)
    each = -(-plan.batch_size // jax.device_count())
    busy = BUSY.get(device.platform, BUSY["accelerator"])
    most = plan.microbatch or max(1, busy // (nodes * plan.architecture.latent_size))
    together = max(size for size in range(1, min(most, each) + 1) if each % size == 0)

    frozen = frozen_modules(plan)
    trained = [shape for (module, _), shape in plan.weight_shapes.items() if module not in frozen]
    numbers = plan.needs_harmonics * degree_count(grid) ** 2 * len(grid.latitude)
    if plan.optimizer.name == "soap":  # a covariance and its eigenvectors for each side of a matrix
        numbers += sum(2 * side**2 for shape in trained if len(shape) == 2 for side in shape)
    job = Stepper(plan.task, plan.architecture, plan.precision, network=plan.network).job(nodes)
    job = replace(job, frozen=job.weights - sum(map(prod, trained)), extra=4 * numbers)
    rollouts = {
        (steps, plan.members_of(stage))
        for stage in plan.stages
        if stage.updates
        for steps in rollout_lengths(stage)
    }

    def for_microbatch(batch: int) -> MemoryPlan:
        def schedule(job: Job) -> Schedule:
            return choose_schedule(job, device, memory)

        training = {
            (steps, members): schedule(replace(job, steps=steps, batch=batch, members=members or 1))
            for steps, members in sorted(rollouts, reverse=True)
        }
        return MemoryPlan(batch, training, schedule(_validation_job(plan, job, batch)))

    try:
        return for_microbatch(together)
    except GraphCastError:
        return for_microbatch(1)


def _validation_job(plan: Plan, job: Job, batch: int) -> Job:
    """A forecast, beside the optimiser's state, the truth, and all the frames of an ensemble."""
    frames = 0
    if held_out := plan.validation:
        frames = held_out.steps * (1 + held_out.members * bool(plan.architecture.noise))
    numbers = 3 * (job.weights - job.frozen) + batch * frames * job.outputs * job.nodes
    return replace(job, batch=batch, extra=job.extra + 4 * numbers)
