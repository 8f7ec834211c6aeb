"""Scoring the model on held-out weather, beside persistence: the forecast that nothing changes."""

from functools import partial, reduce
from typing import NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from graphcast_lite.model.step import StaticInputs, Stepper
from graphcast_lite.runtime.compiling import jit
from graphcast_lite.training.loader import Batch, Loader, Samples
from graphcast_lite.training.loss import forecast_loss, squared_error
from graphcast_lite.training.sharding import Devices
from graphcast_lite.training.update import accumulate, over_devices, sum_over
from graphcast_lite.weather import area_weights


class Scores(NamedTuple):
    """The model's first, then persistence's."""

    loss: Float[np.ndarray, "2 steps"]
    rmse: Float[np.ndarray, "2 steps outputs"]  # in physical units; NaN for a channel of holes


def spread_out(windows: np.ndarray, most: int) -> Batch:
    """At most `most` windows, from all parts of the period and all times of day."""
    parts = np.array_split(windows, min(most, len(windows)))
    chosen = np.array([part[number % len(part)] for number, part in enumerate(parts)])
    return Batch(chosen, np.zeros(len(chosen), np.uint32))


def validate(
    loader: Loader,
    batch: Batch,
    stepper: Stepper,
    params: hk.Params,
    world: StaticInputs,
    weights: Array,
) -> Scores:
    area = area_weights(loader.archive.grid.latitude).astype(np.float32)
    rounds = loader.load([batch], batch.frames.shape[1])
    parts = (
        jax.block_until_ready(_errors(loader.devices, stepper, params, world, area / len(area), s))
        for s in rounds
    )
    total = np.array(reduce(accumulate, parts), np.float64)
    errors, covered = total[:2], np.where(total[2] > 0, total[2], np.nan)
    rmse = np.sqrt(errors / covered) * np.asarray(world.scales.output_stddev).ravel()
    return Scores(errors @ np.asarray(weights).sum(axis=1), rmse)


@partial(jit, static_argnums=(0, 1))
def _errors(
    devices: Devices,
    stepper: Stepper,
    params: hk.Params,
    world: StaticInputs,
    area: Array,
    samples: Samples,
) -> Float[Array, "3 steps outputs"]:
    """The model's and persistence's squared errors, and the share of the globe that has no hole."""
    frames = stepper.task.frames

    def on_device(params: hk.Params, world: StaticInputs, area: Array, samples: Samples) -> Array:
        def of_sample(sample: Samples) -> Array:
            start, truth = sample.window[frames - 1], sample.window[frames:]
            model = forecast_loss(stepper, params, world, sample.window, sample.clock, area)
            covered = (jnp.isfinite(truth).mean(axis=-1) * area).sum(axis=-1)
            return jnp.stack([model, squared_error(world, area, start, truth), covered])

        return sum_over(samples, of_sample)

    return over_devices(devices, on_device, (params, world, area), samples).sum(axis=0)
