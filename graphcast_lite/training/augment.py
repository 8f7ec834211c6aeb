"""More samples from few: the same weather on a turned or mirrored planet, or with noise."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import Task
from graphcast_lite.model.step import StaticInputs
from graphcast_lite.training.config import Augment
from graphcast_lite.weather.grid import TOLERANCE, Grid
from graphcast_lite.weather.variables import VARIABLES

# These change sign when north and south change places.
ODD = ("v_component_of_wind", "10m_v_component_of_wind", "vorticity")

Window = Float[Array, "times outputs lat lon"]


def augment(
    settings: Augment, task: Task, seed: Array, world: StaticInputs, window: Window
) -> tuple[StaticInputs, Window]:
    """The land and the sun move with the weather, so the result obeys the same physics."""
    turn, side, noise = jax.random.split(jax.random.key(seed), 3)
    if settings.rotate:
        columns = jax.random.randint(turn, (), 0, window.shape[-1])
        moving = window, world.static, world.longitude
        window, static, longitude = (jnp.roll(x, columns, axis=-1) for x in moving)
        world = world._replace(static=static, longitude=longitude)
    if settings.mirror:
        flip = jax.random.bernoulli(side)
        signs = np.array([-1 if out.name in ODD else 1 for out in task.outputs])[:, None, None]
        window = jnp.where(flip, signs * jnp.flip(window, -2), window)
        world = world._replace(
            static=jnp.where(flip, jnp.flip(world.static, -2), world.static),
            latitude=jnp.where(flip, jnp.flip(world.latitude), world.latitude),
        )
    if settings.noise:
        errors = jax.random.normal(noise, window[: task.frames].shape) * world.scales.output_stddev
        window = window.at[: task.frames].add(settings.noise * errors)
    return world, window


def check_augment(settings: Augment, task: Task, grid: Grid) -> None:
    if settings.rotate and np.ptp(np.diff(grid.longitude)) > 2 * TOLERANCE:
        raise GraphCastError("augment.rotate needs evenly spaced longitudes.")
    if settings.mirror and np.abs(grid.latitude + grid.latitude[::-1]).max() > TOLERANCE:
        raise GraphCastError("augment.mirror needs the same latitudes in both hemispheres.")
    if settings.mirror and (unknown := set(task.target_variables) - set(VARIABLES)):
        raise GraphCastError(
            f"augment.mirror cannot tell whether a mirror changes the sign of "
            f"{', '.join(sorted(unknown))}. Turn it off."
        )
