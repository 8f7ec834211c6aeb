"""The parts of the globe that scores are averaged over."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.grid import area_weights, is_global
from graphcast_lite.weather.lazy import as_slice
from graphcast_lite.weather.selection import Selection

EARTH_RADIUS = 6.371e6  # m

# As in WeatherBench 2, a row at exactly 20 degrees belongs to both of its neighbours.
NAMED = {
    "global": (-90, 90, 0, 360),
    "tropics": (-20, 20, 0, 360),
    "northern-extratropics": (20, 90, 0, 360),
    "southern-extratropics": (-90, -20, 0, 360),
}


@dataclass(frozen=True, eq=False)
class Region:
    name: str
    rows: slice | np.ndarray
    columns: slice | np.ndarray
    weights: np.ndarray  # the area of a cell in each row

    def cut(self, fields: np.ndarray) -> np.ndarray:
        return fields[..., self.rows, :][..., self.columns]


def is_several(region: Any) -> bool:
    """Whether this is a list of regions, as opposed to the four numbers of one box."""
    return isinstance(region, list | tuple) and not all(isinstance(r, Real) for r in region)


def find_box(region: Any) -> tuple[str, tuple[float, ...]]:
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


def find_region(region: Any, grid: xr.Dataset) -> Region:
    """Where a region lies on a grid. None is all of it."""
    weights = area_weights(grid.latitude.values)
    if region is None:
        return Region("global" if is_global(grid) else "all", slice(None), slice(None), weights)
    name, box = find_box(region)
    cut = Selection(region=box).indices((), None, grid.latitude, grid.longitude)
    rows = as_slice(cut.latitude_index)
    return Region(name, rows, as_slice(np.sort(cut.longitude_index)), weights[rows])
