"""Timing a model's step, forecast and gradient, after compilation."""

from collections import deque
from collections.abc import Callable
from functools import partial
from math import prod
from statistics import median
from time import perf_counter

import jax
import numpy as np
import xarray as xr

from graphcast_lite.model import Model
from graphcast_lite.runtime.compiling import jit
from graphcast_lite.runtime.memory import Job, choose_schedule
from graphcast_lite.training import forecast_loss, loss_weights
from graphcast_lite.weather.grid import Grid

Memory = str | int | None


def seconds(run: Callable[[], object]) -> float:
    """The time of one call, until the arrays that it returns are ready."""
    began = perf_counter()
    jax.block_until_ready(run())
    return perf_counter() - began


def warm_seconds(run: Callable[[], object], repeats: int, budget: float = np.inf) -> float:
    """The median of `repeats` calls after a first one, or of fewer that take `budget` seconds."""
    seconds(run)
    times = [seconds(run)]
    while len(times) < repeats and sum(times) + times[-1] < budget:
        times.append(seconds(run))
    return median(times)


def step_seconds(model: Model, weather: xr.Dataset, repeats: int, memory: Memory = None) -> float:
    """The median of `repeats` steps of a rollout that hands over next to nothing."""
    lead = model.task.step * (repeats + 2)
    rollout = model.rollout(weather, lead, memory=memory, variables="t2m", region="0,30,0,30")
    # A step is queued before the one before it is handed over, so the last interval may be short.
    return float(np.median(np.diff([perf_counter() for _ in rollout])[:-1]))


def rollout_seconds(model: Model, weather: xr.Dataset, steps: int, memory: Memory = None) -> float:
    """One forecast, in which every field of each step comes to main memory and is dropped."""
    lead = steps * model.task.step
    return seconds(lambda: deque(model.rollout(weather, lead, memory=memory), maxlen=0))


def gradient_seconds(
    model: Model, weather: xr.Dataset, repeats: int, memory: Memory = None, budget: float = np.inf
) -> float:
    """The one-step loss and its gradient, on weather of three frames. See `warm_seconds`."""
    schedule = choose_schedule(job_of(model, steps=1), jax.local_devices()[0], memory)
    loss = partial(forecast_loss, model.stepper(schedule))
    weights = loss_weights(model.task, Grid.of(model.static))
    fixed = model.params, model.static_inputs(schedule)
    arguments = jax.device_put((*fixed, *model.to_arrays(weather), weights))
    gradient = jit(jax.value_and_grad(lambda *arguments: loss(*arguments).sum()))
    return warm_seconds(lambda: gradient(*arguments), repeats, budget)


def job_of(model: Model, steps: int = 0) -> Job:
    """A forecast on the model's own grid or, with `steps`, a gradient through that many."""
    return model.stepper().job(prod(model.static.sizes.values()), steps)
