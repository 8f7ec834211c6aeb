"""The layout of a forecast, which is WeatherBench 2's."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.times import format_duration
from graphcast_lite.weather.variables import cf_attributes

LEAD = "prediction_timedelta"
ORDER = ("number", "time", LEAD, "level", "latitude", "longitude")
HEADER = {"Conventions": "CF-1.10", "title": "GraphCast forecast", "history": "graphcast-lite"}
COORDINATE_ATTRIBUTES: dict[str, dict[str, str]] = {
    "number": {"standard_name": "realization", "long_name": "ensemble member", "units": "1"},
    "time": {"standard_name": "forecast_reference_time", "long_name": "start of the forecast"},
    LEAD: {"standard_name": "forecast_period", "long_name": "time since the start"},
    "valid_time": {"standard_name": "time", "long_name": "time that the forecast is for"},
    "source_step": {"long_name": "lead of the forecast that served as the start"},
    "level": {"standard_name": "air_pressure", "units": "hPa", "positive": "down", "axis": "Z"},
    "latitude": {"standard_name": "latitude", "units": "degrees_north", "axis": "Y"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east", "axis": "X"},
}


def as_forecast(
    fields: Mapping[str, Any],
    *,
    starts: ArrayLike,
    leads: ArrayLike,
    level: ArrayLike | None,
    latitude: ArrayLike,
    longitude: ArrayLike,
    time_step: np.timedelta64,
    members: ArrayLike | None = None,
    source_steps: ArrayLike | None = None,
    attrs: Mapping[str, Any],
    variable_attrs: Mapping[str, Mapping[str, Any]] | None = None,
) -> xr.Dataset:
    """Label arrays shaped ([number,] time, lead, [level,] latitude, longitude), without copying."""
    coords = run_coordinates(starts, leads, members, source_steps)
    outer = ("time", LEAD) if members is None else ("number", "time", LEAD)
    variables = {}
    for name, values in fields.items():
        vertical = ("level",) if values.ndim == len(outer) + 3 else ()
        described = _attributes(name, (variable_attrs or {}).get(name, {}))
        variables[name] = xr.Variable(
            (*outer, *vertical, "latitude", "longitude"), values, described
        )
    grid = {"level": level, "latitude": latitude, "longitude": longitude}
    for name, labels in grid.items():
        if any(name in variable.dims for variable in variables.values()):
            coords[name] = _coordinate(name, (name,), np.asarray(labels))
    header = {**HEADER, "time_step": format_duration(time_step), **attrs}
    return xr.Dataset(variables, coords, header)


def run_coordinates(
    starts: ArrayLike,
    leads: ArrayLike,
    members: ArrayLike | None = None,
    source_steps: ArrayLike | None = None,
) -> dict[str, xr.Variable]:
    """The coordinates that say which member, start and lead a field belongs to."""
    times = np.atleast_1d(np.asarray(starts, "datetime64[ns]"))
    periods = np.atleast_1d(np.asarray(leads, "timedelta64[ns]"))
    coords: dict[str, tuple[tuple[str, ...], np.ndarray]] = {
        "time": (("time",), times),
        LEAD: ((LEAD,), periods),
        "valid_time": (("time", LEAD), times[:, None] + periods),
    }
    if members is not None:
        coords = {"number": (("number",), np.atleast_1d(members)), **coords}
    if source_steps is not None:
        steps = np.atleast_1d(np.asarray(source_steps, "timedelta64[ns]"))
        coords["source_step"] = (("time",), steps)
    return {name: _coordinate(name, *labels) for name, labels in coords.items()}


def _coordinate(name: str, dims: tuple[str, ...], labels: np.ndarray) -> xr.Variable:
    return xr.Variable(dims, labels, COORDINATE_ATTRIBUTES[name], fastpath=True)


def _attributes(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    attributes = {"long_name": name.replace("_", " "), **cf_attributes(name), **given}
    facts = Facts.of(attributes, name)
    if facts.statistic == "sum" and facts.window:
        hours = attributes["accumulation_window"] = format_duration(facts.window)
        attributes["cell_methods"] = f"{LEAD}: sum (over the {hours} that end at valid_time)"
        attributes.pop("time_window", None)
    elif "cell_methods" in attributes:  # here, `time` is the start
        attributes["cell_methods"] = re.sub(r"\btime:", f"{LEAD}:", attributes["cell_methods"])
    return attributes
