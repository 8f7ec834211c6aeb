"""Between named variables and numbered channels."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Float

from graphcast_lite.model.task import Channel, Task
from graphcast_lite.weather.grid import Grid

STATISTICS = ("mean", "stddev", "diffs_stddev")  # the labels of the `statistic` dimension
GRID = ("latitude", "longitude")
LARGE_FRAMES = 2**28  # bytes


class Scales(NamedTuple):
    """What normalises the network's inputs, and turns its outputs back into weather."""

    input_mean: Float[np.ndarray, "inputs 1 1"]
    input_stddev: Float[np.ndarray, "inputs 1 1"]
    output_mean: Float[np.ndarray, "outputs 1 1"]
    output_stddev: Float[np.ndarray, "outputs 1 1"]  # of the change, for a target that is an input


def scales(task: Task, statistics: xr.Dataset) -> Scales:
    """The statistics of each input and output channel of `task`."""
    mean, stddev, _ = _per_channel(task, statistics, task.inputs)
    output_mean, of_value, of_change = _per_channel(task, statistics, task.outputs)
    output_stddev = np.asarray(np.where(is_increment(task), of_change, of_value))
    return Scales(mean, stddev, output_mean, output_stddev)


def is_increment(task: Task) -> np.ndarray:
    """For each output, whether the network predicts its change rather than its value."""
    return np.array([out.name in task.input_variables for out in task.outputs])[:, None, None]


def _per_channel(task: Task, statistics: xr.Dataset, channels: Sequence[Channel]) -> np.ndarray:
    table = {name: statistics.variables[name].values.reshape(3, -1) for name in task.variables}
    columns = [table[name][:, task.levels_of(name).index(level)] for name, level, _ in channels]
    return np.stack(columns, axis=1, dtype=np.float32)[..., None, None]


def pack(
    task: Task, weather: xr.Dataset, nan_mask: xr.Dataset
) -> Float[np.ndarray, "times outputs lat lon"]:
    """The frames of weather that is on the task's levels and the model's grid.

    A target that the weather lacks, as a start lacks one that is no input, is left at zero.
    The points in `nan_mask` become NaN.
    """
    grid = [weather.sizes[axis] for axis in GRID]
    frames = np.zeros((weather.sizes["time"], len(task.outputs), *grid), np.float32)

    def fill(name: str, channels: slice) -> None:
        if name in weather:
            field = weather.variables[name].transpose("time", ..., *GRID)
            frames[:, channels] = field.values.reshape(len(frames), -1, *grid)
        if name in nan_mask:
            np.copyto(frames[:, channels], np.nan, where=nan_mask.variables[name].values)

    with ThreadPoolExecutor(4) as threads:  # one thread fills fresh memory slowly
        each = threads.map if frames.nbytes > LARGE_FRAMES else map
        list(each(fill, *zip(*task.slices.items(), strict=True)))
    return frames


def unpack(
    task: Task, frames: Float[np.ndarray, "times outputs lat lon"], times: np.ndarray, grid: Grid
) -> xr.Dataset:
    """The reverse of `pack`: the frames as named variables, without copying."""
    fields = {
        name: (("time", "level", *GRID), frames[:, channels])
        if name in task.upper_air_variables
        else (("time", *GRID), frames[:, channels.start])
        for name, channels in task.slices.items()
    }
    levels = {"level": list(task.levels)} if task.upper_air_variables else {}
    return xr.Dataset(fields, {"time": times, **levels, **grid._asdict()})


def pack_static(task: Task, fields: xr.Dataset) -> Float[np.ndarray, "static lat lon"]:
    """The task's static variables in `fields`, stacked."""
    static = [fields.variables[name].transpose(*GRID).values for name in task.static_variables]
    return np.array(static, np.float32).reshape(-1, *(fields.sizes[axis] for axis in GRID))
