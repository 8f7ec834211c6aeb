"""Forcings that the user supplies: gridded data, a series with no grid, or a function.

A model stores only the name, units and statistics of such a forcing. Its values are supplied again
for every forecast, so a model file holds no code.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.channels import GRID
from graphcast_lite.model.forcings import Forcings, read_clock
from graphcast_lite.model.model_file import Card
from graphcast_lite.model.task import Task
from graphcast_lite.weather import open_weather, regrid
from graphcast_lite.weather.checks import list_times, refuse
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.reading import Input, Inputs, as_list

# Of datetime64 times [times, 1, 1], and latitudes [lat, 1] and longitudes [lon] in degrees.
ForcingFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], ArrayLike]
ByName = Mapping[str, ForcingFunction | xr.DataArray | pd.Series]
ForcingInputs = Inputs | ByName | Iterable[Input | ByName]

HEADLINE = "The model's forcings are incomplete"


@dataclass(frozen=True, eq=False)
class ForcingSource:
    """Reads a task's forcings at any times. `open_forcings` makes it."""

    sources: dict[str, ForcingFunction | xr.DataArray]
    grid: Grid
    nan_mask: xr.Dataset

    def covers(self, times: np.ndarray) -> np.ndarray:
        """For each time, whether every forcing has it. Reads no values."""
        covered = np.ones(np.shape(times), bool)
        for source in self.sources.values():
            covered &= _has(source, times)
        return covered

    def check(self, times: np.ndarray) -> None:
        """Refuse, in one error, all the forcings that lack some of `times`. Reads no values."""
        problems = [
            f"{name} is missing at {list_times(absent)}."
            for name, source in self.sources.items()
            if len(absent := times[~_has(source, times)])
        ]
        remedy = "Give --forcing data for every time step from the first frame to the last lead."
        refuse(HEADLINE, problems and [*problems, remedy])

    def read(self, times: np.ndarray) -> Forcings:
        """The forcings at `times`, in NumPy arrays."""
        given = {name: self.values(name, times) for name in self.sources}
        for name, values in given.items():
            faulty = np.isinf(values) if name in self.nan_mask else ~np.isfinite(values)
            faulty = faulty.any((1, 2)) | np.isnan(values).all((1, 2))
            if faulty.any():
                refuse(HEADLINE, [f"{name} is NaN or infinite at {list_times(times[faulty])}."])
        return Forcings(read_clock(times), given)

    def values(self, name: str, times: np.ndarray) -> np.ndarray:
        """One given forcing as float32 `[times, lat or 1, lon or 1]`, unchecked."""
        source, shape = self.sources[name], (len(times), *self.grid.shape)
        if isinstance(source, xr.DataArray):
            array = source.sel(time=times) if "time" in source.dims else source
            absent = [axis for axis in ("time", *GRID) if axis not in array.dims]
            values = array.expand_dims(absent).transpose("time", *GRID).values
        else:
            latitude, longitude = self.grid
            values = np.asarray(source(times[:, None, None], latitude[:, None], longitude))
            sizes = zip(values.shape[::-1], shape[::-1], strict=False)
            if values.ndim > 3 or any(size not in (1, full) for size, full in sizes):
                raise GraphCastError(
                    f"The function for {name} gave the shape {values.shape}, which does not "
                    f"broadcast to (times, latitudes, longitudes) = {shape}."
                )
        values = np.broadcast_to(values, np.broadcast_shapes(values.shape, (len(times), 1, 1)))
        if name in self.nan_mask:
            values = np.where(self.nan_mask[name].values, np.nan, values)
        return values.astype(np.float32)


def open_forcings(
    task: Task,
    grid: Grid,
    forcing: ForcingInputs | None,
    weather: Inputs,
    nan_mask: xr.Dataset | None = None,
    card: Card | None = None,
) -> ForcingSource:
    """Find each of the task's given forcings.

    Args:
        task: Names them.
        grid: The model's. Gridded data are interpolated to it.
        forcing: Anything that `open_weather` takes, a dict from names to functions, DataArrays or
            pandas Series, or a list of both kinds.
        weather: Is searched for those that `forcing` does not have.
        nan_mask: Where a forcing is always missing, as sea temperature is over land.
        card: Has the units to convert data to. A function must return those units.
    """
    if forcing is not None and not task.given_forcings:
        raise GraphCastError("This model computes all its forcings. Leave --forcing out.")
    named: dict[str, ForcingFunction | xr.DataArray | pd.Series] = {}
    files = []
    items = [] if forcing is None else [forcing] if _by_name(forcing) else as_list(forcing)
    for item in items:
        if _by_name(item):
            named |= item
        else:
            files.append(item)
    if unknown := sorted(named.keys() - set(task.given_forcings)):
        raise GraphCastError(
            f"The model has no forcing {unknown[0]}. It is given {', '.join(task.given_forcings)}."
        )
    for inputs in (files, as_list(weather)):
        if inputs and (wanted := set(task.given_forcings) - named.keys()):
            data = open_weather(inputs)
            named |= {name: data[name] for name in wanted if name in data}
    if absent := [name for name in task.given_forcings if name not in named]:
        refuse(HEADLINE, [f"There is no {name}. Give it with --forcing." for name in absent])
    sources = {name: _on_grid(name, named[name], grid) for name in task.given_forcings}
    return ForcingSource(sources, grid, xr.Dataset() if nan_mask is None else nan_mask)


def _by_name(item: object) -> bool:
    return isinstance(item, Mapping) and not isinstance(item, xr.Dataset)


def _on_grid(
    name: str, source: ForcingFunction | xr.DataArray | pd.Series, grid: Grid
) -> ForcingFunction | xr.DataArray:
    if isinstance(source, pd.Series):
        source = source.rename_axis("time").to_xarray()
    if not isinstance(source, xr.DataArray):
        return source
    if set(source.dims) <= {"time"}:
        return source
    field = open_weather(source.rename(name))[name]
    if extra := set(map(str, field.dims)) - {"time", *GRID}:
        raise GraphCastError(f"The forcing {name} varies along {extra.pop()}. Select one of those.")
    return regrid(field, *grid, allow_coarse=True)


def _has(source: ForcingFunction | xr.DataArray, times: np.ndarray) -> np.ndarray:
    if isinstance(source, xr.DataArray) and "time" in source.dims:
        return np.isin(times, source["time"].values)
    return np.ones(np.shape(times), bool)
