"""Stations as truth: everything is interpolated to them, and scored as a grid of one row."""

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.sites import SiteInterpolator, Sites, inside
from graphcast_lite.weather.checks import list_some
from graphcast_lite.weather.grid import AXES, Grid
from graphcast_lite.weather.lazy import LazyFields, as_slice, lazy_variable


def at_sites(
    datasets: dict[str, xr.Dataset], stations: xr.Dataset, notes: list[str]
) -> dict[str, xr.Dataset]:
    """The datasets, lazily, at the stations that all their grids cover."""
    sites = Sites(stations.site.values, stations.latitude.values, stations.longitude.values)
    grids = {role: Grid.of(data) for role, data in datasets.items() if "site" not in data.dims}
    covered = np.all([inside(grid, sites) for grid in grids.values()], 0)
    if not covered.any():
        raise GraphCastError(
            f"No station is inside the forecast ({grids['forecast']}) and the other grids. "
            "Check that latitude and longitude are not swapped in --sites."
        )
    if not covered.all():
        notes.append(f"Left out the stations outside the grid: {list_some(sites.names[~covered])}.")
    sites = sites.subset(covered)
    places = {f"site_{axis}": ("longitude", getattr(sites, axis)) for axis in AXES}
    results = {}
    for role, data in datasets.items():
        if role in grids:
            interpolator = SiteInterpolator(grids[role], sites)
            fields = {name: _row(field, interpolator, len(sites)) for name, field in data.items()}
        else:
            fields = {
                name: xr.Variable(
                    (*field.dims[:-1], *AXES), field.values[..., None, covered], field.attrs
                )
                for name, field in data.items()
            }
        coords = {k: c.variable for k, c in data.coords.items() if not {"site", *AXES} & {*c.dims}}
        results[role] = xr.Dataset(fields, coords | places, data.attrs)
    return results


def _row(field: xr.DataArray, interpolator: SiteInterpolator, sites: int) -> xr.Variable:
    """The field's values at the sites, interpolated when they are read."""

    def read(*indices: np.ndarray) -> np.ndarray:
        maps = field.variable[tuple(map(as_slice, indices))].values
        return interpolator(maps, str(field.name))[..., None, :]

    *outer, rows, columns = field.shape
    return lazy_variable(
        field.dims, LazyFields((*outer, 1, sites), read, rows * columns), field.attrs
    )
