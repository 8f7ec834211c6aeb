"""How WMO's GRIB 2 tables describe a forecast's fields, as ecCodes keys."""

from collections.abc import Iterable
from importlib.util import find_spec

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.reading.grib import OUR_KEYS
from graphcast_lite.weather.times import HOUR
from graphcast_lite.weather.variables import accumulation_window

# Kinds of surface (code table 4.5), and a height in metres where the kind takes one.
GROUND, SEA_LEVEL, PRESSURE, ABOVE_GROUND = 1, 101, 100, 103

# Discipline, category and number (code table 4.2), then the surface.
PARAMETERS: dict[str, tuple[int, ...]] = {
    "temperature": (0, 0, 0, PRESSURE),
    "specific_humidity": (0, 1, 0, PRESSURE),
    "u_component_of_wind": (0, 2, 2, PRESSURE),
    "v_component_of_wind": (0, 2, 3, PRESSURE),
    "vertical_velocity": (0, 2, 8, PRESSURE),
    "vorticity": (0, 2, 12, PRESSURE),
    "divergence": (0, 2, 13, PRESSURE),
    "geopotential": (0, 3, 4, PRESSURE),
    "geopotential_height": (0, 3, 5, PRESSURE),
    "relative_humidity": (0, 1, 1, PRESSURE),
    "dewpoint_temperature": (0, 0, 6, PRESSURE),
    "wind_direction": (0, 2, 0, PRESSURE),
    "wind_speed": (0, 2, 1, PRESSURE),
    "2m_relative_humidity": (0, 1, 1, ABOVE_GROUND, 2),
    "10m_wind_direction": (0, 2, 0, ABOVE_GROUND, 10),
    "10m_wind_speed": (0, 2, 1, ABOVE_GROUND, 10),
    "2m_temperature": (0, 0, 0, ABOVE_GROUND, 2),
    "2m_dewpoint_temperature": (0, 0, 6, ABOVE_GROUND, 2),
    "10m_u_component_of_wind": (0, 2, 2, ABOVE_GROUND, 10),
    "10m_v_component_of_wind": (0, 2, 3, ABOVE_GROUND, 10),
    "mean_sea_level_pressure": (0, 3, 0, SEA_LEVEL),
    "surface_pressure": (0, 3, 0, GROUND),
    "skin_temperature": (0, 0, 17, GROUND),
    "sea_surface_temperature": (10, 3, 0, GROUND),
}
PRECIPITATION = (0, 1, 52, GROUND)  # a rate, accumulated: kg/m2, which is mm of water
SINCE_START = "total_precipitation_since_start"
DIMENSIONS = ("number", "time", LEAD, "level", "latitude", "longitude")
MOST_MEMBERS = 254  # The count has one byte, and 255 means missing.


def check_grib(
    variables: Iterable[str],
    latitude: ArrayLike = (),
    longitude: ArrayLike = (),
    members: ArrayLike | None = None,
    dims: Iterable[str] = (),
) -> None:
    """Refuse a forecast that GRIB 2 cannot describe. The arguments are `check_writable`'s."""
    if find_spec("eccodes") is None:
        raise GraphCastError("Writing GRIB needs the `grib` extra: pip install cfgrib eccodes")
    if others := [dim for dim in dims if dim not in DIMENSIONS]:
        raise GraphCastError(
            f"GRIB holds maps at each lead, and has no place for `{others[0]}`. Write .nc or .zarr."
        )
    if unknown := [name for name in variables if _parameter(name) is None]:
        raise GraphCastError(
            f"There is no GRIB 2 parameter for {', '.join(unknown)}. "
            "Write .nc or .zarr, or choose other variables with --variables."
        )
    for labels in (latitude, longitude):
        spacing = np.diff(labels)
        if spacing.size and np.ptp(spacing) > 1e-3:
            raise GraphCastError("GRIB output needs an evenly spaced grid. Write .nc or .zarr.")
    if members is not None and not np.isin(members, range(MOST_MEMBERS)).all():
        raise GraphCastError(
            f"GRIB output numbers members from 0 to {MOST_MEMBERS - 1}. Write .nc or .zarr."
        )


