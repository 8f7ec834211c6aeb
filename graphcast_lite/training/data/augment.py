"""Data augmentation: rotating or mirroring the globe, and adding noise to the input."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import Forcings, StaticInputs, Task
from graphcast_lite.training.config.settings import Augment
from graphcast_lite.weather.grid import TOLERANCE, Grid
from graphcast_lite.weather.variables import VARIABLES

# These change sign when north and south change places.
ODD = ("v_component_of_wind", "10m_v_component_of_wind", "vorticity")

Window = Float[Array, "times outputs lat lon"]


def augment(
    settings: Augment,
    task: Task,
    key: PRNGKeyArray,
    static_inputs: StaticInputs,
    window: Window,
    forcings: Forcings,
) -> tuple[StaticInputs, Window, Forcings]:
    """A random variant of a sample. Static fields and forcings move with the weather."""
    turn, side, noise = jax.random.split(key, 3)
    static, latitude, longitude = (
        static_inputs.static,
        static_inputs.latitude,
        static_inputs.longitude,
    )
    fields = window, static, forcings.given
    if settings.rotate:
        columns = jax.random.randint(turn, (), 0, window.shape[-1])
        fields, longitude = jax.tree.map(lambda x: jnp.roll(x, columns, -1), (fields, longitude))
    if settings.mirror:
        flip = jax.random.bernoulli(side)
        fields = jax.tree.map(lambda x: jnp.where(flip, jnp.flip(x, -2), x), fields)
        latitude = jnp.where(flip, jnp.flip(latitude), latitude)
    window, static, given = fields
    if settings.mirror:
        odd = np.array([out.name in ODD for out in task.outputs])[:, None, None]
        window = jnp.where(flip & odd, -window, window)
        given = {name: jnp.where(flip & (name in ODD), -1, 1) * x for name, x in given.items()}
    if settings.noise:
        errors = jax.random.normal(noise, window[: task.frames].shape)
        errors *= static_inputs.scales.output_stddev
        window = window.at[: task.frames].add(settings.noise * errors)
    moved = static_inputs._replace(static=static, latitude=latitude, longitude=longitude)
    return moved, window, forcings._replace(given=given)


def check_augment(settings: Augment, task: Task, grid: Grid) -> None:
    """Refuse an augmentation that the grid or the variables do not allow."""
    if settings.rotate and np.ptp(np.diff(grid.longitude)) > 2 * TOLERANCE:
        raise GraphCastError("augment.rotate needs evenly spaced longitudes.")
    if settings.mirror and np.abs(grid.latitude + grid.latitude[::-1]).max() > TOLERANCE:
        raise GraphCastError("augment.mirror needs the same latitudes in both hemispheres.")
    if settings.mirror and (
        unknown := {*task.target_variables, *task.given_forcings} - {*VARIABLES}
    ):
        raise GraphCastError(
            f"augment.mirror cannot tell whether a mirror changes the sign of "
            f"{', '.join(sorted(unknown))}. Turn it off."
        )
