"""From one latitude-longitude grid to another, one axis at a time."""

import logging
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.grid import AXES, TOLERANCE, Grid, axis_spacing, sine_edges
from graphcast_lite.weather.lazy import LazyFields, as_slice, lazy_variable

log = logging.getLogger(__name__)

Data = TypeVar("Data", xr.Dataset, xr.DataArray)


class Stencil(NamedTuple):
    """Linear interpolation along one axis: two neighbours and the share of the second."""

    lower: np.ndarray
    upper: np.ndarray
    share: np.ndarray  # NaN outside the source

    def apply(self, values: np.ndarray, axis: int) -> np.ndarray:
        tail = (slice(None),) * (-1 - axis)
        lower = values[..., as_slice(self.lower), *tail]
        if not self.share.any():
            return lower
        share = self.share.reshape(-1, *[1] * len(tail))
        return lower + share * (values[..., as_slice(self.upper), *tail] - lower)


def stencil(source: np.ndarray, target: np.ndarray, periodic: bool = False) -> Stencil:
    """Where `target` lies in `source`. A point that both have is copied, whatever is beside it."""
    if periodic:
        source, target = source % 360, target % 360
    order = np.argsort(source)
    known, widest = source[order], 1.6 * axis_spacing(source[order])
    if periodic:
        known, order = (
            np.r_[known[-1] - 360, known, known[0] + 360],
            np.r_[order[-1], order, order[0]],
        )
    lower = (np.searchsorted(known, target + TOLERANCE) - 1).clip(0)
    exact = np.abs(target - known[lower]) <= TOLERANCE
    upper = np.where(exact, lower, (lower + 1).clip(max=len(known) - 1))
    gap = known[upper] - known[lower]
    inside = (target > known[lower]) & (gap > 0) & ((gap <= widest) | (not periodic))
    share = np.where(inside, (target - known[lower]) / np.where(inside, gap, 1), np.nan)
    return Stencil(order[lower], order[upper], np.where(exact, 0, share).astype("float32"))


class Bilinear:
    """Interpolates arrays whose last two axes are the source grid."""

    def __init__(self, source: Grid, target: Grid) -> None:
        rows = source.latitude
        reaches_further = np.abs(target.latitude).max() > min(-rows.min(), rows.max()) + TOLERANCE
        self.rings = (rows.argmin(), rows.argmax()) if reaches_further and source.is_global else ()
        # The poles are added just beyond 90 degrees, in case the source has one of them.
        rows = np.r_[rows, -90 - 1e-9, 90 + 1e-9] if self.rings else rows
        self.rows = stencil(rows, target.latitude)
        self.columns = stencil(source.longitude, target.longitude, periodic=True)
        self.covers = not (np.isnan(self.rows.share).any() or np.isnan(self.columns.share).any())
        self.subsamples = not (self.rings or self.rows.share.any() or self.columns.share.any())

    def __call__(self, values: np.ndarray, name: str = "") -> np.ndarray:
        if self.rings:
            poles = values[..., self.rings, :]
            # A scalar has one value at a pole. A wind's components turn with the longitude.
            if "component_of_wind" not in name:
                poles = np.broadcast_to(poles.mean(-1, keepdims=True), poles.shape)
            values = np.concatenate([values, poles], axis=-2)
        return np.ascontiguousarray(self.columns.apply(self.rows.apply(values, -2), -1))


def coarseness(source: Grid, target: Grid, can_allow: bool = True) -> str:
    """Why a source is refused as too coarse."""
    return (
        f"The data's grid ({source.spacing:.3g} degrees) is more than twice as coarse as the "
        f"{target.spacing:.3g} degrees needed. Use finer data, or "
        + ("pass --allow-coarse." if can_allow else "a coarser grid.")
    )


def announce(source: Grid, target: Grid, subsamples: bool) -> None:
    """Tell the user that their data is regridded."""
    method = "subsampling" if subsamples else "bilinear interpolation"
    log.info("Regridding from (%s) to (%s) by %s.", source, target, method)


