"""Maps of sea-level pressure, one at a time, from forecasts, a rollout or analyses."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.cyclones.linking import LONGEST_STEP
from graphcast_lite.progress import progress
from graphcast_lite.weather import Assume, NotAForecast, open_forecast, open_weather
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.reading import Inputs
from graphcast_lite.weather.selection import extent
from graphcast_lite.weather.times import TimeLike, format_duration, parse_time

PRESSURE = "mean_sea_level_pressure"


class Frame(NamedTuple):
    """One map in Pa. A series of analyses has no `start`, and a single forecast no `member`."""

    start: np.datetime64 | None
    member: int | None
    valid_time: np.datetime64
    pressure: np.ndarray
    grid: Grid
    credit: dict[str, str]  # the data's `source` and `license`


def pressure_frames(
    data: Inputs | Iterator[xr.Dataset],
    start: TimeLike | None,
    end: TimeLike | None,
    assume: Assume,
) -> Iterator[Frame]:
    """The frames whose `time` (a forecast's start, an analysis's own) is from `start` to `end`."""
    span = slice(*(None if time is None else parse_time(time) for time in (start, end)))
    if isinstance(data, Iterator):
        for piece in cast(Iterator[xr.Dataset], data):
            yield from _frames(_pressure(piece).sel(time=span))
        return
    try:
        opened = open_forecast(data, assume)
    except NotAForecast:
        opened = open_weather(data, assume)
    field = _pressure(opened).sel(time=span)
    if not field.size:
        raise GraphCastError("The data has no time from --start to --end. Choose other times.")
    steps = np.diff(field[LEAD if LEAD in field.dims else "time"].values)
    if len(steps) and steps.min() > LONGEST_STEP:
        raise GraphCastError(
            f"The data's times are {format_duration(steps.min())} apart. Tracks need a map at "
            f"least every {format_duration(LONGEST_STEP)}."
        )
    count = np.prod(field.shape[:-2])
    yield from progress(_frames(field), total=count, desc="Tracking", unit="map")


def _pressure(data: xr.Dataset) -> xr.DataArray:
    if PRESSURE not in data or not {"time", "latitude", "longitude"} <= set(data[PRESSURE].dims):
        raise GraphCastError(
            f"Tracks need maps of {PRESSURE} along time, and the data has none. It has "
            f"{', '.join(map(str, data))}."
        )
    data, grid = data[[PRESSURE]], Grid.of(data)
    if min(grid.shape) < 3:
        raise GraphCastError("Tracks need at least 3 by 3 grid points. Use a larger region.")
    whole = data if grid.sides == (0, 360) else extent(data).apply(data)  # across Greenwich
    credit = {key: data.attrs[key] for key in ("source", "license") if key in data.attrs}
    return whole[PRESSURE].drop_attrs().assign_attrs(credit)


def _frames(field: xr.DataArray) -> Iterator[Frame]:
    grid, times = Grid.of(field), field.time.values
    members = field.number.values.tolist() if "number" in field.dims else [None]
    leads = field[LEAD].values if LEAD in field.dims else [None]
    for time, member, lead in np.ndindex(len(times), len(members), len(leads)):
        place = {"time": time, "number": member, LEAD: lead}
        pressure = field.variable.isel(place, missing_dims="ignore").values
        start = None if leads[lead] is None else times[time]
        valid = times[time] if start is None else start + leads[lead]
        yield Frame(start, members[member], valid, pressure, grid, field.attrs)
