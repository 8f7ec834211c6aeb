"""The parts of the globe that scores are averaged over."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.verification.frames import at_stations
from graphcast_lite.weather.grid import TOLERANCE, Grid, area_weights, axis_spacing, is_global
from graphcast_lite.weather.lazy import as_slice
from graphcast_lite.weather.selection import Selection

RegionLike = str | Sequence[float]  # a name, "S,N,W,E", or those four numbers

EARTH_RADIUS = 6.371e6  # m
PART = "part of "  # goes before the name of a region that the data do not fill

# As in WeatherBench 2, a row at exactly 20 degrees belongs to both of its neighbours.
NAMED = {
    "global": (-90, 90, 0, 360),
    "tropics": (-20, 20, 0, 360),
    "northern-extratropics": (20, 90, 0, 360),
    "southern-extratropics": (-90, -20, 0, 360),
}


@dataclass(frozen=True, eq=False)
class Region:
    """Some rows and columns of a grid, or some stations."""

    name: str
    rows: slice | np.ndarray
    columns: slice | np.ndarray
    weights: np.ndarray  # the area of a cell in each row
    area: float  # of all its cells

    def cut(self, fields: np.ndarray) -> np.ndarray:
        """The region's part of fields whose last two axes are rows and columns."""
        return fields[..., self.rows, :][..., self.columns]


def is_several(region: RegionLike | Sequence[RegionLike] | None) -> bool:
    """Whether this is a list of regions, as opposed to the four numbers of one box."""
    return isinstance(region, list | tuple) and not all(isinstance(r, Real) for r in region)


def find_box(region: RegionLike | None) -> tuple[str, tuple[float, ...]]:
    """The name, and south, north, west and east, of a box or of one of `NAMED`."""
    if isinstance(region, str) and region in NAMED:
        return region, NAMED[region]
    if region is None or (isinstance(region, str) and "," not in region):
        raise GraphCastError(
            f"There is no region {region!r}. Choose from {', '.join(NAMED)}, "
            "or give a box as south,north,west,east."
        )
    box = Selection.parse(region=region).region or ()
    return ",".join(f"{edge:g}" for edge in box), box


def find_regions(
    region: RegionLike | Sequence[RegionLike] | None, data: xr.Dataset
) -> list[Region]:
    """Where each region lies on the grid or among the stations of `data`. None is all of it."""
    find = _among_sites if at_stations(data) else _on_grid
    found = [find(one, data) for one in (region if is_several(region) else [region])]  # type: ignore[arg-type, union-attr]
    return list({one.name: one for one in found}.values())


def _on_grid(region: RegionLike | None, grid: xr.Dataset) -> Region:
    latitude, longitude = grid.latitude.values, grid.longitude.values
    weights = area_weights(latitude)
    if region is None:
        name, everything = "global" if is_global(grid) else "all", slice(None)
        return Region(name, everything, everything, weights, weights.sum() * len(longitude))
    name, box = find_box(region)
    cut = Selection(region=box).indices((), None, latitude, longitude)
    rows, columns = cut.latitude_index, np.sort(cut.longitude_index)
    name = name if _fills(Grid.of(grid), box) else PART + name
    area = weights[rows].sum() * len(columns)
    return Region(name, as_slice(rows), as_slice(columns), weights[rows], area)


def _fills(grid: Grid, box: tuple[float, ...]) -> bool:
    """Whether the box would hold none of the rows and columns that come next outside the grid."""
    (west, east), outward = grid.sides, np.array([-1, 1])
    rows = grid.latitude[[0, -1]] + outward * axis_spacing(grid.latitude)
    columns = np.array([west, east]) + outward * axis_spacing(grid.longitude)
    more_rows = (box[0] - TOLERANCE <= rows) & (rows <= box[1] + TOLERANCE)
    more_columns = (columns - box[2] + TOLERANCE) % 360 <= _width(box) + 2 * TOLERANCE
    return grid.is_global or not (more_rows.any() or (east - west < 360 and more_columns.any()))


def _among_sites(region: RegionLike | None, sites: xr.Dataset) -> Region:
    """Each station counts the same."""
    name, box = find_box("global" if region is None else region)
    latitude, eastward = sites.site_latitude.values, (sites.site_longitude.values - box[2]) % 360
    inside = np.flatnonzero((box[0] <= latitude) & (latitude <= box[1]) & (eastward <= _width(box)))
    if not inside.size:
        raise GraphCastError(f"The region {name} holds no station. Choose another --region.")
    name = "stations" if name == "global" else f"stations in {name}"
    return Region(name, slice(None), as_slice(inside), np.ones(1), len(inside))


def _width(box: tuple[float, ...]) -> float:
    west, east = box[2:]
    return 360 if east - west >= 360 else (east - west) % 360
