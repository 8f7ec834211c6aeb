"""Finding the fields to draw, in a forecast or in plain weather, and the words for them."""

from contextlib import suppress
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.plots.styles import style_of
from graphcast_lite.products.daily import DAY
from graphcast_lite.products.derived import derivable, resolve, with_derived
from graphcast_lite.products.directions import to_degrees, to_vectors
from graphcast_lite.products.ensemble import is_perturbed
from graphcast_lite.products.request import Names, Numbers
from graphcast_lite.weather import Assume, open_catalogue
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.grid import AXES
from graphcast_lite.weather.reading import SIMULATED, Input, Inputs, as_list
from graphcast_lite.weather.reading.cycles import CYCLES
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.times import (
    DurationLike,
    TimeLike,
    format_duration,
    format_time,
    parse_duration,
    parse_time,
)

FAMILIAR = (
    "mean_sea_level_pressure",
    "2m_temperature",
    "total_precipitation_6hr",
    "10m_wind_speed",
    "geopotential",
    "temperature",
)


def open_any(data: Inputs, assume: Assume = None) -> xr.Dataset:
    """A forecast if it is one, and otherwise weather. Several inputs are always weather."""
    items = as_list(data)
    if len(items) == 1 and (daily := _daily_values(items[0])) is not None:
        return daily
    catalogue = open_catalogue(items, assume, results=len(items) == 1)
    return catalogue.forecast() if len(items) == 1 and catalogue.has_leads else catalogue.weather()


def _daily_values(data: Input) -> xr.Dataset | None:
    """What `--daily` gave, which is neither weather nor a forecast by lead. None for all else."""
    if isinstance(data, str | Path) and Path(data).suffix == ".nc" and Path(data).is_file():
        with suppress(OSError), netCDF4.Dataset(data) as file:  # The reader explains any damage.
            data = xr.open_dataset(data) if {"timezone", "sampling"} <= {*file.ncattrs()} else data
    return (
        data
        if isinstance(data, xr.Dataset)
        and {DAY, *AXES} <= set(data.dims)
        and "sampling" in data.attrs
        else None
    )


def choose(
    data: xr.Dataset,
    variables: Names | None,
    levels: Numbers | None,
    region: Numbers | None = None,
    default: int = 1,
) -> list[xr.DataArray]:
    """Each variable, stored or derived, lazily and on one level, in the order given.

    Without `variables`, the `default` most familiar ones.
    """
    wanted = Selection.parse(variables, levels, region)
    names = [str(name) for name in data if set(AXES) <= set(data[name].dims)]
    heights, fields = list(wanted.levels or ()), []
    for word in wanted.variables or _familiar(data[names], bool(heights))[:default]:
        name = resolve(word, names)[0]
        box = Selection((name,), None, wanted.region).apply(with_derived(data[names], [name]))
        field = box[name]
        if "level" in field.dims:
            if heights:  # The levels go to the upper-air variables in turn; the last one stays.
                level = heights.pop(0) if len(heights) > 1 else heights[0]
                field = Selection(levels=(level,)).apply(box)[name].isel(level=0)
            else:
                field = field.sel(level=500 if "geopotential" in name else 850, method="nearest")
        if cycles := [cycle for cycle in CYCLES if cycle in field.dims]:
            raise GraphCastError(
                f"{name} is a climatology along {' and '.join(cycles)}. Draw one of its "
                f"fields from Python, as in weather_map(data.sel({cycles[0]}=...))."
            )
        simulated = SIMULATED in str(data.attrs.get("source"))
        fields.append(field.assign_attrs(simulated=simulated, perturbed=is_perturbed(data.attrs)))
    return fields


def _familiar(data: xr.Dataset, on_levels: bool) -> list[str]:
    """The variables that change with time, the best known first."""
    if "10m_wind_speed" in derivable(map(str, data)):
        data = with_derived(data, ["10m_wind_speed"])
    names = [str(name) for name in data if data[name].ndim > 2] or list(map(str, data))
    names = [name for name in names if not on_levels or "level" in data[name].dims] or names
    if not names:
        raise GraphCastError("There is no field on a grid to draw. Give data without --sites.")
    return sorted(names, key=lambda name: (*FAMILIAR, name).index(name))


