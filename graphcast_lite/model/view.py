"""The part of each frame that the user needs, cut out on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from graphcast_lite.model.step import Frame
from graphcast_lite.model.task import Task
from graphcast_lite.weather import is_non_negative
from graphcast_lite.weather.selection import Indices


class View(NamedTuple):
    """The arrays that tell the device what to cut. An index of None takes the whole axis."""

    channels: Int[np.ndarray, " shown"] | None
    rows: Int[np.ndarray, " lat"] | None
    columns: Int[np.ndarray, " lon"] | None
    points: Int[np.ndarray, " points"] | None  # into the flattened grid, in place of those two
    floor: Float[np.ndarray, " shown"]  # 0 where negative values are clipped, else -inf


class Shown(NamedTuple):
    """A view, the shape of its result, and where each variable lies in that."""

    view: View
    shape: tuple[int, ...]
    places: dict[str, slice | int]

    def split(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """The result of `show` as variables, without copying."""
        return {name: values[place] for name, place in self.places.items()}


def make_view(
    task: Task, grid: tuple[int, int], cut: Indices, points: np.ndarray | None, clip: bool
) -> Shown:
    """The view of the variables and levels in `cut`: in its box, or else at `points`."""
    channels: list[int] = []
    places: dict[str, slice | int] = {}
    for name in cut.variables:
        first = task.slices[name].start
        if name in task.upper_air_variables:
            places[name] = slice(len(channels), len(channels) + len(cut.level_index))
            channels += list(first + cut.level_index)
        else:
            places[name] = len(channels)
            channels.append(first)
    floor = [0 if clip and is_non_negative(task.outputs[c].name) else -np.inf for c in channels]
    view = View(
        _unless_whole(np.array(channels), len(task.outputs)),
        _unless_whole(cut.latitude_index, grid[0]),
        _unless_whole(cut.longitude_index, grid[1]),
        points,
        np.array(floor, np.float32),
    )
    place = (len(cut.latitude), len(cut.longitude)) if points is None else points.shape
    return Shown(view, (len(channels), *place), places)


def _unless_whole(index: np.ndarray, size: int) -> np.ndarray | None:
    return None if np.array_equal(index, np.arange(size)) else index.astype(np.int32)


@jax.jit
def show(frame: Frame, view: View) -> Float[Array, "shown ..."]:
    """Cut a frame to `[shown, lat, lon]` or `[shown, points]`, and clip it."""
    if view.points is not None:
        frame = frame.reshape(len(frame), -1).take(view.points, 1, mode="clip")
    for axis, index in enumerate((view.channels, view.rows, view.columns)):
        frame = frame if index is None else frame.take(index, axis, mode="clip")
    floor = jnp.expand_dims(view.floor, range(1, frame.ndim))
    return jnp.where(frame < floor, floor, frame)
