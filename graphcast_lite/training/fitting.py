"""Fitting the work to a device: how many samples at a time, and what to recompute."""

from math import prod
from typing import NamedTuple

import jax

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.step import Stepper
from graphcast_lite.network import Schedule
from graphcast_lite.runtime.memory import choose_schedule
from graphcast_lite.training.config import Config
from graphcast_lite.training.stages import all_lengths
from graphcast_lite.weather.grid import Grid

# Samples go through the network together until their grids hold about this many latent numbers.
BUSY = {"cpu": 2**19, "accelerator": 2**25}


class Fit(NamedTuple):
    microbatch: int
    schedules: dict[int, Schedule]  # by rollout length; 0 is for forecasts without a gradient


def fit(stepper: Stepper, config: Config, grid: Grid, memory: str | int | None) -> Fit:
    device, nodes = jax.local_devices()[0], prod(grid.shape)
    each = -(-(config.batch_size or 1) // jax.device_count())
    busy = BUSY.get(device.platform, BUSY["accelerator"])
    most = config.microbatch or max(1, busy // (nodes * stepper.architecture.latent_size))
    together = max(size for size in range(1, min(most, each) + 1) if each % size == 0)

    def schedules(together: int) -> Fit:
        jobs = [
            stepper.job(nodes, steps, together) for steps in (0, *all_lengths(config.stages or ()))
        ]
        return Fit(together, {j.steps: choose_schedule(j, device, memory) for j in jobs})

    try:
        return schedules(together)
    except GraphCastError:
        return schedules(1)