def thinned(field: xr.DataArray, pixels: int = 2000) -> xr.DataArray:
    """With no more rows and columns than a picture has `pixels`."""
    return field.isel({axis: slice(None, None, -(-field.sizes[axis] // pixels)) for axis in AXES})


def loaded(field: xr.DataArray) -> xr.DataArray:
    """In memory. A field with no value at all is refused."""
    field = field.compute()
    if field.isnull().all():
        level = f" at {float(field.level):g} hPa" if "level" in field.coords else ""
        raise GraphCastError(
            f"{field.name}{level} has no values here: all are missing. "
            "Choose another level, time or place."
        )
    return field


def at_start(field: xr.DataArray, start: TimeLike | None) -> xr.DataArray:
    """One start of a forecast or one time of the weather; by default the last."""
    if "time" not in field.dims:
        return field
    times = field.time.values
    time = times.max() if start is None else parse_time(start)
    if time not in times:
        raise GraphCastError(
            f"There is nothing at {format_time(time)}. Choose one of the {len(times)} times from "
            f"{format_time(times.min())} to {format_time(times.max())}."
        )
    return field.sel(time=time)


def at_lead(field: xr.DataArray, lead: DurationLike | None) -> xr.DataArray:
    """One lead of a forecast; by default the last."""
    if LEAD not in field.dims:
        if lead is not None and "time" in field.coords:
            raise GraphCastError("This is not a forecast, so it has no --lead. Use --start.")
        return field
    leads = field[LEAD].values
    period = leads.max() if lead is None else parse_duration(lead)
    if period not in leads:
        raise GraphCastError(
            f"There is no lead of {format_duration(period)}. Choose one of the {len(leads)} from "
            f"{format_duration(leads.min())} to {format_duration(leads.max())}."
        )
    return field.sel({LEAD: period})


def over_time(
    field: xr.DataArray, start: TimeLike | None, lead: DurationLike | None
) -> xr.DataArray:
    """One forecast, or the weather from `start`, along the dimension `step`, for `lead` or all."""
    if LEAD in field.dims:
        field, dim = at_start(field, start), LEAD
        elapsed = field[LEAD].values
    elif "time" in field.dims:
        first = field.time.values[0] if start is None else at_start(field, start).time.values
        field, dim = field.sel(time=slice(first, None)), "time"
        elapsed = field.time.values - first
    else:
        raise GraphCastError(f"{field.name} does not change with time. Draw it as a map.")
    if lead is not None:
        field = field.isel({dim: slice(np.searchsorted(elapsed, parse_duration(lead), "right"))})
    if not field.sizes[dim]:
        raise GraphCastError(f"No step is within --lead {lead}. Give a longer one.")
    return field.swap_dims({dim: "step"})


def one_member(field: xr.DataArray, member: int | None) -> xr.DataArray:
    """One member of an ensemble; by default their mean."""
    labels = field.number.values if "number" in field.dims else []
    if member is not None:
        if member not in labels:
            known = ", ".join(map(str, labels)) or "none, as this is no ensemble"
            raise GraphCastError(f"There is no member {member}. The members are: {known}.")
        return field.sel(number=member).assign_attrs(ensemble=f"member {member}")
    if len(labels) < 2:
        return field.isel(number=0, missing_dims="ignore")
    first, total = field.isel(number=0, drop=True), np.zeros(())
    circular = style_of(field).circular
    for number in range(len(labels)):  # one at a time, so that memory does not grow with them
        values = field.isel(number=number).values
        total = total + (to_vectors(values) if circular else values)
    mean = first.copy(data=to_degrees(*total) if circular else total / len(labels))
    kind = "perturbed starts" if field.attrs.get("perturbed") else "members"
    return mean.assign_attrs(ensemble=f"mean of {len(labels)} {kind}")


def shown(field: xr.DataArray) -> xr.DataArray:
    """In memory, and in the units of its style."""
    return field.copy(data=style_of(field).shown(field.values.astype(float)))


def valid_times(field: xr.DataArray) -> np.ndarray:
    """The time that each value is for; the end of the day for a daily value."""
    if "date" in field.coords:
        return field.valid_time.values
    return field.time.values + field[LEAD].values if LEAD in field.coords else field.time.values


def clock(time: np.ndarray | np.datetime64) -> str:
    """Such as `2022-01-01 06:00 UTC`."""
    return pd.Timestamp(np.asarray(time)[()]).strftime("%Y-%m-%d %H:%M UTC")


def caption(field: xr.DataArray) -> str:
    """When a single field is valid, and where it comes from."""
    parts = []
    if "date" in field.coords:
        parts.append(f"{field.date.values.astype('M8[D]')} in {field.attrs['timezone']}")
        parts += [
            f"forecast from {clock(field.time.values)}",
            field.attrs["sampling"],
        ]
    elif "time" in field.coords:
        parts.append(f"Valid {clock(valid_times(field))}")
        if LEAD in field.coords:
            parts.append(
                f"{format_duration(field[LEAD].values.max())} from {clock(field.time.values)}"
            )
    return line_about(field, *parts, field.attrs.get("ensemble"))


def line_about(field: xr.DataArray, *parts: str | None) -> str:
    """The parts that there are, and a warning if the field's weather never happened."""
    warning = SIMULATED.capitalize() if field.attrs.get("simulated") else None
    return "  ·  ".join(filter(None, [*parts, warning]))
