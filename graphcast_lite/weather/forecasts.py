"""The layout of a forecast, which is WeatherBench 2's, and reading forecasts back."""

import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.checks import list_some
from graphcast_lite.weather.grid import is_global
from graphcast_lite.weather.leads import (
    LEAD,
    ORDER,
    by_lead,
    has_leads,
    needs_converting,
    transposed,
)
from graphcast_lite.weather.reading import Inputs, as_list
from graphcast_lite.weather.reading.conventions import pieces_of
from graphcast_lite.weather.reading.files import (
    as_path,
    expand,
    file_pieces,
    is_url,
    naming,
    short_name,
    url_pieces,
)
from graphcast_lite.weather.reading.pieces import UNFINISHED, ZERO, Piece
from graphcast_lite.weather.reading.stores import open_store, zarr_pieces
from graphcast_lite.weather.selection import extent
from graphcast_lite.weather.times import format_duration
from graphcast_lite.weather.variables import accumulation_window, cf_attributes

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


class NotAForecast(GraphCastError):
    """The data has no lead times. It may still be weather."""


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
        described = {**_attributes(name), **(variable_attrs or {}).get(name, {})}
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


def _attributes(name: str) -> dict[str, str]:
    attributes = {"long_name": name.replace("_", " "), **cf_attributes(name)}
    if window := accumulation_window(name):
        hours = format_duration(window)
        attributes["accumulation_window"] = hours
        attributes["cell_methods"] = f"{LEAD}: sum (over the {hours} that end at valid_time)"
    return attributes


def open_forecast(forecast: Inputs, assume: Any = None) -> xr.Dataset:
    """A forecast, ours or another model's, lazily and in the layout of `as_forecast`."""
    parts = [_part(item) for item in as_list(forecast)]
    name = list_some(dict.fromkeys(map(_name, parts)), 3) or "An empty list"
    data, found, attrs = None, None, {}
    if len(parts) == 1:
        data = parts[0] if isinstance(parts[0], xr.Dataset) else _open_plainly(as_path(parts[0]))
        attrs = {} if data is None else data.attrs
    if UNFINISHED in attrs or re.search(rf"\.{UNFINISHED}(-\d+)?$", name):
        raise GraphCastError(
            f"{name} is unfinished: the run that wrote it stopped early. Run it again. "
            "The steps that it reached can be read with xarray or ecCodes."
        )
    if data is not None:
        if _is_laid_out(data):
            return data
        found, parts = transposed(data), [data]
    if not found:
        pieces = [piece for part in parts for piece in _pieces(part, name)]
        if not has_leads(pieces):
            raise NotAForecast(f"{name} is not a forecast: it has no lead times.")
        found, attrs = by_lead(pieces), attrs or _common_attributes(pieces)
    time_step = np.gcd.reduce(found["leads"].astype("m8[ns]").astype(int)).astype("m8[ns]")
    data = as_forecast(**found, time_step=time_step, attrs={"title": name, **attrs})
    return data if is_global(data) else extent(data).apply(data)  # joins a box across Greenwich


def _part(item: Any) -> str | xr.Dataset:
    if isinstance(item, xr.DataArray) and item.name is not None:
        return item.to_dataset()
    if not isinstance(item, str | os.PathLike | xr.Dataset):
        raise GraphCastError(
            f"Cannot open a {type(item).__name__} as a forecast. Give a path, a Dataset or a "
            "named DataArray."
        )
    return item if isinstance(item, xr.Dataset) else str(item)


def _name(part: str | xr.Dataset) -> str:
    return short_name(part) if isinstance(part, str) else "The Dataset"


def _common_attributes(pieces: list[Piece]) -> dict[str, str]:
    """What all the files of a forecast say, such as the model and its training period."""
    stated = [piece.about for piece in pieces if piece.step > ZERO]
    return {k: v for k, v in stated[0].items() if v and all(other.get(k) == v for other in stated)}


def _open_plainly(path: Path) -> xr.Dataset | None:
    """None leaves GRIB, folders, URLs and damaged files to our own reader and its messages."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about other people's conventions
            if path.is_file():
                return xr.open_dataset(path, engine="netcdf4", decode_timedelta=True)
            if path.is_dir():
                zarr_pieces(path, path.name)  # refuses pickles and absurd sizes
                return open_store(path, decode_timedelta=True)
    except (OSError, ValueError):
        pass
    return None


def _is_laid_out(data: xr.Dataset) -> bool:
    """Whether `as_forecast` made this, and it has at most been subset since."""
    return (
        "time_step" in data.attrs
        and "valid_time" in data.coords
        and {"time", LEAD, "latitude", "longitude"} <= set(data.indexes)
        and ("level" in data.dims or "level" not in data.coords)
        and all(index.is_monotonic_increasing for index in data.indexes.values())
        and all(f.dims == tuple(d for d in ORDER if d in f.dims) for f in data.values())
        and not any(map(needs_converting, data.values()))
    )


def _pieces(data: str | xr.Dataset, name: str) -> list[Piece]:
    if isinstance(data, str):
        return _read(data)
    # DeepMind's `time` is an offset: from the start in a forecast, from frame 0 in its weather.
    if "time" in data.coords and data.time.dtype.kind == "m" and data.time.values.all():
        data = data.rename(time=LEAD)
    with naming(name):
        return pieces_of(data.drop_vars("source_step", errors="ignore").variables, data.attrs, name)


def _read(text: str) -> list[Piece]:
    if is_url(text):
        return url_pieces(text)
    try:
        files = expand(text)
    except GraphCastError as error:  # It may be a source's name.
        raise NotAForecast(str(error)) from None
    return [piece for file in files for piece in file_pieces(file, str(file))]
