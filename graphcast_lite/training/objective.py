"""What training minimises: a loss of every step of a rollout, weighted by variable and level."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import Forcings, StaticInputs, Stepper, Task
from graphcast_lite.model.channels import Scales
from graphcast_lite.training.harmonics import legendre_table
from graphcast_lite.training.losses import Loss, Members, Sphere, Truth, mse
from graphcast_lite.weather.grid import Grid, area_weights

# The paper's weights; every other variable counts 1.
VARIABLE_WEIGHTS = {
    "10m_u_component_of_wind": 0.1,
    "10m_v_component_of_wind": 0.1,
    "mean_sea_level_pressure": 0.1,
    "total_precipitation_6hr": 0.1,
}

Window = Float[ArrayLike, "frames+steps outputs lat lon"]


class LossWeights(NamedTuple):
    """How much each channel and each grid point counts."""

    channels: Float[ArrayLike, " outputs"]
    sphere: Sphere


def loss_weights(
    task: Task,
    grid: Grid,
    variables: Mapping[str, float] = VARIABLE_WEIGHTS,
    harmonics: bool = False,
) -> LossWeights:
    """The weights by variable, by pressure and by area.

    Args:
        task: Gives the channels.
        grid: The model's.
        variables: Each variable's weight, which its levels share in proportion to pressure.
        harmonics: Whether to make the table that `Sphere.harmonics` needs.
    """
    channels = [
        variables.get(name, 1.0) * (1.0 if level is None else level / sum(task.levels))
        for name, level, _ in task.outputs
    ]
    area = (area_weights(grid.latitude) / len(grid.latitude)).astype(np.float32)
    sphere = Sphere(area, legendre_table(grid) if harmonics else None)
    return LossWeights(np.array(channels, np.float32), sphere)


def forecast_loss(
    stepper: Stepper,
    params: hk.Params,
    static_inputs: StaticInputs,
    window: Window,
    forcings: Forcings,
    weights: LossWeights,
    loss: Loss = mse,
    keys: PRNGKeyArray | None = None,
) -> Float[Array, "steps outputs"]:
    """Forecast from the first frames of `window`, and compare with the rest.

    Args:
        stepper, params, static_inputs, forcings: As for `Stepper.rollout`.
        window: The frames to start from, and then the truth of each step.
        weights: From `loss_weights`.
        loss: One of `LOSSES`, or a function like them.
        keys: One random key for each member of an ensemble. Without them the noise is zero.

    Returns:
        Each step's and channel's share of the loss, which is `.sum(axis=1).mean()` of this.
    """

    def score(forecast: Members, truth: Truth) -> Array:
        pair = normalise(static_inputs.scales, forecast, truth)
        return loss(*pair, weights.sphere) * weights.channels

    return score_steps(stepper, params, static_inputs, window, forcings, score, keys)


def score_steps(
    stepper: Stepper,
    params: hk.Params,
    static_inputs: StaticInputs,
    window: Window,
    forcings: Forcings,
    score: Callable[[Members, Truth], PyTree],
    keys: PRNGKeyArray | None,
) -> PyTree:
    """`score(members, truth)` of each step, stacked. Each member rolls out on its own."""
    frames, window, schedule = stepper.task.frames, jnp.asarray(window), stepper.schedule
    rollout = partial(stepper.rollout, params, static_inputs, list(window[:frames]), forcings)
    if keys is None:  # the truth is taken by index, since a slice would be a copy
        return rollout(observe=lambda frame, step: score(frame[None], window[frames + step]))

    steps = len(window) - frames
    if schedule.gradient and not schedule.recompute_steps:
        members = jax.vmap(rollout)(keys)
    else:  # one member's activations at a time; a longer rollout recomputes its steps itself
        recompute = schedule.gradient and steps == 1
        members = jax.lax.map(jax.checkpoint(rollout) if recompute else rollout, keys)
    by_step = members.swapaxes(0, 1), frames + jnp.arange(steps)
    return jax.lax.map(lambda each: score(each[0], window[each[1]]), by_step)


def normalise(scales: Scales, forecast: Members, truth: Truth) -> tuple[Members, Truth]:
    """From physical units to those that a loss takes."""

    def scaled(values: Array) -> Array:
        return jnp.where(jnp.isnan(truth), 0, values - scales.output_mean) / scales.output_stddev

    return scaled(forecast), scaled(truth)


def probe(loss: Loss, weights: LossWeights, grid: Grid, members: int) -> float:
    """A Python loss's value on fixed fields, which tells it from another of the same name.

    Raises:
        GraphCastError: If it does not give one finite number for each channel.
    """
    shape = (members + 1, np.size(weights.channels), *grid.shape)

    @jax.jit
    def on_fixed_fields(sphere: Sphere) -> Array:
        fields = 2 * jax.random.normal(jax.random.key(0, impl="threefry2x32"), shape)
        return loss(fields[1:], fields[0], sphere)

    values = np.asarray(on_fixed_fields(weights.sphere))
    if values.shape != shape[1:2] or not np.isfinite(values).all():
        raise GraphCastError(
            f"A loss must give a finite number for each channel, of shape {shape[1:2]}, as "
            f"sphere.mean(errors) does. This one gave {values}, of shape {values.shape}."
        )
    return float(values.mean())
