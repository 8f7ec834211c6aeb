"""Forcings that the user supplies: gridded data, a series with no grid, or a function.

A model stores only the name, units and statistics of such a forcing. Its values are supplied again
for every forecast, so a model file holds no code.
"""

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.channels import GRID
from graphcast_lite.model.forcings import Forcings, read_clock
from graphcast_lite.model.model_file import Card
from graphcast_lite.model.task import Task
from graphcast_lite.weather import (
    Assume,
    canonical_name,
    open_catalogue,
    open_weather,
    regrid,
)
from graphcast_lite.weather.checks import list_times
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.lazy import in_units
from graphcast_lite.weather.reading import Input, Inputs, as_list

# Of datetime64 times [times, 1, 1], and latitudes [lat, 1] and longitudes [lon] in degrees.
ForcingFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], ArrayLike]
Source = ForcingFunction | xr.DataArray
ByName = Mapping[str, Source | pd.Series]
ForcingInputs = Inputs | ByName | Iterable[Input | ByName]


class IncompleteForcings(GraphCastError):
    """A forcing is absent, or lacks some times or values."""


@dataclass(frozen=True, eq=False)
class ForcingSource:
    """Reads a task's forcings at any times. `open_forcings` makes it."""

    sources: dict[str, Source]
    grid: Grid
    nan_mask: xr.Dataset
    origin: str  # where each forcing comes from, in words
    inputs: list[Input]  # the files and arrays that `forcing` named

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
        _refuse(problems and [*problems, remedy])

    def read(self, times: np.ndarray) -> Forcings:
        """The forcings at `times`, in NumPy arrays."""
        given = {name: self.values(name, times) for name in self.sources}
        for name, values in given.items():
            faulty = np.isinf(values) if name in self.nan_mask else ~np.isfinite(values)
            faulty = faulty.any((1, 2)) | np.isnan(values).all((1, 2))
            if faulty.any():
                _refuse([f"{name} is NaN or infinite at {list_times(times[faulty])}."])
        return Forcings(read_clock(times), given)

    def checksum(self, times: np.ndarray) -> int:
        """Of the values at `times`. It tells one function from another, which no file can."""
        return zlib.crc32(b"".join(self.values(name, times).tobytes() for name in self.sources))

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
    assume: Assume = None,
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
        assume: Facts that the files leave open.
    """
    if forcing is not None and not task.given_forcings:
        raise GraphCastError("This model computes all its forcings. Leave --forcing out.")
    items: list[Any] = (
        [] if forcing is None else [forcing] if _by_name(forcing) else as_list(forcing)
    )
    files = [item for item in items if not _by_name(item)]
    found: dict[str, Source] = {}
    for key, source in chain.from_iterable(item.items() for item in items if _by_name(item)):
        name = key if key in task.given_forcings else canonical_name(key)
        if name not in task.given_forcings:
            known = ", ".join(task.given_forcings)
            raise GraphCastError(f"The model has no forcing {key}. It is given {known}.")
        found[name] = _from_python(name, source, assume)
    origins = {name: "a function" if callable(found[name]) else "an array" for name in found}
    arrays = [source for source in found.values() if isinstance(source, xr.DataArray)]
    for inputs in (files, as_list(weather)):
        if inputs and (wanted := set(task.given_forcings) - found.keys()):
            catalogue = open_catalogue(inputs, assume)
            for data in (catalogue.weather(), catalogue.series()):
                found |= {name: data[name] for name in wanted if name in data}
                origins |= {name: data.attrs["source"] for name in wanted if name in data}
            if inputs is files and wanted.isdisjoint(found):  # or the weather's would stand in
                raise GraphCastError(
                    f"The data in --forcing have no {' or '.join(sorted(wanted))}. Give the "
                    "variable that name, or leave --forcing out."
                )
    absent = [name for name in task.given_forcings if name not in found]
    _refuse([f"There is no {name}. Give it with --forcing." for name in absent])

    for name, source in found.items():
        if isinstance(source, xr.DataArray):
            units = (card or Card()).attributes(name).get("units", "")
            found[name] = _on_grid(name, in_units(source.rename(name), units), grid)
    origin = ", ".join(f"{name} from {origins[name]}" for name in task.given_forcings)
    mask = xr.Dataset() if nan_mask is None else nan_mask
    return ForcingSource(dict(sorted(found.items())), grid, mask, origin, files + arrays)


def _refuse(problems: list[str]) -> None:
    if problems:
        raise IncompleteForcings("\n  - ".join(["The model's forcings are incomplete:", *problems]))


def _by_name(item: object) -> bool:
    return isinstance(item, Mapping) and not isinstance(item, xr.Dataset)


def _from_python(name: str, source: Source | pd.Series, assume: Assume) -> Source:
    if isinstance(source, pd.Series):
        times = pd.to_datetime(source.index, utc=True).tz_localize(None)
        source = xr.DataArray(source.to_numpy(float), {"time": times.to_numpy()}, "time")
    if isinstance(source, xr.DataArray) and set(source.dims) - {"time"}:
        return next(iter(open_weather(source.rename(name), assume=assume).values()))
    if not (isinstance(source, xr.DataArray) or callable(source)):
        raise GraphCastError(
            f"The forcing {name} is a {type(source).__name__}. Give a DataArray, a pandas Series "
            "or a function of time, latitude and longitude."
        )
    return source


def _on_grid(name: str, data: xr.DataArray, grid: Grid) -> xr.DataArray:
    if extra := set(map(str, data.dims)) - {"time", *GRID}:
        raise GraphCastError(f"The forcing {name} varies along {extra.pop()}. Select one of those.")
    if "time" in data.dims and not data.indexes["time"].is_unique:
        raise GraphCastError(f"The forcing {name} has a time twice. Keep one value for each.")
    return regrid(data, *grid, allow_coarse=True) if "latitude" in data.dims else data


def _has(source: Source, times: np.ndarray) -> np.ndarray:
    if isinstance(source, xr.DataArray) and "time" in source.dims:
        return np.isin(times, source["time"].values)
    return np.ones(np.shape(times), bool)
