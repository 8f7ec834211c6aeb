"""GraphCast's loss: the weighted mean squared error of a forecast, over all of its steps."""

from collections.abc import Mapping

import haiku as hk
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from graphcast_lite.model.step import Frame, StaticInputs, Stepper
from graphcast_lite.model.task import Task
from graphcast_lite.weather import area_weights

# The paper's weights; every other variable counts 1.
VARIABLE_WEIGHTS = {
    "10m_u_component_of_wind": 0.1,
    "10m_v_component_of_wind": 0.1,
    "mean_sea_level_pressure": 0.1,
    "total_precipitation_6hr": 0.1,
}


def loss_weights(
    task: Task, latitude: np.ndarray, variables: Mapping[str, float] = VARIABLE_WEIGHTS
) -> Float[np.ndarray, "outputs lat"]:
    """By variable, by pressure and by area. Those of one variable add up to its weight."""
    channels = [
        variables.get(name, 1.0) * (1.0 if level is None else level / sum(task.levels))
        for name, level, _ in task.outputs
    ]
    return np.outer(channels, area_weights(latitude) / len(latitude)).astype(np.float32)


def forecast_loss(
    stepper: Stepper,
    params: hk.Params,
    world: StaticInputs,
    window: Float[ArrayLike, "frames+steps outputs lat lon"],
    clock: Float[Array, "frames+steps 5"],
    weights: Float[ArrayLike, "outputs lat"],
) -> Float[Array, "steps outputs"]:
    """Each step's and channel's share of the loss, which is `.sum(axis=1).mean()` of this."""
    frames, window = stepper.task.frames, jnp.asarray(window)

    def error(frame: Frame, time: Array) -> Array:  # by index, since a slice would be a copy
        return squared_error(world, weights, frame, window[time])

    times = jnp.arange(frames, len(window))
    return stepper.unroll(params, world, list(window[:frames]), clock, error, times)


def squared_error(
    world: StaticInputs, weights: Float[ArrayLike, "outputs lat"], frame: Frame, truth: Frame
) -> Float[Array, " outputs"]:
    """In units of a typical change over one step. A hole in the truth counts as no error."""
    difference = jnp.where(jnp.isnan(truth), 0, frame - truth) / world.scales.output_stddev
    return (jnp.mean(difference**2, axis=-1) * weights).sum(axis=-1)