def _is_total(name: str) -> bool:
    return name == SINCE_START or accumulation_window(name) is not None


def _parameter(name: str) -> tuple[int, ...] | None:
    return PRECIPITATION if _is_total(name) else PARAMETERS.get(name)


def variable_keys(field: xr.DataArray) -> dict[str, int]:
    """What all the messages of a variable share. ecCodes needs them in this order."""
    name = str(field.name)
    discipline, category, number, surface, *heights = _parameter(name) or ()
    if (surface == PRESSURE) != ("level" in field.dims):
        lacks = "lacks" if surface == PRESSURE else "cannot have"
        raise GraphCastError(f"For GRIB, {name} {lacks} pressure levels. Write .nc or .zarr.")
    ensemble, total = "number" in field.dims, _is_total(name)
    keys = {
        **OUR_KEYS,
        "tablesVersion": 21,
        "discipline": discipline,
        "significanceOfReferenceTime": 1,  # start of the forecast
        "typeOfProcessedData": 5 if ensemble else 1,  # forecasts, perturbed or not
        **_grid_keys(field.latitude.values, field.longitude.values),
        "productDefinitionTemplateNumber": [[0, 8], [1, 11]][ensemble][total],
        "parameterCategory": category,
        "parameterNumber": number,
        "typeOfGeneratingProcess": 4 if ensemble else 2,
        "typeOfFirstFixedSurface": surface,
    }
    if ensemble:
        keys["numberOfForecastsInEnsemble"] = field.sizes["number"]
    if total:
        keys |= {"typeOfStatisticalProcessing": 1, "typeOfTimeIncrement": 2}  # a sum over lead
    return keys | height_keys(heights[0]) if heights else keys


def height_keys(height: int) -> dict[str, int]:
    """Metres above the ground, or a pressure level in Pa."""
    return {"scaleFactorOfFirstFixedSurface": 0, "scaledValueOfFirstFixedSurface": height}


def _grid_keys(latitude: np.ndarray, longitude: np.ndarray) -> dict[str, int]:
    """North to south, as GRIB's readers expect; in millionths of a degree."""
    north, south, west, east = map(float, (latitude[-1], latitude[0], longitude[0], longitude[-1]))
    degrees = {
        "latitudeOfFirstGridPoint": north,
        "latitudeOfLastGridPoint": south,
        "longitudeOfFirstGridPoint": west % 360,
        "longitudeOfLastGridPoint": east % 360,
        "jDirectionIncrement": (north - south) / max(latitude.size - 1, 1) or 1,
        "iDirectionIncrement": (east - west) / max(longitude.size - 1, 1) or 1,
    }
    return {
        "shapeOfTheEarth": 6,  # a sphere
        "Nj": latitude.size,
        "Ni": longitude.size,
        **{key: round(value * 1e6) for key, value in degrees.items()},
    }


def time_keys(
    start: pd.Timestamp, lead: np.timedelta64, window: np.timedelta64 | None
) -> dict[str, int]:
    """The lead, and for a total the `window` that ends there."""
    code, unit = (0, np.timedelta64(1, "m")) if lead % HOUR else (1, HOUR)
    if window is None:
        return {"indicatorOfUnitOfTimeRange": code, "forecastTime": int(lead // unit)}
    end = start + lead
    return {
        "indicatorOfUnitOfTimeRange": code,
        "forecastTime": int((lead - window) // unit),
        "indicatorOfUnitForTimeRange": code,
        "lengthOfTimeRange": int(window // unit),
        **{
            f"{key}OfEndOfOverallTimeInterval": getattr(end, key)
            for key in ("year", "month", "day", "hour", "minute", "second")
        },
    }
