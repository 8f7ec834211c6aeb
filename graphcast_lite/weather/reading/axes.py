"""Telling what the coordinates of a NetCDF or Zarr variable measure."""

import re
from functools import lru_cache

import numpy as np

from graphcast_lite.weather.reading.arrays import Stored, unpack
from graphcast_lite.weather.reading.layouts import tidy
from graphcast_lite.weather.reading.pieces import (
    MAX_LABELS,
    MAX_POINTS,
    MODEL_LEVELS,
    Unreadable,
    check_size,
)
from graphcast_lite.weather.units import UNCHANGED, conversion, is_stated

SINCE = re.compile(r"\s+(?:since|after|from|ref)\s+|\s*@\s*", re.IGNORECASE)  # as in UDUNITS

# role: (pattern of names, CF standard names)
_ROLES = {
    "latitude": (r"lat(itude)?s?(_?\d+)?|g\d_lat_\d+", ("latitude",)),
    "longitude": (r"lon(g|gitude)?s?(_?\d+)?|g\d_lon_\d+", ("longitude",)),
    "valid": (r"valid_time|datetime", ()),
    "step": (r"step|prediction_timedelta|lead(_?time)?|forecast_period", ("forecast_period",)),
    "source_step": (r"source_step", ()),
    "start": (r"(forecast_reference|init|ref|initial)_?time\d*", ("forecast_reference_time",)),
    "time": (r"time\d*|date", ("time",)),
    "member": (r"number|member|realization|ens|ensemble(_member)?|sample", ("realization",)),
    "expver": (r"expver", ()),
    "height": (r"height(_?above_?ground)?_?\d*", ("height",)),
    "level": (
        r"lev(el)?s?(_\d+)?|plev(_?\d+)?|pressure(_level)?|isobaric\w*|model_level|hybrid",
        ("air_pressure", "model_level_number", "atmosphere_hybrid_sigma_pressure_coordinate"),
    ),
}


def role_of(name: str, variable: Stored) -> str | None:
    """What a coordinate measures, by its name, else its standard name, else its units."""
    units, standard_name = (str(variable.attrs.get(key, "")) for key in ("units", "standard_name"))
    return _role(name.lower(), standard_name, units, variable.dims == (name,), variable.dtype.kind)


@lru_cache(maxsize=1024)
def _role(name: str, standard_name: str, units: str, is_axis: bool, kind: str) -> str | None:
    for role, (pattern, _) in _ROLES.items():
        if re.fullmatch(pattern, name):
            return "height" if role == "level" and units == "m" else role
    for role, (_, standard_names) in _ROLES.items():
        if standard_name in standard_names:
            return role
    if not is_axis or standard_name.startswith("grid_"):
        return None
    if re.fullmatch(r"degrees?_?(n|north|e|east)", units.lower()):
        return "latitude" if units.lower().endswith(("n", "north")) else "longitude"
    if kind == "M" or SINCE.search(units):
        return "time"
    return "level" if units and conversion(units, "Pa") else None


def labels(variable: Stored) -> np.ndarray:
    """A coordinate's values."""
    limit = MAX_POINTS if variable.dims == ("values",) else MAX_LABELS  # a reduced grid's points
    check_size(f"labels along {', '.join(map(str, variable.dims))}", variable.size, limit)
    values = np.asarray(variable[...])
    packed = "scale_factor" in variable.attrs or "add_offset" in variable.attrs
    return unpack(values, variable.attrs, "float64") if packed else values


def pressures(variable: Stored, name: str) -> np.ndarray:
    """A level coordinate in hPa."""
    attrs, values = variable.attrs, labels(variable).ravel()
    about = f"{name} {attrs.get('long_name')} {attrs.get('standard_name')}".lower()
    if re.search("model.level|hybrid", about):
        raise Unreadable(MODEL_LEVELS)
    units = str(attrs.get("units", ""))
    line = conversion(units, "hPa") if is_stated(units) else UNCHANGED
    if line is None or "sigma" in about or values.dtype.kind not in "iuf" or not values.min() >= 0:
        raise Unreadable(f"its coordinate {name!r} does not hold pressure levels.")
    hectopascals = line(values.astype(float))
    # No level lies below 1200 hPa, so such numbers are in Pa.
    return tidy(hectopascals / 100 if hectopascals.max() > 1200 else hectopascals)
