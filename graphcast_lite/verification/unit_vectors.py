"""Stored directions as unit vectors, so that they can be interpolated across north."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from graphcast_lite.products.directions import is_direction, to_degrees, to_vectors
from graphcast_lite.weather.grid import AXES
from graphcast_lite.weather.lazy import LazyFields, as_slice, lazy_variable

EAST, NORTH = " eastward", " northward"  # after a direction's name


def as_vectors(data: xr.Dataset) -> xr.Dataset:
    """With each map of a direction replaced by its two parts, lazily."""
    for name, field in data.items():
        if is_direction(str(name), field.attrs) and field.dims[-2:] == AXES:
            east = _pointwise(lambda degrees: to_vectors(degrees)[0], field.variable)
            north = _pointwise(lambda degrees: to_vectors(degrees)[1], field.variable)
            data = data.assign({f"{name}{EAST}": east, f"{name}{NORTH}": north}).drop_vars([name])
    return data


def as_directions(data: xr.Dataset) -> xr.Dataset:
    """The reverse of `as_vectors`."""
    for name in [name.removesuffix(EAST) for name in map(str, data) if name.endswith(EAST)]:
        parts = name + EAST, name + NORTH
        direction = _pointwise(to_degrees, *(data.variables[part] for part in parts))
        data = data.assign({name: direction}).drop_vars(parts)
    return data


def _pointwise(function: Callable[..., np.ndarray], *fields: xr.Variable) -> xr.Variable:
    def read(*indices: np.ndarray) -> np.ndarray:
        return function(*(field[tuple(map(as_slice, indices))].values for field in fields))

    return lazy_variable(fields[0].dims, LazyFields(fields[0].shape, read), fields[0].attrs)