def regrid(
    data: Data, latitude: ArrayLike, longitude: ArrayLike, allow_coarse: bool | None = None
) -> Data:
    """Lazily subsample `data` if it has the target's points, else interpolate it bilinearly.

    Target points outside a regional source are NaN. A source over twice as coarse is refused
    unless `allow_coarse`, which is None where the user has no such option.
    """
    source, target = Grid.of(data), Grid(np.asarray(latitude, float), np.asarray(longitude, float))
    if source.matches(target):
        return data.assign_coords(latitude=target.latitude, longitude=target.longitude)
    if source.too_coarse_for(target) and not allow_coarse:
        raise GraphCastError(coarseness(source, target, allow_coarse is not None))
    bilinear = Bilinear(source, target)
    announce(source, target, bilinear.subsamples)
    return _map_fields(data, target, bilinear)


def regrid_conservative(data: Data, latitude: ArrayLike, longitude: ArrayLike) -> Data:
    """Lazily average `data` over the target's cells, by area. NaN takes no part in a mean."""
    source, target = Grid.of(data), Grid(np.asarray(latitude, float), np.asarray(longitude, float))
    rows = _overlap(*(_cells(sine_edges(grid.latitude)) for grid in (source, target)))
    old, new = (_longitude_cells(grid.longitude) for grid in (source, target))
    columns = sum(_overlap(old + turn, new) for turn in (-360, 0, 360))
    return _map_fields(data, target, partial(_cell_means, rows, np.transpose(columns)))


def _cells(edges: np.ndarray) -> np.ndarray:
    return np.sort([edges[:-1], edges[1:]], axis=0)


def _longitude_cells(longitude: np.ndarray) -> np.ndarray:
    return longitude % 360 + np.array([[-0.5], [0.5]]) * axis_spacing(longitude)


def _overlap(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The length that each target cell (row) shares with each source cell (column)."""
    shared = np.minimum(target[1][:, None], source[1]) - np.maximum(target[0][:, None], source[0])
    return np.where(shared > 1e-9, shared, 0).astype("float32")


def _cell_means(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, name: str) -> np.ndarray:
    nan_mask = np.isnan(values)
    if nan_mask.any():
        values, area = np.where(nan_mask, 0, values), rows @ (~nan_mask).astype("float32") @ columns
    else:
        area = np.outer(rows.sum(1), columns.sum(0))
    return rows @ values @ columns / np.where(area > 0, area, np.nan)


def _map_fields(data: Data, target: Grid, method: Callable[[np.ndarray, str], np.ndarray]) -> Data:
    def mapped(variable: xr.Variable, name: object) -> xr.Variable:
        leading: tuple[Hashable, ...] = tuple(dim for dim in variable.dims if dim not in AXES)
        axes = [variable.dims.index(dim) for dim in (*leading, *AXES)]

        def read(*indices: np.ndarray) -> np.ndarray:
            part = variable.isel(dict(zip(leading, map(as_slice, indices), strict=True)))
            return method(part.values.astype("float32", copy=False).transpose(axes), str(name))

        *sizes, rows, columns = (variable.shape[axis] for axis in axes)
        array = LazyFields((*sizes, *target.shape), read, points_read=rows * columns)
        return lazy_variable((*leading, *AXES), array, variable.attrs)

    coords = {k: c.variable for k, c in data.coords.items() if not set(c.dims) & set(AXES)}
    for axis, labels in zip(AXES, target, strict=True):
        coords[axis] = xr.Variable(axis, labels, data[axis].attrs)
    if isinstance(data, xr.DataArray):
        return xr.DataArray(mapped(data.variable, data.name), coords, name=data.name)
    variables = {
        name: mapped(array.variable, name) if set(AXES) <= set(array.dims) else array.variable
        for name, array in data.data_vars.items()
    }
    return xr.Dataset(variables, coords, data.attrs)
